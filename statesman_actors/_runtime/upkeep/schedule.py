"""Where a state's pending deadlines are found, in order of time.

A single timer's are in the heads' index, if code with that timer wrote the head. All others are
entries, in one list for each timer. An entry only says when to look: firing goes by the true head.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..._ledger import entries
from ..._ledger.entry_cells import Ranks
from ..._model import deadlines
from ..._model.checks import MAX_NUMBER
from ..._model.policies import SINGLE
from ..._model.records import REVERTED, Address, Record
from ..._model.values import Values
from ...providers.protocol import Reader, sound_heads

_LOOK_BACK = 32  # revisions

_AT_ONCE = 0
"""Stands in for a deadline that cannot be worked out. Firing then reports why, and is retried."""


class Deadline(NamedTuple):
    due: int
    partition: str
    order: int  # of its timer among the state's
    timer: str
    key: str  # of its entry, or empty if it is from the heads' index


Place = dict[tuple[str, bool], Deadline]
"""The last deadline that was read of each timer, from its entries and from the heads' index."""


def passing(place: Place, page: list[Deadline]) -> Place:
    return place | {(deadline.timer, bool(deadline.key)): deadline for deadline in page}


class Trail:
    """How far each timer's entries have been fired. They stay until the catch-up gets to that.

    Without it, each page of a long catch-up would be followed by another look at all of them.
    """

    def __init__(self) -> None:
        self._ends: dict[str, tuple[Deadline, int]] = {}

    def note(self, place: Place, position: int) -> None:
        """A timer keeps its first position, or steady firing would never let it start over."""
        for (timer, listed), last in place.items():
            if listed:
                self._ends[timer] = last, self._ends.get(timer, (last, position))[1]

    def place(self, reached: Mapping[str, int]) -> Place:
        """Where to go on, given the lists' positions. One that has caught up starts over."""
        ends = self._ends.items()
        self._ends = {timer: end for timer, end in ends if reached[entries.TIMER + timer] < end[1]}
        return {(timer, True): last for timer, (last, _) in self._ends.items()}

    def clear(self) -> None:
        self._ends.clear()


class Schedule:
    def __init__(self, root: str, values: Values) -> None:
        self._values, self._state = values, (root, values.state.path)
        self.lists = {entries.TIMER + name: name for name in values.state._timers}
        self.single = SINGLE in values.state._timers

    def ranks(self, record: Record | None, lists: Collection[str]) -> Ranks:
        """The entries that a head should have."""
        if record is None:
            return {name: [entries.rank_of_due(_AT_ONCE)] for name in lists}
        if record.value is None or (self.single and deadlines.is_stored(record)):
            return {}
        try:
            value = self._values.decode(record)
        except Exception:
            return self.ranks(None, lists)
        dues = {name: self._pending(record, value, self.lists[name]) for name in lists}
        return {name: [entries.rank_of_due(due)] for name, due in dues.items() if due is not None}

    def _pending(self, record: Record, value: Any, timer: str) -> int | None:
        try:
            return deadlines.pending_in(self._values, record, value, timer)
        except Exception:
            return _AT_ONCE

    def read(self, tx: Reader, place: Place, limit: int) -> list[Deadline]:
        """The next deadlines, of all timers together."""
        found = []
        if self.single:
            last = place.get((SINGLE, False))
            after = (-MAX_NUMBER, "") if last is None else (last.due, last.partition)
            found += [Deadline(*due, 0, SINGLE, "") for due in tx.due(*self._state, after, limit)]
        for order, (name, timer) in enumerate(self.lists.items()):
            last = place.get((timer, True))
            for entry in entries.read(tx, *self._state, name, last.key if last else None, limit):
                due = entries.due_in(entry.rank)
                found.append(Deadline(due, entry.partition, order, timer, entry.key))
        # The sort is stable, so each source keeps its own order and `place` skips nothing.
        return sorted(found, key=lambda deadline: (deadline.due, deadline.order))[:limit]

    def served_earlier(self, tx: Reader, found: Sequence[Deadline]) -> set[Deadline]:
        """Those that the single timer fired for, before a writer of format 1 without it forgot so.

        Writers of format 2 carry on what has fired. For the others, only the history can tell.
        """
        left: dict[Address, Deadline] = {(*self._state, d.partition): d for d in found}
        records, served = sound_heads(tx, [(address, 0) for address in left], {}), set()
        for _ in range(_LOOK_BACK):
            wanted = [(r.address, r.revision - 1) for r in records if _may_have_forgotten(r)]
            records = tx.records(wanted) if wanted else []
            for record in records:
                if record.pending_due is None and record.due == left[record.address].due:
                    served.add(left[record.address])
        return served


def _may_have_forgotten(record: Record) -> bool:
    if deadlines.is_stored(record) or record.fired is not None:
        return False
    return record.value is not None and record.operation != REVERTED and record.revision > 1
