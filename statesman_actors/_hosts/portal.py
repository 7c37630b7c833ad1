"""A root on a Trio thread of its own, for callers that are threads."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable, Generator, Iterator
from functools import partial
from typing import Any, ParamSpec, TypeVar

import trio

from .._ledger.ledger import inherited
from .._runtime.changes.subscription import Subscription
from .._runtime.host import Host
from .._runtime.root import Root
from .workers import Caller, Stages, Work, Workers, hold

P = ParamSpec("P")
T = TypeVar("T")

_ADVICE = (
    "This root runs on a portal's own thread, and was awaited elsewhere. Use portal.call(method, "
    "...), or in an event loop open a root with open_root."
)


class _Reply:
    """What a thread waits for. Ctrl-C asks for the work to stop, and is raised once it has."""

    def __init__(self) -> None:
        self._ready = threading.Lock()
        self._ready.acquire()
        self._outcome: list[tuple[Any, BaseException | None]] = []
        self._scope: trio.CancelScope | None = None
        self.done = False

    def stop_by(self, scope: trio.CancelScope) -> None:
        self._scope = scope

    def stop(self) -> None:
        """On the Trio thread."""
        if self._scope is not None and not self.done:
            self._scope.cancel()

    def answer(self, value: object, error: BaseException | None) -> None:
        self._outcome.append((value, _closed() if isinstance(error, trio.Cancelled) else error))
        self.done = True
        self._ready.release()

    def wait(self, on_interrupt: Callable[[], object] = lambda: None) -> Any:
        try:
            self._ready.acquire()
        except BaseException:
            on_interrupt()
            if not self.done:
                self._ready.acquire()
            raise
        if self._outcome[0][1] is not None:
            raise self._outcome.pop()[1]  # type: ignore[misc]
        return self._outcome.pop()[0]


class _TrioThread:
    """It takes work until it is stopped, and ends once that is done."""

    def __init__(self) -> None:
        self._workers, self._stopping, self._process = Workers(), False, os.getpid()
        started = _Reply()
        self._thread = threading.Thread(
            target=trio.run, args=(self._main, started), name="statesman-actors portal", daemon=True
        )
        self._thread.start()
        self._token: trio.lowlevel.TrioToken = started.wait()

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    @property
    def is_inherited(self) -> bool:
        return os.getpid() != self._process

    def soon(self, function: Callable[[], object]) -> bool:
        """Returns false if the thread has ended."""
        try:
            self._token.run_sync_soon(function)
        except trio.RunFinishedError:
            return False
        return True

    def start(self, work: Work, caller: Caller) -> None:
        if not self.soon(partial(self._begin, work, contextvars.copy_context(), caller)):
            caller.answer(None, _closed())

    def stop(self) -> None:
        self.soon(self._refuse_work)
        self._thread.join()

    def _begin(self, work: Work, context: contextvars.Context, caller: Caller) -> None:
        if self._stopping:
            caller.answer(None, _closed())
        else:
            self._workers.start(work, context, caller)

    def _refuse_work(self) -> None:
        self._stopping = True
        self._workers.all_done.set()

    async def _main(self, started: _Reply) -> None:
        Host(_ADVICE).install()
        started.answer(trio.lowlevel.current_trio_token(), None)
        while not self._stopping:
            await self._workers.all_done.wait()


def _closed() -> Exception:
    return trio.ClosedResourceError("The portal is closed: use it inside its `with`.")


class Portal:
    """The way from any thread to one root. Get it from `open_portal`."""

    def __init__(self, root: Root, thread: _TrioThread) -> None:
        self._root, self._thread = root, thread

    @property
    def root(self) -> Root:
        """Its synchronous methods, such as `handle`, may be called directly, from any thread."""
        return self._root

    def call(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **options: P.kwargs) -> T:
        """Run an async method, or any Trio function, on the root's thread, and wait for it."""
        thread = self._thread
        if thread.is_current:
            raise RuntimeError("portal.call would block the portal's own thread. Await the method.")
        if thread.is_inherited:
            raise inherited(f"Root {self._root.name!r}")
        if not callable(function):
            raise TypeError(
                f"portal.call takes a method and its arguments, not {type(function).__name__}: "
                "write portal.call(handle.set, 1), not portal.call(handle.set(1))"
            )
        thread.start(partial(function, *args, **options), reply := _Reply())
        result: T = reply.wait(partial(thread.soon, reply.stop))
        return result

    def iterate(self, subscription: Subscription[T]) -> Generator[T, None, None]:
        """The items of a watch or a feed. Closing the generator, or the portal, ends it."""
        self.call(subscription.__aenter__)
        try:
            while True:
                yield self.call(subscription.__anext__)
        except (StopAsyncIteration, trio.ClosedResourceError):
            pass
        finally:
            # It does not wait: the garbage collector may do this on any thread, under any lock.
            if not self._thread.is_inherited:
                self._thread.start(subscription.__aexit__, _Reply())

    def __repr__(self) -> str:
        return f"<Portal to {self._root!r}>"


@contextlib.contextmanager
def portal_to(manager: contextlib.AbstractAsyncContextManager[Root]) -> Iterator[Portal]:
    thread, opened, closed, leave = _TrioThread(), _Reply(), _Reply(), trio.Event()

    def close() -> None:
        """Also at exit, for a portal that a module has opened and never closes."""
        atexit.unregister(close)
        if not thread.is_inherited and thread.soon(leave.set):
            try:
                closed.wait()
            finally:
                thread.stop()

    atexit.register(close)
    try:
        stages = Stages(opened, closed)
        thread.start(partial(hold, manager, stages, leave), stages)
        yield Portal(opened.wait(partial(thread.soon, opened.stop)), thread)
    finally:
        close()
