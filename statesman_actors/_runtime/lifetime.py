"""Whether a root is open, and the tasks that end when it closes."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping

import trio

from .._ledger.ledger import inherited
from .._model.errors import ProviderError, StatesmanError
from .clock import steady_clock
from .host import current_host
from .tracing import Tracing
from .waiting import Wakeup, protected


class Lifetime:
    _nursery: trio.Nursery

    def __init__(self, name: str, tracing: Tracing | None) -> None:
        self.name, self.host, self.tracing = name, current_host(), tracing
        self.clock = steady_clock()  # any thread may read it
        self.closing = self.closed = False  # it is closing while its last loads finish
        self.stopped_by: StatesmanError | None = None  # if it closed before the end of its block
        self.context = contextvars.copy_context()  # of `open_root`'s caller
        if tracing is not None:  # or all that the root ever does would join that caller's trace
            self.context.run(tracing.leave_trace)
        self._scope = trio.CancelScope(shield=True)
        self._guests: set[trio.CancelScope] = set()
        self._guest_left = Wakeup()

    def check_open(self) -> None:
        if self.closed:
            raise self.closed_error()

    def closed_error(self) -> Exception:
        if self.stopped_by is not None:
            return self.stopped_by._about()
        return trio.ClosedResourceError(
            f"Root {self.name!r} is closed: use it inside its `async with`."
        )

    def spawn(self, name: str, function: Callable[..., Awaitable[object]], *args: object) -> None:
        """Start a task in the context of `open_root`'s caller, whoever is asking."""
        start_soon: Callable[..., None] = self._nursery.start_soon
        self.context.run(start_soon, self._until_closed, function, args, name=name)

    @protected
    async def run(
        self,
        services: Mapping[str, Callable[[], Awaitable[object]]],
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Own every task. Only `close` ends them, so a cancelled caller gets an orderly stop."""
        _running.add(self)
        with self._scope:
            try:
                async with trio.open_nursery() as self._nursery:
                    for name, service in services.items():
                        self.spawn(f"{self.name} {name}", service)
                    task_status.started()
                    await trio.sleep_forever()
            finally:
                _running.remove(self)
                self.close()
        with trio.CancelScope(shield=True):
            while self._guests:
                await self._guest_left.wait()

    def begin_closing(self) -> None:
        self.closing = True

    def close(self, cause: StatesmanError | None = None) -> None:
        """With a `cause`, that is what every caller gets from now on."""
        if not self.closed:
            self.closing, self.closed, self.stopped_by = True, True, cause
        for scope in (self._scope, *self._guests):
            scope.cancel()

    @contextlib.contextmanager
    def guest(self) -> Iterator[None]:
        """Mark a stretch of a caller's own task. Closing the root ends it, and waits for that."""
        self.check_open()
        with trio.CancelScope() as scope:
            self._guests.add(scope)
            try:
                yield
            finally:
                self._guests.remove(scope)
                self._guest_left.set()
        if scope.cancelled_caught:
            raise self.closed_error()

    @protected
    async def _until_closed(
        self, function: Callable[..., Awaitable[object]], args: tuple[object, ...]
    ) -> None:
        """Run a task. An error that only says that the root has closed ends it quietly."""
        try:
            await function(*args)
        except trio.ClosedResourceError:
            if not self.closing:  # those who wait for a load get it before the root has closed
                raise
        except ProviderError:
            if not self.closed:
                raise


_running: set[Lifetime] = set()


def _refuse_in_child() -> None:
    """A forked child may not use its parent's roots. Their tasks are left alone."""
    for lifetime in _running:
        lifetime.closed, lifetime.stopped_by = True, inherited(f"Root {lifetime.name!r}")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_refuse_in_child)
