"""One call between asyncio and Trio, in either direction, with its cancellation.

Both run on one thread, so each may call the other's synchronous functions.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, NoReturn, TypeVar

import trio

from .._runtime.waiting import Sleeper, checkpoint_if_cancelled

T = TypeVar("T")

_BY_ANYIO = "Cancelled via cancel scope ", "Cancelled by cancel scope "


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
        if not self.done():
            self._pass_on()
        return True

    def _pass_on(self) -> None:
        raise NotImplementedError


class StandIn(_Wait):
    """The asyncio task sleeps on one of the runtime's sleepers, with no Trio task between."""

    _stopped = _heeded = False

    async def sleep(self, sleeper: Sleeper, on_wake: Callable[[], object]) -> None:
        self._sleeper, self._on_wake = sleeper, on_wake
        self._task = asyncio.current_task(self._loop)
        sleeper.stand_in(self._wake)
        await self
        if self._stopped:
            self._raise_cancel()
        if self._request is not None and not self._heeded:
            self._loop.call_soon(self._request.deliver_late)

    def _wake(self) -> None:
        self.set_result(None)
        self._on_wake()

    def _pass_on(self) -> None:
        if self._sleeper.interrupt(self._raise_cancel):
            self._stopped = True
            self._wake()

    def _raise_cancel(self) -> NoReturn:
        assert self._request is not None
        self._heeded = True
        raise asyncio.CancelledError(*self._request.arguments)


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

    def after(self, earlier: Answer) -> Answer:
        """It is the rest of the same call, so what was asked for meanwhile still stands."""
        self._task, self._request = earlier._task, earlier._request
        if self._request is not None and not self.done():
            self._pass_on()
        return self

    def unwrap(self) -> Any:
        """Once it has been awaited."""
        assert self._outcome is not None
        (value, error), self._outcome, request = self._outcome, None, self._request
        if isinstance(error, trio.Cancelled):
            raise asyncio.CancelledError(*request.arguments if request else ())
        if request is not None:
            self.get_loop().call_soon(request.deliver_late)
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
        self._native = False
        self.arguments: tuple[Any, ...] = ()

    def note(self, message: Any) -> None:
        """AnyIO asks again by itself at each wait, unless that is shielded."""
        if not self._native:
            self._native = not (isinstance(message, str) and message.startswith(_BY_ANYIO))
            self.arguments = () if message is None else (message,)

    def deliver_late(self) -> None:
        """This runs at the task's next wait. A timeout that has ended has withdrawn its request."""
        task = self._task
        if self._native and not task.done() and task.cancelling() > self._earlier:
            task.uncancel()
            task.cancel(*self.arguments)


class _TaskWaiter(Sleeper):
    """Cancelling the Trio task that waits here cancels the asyncio task, and waits for its end."""

    __slots__ = ("_outside",)

    def __init__(self, outside: asyncio.Future[Any]) -> None:
        super().__init__()
        self._outside = outside
        outside.add_done_callback(lambda _: self._wake())

    def wait(self) -> Awaitable[None]:
        return self._sleep()

    def _may_stop(self, raise_cancel: Callable[[], object]) -> bool:
        self._outside.cancel()
        return False


async def in_asyncio(loop: asyncio.AbstractEventLoop, pending: Awaitable[T]) -> T:
    """From a Trio task: run it as a task of the loop, in a copy of this task's context."""
    # The loop's own task factory might start it at once, inside this Trio task.
    task = asyncio.Task(_contained(pending), loop=loop, name=trio.lowlevel.current_task().name)
    await _TaskWaiter(task).wait()
    if task.cancelled():
        if asyncio.iscoroutine(pending):  # it may never have started
            pending.close()
        await checkpoint_if_cancelled()
        raise RuntimeError("its asyncio task was cancelled, and not by the root")
    if isinstance(result := task.result(), _Exit):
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
