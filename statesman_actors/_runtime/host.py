"""Where a root's callers are, and where the application's async functions run.

The runtime is Trio code. A host that is not Trio moves each call into a Trio task, and each of the
application's functions out of one. Those hosts are in `_hosts`.
"""

from __future__ import annotations

import functools
import inspect
import os
import sys
from collections.abc import Awaitable, Callable
from threading import get_ident
from typing import Any, TypeVar

import trio

from .waiting import Sleeper, checkpoint

T = TypeVar("T")
C = TypeVar("C", bound=type)

_FROM_TRIO = (
    "This root runs in Trio, and was called from another thread or event loop. From a thread, use "
    "trio.from_thread.run, or open it with open_portal. For asyncio, open it in that loop."
)


class Host:
    """This one is Trio itself. There is one for each Trio run."""

    def __init__(self, advice: str = _FROM_TRIO) -> None:
        self._advice, self._ident, self._process = advice, get_ident(), os.getpid()
        asyncio = sys.modules.get("asyncio")
        is_guest = asyncio is not None and asyncio._get_running_loop() is not None
        self.thread = 0 if is_guest else self._ident
        """A caller on this thread is a task of the run, so hot paths need not ask `is_outside`."""

    def is_outside(self) -> bool:
        """Whether the caller is no task of this Trio run."""
        return not self.shares_thread() or not trio.lowlevel.in_trio_task()

    def shares_thread(self) -> bool:
        """In a forked child every thread does, so that the root itself says why it refuses."""
        return get_ident() == self._ident or os.getpid() != self._process

    async def cross(
        self, function: Callable[..., Awaitable[T]], /, *args: Any, **options: Any
    ) -> T:
        """Call `function` in a task of this run, for a caller who is outside."""
        raise RuntimeError(self._advice)

    def run(
        self, function: Callable[..., Awaitable[T]], /, *args: Any, **options: Any
    ) -> Awaitable[T]:
        """Call `function` in a task of this run, wherever the caller is."""
        if get_ident() != self.thread and self.is_outside():
            return self.cross(function, *args, **options)
        return function(*args, **options)

    def checkpoint(self) -> Callable[[], Awaitable[object]]:
        """The caller's own, so that a call which needs no other wait need not cross."""
        if self.is_outside():
            raise RuntimeError(self._advice)
        return checkpoint

    def can_stand_in(self) -> bool:
        """Whether the caller is outside, yet may call the runtime's functions and `sleep`."""
        return False

    def sleep(self, sleeper: Sleeper) -> Awaitable[None]:
        """Wait as a Trio task would, with the sleeper deciding what a cancellation does."""
        raise NotImplementedError

    def application(self, pending: Awaitable[T]) -> Awaitable[T]:
        """Run what an async function of the application has returned."""
        return pending

    def install(self) -> None:
        _current.set(self)


_current = trio.lowlevel.RunVar[Host | None]("statesman_actors host", None)


def current_host() -> Host:
    if (host := _current.get()) is None:
        (host := Host()).install()
    return host


def hosted(*, except_for: str = "") -> Callable[[C], C]:
    """Have each public async method of a class run in a task of its object's `_host`.

    Those in `except_for` are too hot for a wrapper, and see to that themselves.
    """

    def decorate(cls: C) -> C:
        for name, method in list(vars(cls).items()):
            public = not name.startswith("_") or name == "__aenter__"
            if public and inspect.iscoroutinefunction(method) and name not in except_for.split():
                setattr(cls, name, _in_host(method))
        return cls

    return decorate


def _in_host(method: Callable[..., Awaitable[T]]) -> Callable[..., Awaitable[T]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: Any, **options: Any) -> T:
        host: Host = self._host
        if get_ident() != host.thread and host.is_outside():
            return await host.cross(method, self, *args, **options)
        return await method(self, *args, **options)

    return call
