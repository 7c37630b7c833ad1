"""Running a commit's work without storage, on guesses that storage is then asked to check.

The work sees an empty log, no newer heads, and the cells that its conditions call likely. What it
asks becomes the assumptions of a `Plan`, and what it writes becomes the plan's changes.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

import msgspec
from msgspec.structs import replace

from .._model.checks import MAX_NUMBER
from .._model.records import Address, Cell, Record, Tip, place, unplace
from ..providers.plan import BLANK, Plan, position_blank, time_blank
from ..providers.protocol import Pairs, Writer
from . import lineage, receipts
from .draft import Draft
from .receipts import Receipt

# Sending more than this takes longer than the round trips that a plan saves.
_LARGEST_VALUE = 64 * 1024
_LARGEST_PLAN = 1024 * 1024

_UNKNOWN = 1 << 62  # as a tip's `since`, it makes every head count as unchecked


class Unguessable(Exception):
    """The work needs something that only storage can tell or do."""


class _Notebook(Writer):
    """It answers from guesses, and notes what it was asked and told."""

    def __init__(self) -> None:
        self.likely: dict[str, Cell | None] = {}
        self.bases: list[tuple[Address, int]] = []
        self.expected: dict[str, Cell] = {}
        self.appended: list[Record] = []
        self.written: dict[str, Cell] = {}

    def heads(self, known: Pairs) -> list[Record]:
        if self.appended and not {r.address for r in self.appended}.isdisjoint(dict(known)):
            raise Unguessable
        self.bases += known
        return []

    def cells(self, keys: Sequence[str]) -> list[Cell]:
        return [cell for cell in map(self._cell, keys) if cell.value is not None]

    def _cell(self, key: str) -> Cell:
        if key in self.written:
            if BLANK in (self.written[key].value or ""):
                raise Unguessable
            return self.written[key]
        if key not in self.likely:
            raise Unguessable
        return self.expected.setdefault(key, self.likely[key] or Cell(key, None))

    def append(self, records: Sequence[Record]) -> None:
        self.appended += records

    def put(self, cells: Sequence[Cell]) -> None:
        self.written.update((cell.key, cell) for cell in cells)

    def set_tip(self, tip: Tip) -> None:
        """There is nothing to note: storage moves the tip itself, and always commits a plan."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise Unguessable

    tip = records = log = partitions = scan = between = trim = blank = remove = expire = _refuse


class Guess(Draft):
    """A draft whose positions count from 0 until it has `landed`. Its tip says nothing else."""

    def __init__(self, session: int, commit_id: int, now: int) -> None:
        self._notes = _Notebook()
        super().__init__(self._notes, Tip(0, 0, session, _UNKNOWN), session, commit_id, now)
        self._undo: list[Callable[[], object]] = []

    @property
    def foreign(self) -> int:
        return MAX_NUMBER  # anyone may have committed, so storage checks every base

    def expect(self, likely: Mapping[str, Cell | None], undo: Callable[[], object]) -> None:
        """Take guesses at some cells. `undo` takes back what is decided on them."""
        self._notes.likely.update(likely)
        self._undo.append(undo)

    def mark(self) -> None:
        """Storage notes the outcome of every plan."""

    def stamp(self, records: Sequence[Record]) -> None:
        times = [record.time for record in records]
        self._undo.append(lambda: unplace(records, times))
        super().stamp(records)
        if self.tip.time > self.now:  # the clock was set back, and the skew depends on the tip
            raise Unguessable

    def receipt_cell(self, receipt: Receipt) -> Cell:
        """The receipt's cell, with blanks for the positions and times that storage will give."""
        before = receipt.before and self._with_blanks(receipt.before)
        after = self._with_blanks(receipt.after)
        return receipts.to_cell(replace(receipt, after=after, before=before))

    def plan(self, claim: tuple[int, int] | None, marks: lineage.Marks) -> Plan:
        """What the work assumed and wrote. Call this once the work has run."""
        notes = self._notes
        sizes = [record.size for record in notes.appended]
        total = sum(sizes) + sum(len(cell.value or "") for cell in notes.written.values())
        if total > _LARGEST_PLAN or max(sizes, default=0) > _LARGEST_VALUE:
            raise Unguessable
        if self.tip != self.start._replace(position=len(sizes), time=self.tip.time):
            raise Unguessable
        return Plan(
            number=self.commit_id,
            outcome=self.outcome(None),
            session=self.session,
            now=self.now,
            claim=claim,
            marks=list(marks.items()),
            bases=notes.bases,
            expected=list(notes.expected.values()),
            records=notes.appended,
            cells=list(notes.written.values()),
            session_prefix=lineage.PREFIX,
            session_lifetime=lineage.REMEMBERED,
        )

    def landed(self, tip: Tip) -> None:
        """Storage has put the plan behind this tip. Move the records to where they are stored."""
        self.start = self.tip = tip
        self.shift = tip.position
        if records := self._notes.appended:
            # Storage has checked that the tip was not ahead of this clock by then.
            self.now = max(self.now, tip.time)
            self._advance(*place(records, tip, self.commit_id, self.now))

    def undo(self) -> None:
        """Leave what the work was given as it was before, so that the work can run again."""
        while self._undo:
            self._undo.pop()()

    def _with_blanks(self, record: Record) -> Record:
        if record.commit_id != self.commit_id:
            return record
        position, time = position_blank(record.position), time_blank(record.time)
        return replace(record, position=msgspec.Raw(position), time=msgspec.Raw(time))
