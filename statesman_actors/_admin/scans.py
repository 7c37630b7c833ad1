"""Questions that may go through millions of rows, asked in steps of a bounded size.

Each step may have a snapshot of its own, and may be run again if storage fails it. A SQL database
does a step's work itself. On any other storage it is done here, in smaller steps, because that may
be on the event loop.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Protocol, TypeVar

from .._ledger import window
from .._ledger.listing import heads_page
from .._model.records import Record
from .._model.status import is_gone, status_at
from ..providers.inspection import GLANCE, Glance, Inspector, Usage
from ..providers.protocol import Reader
from ..providers.sql.queries import INLINE_BYTES
from .stored import StoredState

SQL_ROWS, OWN_ROWS = 20_000, 250
"""The most rows in a step."""

_PROBES = 4000  # rows that cost about as much as one binary search of the log


class Scan(Protocol):
    def step(self, tx: Reader, rows: int = SQL_ROWS) -> bool:
        """Go through about `rows` more, and return whether that was all."""


S = TypeVar("S", bound=Scan)


def finish(scan: S, tx: Reader) -> S:
    """Take every step in one snapshot."""
    while not scan.step(tx):
        pass
    return scan


class Census:
    """How many of each state's partitions have each status, and what its records take."""

    def __init__(self, states: Sequence[StoredState], position: int, now: int) -> None:
        self.now, self._left = now, list(states)
        self._after: str | None = None
        self._read, self._position = 0, position
        self.counts = {(state.root, state.path): Counter[str]() for state in states}
        self.usage: dict[tuple[str, str], Usage] = {}
        """For every state of the namespace that has records."""

    def step(self, tx: Reader, rows: int = SQL_ROWS) -> bool:
        if self._left:
            self._count(tx, self._left[-1], rows)
        else:
            self._measure(tx, rows)
        return not self._left and self._read >= self._position

    def _count(self, tx: Reader, state: StoredState, rows: int) -> None:
        if inspector := Inspector.of(tx):
            span, last = inspector.span(state.root, state.path, "", self._after, rows)
            counts = inspector.counts(span, state.at(self.now))
        else:
            heads, last = _next_heads(tx, state, "", self._after, self.now)
            counts = Counter(status_at(head, state.fresh_for, self.now).value for head in heads)
        self.counts[state.root, state.path].update(counts)
        self._after = last
        if last is None:
            self._left.pop()

    def _measure(self, tx: Reader, rows: int) -> None:
        if inspector := Inspector.of(tx):
            by_state, self._read = inspector.usage(self._read, self._position, rows)
            found = list(by_state.items())
        else:
            page = tx.log(self._read, self._position, OWN_ROWS)
            found = [(record.address[:2], Usage(1, _bytes(record))) for record in page]
            self._read = page[-1].position if page else self._position
        for state, more in found:
            records, size = self.usage.get(state, (0, 0))
            self.usage[state] = Usage(records + more.records, size + more.bytes)


class Listing:
    """A page of a state's partitions with a prefix, and perhaps with a status."""

    def __init__(
        self,
        state: StoredState,
        now: int,
        *,
        prefix: str = "",
        status: str | None = None,
        after: str | None = None,
        limit: int,
    ) -> None:
        self.state, self._now, self._prefix = state, now, prefix
        self._status, self._limit = status, limit
        self.found: list[Glance] = []
        self.after = after
        """Where the next page starts, even before this one is done. `None` at the end."""

    def step(self, tx: Reader, rows: int = SQL_ROWS) -> bool:
        more, last = self._next(tx, rows, self._limit + 1 - len(self.found))
        found = self.found + more
        full = len(found) > self._limit
        self.found = found[: self._limit]
        self.after = self.found[-1].partition if full else last
        return full or last is None

    def _next(self, tx: Reader, rows: int, wanted: int) -> tuple[list[Glance], str | None]:
        state, now = self.state, self._now
        if inspector := Inspector.of(tx):
            span, last = inspector.span(state.root, state.path, self._prefix, self.after, rows)
            return inspector.heads(span, state.at(now), self._status, wanted), last
        heads, last = _next_heads(tx, state, self._prefix, self.after, now)
        found = (glance(head, status_at(head, state.fresh_for, now)) for head in heads)
        return [each for each in found if self._status in (None, each.status)], last


class Growth:
    """Where the log ended at some earlier times. Pruned records blur it."""

    def __init__(self, times: Sequence[int], position: int) -> None:
        self._left, self._upto = sorted(times), position
        self.positions: dict[int, int] = {}

    def step(self, tx: Reader, rows: int = SQL_ROWS) -> bool:
        for time in reversed(self._left[-max(2, rows // _PROBES) :]):
            last = tx.stamp(self._upto - 1) if self._upto else None
            if last is None or last.time > time:
                self._upto = window.last_within(tx, "time", time, self._upto).position
            self.positions[self._left.pop()] = self._upto
        return not self._left


def glance(record: Record, status: str) -> Glance:
    start = record.value[:GLANCE] if record.value and record.size <= INLINE_BYTES else None
    where = record.address[2], str(status), record.revision, record.time
    return Glance(*where, record.size, record.error, start)


def _next_heads(
    tx: Reader, state: StoredState, prefix: str, after: str | None, now: int
) -> tuple[list[Record], str | None]:
    """Those that are not gone, and the last name that was read if more may follow."""
    heads, last = heads_page(tx, (state.root, state.path, prefix), after, OWN_ROWS)
    return [head for head in heads if not is_gone(head, state.kept_for, now)], last


def _bytes(record: Record) -> int:
    return record.size + sum(len(text.encode()) for text in (record.error, record.metadata) if text)
