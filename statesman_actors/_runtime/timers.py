"""Fires deadlines from the index in storage, whether or not their partitions are active.

Firing is a write that checks the deadline on the true head, so when several processes try, one
commits and the others find nothing to do.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import trio

from .._model import writes
from .._model.checks import MAX_NUMBER
from .._model.errors import StatesmanError, WriterChangedError
from .._model.records import Address, Record, Tip
from .._model.snapshots import describe_error
from .._model.times import FOREVER, backoff, micros
from ..providers.protocol import Reader
from .clock import longest_sleep
from .slot import Kind
from .waiting import WIDTH, Bell, for_each
from .writing import Write

if TYPE_CHECKING:
    from .flight import Flight
    from .runtime import Runtime

_POLL = 0.5  # seconds between looks for deadlines that other processes have set
_MAX_BACKOFF = 30


class Retry(NamedTuple):
    """A timer that has been failing for one deadline."""

    due: int
    failures: int
    at: int
    since: int
    error: str


class Timers:
    """Each state has a task of its own, so that one with many deadlines delays no other."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        kinds = () if runtime.ledger.provider.read_only else runtime.kinds.values()
        self._states = {k.state.path: _StateTimers(k) for k in kinds if k.state.timer is not None}

    def notice(self, flights: Sequence[Flight]) -> None:
        if self._states:
            for flight in flights:
                for record in flight.records:
                    if (timers := self._states.get(record.address[1])) is not None:
                        timers.notice(record)

    def expect(self, due: int) -> None:
        for timers in self._states.values():
            timers.expect(due)

    def failing(self) -> Iterator[tuple[Address, Retry]]:
        """For each state, the timer that has been failing longest."""
        for timers in self._states.values():
            if timers.retries:
                yield min(timers.retries.items(), key=lambda item: item[1].since)

    async def run(self) -> None:
        for path, timers in self._states.items():
            self._runtime.spawn(timers.run, f"{self._runtime.name}:{path} timers")

    async def fire_due(self) -> None:
        await for_each(self._states.values(), _StateTimers.fire_due)


class _StateTimers:
    def __init__(self, kind: Kind) -> None:
        self._kind, self._runtime = kind, kind.runtime
        provider = kind.runtime.ledger.provider
        alone = not provider.shared or provider.capabilities.single_writer
        self._poll = math.inf if alone else _POLL
        self._next = FOREVER
        self.retries: dict[Address, Retry] = {}
        self._bell, self._firing = Bell(), trio.Lock()

    def notice(self, record: Record) -> None:
        due, retry = record.pending_due, self.retries.get(record.address)
        if retry is not None and retry.due != due:
            del self.retries[record.address]
        if due is not None:
            self.expect(due)

    def expect(self, due: int) -> None:
        if due < self._next:
            self._next = due
            self._bell.ring()

    async def run(self) -> None:
        now = self._runtime.now
        while True:
            await self.fire_due()
            # A retry does not wait for a wall clock that has been set back.
            pause = min(self._poll, _MAX_BACKOFF) if self.retries else self._poll
            look_at = trio.current_time() + pause
            while now() < self._next and (left := look_at - trio.current_time()) > 0:
                longest = left if self._next >= FOREVER else min(left, longest_sleep())
                await self._bell.wait_until(self._next, now(), longest)

    async def fire_due(self) -> None:
        async with self._firing:
            self._next, started = FOREVER, self._runtime.now()
            try:
                await self._fire_all()
                self._expect_retries(started)
            except StatesmanError:
                self.expect(self._runtime.now() + micros(_POLL))
            except trio.Cancelled:  # another task was doing this round, so `run` must redo it
                self.expect(0)
                raise

    def _expect_retries(self, started: int) -> None:
        """Each round passes over every failing timer, so rest between rounds if they are many."""
        if self.retries:
            now = self._runtime.now()
            rested = now + min(4 * (now - started), micros(_MAX_BACKOFF))
            self.expect(max(rested, min(retry.at for retry in self.retries.values())))

    async def _fire_all(self) -> None:
        runtime, now = self._runtime, self._runtime.now()
        state = runtime.name, self._kind.state.path
        after, limit, gone = (-MAX_NUMBER, ""), 1, set(self.retries)

        def read(tx: Reader, _: Tip) -> list[tuple[int, str]]:
            return tx.due(*state, after, limit)

        while (page := await runtime.read_at_tip(read)) and runtime.ledger.writable:
            passed = [deadline for deadline in page if deadline[0] <= now]
            gone.difference_update((*state, partition) for _, partition in passed)
            await for_each(passed, self._fire)
            if len(passed) < len(page):
                self.expect(page[len(passed)][0])
                break
            after, limit = page[-1], WIDTH
        for address in gone:
            self.retries.pop(address, None)

    async def _fire(self, deadline: tuple[int, str]) -> None:
        runtime, (due, partition) = self._runtime, deadline
        address, now = (runtime.name, self._kind.state.path, partition), runtime.now()
        retry = self.retries.get(address)
        if retry is None or retry.due != due:
            retry = Retry(due, 0, 0, now, "")
        if 0 < retry.at - now <= micros(_MAX_BACKOFF):  # further off, the clock has gone back
            return
        write = Write(self._kind.slot(partition or None), writes.fire, None)
        try:
            await write.submit()
        except WriterChangedError:
            raise
        except Exception as error:
            runtime.check_open()
            runtime.telemetry.failed("The timer of", write.slot, error)
            failures = retry.failures + 1
            at = runtime.now() + micros(backoff(failures, 1, _MAX_BACKOFF))
            text = describe_error(error, sensitive=self._kind.state.sensitive)
            self.retries[address] = Retry(due, failures, at, retry.since, text)
        else:
            runtime.telemetry.timers_fired += write.appends
            self.retries.pop(address, None)
