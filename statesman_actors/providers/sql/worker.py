"""A thread that runs blocking jobs for Trio, and does not starve while the event loop is busy.

A busy loop drops the GIL only for instants, which keeps resetting the timer that would force a
switch, so a thread that needs the GIL between statements can wait for seconds. The task that
waits for a job therefore blocks on the job's lock for a sliver of each pass of the loop. That
hands the GIL over, and is also the fastest way to learn that a short job is done.
"""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

import trio
from trio.testing import MockClock

from ..._model.withdrawal import Withdrawable

T = TypeVar("T")

_SLIVER = 0.00025  # seconds for which the loop is held at a time
_EAGER = 0.005  # a job younger than this gets a sliver on every pass
_LONGEST_PAUSE = 0.02
_IDLE_AFTER = 0.05


class Withdrawn(Exception):
    """The job's caller was cancelled before the job passed its point of no return."""


class Job(Withdrawable):
    """One call on the thread."""

    def __init__(self, function: Callable[[Job], Any]) -> None:
        self._function = function
        self._running = threading.Lock()
        self._running.acquire()
        self._wake: Callable[[], object] | None = None
        self._value: Any = None
        self._error: BaseException | None = None

    def bind(self) -> None:
        """On the thread: from here on the caller waits for the result, cancelled or not."""
        if not self.take():
            raise Withdrawn

    def check(self) -> None:
        """On the thread: stop if the caller has left. It can still leave afterwards."""
        if self.withdrawn:
            raise Withdrawn

    def run(self) -> None:
        try:
            self._value = self._function(self)
        except BaseException as error:
            self._error = error
        self._running.release()
        if (wake := self._wake) is not None:
            with contextlib.suppress(trio.RunFinishedError):
                wake()

    async def result(self) -> Any:
        try:
            await self._finished()
        except BaseException as interruption:
            if self.withdraw():
                raise
            with trio.CancelScope(shield=True):
                await self._finished()
            if isinstance(self._error, Withdrawn) or not isinstance(interruption, trio.Cancelled):
                raise
        if self._error is not None:
            raise self._error
        return self._value

    @trio.lowlevel.enable_ki_protection  # Ctrl-C goes to the main task, which may stop the job
    async def _finished(self) -> None:
        # A mock clock would take a sleeping waiter for an idle program, and jump.
        never_sleep = isinstance(trio.lowlevel.current_clock(), MockClock)
        started = perf_counter()
        while not self._running.acquire(timeout=_SLIVER):
            age = perf_counter() - started
            if never_sleep or age < _EAGER:
                await trio.lowlevel.checkpoint()
            else:
                await self._sleep(min(age / 8, _LONGEST_PAUSE))

    async def _sleep(self, seconds: float) -> None:
        done, token = trio.Event(), trio.lowlevel.current_trio_token()
        self._wake = lambda: token.run_sync_soon(done.set)
        if self._running.locked():
            with trio.move_on_after(seconds):
                await done.wait()
        self._wake = None


class Worker:
    """Runs jobs one at a time, in order."""

    def __init__(self, name: str) -> None:
        self._when_idle: Callable[[], object] | None = None
        self._chore: Callable[[], object] | None = None
        self._interval = self._chore_at = 0.0
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    async def run(self, function: Callable[[Job], T]) -> T:
        """If cancelled before the function calls `Job.bind`, it is abandoned."""
        job = Job(function)
        self._jobs.put(job)
        result: T = await job.result()
        return result

    def when_idle(self, chore: Callable[[], object]) -> None:
        """For a job to call: run a chore once, unless another job comes within 50 ms."""
        self._when_idle = chore

    async def finish(self, chore: Callable[[], object]) -> None:
        """Run a chore after the jobs already queued, whether or not the caller is cancelled."""
        with trio.CancelScope(shield=True):
            await self.run(lambda _: chore())

    async def repeat(self, chore: Callable[[], object], interval: float) -> None:
        """Run a chore now, and then every so many seconds between jobs. It must not raise."""

        def start() -> None:
            self._chore, self._interval = chore, interval
            self._run_chore_if_due()

        await self.run(lambda _: start())

    async def stop(self, last: Callable[[], object]) -> None:
        def end() -> None:
            self._chore = None
            last()

        try:
            await self.finish(end)
        finally:
            self._jobs.put(None)
            self._thread.join()

    def _serve(self) -> None:
        while self._serve_one():
            pass

    def _serve_one(self) -> bool:
        when_idle, self._when_idle = self._when_idle, None
        try:
            job = self._jobs.get(timeout=_IDLE_AFTER if when_idle else self._run_chore_if_due())
        except queue.Empty:
            if when_idle is not None:
                when_idle()
            return True
        if job is not None:
            job.run()
        return job is not None

    def _run_chore_if_due(self) -> float | None:
        """Returns the seconds until it is due again."""
        if self._chore is None:
            return None
        if (wait := self._chore_at - perf_counter()) > 0:
            return wait
        self._chore()
        self._chore_at = perf_counter() + self._interval
        return self._interval
