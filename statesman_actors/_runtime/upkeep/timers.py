"""Fires deadlines from the index in storage, whether or not their partitions are active.

Firing is a write that checks the deadline on the true head, so when several processes try, one
commits and the others find nothing to do.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import trio

from ..._model import writes
from ..._model.checks import MAX_NUMBER
from ..._model.errors import StatesmanError, WriterChangedError
from ..._model.records import Address, Record, Tip
from ..._model.snapshots import describe_error
from ..._model.times import FOREVER, backoff, micros
from ...providers.brief import brief
from ...providers.protocol import Reader
from ..clock import longest_sleep
from ..commits.committer import Committed
from ..lifetime import Lifetime
from ..states import OpenState
from ..storage import Storage
from ..telemetry import Telemetry
from ..waiting import WIDTH, Wakeup, for_each
from ..writes.write import Write
from ..writes.writer import Writer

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

    def __init__(self, by_path: Mapping[str, StateTimers], lifetime: Lifetime) -> None:
        self._states, self._lifetime = by_path, lifetime

    def notice(self, committed: Committed) -> None:
        for proposal in committed.proposals if self._states else ():
            for record in proposal.records:
                if (timers := self._states.get(record.address[1])) is not None:
                    timers.notice(record)

    def look_again(self, _: None = None) -> None:
        """Deadlines may have been stored that `notice` has not seen."""
        for timers in self._states.values():
            timers.expect(0)

    def failing(self) -> Iterator[tuple[Address, Retry]]:
        """For each state, the timer that has been failing longest."""
        for timers in self._states.values():
            if timers.retries:
                yield min(timers.retries.items(), key=lambda item: item[1].since)

    async def run(self) -> None:
        for path, timers in self._states.items():
            self._lifetime.spawn(f"{self._lifetime.name}:{path} timers", timers.run)

    async def fire_due(self) -> None:
        await for_each(self._states.values(), StateTimers.fire_due)


class StateTimers:
    """The deadlines of one state's partitions."""

    def __init__(
        self,
        state: OpenState,
        writer: Writer,
        storage: Storage,
        lifetime: Lifetime,
        telemetry: Telemetry,
        now: Callable[[], int],
    ) -> None:
        self._state, self._writer, self._storage = state, writer, storage
        self._lifetime, self._telemetry, self._now = lifetime, telemetry, now
        self._poll = math.inf if storage.alone else _POLL
        self._next = FOREVER  # when to look again
        self.retries: dict[Address, Retry] = {}
        self._sooner, self._firing = Wakeup(), trio.Lock()

    def notice(self, record: Record) -> None:
        due, retry = record.pending_due, self.retries.get(record.address)
        if retry is not None and retry.due != due:
            del self.retries[record.address]
        if due is not None:
            self.expect(due)

    def expect(self, due: int) -> None:
        if due < self._next:
            self._next = due
            self._sooner.set()

    async def run(self) -> None:
        now = self._now
        while True:
            await self.fire_due()
            # A retry does not wait for a wall clock that has been set back.
            pause = min(self._poll, _MAX_BACKOFF) if self.retries else self._poll
            look_at = trio.current_time() + pause
            while now() < self._next and (left := look_at - trio.current_time()) > 0:
                longest = left if self._next >= FOREVER else min(left, longest_sleep())
                await self._sooner.wait_until(self._next, now(), longest)

    async def fire_due(self) -> None:
        async with self._firing:
            self._next, started = FOREVER, self._now()
            try:
                await self._fire_all()
                self._expect_retries(started)
            except StatesmanError:
                self.expect(self._now() + micros(_POLL))
            except trio.Cancelled:  # another task was doing this round, so `run` must redo it
                self.expect(0)
                raise

    def _expect_retries(self, started: int) -> None:
        """Each round passes over every failing timer, so rest between rounds if they are many."""
        if self.retries:
            now = self._now()
            rested = now + min(4 * (now - started), micros(_MAX_BACKOFF))
            self.expect(max(rested, min(retry.at for retry in self.retries.values())))

    async def _fire_all(self) -> None:
        storage, now = self._storage, self._now()
        state = self._lifetime.name, self._state.path
        after, limit, gone = (-MAX_NUMBER, ""), 1, set(self.retries)

        def read(tx: Reader, _: Tip) -> list[tuple[int, str]]:
            return tx.due(*state, after, limit)

        while (page := await storage.read_at_tip(brief(read, limit))) and storage.ledger.writable:
            passed = [deadline for deadline in page if deadline[0] <= now]
            gone.difference_update((*state, partition) for _, partition in passed)
            await self._fire([deadline for deadline in passed if not self._resting(*deadline)])
            if len(passed) < len(page):
                self.expect(page[len(passed)][0])
                break
            after, limit = page[-1], WIDTH
        for address in gone:
            self.retries.pop(address, None)

    def _resting(self, due: int, name: str) -> bool:
        retry = self.retries.get((self._lifetime.name, self._state.path, name))
        if retry is None or retry.due != due:
            return False
        return 0 < retry.at - self._now() <= micros(_MAX_BACKOFF)  # or the clock has gone back

    async def _fire(self, deadlines: list[tuple[int, str]]) -> None:
        writer, partition = self._writer, self._state.partition
        dues = {
            writer.prepare(partition(name or None), writes.fire): due for due, name in deadlines
        }
        for round_, finish in writer.send_in_rounds([deque(dues)]):
            for write in round_:
                try:
                    await finish(write)
                except WriterChangedError:
                    raise
                except Exception as error:
                    self._lifetime.check_open()
                    self._failed(write, dues[write], error)
                else:
                    if write.appends:
                        self._telemetry.fired_timer()
                    self.retries.pop(write.partition.address, None)

    def _failed(self, write: Write, due: int, error: Exception) -> None:
        self._telemetry.failed("The timer of", write.partition, error)
        address, now = write.partition.address, self._now()
        retry = self.retries.get(address)
        if retry is None or retry.due != due:
            retry = Retry(due, 0, 0, now, "")
        failures = retry.failures + 1
        at = now + micros(backoff(failures, 1, _MAX_BACKOFF))
        text = describe_error(error, sensitive=self._state.state.sensitive)
        self.retries[address] = Retry(due, failures, at, retry.since, text)
