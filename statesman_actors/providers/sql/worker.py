"""A thread that runs blocking jobs for Trio."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeVar

import trio

from ..._model.withdrawal import Withdrawable
from .handover import Handover, Latch, run_with

T = TypeVar("T")

_IDLE_AFTER = 0.05


class Withdrawn(Exception):
    """The job's caller was cancelled before the job passed its point of no return."""


class Job(Withdrawable, Latch):
    """One call on the thread."""

    def __init__(self, function: Callable[[Job], Any]) -> None:
        Withdrawable.__init__(self)
        Latch.__init__(self)
        self._function = function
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

    def answer(self, value: object, error: Exception | None = None) -> None:
        """On the thread: give it an outcome in place of `run`."""
        self._value, self._error = value, error

    async def result(self, handover: Handover) -> Any:
        try:
            await handover.wait(self)
        except BaseException as interruption:
            if self.withdraw():
                raise
            with trio.CancelScope(shield=True):
                await handover.wait(self)
            if isinstance(self._error, Withdrawn) or not isinstance(interruption, trio.Cancelled):
                raise
        if self._error is not None:
            raise self._error
        return self._value


class Worker:
    """Runs jobs one at a time, in order."""

    def __init__(self, name: str) -> None:
        self._when_idle: Callable[[], object] | None = None
        self._chore: Callable[[], object] | None = None
        self._interval = self._chore_at = 0.0
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._handover = Handover()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    async def run(self, function: Callable[[Job], T]) -> T:
        """If cancelled before the function calls `Job.bind`, it is abandoned."""
        result: T = await self.submit(Job(function))
        return result

    async def submit(self, job: Job) -> Any:
        """`run`, for a kind of job that a subclass tells apart in `_perform`."""
        self._jobs.put(job)
        return await job.result(self._handover)

    def when_idle(self, chore: Callable[[], object]) -> None:
        """For a job to call: run a chore once, unless another job comes within 50 ms."""
        self._when_idle = chore

    async def repeat(self, chore: Callable[[], object], interval: float) -> None:
        """Run a chore now, and then every so many seconds between jobs. It must not raise."""

        def start() -> None:
            self._chore, self._interval = chore, interval
            self._run_chore_if_due()

        await self.run(lambda _: start())

    async def stop(self, last: Callable[[], object]) -> None:
        """End the thread after the queued jobs and `last`, even if the caller is cancelled."""

        def end(_: Job) -> None:
            self._chore = None
            last()

        try:
            with trio.CancelScope(shield=True):
                await self.run(end)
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
            self._perform(job)
        return job is not None

    def _perform(self, job: Job) -> None:
        run_with(job, job.run)
        self._handover.finish(job)

    def _run_chore_if_due(self) -> float | None:
        """Returns the seconds until it is due again."""
        if self._chore is None:
            return None
        if (wait := self._chore_at - perf_counter()) > 0:
            return wait
        self._chore()
        self._chore_at = perf_counter() + self._interval
        return self._interval
