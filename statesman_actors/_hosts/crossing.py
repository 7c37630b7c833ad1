"""One call between asyncio and Trio, in either direction, with its cancellation.

Both run on one thread, so each may call the other's synchronous functions.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

import trio

from .._runtime.waiting import Sleeper, checkpoint_if_cancelled
from .tasks import OwnTask, Tasks, is_by_anyio

T = TypeVar("T")

_TO_CLOSE = 5  # seconds in which a root may close, before a cancellation from outside is a failure


class _Wait(asyncio.Future[None]):
    """What an asyncio task awaits while Trio works for it.

    Cancelling the task does not end the wait. That is passed on, and the runtime decides. So a
    write that storage has taken returns, and one that is cancelled did not happen.
    """

    _request: _Request | None = None
    _task: asyncio.Task[Any] | None = None

    def cancel(self, msg: Any = None) -> bool:
        if self._request is not None:
            self._request.note(msg)
            return True
        assert self._task is not None
        self._request = _Request(self._task)
        self._request.note(msg)
        self.add_done_callback(self._request.deliver_late)  # straight after the task's own
        if not self.done():
            self._pass_on()
        return True

    def _pass_on(self) -> None:
        raise NotImplementedError


class StandIn(_Wait):
    """The asyncio task sleeps on one of the runtime's sleepers, with no Trio task between."""

    _stopped = False

    async def sleep(self, sleeper: Sleeper, on_wake: Callable[[], object]) -> None:
        self._sleeper, self._on_wake = sleeper, on_wake
        self._task = asyncio.current_task(self._loop)
        sleeper.stand_in(self._wake)
        await self
        if self._stopped:
            self._raise_cancel()

    def _wake(self) -> None:
        self.set_result(None)
        self._on_wake()

    def _pass_on(self) -> None:
        if self._sleeper.interrupt(self._raise_cancel):
            self._stopped = True
            self._wake()

    def _raise_cancel(self) -> NoReturn:
        assert self._request is not None
        raise self._request.deliver()


class Answer(_Wait):
    """The asyncio task waits for a call in a Trio task, whose scope gets any cancellation."""

    _scope: trio.CancelScope | None = None
    _outcome: tuple[Any, BaseException | None] | None = None

    def stop_by(self, scope: trio.CancelScope) -> None:
        self._scope = scope

    def answer(self, value: object, error: BaseException | None) -> None:
        self._outcome = value, error
        self.set_result(None)

    def _pass_on(self) -> None:
        if self._scope is not None:
            self._scope.cancel()

    def for_this_task(self) -> Answer:
        self._task = asyncio.current_task(self._loop)
        return self

    def unwrap(self) -> Any:
        """Once it has been awaited."""
        assert self._outcome is not None
        (value, error), self._outcome, request = self._outcome, None, self._request
        if isinstance(error, trio.Cancelled):
            raise request.deliver() if request else asyncio.CancelledError()
        if error is None:
            return value
        try:
            raise error
        finally:
            del error  # or its traceback would hold it in a cycle


class _Request:
    """All that `task.cancel()` has asked for during one wait."""

    def __init__(self, task: asyncio.Task[Any]) -> None:
        self._task, self._earlier = task, task.cancelling() - 1
        self._native: list[tuple[Any, ...]] = []  # the arguments of each that is not AnyIO's
        self._by_anyio, self._anyio_message = 0, ""

    def note(self, message: Any) -> None:
        if is_by_anyio(message):
            self._by_anyio, self._anyio_message = self._by_anyio + 1, message
        else:
            self._native.append(() if message is None else (message,))

    def deliver(self) -> asyncio.CancelledError:
        """AnyIO's scope catches only its own message. Any other request then comes late."""
        if self._by_anyio:
            return asyncio.CancelledError(self._anyio_message)
        arguments, self._native = self._native[0], []
        return asyncio.CancelledError(*arguments)

    def deliver_late(self, _: object) -> None:
        """This runs at the task's next wait. A timeout that has ended has withdrawn its request.

        AnyIO asks again by itself, on each pass of the loop, and withdraws all of those at once.
        """
        task = self._task
        standing = task.cancelling() - self._earlier
        only_anyio = standing == self._by_anyio > len(self._native)
        if self._native and standing > 0 and not only_anyio and not task.done():
            task.uncancel()
            task.cancel(*self._native[0])


class _TaskWaiter(Sleeper):
    """Cancelling the Trio task that waits here cancels the asyncio task, and waits for its end."""

    __slots__ = ("_outside",)

    def __init__(self, outside: OwnTask) -> None:
        super().__init__()
        self._outside = outside
        outside.add_done_callback(lambda _: self._wake())

    def wait(self) -> Awaitable[None]:
        return self._sleep()

    def _may_stop(self, raise_cancel: Callable[[], object]) -> bool:
        self._outside.stop()
        return False


async def in_asyncio(tasks: Tasks, pending: Awaitable[T], *, keep_children: bool = False) -> T:
    """From a Trio task: run it as a task of the loop, in a copy of this task's context."""
    name = trio.lowlevel.current_task().name
    task = tasks.start(_contained(pending), name, keep_children=keep_children)
    await _TaskWaiter(task).wait()
    if task.cancelled():
        if asyncio.iscoroutine(pending):  # it may never have started
            pending.close()
        await checkpoint_if_cancelled()
        if task.swept and not keep_children:  # it lost a task of its own, which is not its fault
            await trio.sleep_forever()  # the root is about to close
        if task.cancelled_from_outside:  # perhaps with all tasks, to shut the application down
            await trio.sleep(_TO_CLOSE)
        raise RuntimeError("its asyncio task was cancelled, and not by the root")
    result: T | _Exit = task.result()
    if isinstance(result, _Exit):
        raise result.error
    return result


class _Exit(NamedTuple):
    error: SystemExit


async def _contained(pending: Awaitable[T]) -> T | _Exit:
    """A `SystemExit` that leaves a task stops the whole loop. Here it is one call's failure."""
    try:
        return await pending
    except SystemExit as error:
        return _Exit(error)
