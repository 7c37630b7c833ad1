"""The parts of one open root, and the lifetime of their tasks."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import attrs
import trio

from .._ledger.catalog import kept
from .._ledger.ledger import Draft, Ledger, inherited
from .._model.declarations import State
from .._model.errors import CommitUnknownError, ProviderError, StatesmanError
from .._model.events import Instrument
from .._model.manifest import Manifest
from .._model.records import Tip
from ..providers.protocol import Reader
from .checker import Checker
from .committer import Committer
from .directory import Directory
from .loading import Loader
from .pruner import Pruner
from .slot import Kind
from .tail import Tail
from .telemetry import Telemetry
from .timers import Timers
from .transactor import Transactor
from .waiting import Bell

if TYPE_CHECKING:
    from .consume import Consumer
    from .root import Root

T = TypeVar("T")


@attrs.frozen
class Settings:
    deps: Any
    idle_timeout: float
    max_active: int
    mailbox_size: int
    idempotency_window: int
    instruments: Sequence[Instrument]


class Runtime:
    root: Root
    _nursery: trio.Nursery

    def __init__(
        self, manifest: Manifest, ledger: Ledger, settings: Settings, now: Callable[[], int]
    ) -> None:
        self.name, self.manifest = manifest.name, manifest
        self.ledger, self.settings = ledger, settings
        self.closed = False
        self.stopped_by: StatesmanError | None = None  # if something else than its block's end did
        self.now = now
        sensitive = ledger.sensitive[self.name]
        self.kinds = {s.path: Kind(self, s, s.path in sensitive) for s in manifest.states}
        self.retentions = {s.path: kept(s.retention, s.path in sensitive) for s in manifest.states}
        self.consumers: set[Consumer] = set()
        self.telemetry = Telemetry(self.name, settings.instruments, self.now)
        self.directory = Directory(self, settings.idle_timeout, settings.max_active)
        self.committer = Committer(self)
        self.checker = Checker(self)
        self.loader = Loader(self)
        self.transactor = Transactor(self)
        self.tail = Tail(self)
        self.timers = Timers(self)
        self.pruner = Pruner(self)
        self.context = contextvars.copy_context()
        self._scope = trio.CancelScope(shield=True)
        self._guests: set[trio.CancelScope] = set()
        self._guest_left = Bell()

    def kind(self, state: State[Any]) -> Kind:
        if not isinstance(state, State):
            raise TypeError(f"expected a State, not {type(state).__name__}")
        kind = self.kinds.get(state.path)
        if kind is None:
            raise ValueError(
                f"{state.path} is not a state of root {self.name!r}: give it to open_root"
            )
        if kind.declared is not state:
            raise ValueError(
                f"{state.path} is not a state of root {self.name!r}, which has another State "
                "object at that path: declare it once"
            )
        return kind

    def paths(self, states: Iterable[State[Any]]) -> frozenset[str]:
        return frozenset(self.kind(state).state.path for state in states)

    def check_open(self) -> None:
        if self.closed:
            raise self.closed_error()

    def closed_error(self) -> Exception:
        if self.stopped_by is not None:
            return self.stopped_by._about()
        return trio.ClosedResourceError(
            f"Root {self.name!r} is closed: use it inside its `async with`."
        )

    def start(self, function: Callable[[], Awaitable[object]], name: str) -> None:
        """Start a task in the context of `open_root`'s caller, whoever is asking."""
        self.context.run(lambda: self._nursery.start_soon(function, name=name))

    def spawn(self, function: Callable[[], Awaitable[object]], name: str) -> None:
        """`start` a task that may end by finding the root closed."""
        self.start(partial(self._until_closed, function), name)

    @trio.lowlevel.enable_ki_protection
    async def supervise(
        self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        """Own every task. Only `close` ends them, so a cancelled caller gets an orderly stop."""
        parts = self.directory, self.committer, self.checker, self.transactor, self.tail
        self.ledger.on_rewind.add(self.close)
        _open_roots.add(self)
        with self._scope:
            try:
                async with trio.open_nursery() as self._nursery:
                    for part in (*parts, self.timers, self.pruner):
                        self.spawn(part.run, f"{self.name} {type(part).__name__.lower()}")
                    task_status.started()
                    await trio.sleep_forever()
            finally:
                self.ledger.on_rewind.remove(self.close)
                _open_roots.remove(self)
                self.close()
                self.telemetry.failures.flush()
        with trio.CancelScope(shield=True):
            while self._guests:
                await self._guest_left.wait()

    def close(self, cause: StatesmanError | None = None) -> None:
        """With a `cause`, that is what every caller gets from now on."""
        if not self.closed:
            self.closed, self.stopped_by = True, cause
        for scope in (self._scope, *self._guests):
            scope.cancel()

    @contextlib.contextmanager
    def guest(self) -> Iterator[None]:
        """A stretch of a caller's own task that closing the root ends, and waits for."""
        self.check_open()
        with trio.CancelScope() as scope:
            self._guests.add(scope)
            try:
                yield
            finally:
                self._guests.remove(scope)
                self._guest_left.ring()
        if scope.cancelled_caught:
            raise self.closed_error()

    @trio.lowlevel.enable_ki_protection
    async def read(self, work: Callable[[Reader], T]) -> T:
        with self.guest(), self.reporting_failure():
            return await self.ledger.read(work)

    @trio.lowlevel.enable_ki_protection
    async def read_at_tip(self, work: Callable[[Reader, Tip], T]) -> T:
        with self.guest(), self.reporting_failure():
            return await self.ledger.read_at_tip(work)

    @trio.lowlevel.enable_ki_protection
    async def write(self, work: Callable[[Draft], T]) -> T:
        with self.guest(), self.reporting_failure():
            return await self.ledger.write(work)

    async def rehearse(self) -> None:
        with self.guest(), self.reporting_failure():
            await self.ledger.rehearse(self.name)

    def storage_failed(self, error: Exception) -> Exception:
        """Report a failed storage call, and return the error that its callers get."""
        if not isinstance(error, StatesmanError):
            cause, error = error, ProviderError(f"{self.ledger.provider!r} failed: {error!r}")
            error.__cause__ = cause
        if isinstance(error, ProviderError | CommitUnknownError):
            self.telemetry.storage_error(error)
        if isinstance(error, CommitUnknownError):
            self.tail.doubt()
        return error

    @contextlib.contextmanager
    def reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except ValueError:  # of an argument that only storage could judge
            raise
        except Exception as error:
            failure = self.storage_failed(error)
            raise failure from failure.__cause__

    @trio.lowlevel.enable_ki_protection
    async def _until_closed(self, function: Callable[[], Awaitable[object]]) -> None:
        """Protected, so that Ctrl-C goes to the main task and never tears the runtime's state."""
        try:
            await function()
        except (trio.ClosedResourceError, ProviderError):
            if not self.closed:
                raise

    def disown(self) -> None:
        """In a forked child, refuse every call. The tasks are the parent's, and are left alone."""
        self.closed, self.stopped_by = True, inherited(f"Root {self.name!r}")


_open_roots: set[Runtime] = set()


def _disown_all() -> None:
    for runtime in _open_roots:
        runtime.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
