"""The runtime under asyncio, and from threads. Nothing here knows what a call does."""

from __future__ import annotations

import functools
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from typing import Any, ParamSpec, TypeVar

import trio

from .._admin import backup
from .._admin import verify as verification
from .._runtime import opening
from .._runtime.root import Root
from .portal import Portal, portal_to

P = ParamSpec("P")
T = TypeVar("T")


def _opened_anywhere(
    opener: Callable[P, AbstractAsyncContextManager[T]],
) -> Callable[P, AbstractAsyncContextManager[T]]:
    @functools.wraps(opener)
    @asynccontextmanager
    async def open_here(*args: P.args, **options: P.kwargs) -> Any:
        manager = opener(*args, **options)
        if not trio.lowlevel.in_trio_task():
            from .guest import Held  # Trio programs need not import asyncio

            manager = Held(manager)
        async with manager as value:
            yield value

    return open_here


def anywhere(function: Callable[P, Awaitable[T]]) -> Callable[P, Coroutine[Any, Any, T]]:
    """Let asyncio tasks call a Trio function too."""

    @functools.wraps(function)
    async def call_here(*args: P.args, **options: P.kwargs) -> T:
        if trio.lowlevel.in_trio_task():
            return await function(*args, **options)
        from .guest import visit

        return await visit(functools.partial(function, *args, **options))

    return call_here


def _opened_in_a_thread(
    opener: Callable[P, AbstractAsyncContextManager[Root]],
) -> Callable[P, AbstractContextManager[Portal]]:
    @functools.wraps(opener, assigned=())
    def open_portal(*args: P.args, **options: P.kwargs) -> AbstractContextManager[Portal]:
        """Open a root on a Trio thread of its own, for threads. It takes what `open_root` takes."""
        return portal_to(opener(*args, **options))

    return open_portal


open_root = _opened_anywhere(opening.open_root)
open_portal = _opened_in_a_thread(opening.open_root)
export = anywhere(backup.export)
restore = anywhere(backup.restore)
verify = anywhere(verification.verify)

__all__ = ["Portal", "anywhere", "export", "open_portal", "open_root", "restore", "verify"]
