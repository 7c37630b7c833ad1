"""How far each consumer is behind, found in reads of a bounded size.

That takes the first commit which it has not handled. A consumer that has stopped, on a state that
is seldom written, may be the whole log away from it.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeVar

import trio

from .._model.events import ConsumerLag
from .._model.records import Tip
from .._model.times import to_datetime
from ..providers.protocol import Reader
from . import cursors
from .cursors import Cursor

T = TypeVar("T")

STEP = 4000
"""The most positions that one read goes through."""

PATIENCE = 2  # seconds

_Wanted = tuple[int, tuple[str, ...]]
"""A position, and the states whose next commit after it a consumer waits for."""


class Lag(NamedTuple):
    cursor: Cursor
    lag: int  # positions from the first commit not handled to the tip
    since: int | None  # the time of that commit

    def report(self, name: str, now: int) -> ConsumerLag:
        seconds = 0.0 if self.since is None else max(0, now - self.since) / 1e6
        behind = name, self.cursor.position, self.lag, seconds
        if (failure := self.cursor.failure) is None:
            return ConsumerLag(*behind)
        return ConsumerLag(*behind, failure.error, to_datetime(failure.since))


class Lags:
    """It remembers how far it has looked, so it goes through no part of the log twice."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._quiet: dict[_Wanted, int] = {}

    async def read(
        self,
        read_at_tip: Callable[[Callable[[Reader, Tip], list[T]]], Awaitable[list[T]]],
        show: Callable[[Reader, dict[str, Lag]], T],
    ) -> T:
        """Call `show` in the last step's snapshot.

        After `PATIENCE` a lag counts all that is still unread, and the next call goes on.
        """
        search, deadline = _Search(self._root, self._quiet), trio.current_time() + PATIENCE

        def step(tx: Reader, _: Tip) -> list[T]:
            lags, exact = search.step(tx)
            return [show(tx, lags)] if exact or late else []

        while True:
            late = trio.current_time() >= deadline
            if shown := await read_at_tip(step):
                return shown[0]

    def at(self, tx: Reader) -> dict[str, Lag]:
        """Take every step in one snapshot."""
        search, exact = _Search(self._root, self._quiet), False
        while not exact:
            lags, exact = search.step(tx)
        return lags


class _Search:
    """It looks no further than the tip at its start, so that writers cannot keep it from ending.

    `quiet` says up to where the log holds no wanted commit. Searches on other threads share it.
    """

    def __init__(self, root: str, quiet: dict[_Wanted, int]) -> None:
        self._root, self._quiet = root, quiet
        self._end: int | None = None
        self._firsts: dict[_Wanted, tuple[int, int] | None] = {}  # a position and its time

    def step(self, tx: Reader) -> tuple[dict[str, Lag], bool]:
        """The lags as far as they are known, and whether they are exact."""
        tip, found = tx.tip().position, cursors.of_root(tx, self._root)
        self._end = end = tip if self._end is None else self._end
        wanted = {each for cursor in found.values() for each in _wanted_by(cursor)}
        for passed in self._quiet.copy().keys() - wanted:
            self._quiet.pop(passed, None)
        rows = STEP
        for each in sorted(wanted - self._firsts.keys()):
            if rows > 0:
                rows -= self._look(tx, each, min(end, tip), rows)
        lags = {name: self._lag(cursor, tip) for name, cursor in found.items()}
        return lags, wanted <= self._firsts.keys()

    def _look(self, tx: Reader, wanted: _Wanted, end: int, rows: int) -> int:
        """Returns how many positions it passed."""
        after = self._quiet.get(wanted, wanted[0])
        upto = max(after, min(end, after + rows))
        first = tx.log(after, upto, 1, self._root, wanted[1]) if after < upto else []
        self._quiet[wanted] = reached = first[0].position - 1 if first else upto
        if first or upto >= end:
            self._firsts[wanted] = (first[0].position, first[0].written_at) if first else None
        return reached - after

    def _lag(self, cursor: Cursor, tip: int) -> Lag:
        lag = Lag(cursor, 0, None)
        for wanted in _wanted_by(cursor):
            unread = self._quiet.get(wanted, wanted[0]) + 1, None
            first = self._firsts.get(wanted, unread)
            if first is not None and tip - first[0] + 1 > lag.lag:
                lag = Lag(cursor, tip - first[0] + 1, first[1])
        return lag


def _wanted_by(cursor: Cursor) -> list[_Wanted]:
    afters = {cursor.positions[path] for path in cursor.paths}
    return [(at, tuple(p for p in cursor.paths if cursor.positions[p] == at)) for at in afters]
