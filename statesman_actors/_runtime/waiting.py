"""Small ways of waiting that the runtime's tasks share."""

from __future__ import annotations

import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import Generic, TypeVar

import trio

from .._model.errors import StatesmanError
from .._model.times import FOREVER

T = TypeVar("T")

WIDTH = 1024
"""How many partitions a bulk call works on at once."""


def own_copy(error: Exception, subject: str | None = None) -> Exception:
    """One caller's copy of an error that hit many."""
    return error._about(subject) if isinstance(error, StatesmanError) else type(error)(*error.args)


class Bell:
    """Wakes one task. A ring that comes while the task is at work is not lost."""

    def __init__(self) -> None:
        self.rung = False
        self._lot = trio.lowlevel.ParkingLot()

    def ring(self) -> None:
        if not self.rung:
            self.rung = True
            self._lot.unpark()

    async def wait(self) -> None:
        await (trio.lowlevel.checkpoint() if self.rung else self._lot.park())
        self.rung = False

    async def wait_until(self, time: int, now: int, longest: float = math.inf) -> None:
        """Wait for a ring, or for a time on the wall clock."""
        seconds = math.inf if time >= FOREVER else max(0, time - now) / 1e6
        with trio.move_on_after(min(seconds, longest)):
            await self.wait()


class Place:
    """A place under a limit, if there is one. Any task may give it up."""

    def __init__(self, limiter: trio.CapacityLimiter | None) -> None:
        self._limiter = limiter
        self._queueing = trio.CancelScope()
        self._taken = False

    async def take(self) -> None:
        if self._limiter is not None:
            with self._queueing:
                await self._limiter.acquire_on_behalf_of(self)
                self._taken = True

    def waive(self) -> None:
        """Let `take` return without one."""
        self._queueing.cancel()

    def leave(self) -> None:
        if self._limiter is not None and self._taken:
            self._taken = False
            self._limiter.release_on_behalf_of(self)


class Shared(Generic[T]):
    """One answer from storage, for everyone who asked."""

    _value: T

    def __init__(self) -> None:
        self._done = trio.Event()
        self._error: Exception | None = None

    def resolve(self, value: T) -> None:
        self._value = value
        self._done.set()

    def fail(self, error: Exception) -> None:
        if not self._done.is_set():
            self._error = error
            self._done.set()

    async def wait(self) -> T:
        await self._done.wait()
        if self._error is not None:
            raise own_copy(self._error)
        return self._value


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


async def for_each(items: Collection[T], function: Callable[[T], Awaitable[object]]) -> None:
    """Run `function` on every item, `WIDTH` at a time. The first exception comes out as itself."""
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
            for _ in range(min(len(items), WIDTH)):
                nursery.start_soon(work)
    except BaseExceptionGroup as group:  # of cancellations, or a keyboard interrupt
        raise (group.split(trio.Cancelled)[1] or group).exceptions[0] from None
    if errors:
        raise errors[0]
