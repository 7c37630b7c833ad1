"""The call of the application's loader, with its timeout."""

from __future__ import annotations

import contextvars
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import trio

from ..._model.heads import Head
from ..._model.policies import Loaded
from ..._model.records import describe
from ..._model.snapshots import Snapshot
from ..._model.times import micros
from ..._model.writes import Fetched
from ..lifetime import Lifetime
from ..partition import Partition
from ..telemetry import Telemetry
from ..waiting import checkpoint_if_cancelled
from .load import Load

current_load: contextvars.ContextVar[Load] = contextvars.ContextVar("current_load")
"""In a loader's task, the load that it runs for."""

NewContext = Callable[[str, Snapshot[Any], bool], object]
"""Makes a loader's argument from the partition's name, `previous`, and whether readers see that."""


class PartlyFailed(NamedTuple):
    """A loader's result, in which an optional part could not be loaded."""

    result: object
    error: Exception


class Fetch:
    """One call of a loader. It has its own task, so the timeout holds even if it will not stop."""

    def __init__(self) -> None:
        self.scope, self.ended = trio.CancelScope(), trio.Event()
        self.fetched: Fetched | None = None

    @property
    def timed_out(self) -> bool:
        return self.scope.cancel_called

    async def late_value(self) -> Fetched | None:
        """Wait for a loader that has timed out to stop. It may have returned a value after all."""
        await self.ended.wait()
        return self.fetched if self.fetched and self.fetched.encoded else None


class Fetcher:
    def __init__(
        self,
        new_context: NewContext,
        lifetime: Lifetime,
        telemetry: Telemetry,
        now: Callable[[], int],
    ) -> None:
        self._new_context, self._lifetime = new_context, lifetime
        self._telemetry, self._now = telemetry, now
        self._running: dict[Partition, Fetch] = {}

    def start(self, load: Load) -> Fetch:
        partition, head = load.partition, load.partition.head
        if head.cause is not None:  # or each error's traceback would keep the one before alive
            head = Head(partition.values, head.record)
        shown = head.observe(self._now(), last_known=True)
        previous = shown if shown.has_value else head.stored()  # the windows are for readers
        context, fetch = self._new_context(partition.address[2], previous, shown.has_value), Fetch()
        name = f"{describe(partition.address)} loader"
        self._lifetime.spawn(name, self._run, load, fetch, context)
        return fetch

    async def result(self, partition: Partition, fetch: Fetch) -> Fetched:
        """Whatever goes wrong in a loader, or with its value, is a fault and not an exception."""
        timeout, started = partition.state.refresh.timeout, trio.current_time()
        with trio.move_on_after(timeout) as waiting:
            await fetch.ended.wait()
        fetched = fetch.fetched
        if waiting.cancelled_caught or fetched is None:
            fetch.scope.cancel()
            error = trio.TooSlowError(f"the loader timed out: its timeout is {timeout:g} s")
            fetched = Fetched(None, self._now(), error=error)
        self._telemetry.loaded(partition, trio.current_time() - started, fetched.error)
        return fetched

    async def _run(self, load: Load, fetch: Fetch, context: object) -> None:
        current_load.set(load)
        partition = load.partition
        try:
            with fetch.scope:
                while partition in self._running:  # one that timed out, and has yet to stop
                    await self._running[partition].ended.wait()
                self._running[partition] = fetch
                try:
                    fetch.fetched = await self._fetch(partition, context)
                finally:
                    del self._running[partition]
                    fetch.ended.set()
        finally:
            load.place.leave()

    async def _fetch(self, partition: Partition, context: object) -> Fetched:
        loader = partition.state.loader
        assert loader is not None
        try:
            result, lifetime, error = await call_loader(loader, context), None, None
            if isinstance(result, PartlyFailed):
                result, error = result
            if isinstance(result, Loaded):
                result, lifetime = result.value, micros(result.fresh_for)
            encoded = partition.values.encode(result, partition.address)
            return Fetched(encoded, self._now(), lifetime, error)
        except BaseException as error:
            await checkpoint_if_cancelled()  # it timed out, or the root is closing
            return Fetched(None, self._now(), error=error)


async def call_loader(loader: Callable[[Any], Awaitable[Any]], context: object) -> Any:
    pending = loader(context)
    if not inspect.isawaitable(pending):
        raise TypeError("a loader must be an async function")
    return await pending
