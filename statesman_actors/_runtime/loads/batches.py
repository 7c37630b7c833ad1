"""One call of a batch function, for all the loaders that ask for it at the same moment.

This serves loads that each have a task of their own: those of a loader that calls a batched one,
as `fan_in` may, and those that cannot be repeated. `fetch.py` calls the function for all others.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping

import trio

from ..lifetime import Lifetime
from ..tracing import Tracing
from ..waiting import Sleeper, checkpoint, checkpoint_if_cancelled
from .calling import Failure, Function, call_batch, current_loads
from .load import Load
from .spans import end_span, start_span


class _Member(Sleeper):
    """One loader's wait for its share of a batch."""

    __slots__ = ("_on_cancel", "cause", "context", "loads", "partition")

    until_woken, wake = Sleeper._sleep, Sleeper._wake

    def __init__(
        self,
        partition: str,
        context: object,
        cause: str | None,
        on_cancel: Callable[[_Member], bool],
    ):
        super().__init__()
        self.partition, self.context, self._on_cancel = partition, context, on_cancel
        self.loads: tuple[Load, ...] = current_loads.get()
        self.cause = cause  # its loader's span

    def _may_stop(self, raise_cancel: Callable[[], object]) -> bool:
        return self._on_cancel(self)


class _Batch:
    def __init__(self, function: Function, tracing: Tracing | None) -> None:
        self._function, self._tracing = function, tracing
        self.members: dict[_Member, None] = {}
        self._wanted = 0  # by so many members, which have not been cancelled
        self._called = False
        self._scope = trio.CancelScope()
        self._results: dict[str, object] = {}

    async def join(self, partition: str, context: object) -> object:
        member = _Member(
            partition, context, self._tracing.cause() if self._tracing else None, self._cancel
        )
        self.members[member] = None
        self._wanted += 1
        await member.until_woken()
        if partition not in self._results:  # the call was cancelled, so every member was
            await checkpoint_if_cancelled()
            raise trio.TooSlowError("the batch was cancelled before it had a result")
        return self._results[partition]

    async def call(self) -> None:
        self._called = True
        contexts = {member.partition: member.context for member in self.members}
        current_loads.set(loads := tuple({load: None for m in self.members for load in m.loads}))
        if contexts:
            with self._scope, self._span(loads):
                self._results = await _results_of(self._function, contexts)

    def end(self) -> None:
        while self.members:
            self.members.popitem()[0].wake()

    @contextlib.contextmanager
    def _span(self, loads: tuple[Load, ...]) -> Iterator[None]:
        if self._tracing is None:
            yield
            return
        span = start_span(self._tracing, "batch", loads, [m.cause for m in self.members if m.cause])
        try:
            with span.current():
                yield
            end_span(span, (r.error for r in self._results.values() if isinstance(r, Failure)))
        finally:
            span.end("cancelled")

    def _cancel(self, member: _Member) -> bool:
        """Returns whether the member may leave. The call is cancelled once nobody wants it.

        A load that has timed out stays until the call stops, as it would with a loader of its own.
        So does the last member, since the call keeps its place under `max_concurrent`.
        """
        self._wanted -= 1
        if self._called and not self._wanted:
            self._scope.cancel()
            return False
        if self._called and any(load.timed_out for load in member.loads):
            return False
        del self.members[member]
        return True


class Batches:
    """Those of one function. No batch mixes the loads of two states, or of two roots."""

    def __init__(self, function: Function, max_size: int) -> None:
        self._function, self._max_size = function, max_size
        self._open: dict[tuple[Lifetime, str], _Batch] = {}

    async def result(self, lifetime: Lifetime, partition: str, context: object) -> object:
        """The partition's value, or its `Failure`."""
        loads = current_loads.get(())
        if not loads:  # the application has called the loader itself
            return (await _results_of(self._function, {partition: context}))[partition]
        await checkpoint_if_cancelled()
        lifetime.check_open()
        path = loads[0].partition.state.path
        batch = self._open.get(key := (lifetime, path))
        if batch is None or len(batch.members) >= self._max_size:
            batch = self._open[key] = _Batch(self._function, lifetime.tracing)
            lifetime.spawn(f"{lifetime.name}:{path} batch", self._run, key, batch)
        return await batch.join(partition, context)

    async def _run(self, key: tuple[Lifetime, str], batch: _Batch) -> None:
        try:
            try:
                size = 0
                while size < len(batch.members) < self._max_size:
                    size = len(batch.members)
                    await checkpoint()
                await checkpoint_if_cancelled()
            finally:
                if self._open.get(key) is batch:
                    del self._open[key]
            await batch.call()
        finally:
            batch.end()


async def _results_of(function: Function, contexts: Mapping[str, object]) -> dict[str, object]:
    try:
        return await call_batch(function, contexts)
    except BaseException as error:
        await checkpoint_if_cancelled()
        return dict.fromkeys(contexts, Failure(error, error.__traceback__))
