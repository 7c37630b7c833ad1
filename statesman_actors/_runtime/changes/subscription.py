"""What watches and feeds share: an `async with` that holds no nursery and no cancel scope."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Awaitable, Callable, Coroutine
from threading import get_ident
from typing import Any, Generic, Self, TypeVar

import trio

from ..._model import checks
from ..._model.errors import ProviderError
from ..._model.snapshots import Snapshot, StateUnavailableError
from ..._model.times import backoff
from ..host import hosted
from ..lifetime import Lifetime
from ..storage import Storage
from ..waiting import checkpoint, protected
from .audience import Audience
from .tail import POLL, Tail

T = TypeVar("T")
R = TypeVar("R")


@hosted()
class Subscription(Generic[T]):
    """Iterate inside `async with`. It ends when the root closes, and waits out an outage."""

    def __init__(self, tail: Tail, storage: Storage, lifetime: Lifetime) -> None:
        lifetime.check_open()
        self._tail, self._storage, self._lifetime = tail, storage, lifetime
        self._host = lifetime.host
        self._entered = self._live = self._reading = False

    async def _start(self) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        pass

    def _wake(self) -> None:
        """Make a task that waits in `_next` look again."""
        self._tail.grown.unpark_all()

    async def _next(self) -> T:
        """A checkpoint. If it is cancelled, nothing is lost."""
        raise NotImplementedError

    def _crossing(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def _has_next_at_once(self) -> bool:
        """Whether `_next` will not wait at all, so that it needs no Trio task."""
        return False

    @protected
    async def __aenter__(self) -> Self:
        self._lifetime.check_open()
        if self._entered:
            raise RuntimeError("a subscription can be entered only once")
        self._entered = self._live = True
        self._tail.subscribe()
        try:
            await self._start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    @protected
    async def __aexit__(self, *_: object) -> None:
        self._live = False
        self._tail.unsubscribe()
        self._stop()
        if self._reading:
            self._wake()

    def __aiter__(self) -> Self:
        if not self._entered:
            raise RuntimeError("iterate over a subscription inside its `async with`")
        return self

    def __anext__(self) -> Coroutine[Any, Any, T]:
        return self._read(self._next)

    async def _read(self, take: Callable[[], Awaitable[R]]) -> R:
        """One turn of an `async for`."""
        host, is_open = self._host, self._live and not self._lifetime.closed
        outside = get_ident() != host.thread and host.is_outside()
        if outside and not (is_open and host.shares_thread() and self._has_next_at_once()):
            with self._crossing():
                return await host.cross(self._read, take)
        if self._reading:
            raise trio.BusyResourceError("another task is reading this subscription")
        if is_open:
            self._reading = True
            try:
                return await take()
            except trio.ClosedResourceError:
                pass
            finally:
                self._reading = False
        await checkpoint()
        if self._live and self._lifetime.stopped_by is not None:
            raise self._lifetime.closed_error()
        raise StopAsyncIteration

    def _check_live(self) -> None:
        if self._lifetime.closed or not self._live:
            raise trio.ClosedResourceError("this subscription has ended")

    async def _wait_past(self, position: int) -> None:
        tail = self._tail
        while tail.position <= position:
            self._check_live()
            await tail.grown.park()

    async def _wait_for_news(self, audience: Audience, after: int, *, gone: bool) -> int:
        """Wait for a later revision. Returns `after`, or a later one at which it was still gone.

        A partition without rows gets a higher revision whenever another is removed.
        """
        while True:
            after = max(after, audience.vacant_at) if gone else after
            if audience.partition.head.revision > after:
                return after
            self._check_live()
            await audience.news.park()

    @protected
    async def _persistently(self, read: Callable[[], Awaitable[R]]) -> R:
        for failures in itertools.count(1):
            try:
                return await read()
            except ProviderError:
                self._check_live()
                with self._lifetime.guest():
                    await trio.sleep(backoff(failures, POLL, 1))
        raise AssertionError


async def first_satisfying(
    watch: Subscription[Snapshot[T]], predicate: Callable[[Snapshot[T]], object]
) -> Snapshot[T]:
    checks.synchronous(predicate, "a predicate")
    async with watch:
        async for snapshot in watch:
            try:
                if predicate(snapshot):
                    return snapshot
            except StateUnavailableError as error:
                if error.snapshot is not snapshot:
                    raise
    raise watch._lifetime.closed_error()
