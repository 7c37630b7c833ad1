"""Waiting in Trio for the jobs of a thread, which must not starve while the event loop is busy.

A busy loop drops the GIL only for instants, which keeps resetting the timer that would force a
switch, so a thread that needs the GIL between statements can wait for seconds. One of the tasks
that wait for the thread, its lookout, therefore blocks on its job's lock for a sliver of each pass
of the loop. That hands the GIL over, and is also the fastest way to learn that a short job is done.
A sliver lasts while the job makes short calls, and ends when a long one begins, so that the loop
works during the long ones. The other tasks sleep until the lookout wakes them.
"""

from __future__ import annotations

import contextlib
import math
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from time import perf_counter, sleep

import trio

from ..mock_clock import is_mock_clock

_SLIVER = 0.00025  # seconds for which the loop waits for the next sign of the job
_ALLOWANCE = 0.0007  # once slivers have taken this long, the next waits for another pass
_EAGER = 0.005  # for this long, a lookout takes a sliver on every pass
_LONGEST_PAUSE = 0.02
_INSTANT = 0.00005  # long enough for another thread to take the GIL


class Latch:
    """The end of one job."""

    done = False
    calls = 0  # that the job has made into the database

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lock.acquire()

    def set(self) -> None:
        self.done = True
        self._unblock()

    def begin_call(self, *, long: bool) -> None:
        self.calls += 1
        if long:
            self._unblock()

    def block(self, seconds: float) -> None:
        """Lend the GIL until the job is done, or is in a long call."""
        lock, started = self._lock, perf_counter()
        lock.acquire(blocking=False)  # a long call that began earlier may be over by now
        while not self.done:
            calls = self.calls
            if lock.acquire(timeout=seconds) or calls == self.calls:
                return
            if perf_counter() - started > _ALLOWANCE:
                return

    def _unblock(self) -> None:
        if self._lock.locked():
            self._lock.release()


class _Running(threading.local):
    latch: Latch | None = None


_running = _Running()


def run_with(latch: Latch, function: Callable[[], object]) -> None:
    """On the thread: run a job, whose calls into the database then report to its latch."""
    _running.latch = latch
    try:
        function()
    finally:
        _running.latch = None


def before_call(*, long: bool) -> None:
    """A connection says that it calls into the database, which needs no GIL."""
    if (latch := _running.latch) is not None:
        latch.begin_call(long=long)


class _Slivers:
    """The time for which one event loop has been held, by the lookouts of all threads."""

    def __init__(self) -> None:
        self._spent = 0.0
        self._passes = 0
        self._last_task = 0

    def take(self, latch: Latch) -> None:
        task = id(trio.lowlevel.current_task())
        if task == self._last_task:  # it has let the loop run since, and nobody else held it
            self._spent = 0.0
        if self._spent < _ALLOWANCE:
            self._last_task, started = task, perf_counter()
            latch.block(_SLIVER)
            self._spent += perf_counter() - started

    async def next_pass(self) -> None:
        passes = self._passes
        await trio.lowlevel.checkpoint()
        if passes == self._passes:  # the first to come back renews the allowance for all
            self._passes, self._spent = passes + 1, 0.0


_slivers = trio.lowlevel.RunVar[_Slivers | None]("statesman_actors slivers", None)


def _own_slivers() -> _Slivers:
    if (slivers := _slivers.get()) is None:
        _slivers.set(slivers := _Slivers())
    return slivers


class Handover:
    """The tasks that wait for one thread."""

    def __init__(self) -> None:
        self._lookout: Latch | None = None
        self._asleep: OrderedDict[Latch, trio.Event] = OrderedDict()
        self._to_wake: deque[Latch] = deque()
        self._wake_lookout: Callable[[], object] | None = None
        self._lent_at = math.inf  # when the present sliver began

    def give_back(self) -> None:
        """On the thread, between the steps of long work: let the loop have the GIL it has lent."""
        if perf_counter() - self._lent_at > _ALLOWANCE:
            sleep(_INSTANT)

    def finish(self, latch: Latch) -> None:
        """On the thread: this job is done."""
        latch.set()
        if latch in self._asleep:
            self._to_wake.append(latch)
        if (wake := self._wake_lookout) is not None:
            with contextlib.suppress(trio.RunFinishedError):
                wake()

    @trio.lowlevel.enable_ki_protection  # Ctrl-C goes to the main task, which may stop the job
    async def wait(self, latch: Latch) -> None:
        try:
            if self._lookout is None:
                self._lookout = latch
            else:
                self._asleep[latch] = woken = trio.Event()
                if not latch.done:  # checked after registering, so the wake-up cannot be missed
                    await woken.wait()
            if not latch.done:
                await self._look_out(latch)
        finally:
            if self._lookout is latch:
                self._relieve_lookout()
            else:
                self._asleep.pop(latch, None)

    async def _look_out(self, latch: Latch) -> None:
        # A mock clock would take a sleeping waiter for an idle program, and jump.
        never_sleep = is_mock_clock()
        slivers, started = _own_slivers(), perf_counter()
        while True:
            self._lent_at = perf_counter()
            slivers.take(latch)
            self._lent_at = math.inf
            if latch.done:
                return
            self._wake_finished()
            age = perf_counter() - started
            if not never_sleep and age >= _EAGER:
                await self._sleep(latch, min(age / 8, _LONGEST_PAUSE))
            if not latch.done:
                await slivers.next_pass()

    async def _sleep(self, latch: Latch, seconds: float) -> None:
        news, token = trio.Event(), trio.lowlevel.current_trio_token()
        self._wake_lookout = lambda: token.run_sync_soon(news.set)
        try:
            if not (latch.done or self._to_wake):
                with trio.move_on_after(seconds):
                    await news.wait()
        finally:
            self._wake_lookout = None

    def _wake_finished(self) -> None:
        while self._to_wake:
            if (woken := self._asleep.pop(self._to_wake.popleft(), None)) is not None:
                woken.set()

    def _relieve_lookout(self) -> None:
        self._wake_finished()
        self._lookout = None
        if self._asleep:
            self._lookout, woken = self._asleep.popitem(last=False)
            woken.set()
