"""Fires deadlines from the index in storage, whether or not their partitions are active.

Firing is a write that checks the deadline on the true head, so when several processes try, one
commits and the others find nothing to do.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import trio

from .._model import writes
from .._model.checks import MAX_NUMBER
from .._model.errors import StatesmanError, WriterChangedError
from .._model.records import Address, describe
from .._model.times import FOREVER, backoff, micros
from ..providers.protocol import Reader
from .clock import longest_sleep
from .slot import Kind
from .telemetry import log_failure
from .waiting import WIDTH, Bell, for_each
from .writing import Write

if TYPE_CHECKING:
    from .flight import Flight
    from .runtime import Runtime

_POLL = 0.5  # seconds between looks for deadlines that other processes have set
_MAX_BACKOFF = 30


class _Retry(NamedTuple):
    due: int
    failures: int
    at: int


class Timers:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        provider = runtime.ledger.provider
        timed = [kind for kind in runtime.kinds.values() if kind.state.timer is not None]
        self._kinds = [] if provider.read_only else timed
        alone = not provider.shared or provider.capabilities.single_writer
        self._poll = math.inf if alone else _POLL
        self._next = FOREVER
        self._retries: dict[Address, _Retry] = {}
        self._bell, self._firing = Bell(), trio.Lock()

    def notice(self, flights: Sequence[Flight]) -> None:
        if self._kinds:
            for flight in flights:
                for record in flight.records:
                    if (due := record.pending_due) is not None:
                        self.expect(due)

    def expect(self, due: int) -> None:
        if due < self._next:
            self._next = due
            self._bell.ring()

    async def run(self) -> None:
        now = self._runtime.now
        while self._kinds:
            await self.fire_due()
            looked = trio.current_time()
            while now() < self._next and (left := looked + self._poll - trio.current_time()) > 0:
                longest = left if self._next >= FOREVER else min(left, longest_sleep())
                await self._bell.wait_until(self._next, now(), longest)

    async def fire_due(self) -> None:
        async with self._firing:
            self._next, earlier, self._retries = FOREVER, self._retries, {}
            started = self._runtime.now()
            try:
                for kind in self._kinds:
                    await self._fire_all(kind, earlier)
                self._expect_retries(started)
            except StatesmanError:
                self._retries = earlier | self._retries
                self.expect(self._runtime.now() + micros(_POLL))
            except trio.Cancelled:  # another task was doing this round, so `run` must redo it
                self._retries = earlier | self._retries
                self.expect(0)
                raise

    def _expect_retries(self, started: int) -> None:
        """Each round passes over every failing timer, so rest between rounds if they are many."""
        if self._retries:
            now = self._runtime.now()
            rested = now + min(4 * (now - started), micros(_MAX_BACKOFF))
            self.expect(max(rested, min(retry.at for retry in self._retries.values())))

    async def _fire_all(self, kind: Kind, earlier: dict[Address, _Retry]) -> None:
        runtime, now = self._runtime, self._runtime.now()
        after, limit = (-MAX_NUMBER, ""), 1

        def read(tx: Reader) -> list[tuple[int, str]]:
            runtime.ledger.note(tx.tip())
            return tx.due(runtime.name, kind.state.path, after, limit)

        while (page := await runtime.read(read)) and runtime.ledger.writable:
            passed = [deadline for deadline in page if deadline[0] <= now]
            await for_each(passed, partial(self._fire, kind, earlier))
            if len(passed) < len(page):
                self.expect(page[len(passed)][0])
                return
            after, limit = page[-1], WIDTH

    async def _fire(
        self, kind: Kind, earlier: dict[Address, _Retry], deadline: tuple[int, str]
    ) -> None:
        runtime, (due, partition) = self._runtime, deadline
        address = runtime.name, kind.state.path, partition
        retry = earlier.get(address)
        if retry is None or retry.due != due:
            retry = _Retry(due, 0, 0)
        if retry.at <= runtime.now():
            try:
                write = Write(kind.slot(partition or None), writes.fire, None)
                await write.submit()
                runtime.telemetry.timers_fired += write.appends
                return
            except WriterChangedError:
                raise
            except Exception as error:
                runtime.check_open()
                what = f"The timer of {describe(address)} failed and will be retried"
                log_failure(what, error, sensitive=kind.state.sensitive)
            failures = retry.failures + 1
            retry = _Retry(
                due, failures, runtime.now() + micros(backoff(failures, 1, _MAX_BACKOFF))
            )
        self._retries[address] = retry
