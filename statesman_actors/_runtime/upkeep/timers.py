"""Fires deadlines from storage, whether or not their partitions are active.

Firing is a write that checks the deadline on the true head, so when several processes try, one
commits and the others find nothing to do.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import trio

from ..._ledger import entries
from ..._model import writes
from ..._model.errors import (
    CommitUnknownError,
    ProviderError,
    SchemaError,
    StatesmanError,
    WriterChangedError,
)
from ..._model.policies import SINGLE
from ..._model.records import Address, Record, Tip, describe
from ..._model.snapshots import describe_error
from ..._model.times import FOREVER, backoff, micros
from ...providers.brief import brief
from ...providers.protocol import Damaged, Reader
from ..clock import longest_sleep
from ..commits.committer import Committed
from ..lifetime import Lifetime
from ..states import OpenState
from ..storage import Storage
from ..telemetry import Telemetry
from ..waiting import WIDTH, Wakeup, for_each
from ..writes.write import Write
from ..writes.writer import Writer
from .catch_up import SAVE_EVERY, CatchUp
from .schedule import Deadline, Schedule, Trail, passing

_POLL = 0.5  # seconds between looks for deadlines that other processes have set
_MAX_BACKOFF = 30
_REST = 50_000  # microseconds between looks at this root's own writes, so that they share one


class Retry(NamedTuple):
    """A timer that has been failing for one deadline."""

    due: int
    failures: int
    at: int
    since: int
    error: str
    shown: bool = True  # in the root's health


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

    def failing(self) -> Iterator[tuple[str, Retry]]:
        """For each state, the timer that has been failing longest."""
        for path, timers in self._states.items():
            if timers.damage is not None:
                yield describe((self._lifetime.name, path, "")), timers.damage
            elif shown := [each for each in timers.retries.items() if each[1].shown]:
                (address, name), retry = min(shown, key=lambda each: each[1].since)
                yield describe(address) + (name and f" timer {name!r}"), retry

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
        self.retries: dict[tuple[Address, str], Retry] = {}
        self.damage: Retry | None = None
        """Why deadlines cannot be found, while a cell that leads to them is damaged."""
        self._schedule = schedule = Schedule(lifetime.name, state.values)
        self._catch_up = CatchUp(
            storage,
            (lifetime.name, state.path),
            schedule.lists,
            schedule.ranks,
            own_writes_unlisted=schedule.single,
        )
        self._rest, self._trail = _REST, Trail()
        self._looked_at = self._looked_to = 0  # the time and the position of the last catch-up
        self._sooner, self._firing = Wakeup(), trio.Lock()

    def notice(self, record: Record) -> None:
        if not self._schedule.single:
            self.expect(min(self._looked_at, record.written_at) + self._rest)
            return
        due = record.pending_due
        if self.retries:
            retry = self.retries.get((record.address, SINGLE))
            if retry is not None and retry.due != due:
                del self.retries[record.address, SINGLE]
        if record.position > self._looked_to + SAVE_EVERY:  # or the next opener has more to read
            self._looked_to = record.position
            self.expect(0)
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
                await self._catch_up_and_fire()
                self._expect_retries(started)
            except StatesmanError as error:
                if isinstance(error, Damaged):
                    self._note_damage(error)
                self.expect(self._now() + micros(_POLL))
            except trio.Cancelled:  # another task was doing this round, so `run` must redo it
                self.expect(0)
                raise

    def _expect_retries(self, started: int) -> None:
        """Each round passes over every failing timer, so rest between rounds if they are many."""
        self._rest = _REST
        if self.retries:
            now = self._now()
            self._rest = max(_REST, min(5 * (now - started), micros(_POLL)))
            rested = now + min(4 * (now - started), micros(_MAX_BACKOFF))
            self.expect(max(rested, min(retry.at for retry in self.retries.values())))

    async def _catch_up_and_fire(self) -> None:
        """Fire after each page of the log, so that a long catch-up holds up no known deadline."""
        goal = None
        while self._storage.ledger.writable:
            self._looked_at = self._now()
            try:
                reached, self._looked_to = await self._catch_up.advance()
            except Damaged as error:
                self._note_damage(error)
                break
            self.damage = None
            goal = self._looked_to if goal is None else goal
            if reached >= goal:
                if reached < self._looked_to:
                    self.expect(0)
                break
            await self._fire_all()
        self._trail.clear()
        await self._fire_all()

    async def _fire_all(self) -> None:
        storage, now = self._storage, self._now()
        place = self._trail.place(self._catch_up.reached)
        limit, gone = 1, {each for each in self.retries if (each[1], True) not in place}

        def read(tx: Reader, _: Tip) -> list[Deadline]:
            return self._schedule.read(tx, place, limit)

        while (page := await storage.read_at_tip(brief(read, limit))) and storage.ledger.writable:
            passed = [deadline for deadline in page if deadline.due <= now]
            gone.difference_update(map(self._subject, passed))
            await self._fire([deadline for deadline in passed if not self._resting(deadline)])
            place, limit = passing(place, passed), WIDTH
            if len(passed) < len(page):
                self.expect(page[len(passed)].due)
                break
        self._trail.note(place, storage.ledger.position)
        for subject in gone:
            self.retries.pop(subject, None)

    def _note_damage(self, error: Damaged) -> None:
        now = self._now()
        self.damage = Retry(0, 0, 0, self.damage.since if self.damage else now, str(error))
        self.expect(now + micros(_MAX_BACKOFF))

    def _subject(self, deadline: Deadline) -> tuple[Address, str]:
        return (self._lifetime.name, self._state.path, deadline.partition), deadline.timer

    def _resting(self, deadline: Deadline) -> bool:
        retry = self.retries.get(self._subject(deadline))
        if retry is None or retry.due != deadline.due:
            return False
        return 0 < retry.at - self._now() <= micros(_MAX_BACKOFF)  # or the clock has gone back

    async def _fire(self, deadlines: list[Deadline]) -> None:
        writer, prepared, outdated = self._writer, dict[Write, Deadline](), set[Address]()
        served = await self._served_earlier(deadlines)
        for deadline in deadlines:
            try:
                partition = self._state.stored_partition(deadline.partition)
            except SchemaError as error:
                self._failed(self._subject(deadline), deadline.due, error)
                continue
            if deadline in served:
                prepared[writer.prepare(partition, writes.mark_served, deadline.due)] = deadline
            else:
                prepared[writer.prepare(partition, writes.fire, deadline.timer)] = deadline
        for round_, finish in writer.send_in_rounds([deque(prepared)]):
            for write in round_:
                deadline = prepared[write]
                try:
                    await finish(write)
                except WriterChangedError:
                    raise
                except Exception as error:
                    self._lifetime.check_open()
                    what = f"The timer {deadline.timer!r} of" if deadline.timer else "The timer of"
                    self._telemetry.failed(what, write.partition, error)
                    self._failed(self._subject(deadline), deadline.due, error)
                else:
                    if write.appends and deadline not in served:
                        self._telemetry.fired_timer()
                        if deadline.key:  # its next deadline may have passed too
                            self.expect(0)
                    elif deadline.key:
                        self.expect(self._now() + _REST)
                        if not self._will_be_listed(deadline, write.partition.head.record):
                            outdated.add(write.partition.address)
                    elif write.partition.head.record.pending_due == deadline.due:
                        self.expect(deadline.due)  # the clock has been set back meanwhile
                    if self.retries:
                        self.retries.pop(self._subject(deadline), None)
        if outdated:
            await self._catch_up.redo(sorted(outdated))

    def _will_be_listed(self, deadline: Deadline, head: Record) -> bool:
        """Whether the catch-up has yet to come to this head, and so will replace its entry."""
        reached = self._catch_up.reached[entries.TIMER + deadline.timer]
        return self.damage is None and head.position > reached

    async def _served_earlier(self, deadlines: list[Deadline]) -> set[Deadline]:
        listed = [deadline for deadline in deadlines if deadline.key and deadline.timer == SINGLE]
        if not listed:
            return set()
        return await self._storage.read(lambda tx: self._schedule.served_earlier(tx, listed))

    def _failed(self, subject: tuple[Address, str], due: int, error: Exception) -> None:
        now, retry = self._now(), self.retries.get(subject)
        if retry is None or retry.due != due:
            retry = Retry(due, 0, 0, now, "")
        failures = retry.failures + 1
        at = now + micros(backoff(failures, 1, _MAX_BACKOFF))
        text = describe_error(error, sensitive=self._state.state.sensitive)
        # An outage is reported as such. Another process may fire the timer once that is over.
        outage = isinstance(error, ProviderError | CommitUnknownError)
        shown = failures > 1 or not outage or isinstance(error, Damaged)
        self.retries[subject] = Retry(due, failures, at, retry.since, text, shown)
