"""What watches and feeds share: an `async with` that holds no nursery and no cancel scope."""

from __future__ import annotations

import itertools
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Generic, Self, TypeVar

import trio

from .._model.errors import ProviderError
from .._model.times import backoff
from .tail import POLL

if TYPE_CHECKING:
    from .runtime import Runtime

T = TypeVar("T")
R = TypeVar("R")


class Subscription(Generic[T]):
    """Iterate inside `async with`. It ends when the root closes, and waits out an outage."""

    def __init__(self, runtime: Runtime) -> None:
        runtime.check_open()
        self._runtime = runtime
        self._entered = self._live = False

    async def _start(self) -> None:
        raise NotImplementedError

    def _stop(self) -> None:
        pass

    async def _next(self) -> T:
        """A checkpoint. If it is cancelled, nothing is lost."""
        raise NotImplementedError

    async def __aenter__(self) -> Self:
        self._runtime.check_open()
        if self._entered:
            raise RuntimeError("a subscription can be entered only once")
        self._entered = self._live = True
        self._runtime.tail.subscribe()
        try:
            await self._start()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._live = False
        self._runtime.tail.subscribers -= 1
        self._stop()

    def __aiter__(self) -> Self:
        if not self._entered:
            raise RuntimeError("iterate over a subscription inside its `async with`")
        return self

    async def __anext__(self) -> T:
        if self._live and not self._runtime.closed:
            try:
                return await self._next()
            except trio.ClosedResourceError:
                pass
        await trio.lowlevel.checkpoint()
        raise StopAsyncIteration

    async def _persistently(self, read: Callable[[], Awaitable[R]]) -> R:
        for failures in itertools.count(1):
            try:
                return await read()
            except ProviderError:
                with self._runtime.guest():
                    await trio.sleep(backoff(failures, POLL, 1))
        raise AssertionError
