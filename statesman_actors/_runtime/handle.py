"""The handle: one partition's reads and writes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar

import trio

from .._ledger import past
from .._model import checks, writes
from .._model.declarations import State, reducer_for
from .._model.errors import StateUnavailableError
from .._model.heads import Head
from .._model.policies import Read
from .._model.records import Status, describe
from .._model.snapshots import Snapshot, decodable
from .._model.times import FOREVER, from_datetime
from . import acquiring, capture
from .slot import Slot
from .watch import Watch
from .writing import Erase, Write

T = TypeVar("T")

_CACHED = Read.CACHED


class Handle(Generic[T]):
    """One partition of one state. Get it from `Root.handle`.

    A write that returns is durable, and one that raises `trio.Cancelled` did not happen.
    Every write takes `expected_revision` (fail rather than retry; 0 means "never written"),
    `metadata` and `idempotency_key`, and returns the snapshot that it committed.
    """

    __slots__ = ("_runtime", "_slot")

    def __init__(self, slot: Slot) -> None:
        self._slot, self._runtime = slot, slot.runtime

    @property
    def state(self) -> State[T]:
        return self._slot.kind.declared

    @property
    def partition(self) -> str | None:
        return self._slot.address[2] or None

    @property
    def cached(self) -> Snapshot[T]:
        """The local observation. It touches no storage and may be out of date."""
        head, runtime = self._slot.head, self._runtime
        if runtime.closed:
            raise runtime.closed_error()
        snapshot = head.snapshot
        if (
            snapshot is not None
            and head.ready
            and (head.until == FOREVER or runtime.now() <= head.until)
        ):
            return snapshot
        return head.observe(runtime.now())

    async def get(
        self, mode: Read = Read.CURRENT, *, allow_last_known_on_fault: bool = False
    ) -> Snapshot[T]:
        """Read as `mode` says. Cancelling the read leaves any load that it started running."""
        slot, runtime = self._slot, self._runtime
        if mode is _CACHED or not isinstance(mode, Read):
            return await self._get_cached(mode, allow_last_known_on_fault)
        await runtime.checker.verify(slot)
        runtime.directory.touch(slot)
        head = slot.head
        snapshot = head.snapshot
        if (
            snapshot is not None
            and head.ready
            and (head.until == FOREVER or runtime.now() <= head.until)
        ):
            return snapshot
        return await acquiring.read(slot, mode, allow_last_known_on_fault)

    async def set(
        self,
        value: T,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Replace the value. It overtakes a load in flight."""
        slot = self._slot
        write = Write(slot, writes.set_, slot.values.encode(value, slot.address))
        return await perform(write, expected_revision, metadata, idempotency_key)

    async def update(
        self,
        fn: Callable[[T], T],
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Store `fn(value)`. `fn` is pure: it runs again if another process came first."""
        if not callable(fn):
            raise TypeError(f"update takes a function, not {type(fn).__name__}; set takes a value")
        write = derived(self._slot, writes.update, fn)
        return await perform(write, expected_revision, metadata, idempotency_key)

    async def dispatch(
        self,
        command: object,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Store what the command's reducer makes of the value."""
        write = dispatching(self._slot, command)
        return await perform(write, expected_revision, metadata, idempotency_key)

    async def invalidate(
        self,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Keep the value, but end its freshness and its stale-while-revalidate window."""
        write = Write(self._slot, writes.invalidate, None)
        return await perform(write, expected_revision, metadata, idempotency_key)

    async def clear(
        self,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Drop the value. History keeps it; `erase` does not."""
        write = Write(self._slot, writes.clear, None)
        return await perform(write, expected_revision, metadata, idempotency_key)

    async def refresh(
        self,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Load now. A fault is returned, not raised. Cancelling leaves the load running."""
        slot = self._slot
        if slot.state.loader is None:
            raise TypeError(f"{slot.state.path} has no loader, so there is nothing to refresh")
        terms = Write(slot, writes.loaded, None)
        _apply_options(terms, expected_revision, metadata, idempotency_key)
        return await acquiring.refresh(slot, terms)

    async def erase(self, *, expected_revision: int | None = None) -> Snapshot[T]:
        """Remove the partition's values, errors and metadata from every record and receipt."""
        return await perform(Erase(self._slot, writes.erase, None), expected_revision, None, None)

    async def history(self, limit: int = 100, before: int | None = None) -> list[Snapshot[T]]:
        """Stored snapshots below revision `before`, newest first, each as it was committed."""
        slot = self._slot
        checks.count(limit, "limit")
        if before is not None:
            checks.count(before, "before")
        records = await self._runtime.read(lambda tx: past.history(tx, slot.address, limit, before))
        return [Head(slot.values, record).stored() for record in records]

    async def as_of(
        self, *, position: int | None = None, time: datetime | None = None
    ) -> Snapshot[T]:
        """The snapshot at a position or a time: exact, or `HistoryNotRetainedError`."""
        if (position is None) == (time is None):
            raise TypeError("as_of takes either position= or time=")
        moment = None if time is None else from_datetime(time)
        (head,) = await capture.heads_as_of(self._runtime, [self._slot], position, moment)
        stale = moment is not None and head.ready and not head.fresh(moment)
        return decodable(head.show(Status.STALE) if stale else head.stored())

    def watch(self) -> Watch[T]:
        """`async with handle.watch() as changes`: what `get()` returns, then later commits."""
        return Watch(self._slot, self.get)

    async def wait_for(self, predicate: Callable[[Snapshot[T]], object]) -> Snapshot[T]:
        """The first observed snapshot that satisfies `predicate`.

        One without a value does not satisfy a predicate that asks for its value.
        """
        checks.synchronous(predicate, "a predicate")
        async with self.watch() as changes:
            async for snapshot in changes:
                try:
                    if predicate(snapshot):
                        return snapshot
                except StateUnavailableError as error:
                    if error.snapshot is not snapshot:
                        raise
        raise self._runtime.closed_error()

    async def _get_cached(self, mode: Read, last_known: bool) -> Snapshot[T]:
        check_mode(mode)
        await trio.lowlevel.checkpoint()
        self._runtime.check_open()
        return decodable(self._slot.head.observe(self._runtime.now(), last_known=last_known))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and other._slot is self._slot

    def __hash__(self) -> int:
        return hash(self._slot)

    def __repr__(self) -> str:
        return f"<Handle {describe(self._slot.address)}>"


def check_mode(mode: object) -> None:
    if not isinstance(mode, Read):
        raise TypeError(f"a read's mode is a Read, such as Read.FRESH, not {mode!r}")


def derived(slot: Slot, step: writes.Step, argument: object) -> Write:
    write = Write(slot, step, argument)
    if slot.state.loader is not None:
        write.needs_fresh = True
    if slot.kind.edits_heed_leases:
        write.heeds_lease = True
    return write


def dispatching(slot: Slot, command: object) -> Write:
    reducer = slot.state.reducers.get(type(command)) or reducer_for(slot.state, command)
    return derived(slot, writes.dispatch, (reducer, command))


async def perform(
    write: Write, expected: int | None, metadata: Mapping[str, str] | None, key: str | None
) -> Snapshot[Any]:
    if expected is not None or metadata is not None or key is not None:
        _apply_options(write, expected, metadata, key)
    result = await write.submit()
    return result.stored() if type(result) is Head else await acquiring.complete(write, result)


def _apply_options(
    write: Write, expected: int | None, metadata: Mapping[str, str] | None, key: str | None
) -> None:
    if expected is not None:
        write.expected = checks.count(expected, "expected_revision")
    if metadata is not None:
        write.metadata = checks.metadata(metadata)
    if key is not None:
        write.remember(checks.text(key, "an idempotency key"))
