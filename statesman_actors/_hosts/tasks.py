"""The asyncio tasks in which the application's functions run.

A loop that shuts down cancels every task at once. These go on, so that a root can close in order:
it cancels most of them itself, and waits for a load that cannot be repeated.
"""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from typing import Any

_BY_ANYIO = "Cancelled via cancel scope ", "Cancelled by cancel scope "


def is_by_anyio(message: object) -> bool:
    return isinstance(message, str) and message.startswith(_BY_ANYIO)


class _Family:
    """One call of a function. Its callbacks, and the tasks that it makes, inherit this."""

    def __init__(self, keeps_children: bool) -> None:
        self.keeps_children, self.swept = keeps_children, False
        self.children: set[asyncio.Task[Any]] = set()

    def end(self) -> None:
        """Its children are ordinary tasks from now on, and get what was withheld from them."""
        self.keeps_children = False
        for child in self.children if self.swept else ():
            child.cancel()


_family = contextvars.ContextVar[_Family | None]("statesman_actors family", default=None)


class OwnTask(asyncio.Task[Any]):
    """A load that cannot be repeated heeds only the root and its own timeouts, groups and scopes.

    Others heed anyone while the loop runs: a shared client may end a call by cancelling its task.
    """

    cancelled_from_outside = False

    def __init__(
        self, work: Coroutine[Any, Any, Any], tasks: Tasks, name: str, family: _Family
    ) -> None:
        (context := contextvars.copy_context()).run(_family.set, family)
        super().__init__(work, loop=tasks.loop, name=name, context=context)
        self._tasks, self._family = tasks, family

    @property
    def swept(self) -> bool:
        """Whether the loop's shutdown has asked it to stop."""
        return self._family.swept

    def stop(self) -> None:
        super().cancel()

    def cancel(self, msg: Any = None) -> bool:
        if self.done():
            return False
        if not self._tasks.loop.is_running():  # as in `asyncio.run`, once its main task has ended
            self._family.swept = True
            self._tasks.note_shutdown()
            return False
        if _family.get() is not self._family and not is_by_anyio(msg):
            if self._family.keeps_children:
                return False
            self.cancelled_from_outside = True
        return super().cancel(msg)


class _Child(asyncio.Task[Any]):
    """A task that a load made, as `gather` does. It may be shared, so only a shutdown waits."""

    def __init__(self, work: Any, family: _Family, **options: Any) -> None:
        self._family = family
        super().__init__(work, **options)
        family.children.add(self)
        self.add_done_callback(family.children.discard)

    def cancel(self, msg: Any = None) -> bool:
        if self._family.keeps_children and not self.get_loop().is_running():
            self._family.swept = True
            return False
        return super().cancel(msg)


def _make_task(loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> asyncio.Task[Any]:
    if (family := _family.get()) is not None and family.keeps_children:
        return _Child(work, family, loop=loop, **options)
    return asyncio.Task(work, loop=loop, **options)


class Tasks:
    """`on_shutdown` is called if the loop's shutdown has nothing left to wait for but these."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, on_shutdown: Callable[[], object] = lambda: None
    ) -> None:
        self.loop, self._on_shutdown = loop, on_shutdown
        self._keeping = 0
        self._others: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Any], name: str, *, keep_children: bool) -> OwnTask:
        """The loop's own task factory might start it at once, inside the caller's Trio task."""
        task = OwnTask(work, self, name, family := _Family(keep_children))
        if keep_children:
            self._keeping += 1
            if self.loop.get_task_factory() is None:
                self.loop.set_task_factory(_make_task)
            task.add_done_callback(lambda _: self._release(family))
        return task

    def _release(self, family: _Family) -> None:
        family.end()
        self._keeping -= 1
        if not self._keeping and self.loop.get_task_factory() is _make_task:
            self.loop.set_task_factory(None)

    def note_shutdown(self) -> None:
        """The other tasks come first: they may still use a root, and will mostly close it."""
        if self._others:
            return
        self._others = {t for t in asyncio.all_tasks(self.loop) if not isinstance(t, _KEPT)}
        for task in self._others:
            task.add_done_callback(self._other_ended)
        if not self._others:
            self._on_shutdown()

    def _other_ended(self, task: asyncio.Task[Any]) -> None:
        self._others.discard(task)
        if not self._others:
            self._on_shutdown()


_KEPT = OwnTask, _Child
