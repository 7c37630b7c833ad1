"""Trio as a guest of an asyncio loop. It runs for as long as that loop has a root open."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import trio

from .._runtime.host import Host
from .._runtime.loads.calling import in_unrepeatable_load
from .._runtime.waiting import Sleeper
from .crossing import Answer, StandIn, in_asyncio
from .tasks import Tasks
from .workers import Caller, Stages, Work, Workers, hold

T = TypeVar("T")

_ADVICE = (
    "This root runs in an asyncio loop, and was called from another thread or event loop. Use "
    "asyncio.run_coroutine_threadsafe with its loop, or open it with open_portal."
)

_next_pass = partial(asyncio.sleep, 0)


class Guest(Host):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(_ADVICE)
        self.loop, self.ending = loop, False
        self._workers, self._holders = Workers(), 0
        self._awaiting_end: list[Answer] = []
        self._tasks = Tasks(loop, on_shutdown=self._leave_all)
        self._ways_out: list[trio.Event] = []
        trio.lowlevel.start_guest_run(
            self._main,
            run_sync_soon_threadsafe=loop.call_soon_threadsafe,
            run_sync_soon_not_threadsafe=loop.call_soon,
            done_callback=self._ended,
            host_uses_signal_set_wakeup_fd=True,
            restrict_keyboard_interrupt_to_checkpoints=True,
        )
        self.install()

    def is_outside(self) -> bool:
        """An eager asyncio task takes its first step inside the Trio task that makes it."""
        if not trio.lowlevel.in_trio_task():
            return True
        if self.ending:
            return False
        return not self.shares_thread() or asyncio.current_task(self.loop) is not None

    async def cross(
        self, function: Callable[..., Awaitable[T]], /, *args: Any, **options: Any
    ) -> T:
        if self.ending:  # its roots are closed, and the call will say so
            return await visit(partial(function, *args, **options))
        if asyncio._get_running_loop() is not self.loop:
            raise RuntimeError(self._advice)
        answer = Answer(loop=self.loop)
        if "task_status" in options:
            answer = await self._until_started(partial(function, *args), answer, **options)
        else:
            self.start(partial(function, *args, **options), answer.for_this_task())
        await answer
        result: T = answer.unwrap()
        return result

    async def _until_started(
        self,
        function: Callable[..., Awaitable[Any]],
        first: Answer,
        task_status: Any,
        **options: Any,
    ) -> Answer:
        """AnyIO wants `started` to be called by the task that it was given to."""
        stages = Stages(first, last := Answer(loop=self.loop))
        self.start(partial(function, task_status=stages, **options), stages)
        await first.for_this_task()
        if not stages.has_started:
            return first
        task_status.started()
        return last.for_this_task()

    def checkpoint(self) -> Callable[[], Awaitable[object]]:
        if trio.lowlevel.in_trio_task() and asyncio.current_task(self.loop) is None:
            return super().checkpoint()
        if not self.ending and asyncio._get_running_loop() is not self.loop:
            raise RuntimeError(self._advice)
        return _next_pass

    def can_stand_in(self) -> bool:
        return asyncio._get_running_loop() is self.loop and not trio.lowlevel.in_trio_task()

    def sleep(self, sleeper: Sleeper) -> Awaitable[None]:
        return StandIn(loop=self.loop).sleep(sleeper, self._workers.all_done.set)

    def application(self, pending: Awaitable[T]) -> Awaitable[T]:
        return in_asyncio(self._tasks, pending, keep_children=in_unrepeatable_load())

    def way_out(self) -> trio.Event:
        """An event that ends a block. The loop's shutdown sets it if no task has done so."""
        self._ways_out = [each for each in self._ways_out if not each.is_set()]
        self._ways_out.append(leave := trio.Event())
        return leave

    def _leave_all(self) -> None:
        for leave in self._ways_out:
            leave.set()

    def start(self, work: Work, caller: Caller) -> None:
        self._workers.start(work, contextvars.copy_context(), caller)

    def keep(self) -> None:
        self._holders += 1

    async def release(self) -> None:
        self._holders -= 1
        if not self._holders:
            self.ending = True
            self._workers.all_done.set()
            await self.until_ended()

    async def until_ended(self) -> None:
        self._awaiting_end.append(answer := Answer(loop=self.loop))
        await answer.for_this_task()
        answer.unwrap()

    async def _main(self) -> None:
        """Waking after each last call keeps Trio going for one more pass of the loop.

        So a caller who goes straight on to the next call need not wake it through a thread.
        """
        while not self.ending or self._workers.busy:
            try:
                await self._workers.all_done.wait()
            except KeyboardInterrupt:  # Trio takes Ctrl-C if the loop has no handler for it
                self.loop.call_soon(_interrupt)

    def _ended(self, outcome: Any) -> None:
        _here.guest, self.ending = None, True
        for answer in self._awaiting_end:
            answer.answer(None, None)
        outcome.unwrap()


def _interrupt() -> None:
    raise KeyboardInterrupt


class _Here(threading.local):
    guest: Guest | None = None


_here = _Here()


async def _guest() -> Guest:
    """A thread can have only one Trio run, so a guest that is ending has to end first."""
    loop = asyncio.get_running_loop()
    while (guest := _here.guest) is not None and guest.loop is loop:
        if not guest.ending:
            return guest
        await guest.until_ended()
    if trio.lowlevel.in_trio_run():
        raise RuntimeError(
            "This thread already runs Trio, or another asyncio loop of it still has a root open. "
            "Open the root in a task of that one, or use open_portal."
        )
    _here.guest = Guest(loop)
    return _here.guest


async def visit(work: Callable[[], Awaitable[T]]) -> T:
    """Make one call in Trio, from an asyncio task."""
    (guest := await _guest()).keep()
    try:
        return await guest.cross(work)
    finally:
        await guest.release()


class Held(contextlib.AbstractAsyncContextManager[T]):
    """Enter a block in Trio, from an asyncio task. Any task of the loop may leave it.

    It is no async generator: a loop's shutdown closes all of those at once, inner and outer.
    """

    def __init__(self, manager: contextlib.AbstractAsyncContextManager[T]) -> None:
        self._manager = manager

    async def __aenter__(self) -> T:
        self._guest = guest = await _guest()
        guest.keep()
        opened, self._closed = Answer(loop=guest.loop), Answer(loop=guest.loop)
        stages, self._leave = Stages(opened, self._closed), guest.way_out()
        try:
            guest.start(partial(hold, self._manager, stages, self._leave), stages)
            await opened.for_this_task()
            value: T = opened.unwrap()
        except BaseException:
            self._leave.set()
            await guest.release()
            raise
        return value

    async def __aexit__(self, *_: object) -> None:
        self._leave.set()
        try:
            await self._closed.for_this_task()
            self._closed.unwrap()
        finally:
            await self._guest.release()
