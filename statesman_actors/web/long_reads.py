"""Runs scans so that they hold up nobody, and only while somebody waits for them.

There is no task here. The requests that ask one question share its scan, and the first of them
takes its steps. If that one leaves, the next goes on from there.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import trio

from .._admin.scans import SQL_ROWS, Scan
from .._admin.survey import visit_for_long_read
from .._ledger.ledger import Ledger
from ..providers.protocol import Reader

S = TypeVar("S", bound=Scan)

NEAR_STEPS, NEAR_ROWS = 12, 1000
"""A scan starts on the root's own connection, in steps so small that most need no other."""

_CONNECTIONS = 3
_COSTLY = 0.25  # seconds
_KEPT = 5  # times as long as it took


class _Run(Generic[S]):
    scan: S

    def __init__(self, start: Callable[[Reader], S], seconds: float) -> None:
        self._start: Callable[[Reader], S] | None = start
        self._began, self._seconds = time.monotonic(), seconds
        self._stepping = threading.Lock()  # a cancelled request's step may still be on its thread
        self.turn = trio.Lock()
        self.waiters = self.steps = 0
        self.done, self.good_until = False, 0.0

    def step(self, tx: Reader, rows: int) -> None:
        with self._stepping:
            if self._start is not None:
                self.scan, self._start = self._start(tx), None
            if not self.done:
                ended, now = self.scan.step(tx, rows), time.monotonic()
                took = now - self._began
                self.good_until = now + _KEPT * took if took > _COSTLY else 0
                self.steps, self.done = self.steps + 1, ended or took > self._seconds


class LongReads:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._runs: dict[Hashable, _Run[Any]] = {}
        self._connections = trio.Semaphore(_CONNECTIONS)

    async def run(
        self,
        question: Hashable,
        start: Callable[[Reader], S],
        *,
        seconds: float = float("inf"),
        keep: bool = False,
    ) -> S:
        """The scan at its end, or after `seconds`. With `keep`, a costly one serves for a while."""
        run: _Run[S] | None = self._runs.get(question)
        if run is None or (run.done and not (keep and time.monotonic() < run.good_until)):
            run = self._runs[question] = _Run(start, seconds)
        run.waiters += 1
        try:
            async with run.turn:
                await self._finish(run)
            return run.scan
        finally:
            run.waiters -= 1
            if not (run.waiters or (keep and run.done)) and self._runs.get(question) is run:
                del self._runs[question]

    def forget(self) -> None:
        """Later requests get nothing that was read before now."""
        self._runs.clear()

    async def _finish(self, run: _Run[Any]) -> None:
        while not run.done and run.steps < NEAR_STEPS:
            await self._ledger.read_at_tip(lambda tx, _: run.step(tx, NEAR_ROWS))
        if not run.done:
            async with self._connections, visit_for_long_read(self._ledger.provider) as own:
                while not run.done:
                    await own.read_at_tip(lambda tx, _: run.step(tx, SQL_ROWS))
