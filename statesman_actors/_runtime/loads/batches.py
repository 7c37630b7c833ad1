"""One call of a batch function, for all the loaders that ask for it at the same moment."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from types import TracebackType
from typing import Any, NamedTuple

import trio

from ..lifetime import Lifetime
from ..waiting import Sleeper, checkpoint, checkpoint_if_cancelled
from .fetch import call_loader, current_loads
from .load import Load

BatchFunction = Callable[[Any], Awaitable[Any]]


class Failure(NamedTuple):
    """Many loaders may raise one error. Each starts from this traceback, so that it cannot grow."""

    error: BaseException
    traceback: TracebackType | None


class _Member(Sleeper):
    """One loader's wait for its share of a batch."""

    __slots__ = ("_on_cancel", "context", "loads", "partition")

    until_woken, wake = Sleeper._sleep, Sleeper._wake

    def __init__(self, partition: str, context: object, on_cancel: Callable[[_Member], bool]):
        super().__init__()
        self.partition, self.context, self._on_cancel = partition, context, on_cancel
        self.loads: tuple[Load, ...] = current_loads.get()

    def _may_stop(self, raise_cancel: Callable[[], object]) -> bool:
        return self._on_cancel(self)


class _Batch:
    def __init__(self, function: BatchFunction) -> None:
        self._function = function
        self.members: dict[_Member, None] = {}
        self._wanted = 0  # by so many members, which have not been cancelled
        self._called = False
        self._scope = trio.CancelScope()
        self._results: dict[str, object] = {}

    async def join(self, partition: str, context: object) -> object:
        member = _Member(partition, context, self._cancel)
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
        current_loads.set(tuple({load: None for m in self.members for load in m.loads}))
        if contexts:
            with self._scope:
                self._results = await results_of(self._function, contexts)

    def end(self) -> None:
        while self.members:
            self.members.popitem()[0].wake()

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

    def __init__(self, function: BatchFunction, max_size: int) -> None:
        self._function, self._max_size = function, max_size
        self._open: dict[tuple[Lifetime, str], _Batch] = {}

    async def result(self, lifetime: Lifetime, partition: str, context: object) -> object:
        """The partition's value, or its `Failure`."""
        loads = current_loads.get(())
        if not loads:  # the application has called the loader itself
            return (await results_of(self._function, {partition: context}))[partition]
        await checkpoint_if_cancelled()
        lifetime.check_open()
        path = loads[0].partition.state.path
        batch = self._open.get(key := (lifetime, path))
        if batch is None or len(batch.members) >= self._max_size:
            batch = self._open[key] = _Batch(self._function)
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


async def results_of(function: BatchFunction, contexts: Mapping[str, object]) -> dict[str, object]:
    """Call the function, and return a value or a `Failure` for each partition."""
    try:
        found = await call_loader(function, list(contexts.values()))
        if not isinstance(found, Mapping):
            raise TypeError(
                "a batch function must return a mapping from each load.partition to its value, "
                f"not {type(found).__name__}"
            )
        return {partition: _entry(found, partition) for partition in contexts}
    except BaseException as error:
        await checkpoint_if_cancelled()
        return dict.fromkeys(contexts, Failure(error, error.__traceback__))


def _entry(found: Mapping[str, object], partition: str) -> object:
    try:
        entry = found[partition]
    except KeyError:
        entry = LookupError(
            f"the batch function's result has no key {partition!r}: map each load.partition to "
            "a value or an exception"
        )
    return Failure(entry, entry.__traceback__) if isinstance(entry, BaseException) else entry
