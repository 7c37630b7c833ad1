"""The invariants of a ledger, checked against everything that it stores.

No message quotes a value, since it may be sensitive.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs
import msgspec

from .._model import keys
from .._model.checks import MAX_NUMBER
from .._model.errors import DeclarationError, ProviderError
from .._model.policies import Retention
from .._model.records import ERASED, OPERATIONS, Address, Cell, Record, absent, describe
from ..providers.protocol import Provider, Reader, walk_cells
from ..providers.sql.inspection import Inspector
from . import receipts
from .ledger import Ledger
from .survey import PAGE, Check, cancellable, cell_pages, record_pages

MAX_PROBLEMS = 100


@attrs.frozen
class Verification:
    """What `verify` went through, and the first 100 problems that it found."""

    records: int
    partitions: int
    cells: int
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems


async def verify(provider: Provider) -> Verification:
    """Check one snapshot of the provider's namespace. Writers may run meanwhile."""
    async with Ledger.visit(provider) as ledger:
        return await cancellable(ledger.read, lambda tx, check: _Audit(tx, check).run())


class _Fault(msgspec.Struct):
    type: str
    message: str


class _Manifest(msgspec.Struct):
    root: str
    fingerprint: str
    states: list[dict[str, Any]]


_CELL_TYPES: dict[str, Any] = {
    keys.RETENTION: dict[str, Any],
    keys.MANIFEST: _Manifest,
    keys.EPOCH: tuple[int, list[str]],
    keys.PRUNED: int,
    keys.SWEEP: int,
    keys.CONSUMER: tuple[int, list[str]],
}
_RECORD_TYPES: dict[str, Any] = {"value": msgspec.Raw, "error": _Fault, "metadata": dict[str, str]}


def _parsed(text: str | None, kind: Any) -> Any:
    """`None` unless the text is JSON of that kind."""
    try:
        return msgspec.json.decode(text or "", type=kind)
    except (msgspec.DecodeError, RecursionError):
        return None


class _Last(NamedTuple):
    """What the log has shown of a partition so far."""

    revision: int
    end: int  # the offset after its value
    erased: bool
    due: int | None


