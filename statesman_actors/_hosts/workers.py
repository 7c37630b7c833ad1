"""Trio tasks that make calls for callers who are not in Trio."""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

import trio

from .._runtime.waiting import Sleeper, Wakeup

_MOST_IDLE = 1024
_NAME = "statesman-actors call"

Work = Callable[[], Awaitable[Any]]


class Caller(Protocol):
    def stop_by(self, scope: trio.CancelScope) -> None:
        """The scope is the call's own until it has been answered."""

    def answer(self, value: object, error: BaseException | None) -> None:
        """The call is over. The error is `trio.Cancelled` if cancelling its scope stopped it."""


class Workers:
    """A worker is used again after a call, which costs much less than a new task and scope."""

    def __init__(self) -> None:
        self._idle: list[_Worker] = []
        self.busy = 0
        self.all_done = Wakeup()

    def start(self, work: Work, context: contextvars.Context, caller: Caller) -> None:
        """On the run's thread."""
        self.busy += 1
        if self._idle:
            worker = self._idle.pop()
            worker.resume(work, context, caller)
        else:
            worker = _Worker(self._finished, work, caller)
            trio.lowlevel.spawn_system_task(worker.run, name=_NAME, context=context)
        caller.stop_by(worker.scope)

    def _finished(self, worker: _Worker) -> bool:
        """Returns whether it is kept."""
        self.busy -= 1
        if not self.busy:
            self.all_done.set()
        if worker.scope.cancel_called or len(self._idle) >= _MOST_IDLE:
            return False
        self._idle.append(worker)
        return True


class _Worker(Sleeper):
    __slots__ = ("_call", "_finished", "scope")

    def __init__(self, finished: Callable[[_Worker], bool], work: Work, caller: Caller) -> None:
        super().__init__()
        self._finished, self.scope = finished, trio.CancelScope()
        self._call: list[tuple[Work, Caller]] = [(work, caller)]

    def resume(self, work: Work, context: contextvars.Context, caller: Caller) -> None:
        self._call.append((work, caller))
        self._rename_task(_NAME, context)
        self._wake()

    async def run(self) -> None:
        task = trio.lowlevel.current_task()
        with self.scope:
            await _make(*self._call.pop())
            while self._finished(self):
                task.context = contextvars.Context()  # forget the caller's
                await self._sleep()
                await _make(*self._call.pop())


async def _make(work: Work, caller: Caller) -> None:
    try:
        value = await work()
    except BaseExceptionGroup as group:
        cancelled, rest = group.split(trio.Cancelled)
        caller.answer(None, group if cancelled is None else rest or _first(cancelled))
    except BaseException as error:
        caller.answer(None, error)
    else:
        caller.answer(value, None)


def _first(error: BaseException | None) -> BaseException | None:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


class Stages:
    """A caller who waits twice: until the work says that it has started, and until it ends."""

    def __init__(self, first: Caller, last: Caller) -> None:
        self._first, self._last = first, last
        self.has_started = False

    def stop_by(self, scope: trio.CancelScope) -> None:
        self._first.stop_by(scope)
        self._last.stop_by(scope)

    def started(self, value: object = None) -> None:
        self.has_started = True
        self._first.answer(value, None)

    def answer(self, value: object, error: BaseException | None) -> None:
        if not self.has_started:
            self._first.answer(value, error)
            value = error = None
        self._last.answer(value, error)


async def hold(
    manager: AbstractAsyncContextManager[Any], stages: Stages, leave: trio.Event
) -> None:
    """Keep a block open for a caller who is outside. Once it is open, only `leave` ends it."""
    with trio.CancelScope() as scope:
        async with manager as value:
            scope.shield = True
            stages.started(value)
            await leave.wait()
