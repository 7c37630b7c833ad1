"""The ways of waiting that the runtime shares. No other module suspends or wakes a task itself."""

from __future__ import annotations

import contextlib
import contextvars
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import Any, Generic, TypeVar

import trio
from trio.lowlevel import Abort, RaiseCancelT, Task, current_task, reschedule, wait_task_rescheduled
from trio.lowlevel import ParkingLot as ParkingLot
from trio.lowlevel import checkpoint as checkpoint
from trio.lowlevel import checkpoint_if_cancelled as checkpoint_if_cancelled

from .._model.errors import StatesmanError
from .._model.times import FOREVER

T = TypeVar("T")

WIDTH = 1024
"""How many partitions a bulk call works on at once."""

protected = trio.lowlevel.enable_ki_protection
"""Marks a function that Ctrl-C must not interrupt halfway. The main task gets it instead."""

interruptible = trio.lowlevel.disable_ki_protection


def own_copy(error: Exception, subject: str | None = None) -> Exception:
    """One caller's copy of an error that hit many."""
    return error._about(subject) if isinstance(error, StatesmanError) else type(error)(*error.args)


def switch_context(context: contextvars.Context) -> None:
    """From its next wait on, the calling task runs in this context."""
    task = current_task()
    task.context = context


class Sleeper:
    """A base for whatever one task waits on. It costs less than an event or a channel."""

    __slots__ = ("_task",)

    def __init__(self) -> None:
        self._task: Task | Callable[[], object] | None = None

    def _sleep(self) -> Awaitable[Any]:
        self._task = current_task()
        return wait_task_rescheduled(self._abort)

    def _wake(self) -> None:
        if (task := self._task) is not None:
            self._task = None
            if type(task) is Task:
                reschedule(task)
            else:
                task()

    def stand_in(self, wake: Callable[[], object]) -> None:
        """Someone who is no Trio task waits in its place, and may `interrupt` that once."""
        self._task = wake

    def interrupt(self, raise_cancel: RaiseCancelT) -> bool:
        """Returns whether the wait is over. If not, `raise_cancel` may be used later."""
        return self._abort(raise_cancel) is Abort.SUCCEEDED

    def _rename_task(self, name: str, context: contextvars.Context) -> None:
        """Make the sleeping task look as if it had just been started for another purpose."""
        assert isinstance(self._task, Task)
        self._task.name, self._task.context = name, context

    def _may_stop(self, raise_cancel: Callable[[], object]) -> bool:
        """The task is cancelled. If this returns false, it goes on sleeping until it is woken."""
        return True

    def _stopped(self) -> None:
        """The task has been cancelled out of its sleep."""

    def _abort(self, raise_cancel: RaiseCancelT) -> Abort:
        if not self._may_stop(raise_cancel):
            return Abort.FAILED
        self._task = None
        self._stopped()
        return Abort.SUCCEEDED


class Wakeup(Sleeper):
    """Wakes one task. If it is set while that task is at work, the next wait returns at once."""

    __slots__ = ("_set",)

    def __init__(self) -> None:
        super().__init__()
        self._set = False

    def set(self) -> None:
        if not self._set:
            self._set = True
            self._wake()

    def clear(self) -> None:
        self._set = False

    async def wait(self) -> None:
        await (checkpoint() if self._set else self._sleep())
        self._set = False

    async def wait_until(self, time: int, now: int, longest: float = math.inf) -> None:
        """Wait until it is set, or until a time on the wall clock."""
        seconds = math.inf if time >= FOREVER else max(0, time - now) / 1e6
        with trio.move_on_after(min(seconds, longest)):
            await self.wait()


class Announcer(Generic[T]):
    """How a part tells the parts above it that something happened, without knowing them."""

    __slots__ = ("_listeners",)

    def __init__(self) -> None:
        self._listeners: list[Callable[[T], object]] = []

    def listen(self, listener: Callable[[T], object]) -> None:
        self._listeners.append(listener)

    def announce(self, news: T) -> None:
        for listener in self._listeners:
            listener(news)


class Shared(Generic[T]):
    """One answer from storage, for everyone who asked."""

    def __init__(self) -> None:
        self.done = trio.Event()
        self.value: T | None = None
        self.error: Exception | None = None

    def resolve(self, value: T) -> None:
        self.value = value
        self.done.set()

    def fail(self, error: Exception) -> None:
        if not self.done.is_set():
            self.error = error
            self.done.set()

    async def wait(self) -> T:
        await self.done.wait()
        if self.error is not None:
            raise own_copy(self.error)
        assert self.value is not None
        return self.value


@contextlib.asynccontextmanager
async def open_plain_nursery() -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks end with its body, and whose body's exception comes out as itself."""
    failure = None
    async with trio.open_nursery() as nursery:
        try:
            yield nursery
        except BaseException as error:
            failure = error
        nursery.cancel_scope.shield = True
        nursery.cancel_scope.cancel()
    if failure is not None:
        raise failure


async def for_each(
    items: Collection[T], function: Callable[[T], Awaitable[object]], width: int = WIDTH
) -> None:
    """Run `function` on every item, `width` at a time. The first exception comes out as itself."""
    pending = iter(items)
    errors: list[Exception] = []

    async def work() -> None:
        try:
            for item in pending:
                await function(item)
        except Exception as error:
            errors.append(error)
            nursery.cancel_scope.cancel()

    try:
        async with trio.open_nursery() as nursery:
            for _ in range(min(len(items), width)):
                nursery.start_soon(work)
    except BaseExceptionGroup as group:  # of cancellations, or a keyboard interrupt
        raise (group.split(trio.Cancelled)[1] or group).exceptions[0] from None
    if errors:
        raise errors[0]