class _Audit:
    def __init__(self, tx: Reader, check: Check) -> None:
        self._tx, self._check, self._tip = tx, check, tx.tip()
        self._states: dict[tuple[str, str], dict[str, _Last]] = defaultdict(dict)
        self._pruned: dict[str, int] = {}
        self._records = self._cells = 0

    def run(self) -> Verification:
        problems: list[str] = []
        try:
            for problem in self._problems():
                problems.append(problem)
                if len(problems) == MAX_PROBLEMS:
                    break
        except msgspec.DecodeError as error:
            problems.append(f"a stored row has the wrong form: {error}")
        except ProviderError as error:
            if not problems:
                raise
            problems.append(f"the check could not go on: {error}")
        partitions = sum(map(len, self._states.values()))
        return Verification(self._records, partitions, self._cells, tuple(problems))

    def _problems(self) -> Iterator[str]:
        if inspector := Inspector.of(self._tx):
            yield from inspector.damage()
        for mark in walk_cells(self._tx, keys.key(keys.PRUNED, "")):
            self._pruned[mark.key] = _parsed(mark.value, int) or 0
        yield from self._log()
        for (root, path), partitions in self._states.items():
            yield from self._heads(root, path, partitions)
            yield from self._timers(root, path, partitions)
        for page in cell_pages(self._tx, self._check):
            self._cells += len(page)
            for cell in page:
                yield from (f"cell {cell.key!r}: {problem}" for problem in self._cell(cell))

    def _log(self) -> Iterator[str]:
        before, pruned = absent(("", "", "")), max(self._pruned.values(), default=0)
        for page in record_pages(self._tx, self._check):
            self._records += len(page)
            for record in page:
                first, last = max(before.position, pruned) + 1, record.position - 1
                if first <= last:
                    yield f"positions {first} to {last} are missing, and were not pruned"
                for problem in (*_content(record), *_order(before, record), *self._chain(record)):
                    where = f"revision {record.revision} at position {record.position}"
                    yield f"{describe(record.address)} {where}: {problem}"
                before = record
        yield from self._end(before)

    def _end(self, last: Record) -> Iterator[str]:
        tip = self._tip
        if last.rest:
            yield f"the last commit is cut off at position {last.position}"
        if last.position != tip.position:
            yield f"the log ends at position {last.position}, but the tip is at {tip.position}"
        elif last.time != tip.time:
            yield "the tip's time is not that of the last record"
        if tip.claimed and tip.token < 1:
            yield "a writer claim stands, but no token was handed out"

    def _chain(self, record: Record) -> Iterator[str]:
        root, path, partition = record.address
        partitions = self._states[root, path]
        last = partitions.get(partition)
        end, erased = record.offset + record.size, record.operation == ERASED
        partitions[partition] = _Last(record.revision, end, erased, record.pending_due)
        if last is None:
            if record.revision != 1 and not self._pruned.get(keys.key(keys.PRUNED, root, path)):
                yield "the earlier revisions are missing, and were not pruned"
        elif record.revision != last.revision + 1:
            yield f"it follows revision {last.revision}"
        elif record.offset < last.end or (record.offset > last.end and not last.erased):
            yield f"it counts {record.offset} earlier bytes, where there are {last.end}"

    def _heads(self, root: str, path: str, partitions: dict[str, _Last]) -> Iterator[str]:
        after = None
        while page := self._tx.partitions(root, path, "", after, PAGE):
            self._check()
            for head in page:
                after = head.address[2]
                newest = partitions[after].revision if after in partitions else 0
                if head.revision != newest:
                    yield (
                        f"{describe(head.address)}: its head is revision {head.revision}, "
                        f"but its newest record is revision {newest}"
                    )

    def _timers(self, root: str, path: str, partitions: dict[str, _Last]) -> Iterator[str]:
        wrong = {(last.due, name) for name, last in partitions.items() if last.due is not None}
        after = -MAX_NUMBER, ""
        while page := self._tx.due(root, path, after, PAGE):
            self._check()
            wrong ^= set(page)
            after = page[-1]
        for name in sorted({name for _, name in wrong}):
            yield f"{describe((root, path, name))}: the timer index disagrees with its head"

    def _cell(self, cell: Cell) -> Iterator[str]:
        kind = cell.key.partition(keys.SEPARATOR)[0]
        content = _parsed(cell.value, _CELL_TYPES.get(kind, msgspec.Raw))
        if content is None or not _usable(kind, cell, content):
            yield "its content has the wrong form"
        elif kind == keys.RECEIPT:
            after = receipts.from_cell(cell).after
            if after.revision > self._newest(after.address):
                yield f"{describe(after.address)} never reached its revision {after.revision}"
        elif kind in (keys.PRUNED, keys.SWEEP, keys.CONSUMER):
            position = content[0] if kind == keys.CONSUMER else content
            if not 0 <= position <= self._tip.position:
                yield f"its position {position} is outside the log"

    def _newest(self, address: Address) -> int:
        last = self._states.get(address[:2], {}).get(address[2])
        return 0 if last is None else last.revision


def _usable(kind: str, cell: Cell, content: Any) -> bool:
    try:
        if kind == keys.RETENTION:
            Retention(**content)
        elif kind == keys.RECEIPT:
            return cell.expires is not None and bool(receipts.from_cell(cell))
    except (TypeError, DeclarationError, msgspec.DecodeError):
        return False
    return True


def _content(record: Record) -> Iterator[str]:
    if not 0 <= record.operation < len(OPERATIONS):
        yield f"{record.operation} is no operation"
    size = len((record.value or "").encode())
    if size != record.size:
        yield f"its value has {size} bytes, not the {record.size} recorded"
    if record.operation == ERASED and (record.value or record.error):
        yield "it is erased, but has content"
    for field, kind in _RECORD_TYPES.items():
        if (text := getattr(record, field)) is not None and _parsed(text, kind) is None:
            yield f"its {field} is not well-formed JSON"


def _order(before: Record, record: Record) -> Iterator[str]:
    if record.time < before.time:
        yield f"its commit time is earlier than that of position {before.position}"
    if record.position <= before.commit_end and _commit(record) != _commit(before):
        yield f"it lies inside the commit of position {before.position}, but is no part of it"


def _commit(record: Record) -> tuple[int, int, int]:
    return record.commit_end, record.commit_id, record.time
