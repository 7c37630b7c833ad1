"""What must hold among a namespace's records, cells and tip, in storage or in an export.

No message quotes a value, since it may be sensitive.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from .._ledger import claims, cursors, entry_cells, pins, queue, receipts, removal
from .._model import deadlines, keys
from .._model.checks import MAX_NUMBER
from .._model.earlier import Declarations
from .._model.errors import DeclarationError
from .._model.policies import Retention
from .._model.records import (
    DELETED,
    ERASED,
    OPERATIONS,
    Address,
    Cell,
    Floor,
    Record,
    Tip,
    absent,
    describe,
)
from .latest import Last, Latest
from .stored import UsableManifest

MAX_PROBLEMS = 100

_EMPTY = ERASED, DELETED


class Problem(NamedTuple):
    place: int | str | None  # a record's position, a cell's key, or the tip
    text: str


class _Fault(msgspec.Struct):
    type: str
    message: str


_CELL_TYPES: dict[str, Any] = {
    keys.RETENTION: dict[str, Any],
    keys.MANIFEST: UsableManifest,
    keys.DECLARED: Declarations,
    keys.EPOCH: claims.Epoch,
    keys.OVERFLOW: tuple[int, str],
    keys.UNWANTED: dict[str, int],
    keys.PRUNED: int,
    keys.SWEEP: int,
    keys.PIN: int,
    keys.SESSION: int,
    keys.ERASED: int,
    keys.REMOVED: int,
    keys.EXPIRY: int,
    keys.FLOOR: Floor,
    keys.GONE: removal.Note,
    keys.SKEW: list[tuple[int, int]],
}


def _parsed(text: str | None, kind: Any) -> Any:
    """`None` unless the text is JSON of that kind."""
    try:
        return msgspec.json.decode(text or "", type=kind)
    except (msgspec.DecodeError, DeclarationError, RecursionError):
        return None


class Audit:
    """Give it every record in position order, then every cell, then the tip. Close it."""

    def __init__(self) -> None:
        self.latest = Latest()
        self.states: set[tuple[str, str]] = set()
        self.record_count = self.partition_count = self.cell_count = 0
        self._before = absent(("", "", ""))
        # Whether pruning explains these is known only once the cells have been seen.
        self._gaps: deque[tuple[int, int]] = deque(maxlen=MAX_PROBLEMS)
        self._late_starts: dict[tuple[str, str], list[Problem]] = {}
        self._pruned: dict[str, int] = {}
        self._removed = 0  # the position that the last removal of partitions used up
        self._past_records: list[tuple[int, Problem]] = []  # cells that refer past the last record

    def close(self) -> None:
        self.latest.close()

    def records(self, page: Sequence[Record]) -> list[Problem]:
        latest, found = self.latest.covering(r.address for r in page), list[Problem]()
        self.record_count += len(page)
        for record in page:
            before, self._before = self._before, record
            if record.position > before.position + 1:
                self._gaps.append((before.position + 1, record.position - 1))
            for text in _content(record), _order(before, record), self._chain(record, latest):
                if text:
                    found.append(_about(record, text))
        return found

    def cells(self, page: Sequence[Cell]) -> list[Problem]:
        self.cell_count += len(page)
        texts = ((cell.key, self._cell(cell)) for cell in page)
        return [about_cell(key, text) for key, text in texts if text]

    def end(self, tip: Tip) -> Iterator[Problem]:
        for state, problems in self._late_starts.items():
            if not self._pruned.get(keys.key(keys.PRUNED, *state)):
                yield from problems
        pruned = max([self._removed, *self._pruned.values()])
        for first, last in self._gaps:
            if last > pruned:
                missing = f"positions {max(first, pruned + 1)} to {last} are missing"
                yield Problem(last + 1, f"{missing}, and were not pruned")
        end = max(self._before.position, self._removed)
        yield from (problem for position, problem in self._past_records if position > end)
        yield from (Problem(None, text) for text in _ending(self._before, self._removed, tip))

    def _chain(self, record: Record, latest: dict[Address, Last]) -> str | None:
        last, erased = latest.get(record.address), record.operation == ERASED
        end = record.offset + record.size
        latest[record.address] = record.revision, end, erased, record.pending_due
        if last is None:
            self._first(record)
            return None
        revision, end, erased, _ = last
        if record.revision != revision + 1:
            return f"it follows revision {revision}"
        if record.offset < end or (record.offset > end and not erased):
            return "its count of earlier bytes is wrong"
        return None

    def _first(self, record: Record) -> None:
        self.partition_count += 1
        self.states.add(state := record.address[:2])
        if record.revision != 1:
            late = self._late_starts.setdefault(state, [])
            if len(late) < MAX_PROBLEMS:
                text = "the earlier revisions are missing, and were not pruned"
                late.append(_about(record, text))

    def _cell(self, cell: Cell) -> str | None:
        kind = cell.key.partition(keys.SEPARATOR)[0]
        content = _parsed(cell.value, _CELL_TYPES.get(kind, msgspec.Raw))
        if content is None or not _usable(kind, cell, content):
            return "its content has the wrong form"
        if kind == keys.RECEIPT:
            receipt = receipts.from_cell(cell)
            after, before = receipt.after, receipt.before or receipt.after
            if not all(0 <= each.revision <= MAX_NUMBER for each in (before, after)):
                return "its content has the wrong form"
            last = self.latest.covering([after.address]).get(after.address)
            # A deleted partition's rows may be gone. Its receipts are then blank.
            if after.revision > (last[0] if last else 0) and after.operation not in _EMPTY:
                return f"{describe(after.address)} never reached its revision {after.revision}"
        if kind in queue.KINDS and (flaw := queue.flaw(cell)) is not None:
            return flaw
        if (flaw := entry_cells.flaw(cell)) is not None:
            return flaw
        if kind == keys.ENTRY:
            address = entry_cells.address_in(cell)
            last = self.latest.covering([address]).get(address)
            if last is None or last[2]:
                return "its partition is erased, or was never written"
        if kind == keys.PRUNED:
            self._pruned[cell.key] = content
        if kind == keys.REMOVED:
            self._removed = content
        for position in _positions(kind, cell, content):
            text = f"its position {position} is outside the log"
            if position < 0:
                return text
            # The log may end with a removal, whose cell has perhaps not been seen yet.
            if position > self._before.position:
                self._past_records.append((position, about_cell(cell.key, text)))
                break
        return None


def about_cell(key: str, text: str) -> Problem:
    return Problem(key, f"cell {entry_cells.shown(key)}: {text}")


def _about(record: Record, text: str) -> Problem:
    where = f"revision {record.revision} at position {record.position}"
    return Problem(record.position, f"{describe(record.address)} {where}: {text}")


def _positions(kind: str, cell: Cell, content: Any) -> list[int]:
    """The places in the log that a cell refers to."""
    if kind == keys.CONSUMER:
        cursor = cursors.from_cell(cell)
        return [*cursor.positions.values(), cursor.origin or 0]
    if kind == keys.LISTED:
        return entry_cells.positions_in(cell)
    return (
        [content]
        if kind in (keys.PRUNED, keys.SWEEP, keys.SESSION, keys.ERASED, keys.EXPIRY)
        else []
    )


def _usable(kind: str, cell: Cell, content: Any) -> bool:
    try:
        if kind == keys.RETENTION:
            Retention(**content)
        elif kind == keys.CONSUMER:
            cursors.from_cell(cell)
        elif kind == keys.RECEIPT:
            return cell.expires is not None and bool(receipts.from_cell(cell))
        elif kind in (keys.PIN, keys.COPY):
            return pins.well_formed(cell)
    except (TypeError, DeclarationError, msgspec.DecodeError):
        return False
    return True


def _content(record: Record) -> str | None:
    value, error, metadata = record.value, record.error, record.metadata
    if not 0 <= record.operation < len(OPERATIONS):
        return f"{record.operation} is no operation"
    if record.operation in _EMPTY and (value or error):
        return "it is erased, but has content"
    if value is not None and _parsed(value, msgspec.Raw) is None:
        return "its value is not well-formed JSON"
    if len((value or "").encode()) != record.size:  # a number may be a secret's length
        return "its value does not have the recorded size"
    if error is not None and _parsed(error, _Fault) is None:
        return "its error is not well-formed JSON"
    if metadata is not None and _parsed(metadata, dict[str, str]) is None:
        return "its metadata is not well-formed JSON"
    if record.fired is not None and _parsed(record.fired, deadlines.Marks) is None:
        return "what its timers have fired for is not well-formed JSON"
    return None


def _order(before: Record, record: Record) -> str | None:
    if record.time < before.time:
        return f"its commit time is earlier than that of position {before.position}"
    if before.rest and record.position <= before.commit_end and _commit(record) != _commit(before):
        return f"it lies inside the commit of position {before.position}, but is no part of it"
    return None


def _commit(record: Record) -> tuple[int, int, int]:
    return record.commit_end, record.commit_id, record.time


def _ending(last: Record, removed: int, tip: Tip) -> Iterator[str]:
    if last.rest and removed < last.position:
        yield f"the last commit is cut off at position {last.position}"
    if (end := max(last.position, removed)) != tip.position:
        yield f"the log ends at position {end}, but the tip is at {tip.position}"
    elif last.position == end and last.time != tip.time:
        yield "the tip's time is not that of the last record"
    if tip.claimed and tip.token < 1:
        yield "a writer claim stands, but no token was handed out"
