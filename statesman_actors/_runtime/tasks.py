"""Tasks that run one piece of work after another, which spares each the cost of a new task."""

from __future__ import annotations

import contextvars
from collections.abc import Awaitable, Callable

import trio

from .lifetime import Lifetime
from .waiting import Sleeper

_MOST_IDLE = 256

Work = Callable[[trio.CancelScope], Awaitable[object]]
"""It gets the scope that it runs in, which spares it one of its own. Once that is cancelled, the
task takes no more work."""


class _Idle(Sleeper):
    __slots__ = ("_work",)

    async def next_work(self) -> Work:
        sleep = self._sleep()
        # The old context refers to the finished work, and would keep it alive.
        self._rename_task("idle worker", contextvars.Context())
        await sleep
        work = self._work
        del self._work
        return work

    def assign(self, name: str, context: contextvars.Context, work: Work) -> bool:
        if self._task is None:  # the root has closed
            return False
        self._work: Work = work
        self._rename_task(name, context)
        self._wake()
        return True


class TaskPool:
    """Each piece of work has its own name and context, as it would in a new task."""

    def __init__(self, lifetime: Lifetime) -> None:
        self._lifetime = lifetime
        self._idle: list[_Idle] = []

    def start(self, name: str, work: Work) -> None:
        idle, lifetime = self._idle, self._lifetime
        if not (idle and idle.pop().assign(name, lifetime.context.copy(), work)):
            lifetime.spawn(name, self._serve, [work])

    async def _serve(self, first: list[Work]) -> None:
        """`first` is a list so that it can be emptied: a task keeps its arguments."""
        with trio.CancelScope() as scope:
            await first.pop()(scope)
            idle = _Idle()
            while len(self._idle) < _MOST_IDLE and not scope.cancel_called:
                self._idle.append(idle)
                await (await idle.next_work())(scope)
