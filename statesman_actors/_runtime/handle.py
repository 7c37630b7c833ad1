"""The handle: one partition's reads and writes."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from threading import get_ident
from typing import TypeVar

from .._model import checks, writes
from .._model.declarations import State
from .._model.policies import Read
from .._model.records import describe
from .._model.snapshots import Snapshot, decodable
from .._model.status import status_at
from .._model.steps import Ask, Step
from .._model.times import FOREVER, Duration, delay_of, from_datetime
from .changes.feed import Feed
from .changes.partition_feed import PartitionFeed
from .changes.subscription import first_satisfying
from .changes.watch import Watch
from .host import Host, hosted
from .partition import Partition, PartitionHandle
from .supervisor import Supervisor
from .waiting import checkpoint
from .writes.write import Write
from .writes.writer import Options

T = TypeVar("T")
R = TypeVar("R")

_CACHED = Read.CACHED


@hosted(except_for="get set update dispatch")
class Handle(PartitionHandle[T]):
    """One partition of one state. Get it from `Root.handle`.

    A write that returns is durable, and one that raises `trio.Cancelled` did not happen.
    Every write takes `expected_revision` (fail rather than retry; 0 means "does not exist"),
    `metadata` and `idempotency_key`, and returns the snapshot that it committed.
    """

    __slots__ = ("_supervisor",)

    def __init__(self, partition: Partition, supervisor: Supervisor) -> None:
        self._partition, self._supervisor = partition, supervisor

    @property
    def state(self) -> State[T]:
        return self._supervisor.states.by_path[self._partition.state.path].declared

    @property
    def partition(self) -> str | None:
        return self._partition.address[2] or None

    @property
    def cached(self) -> Snapshot[T]:
        """The local observation. It touches no storage and may be out of date."""
        head, supervisor = self._partition.head, self._supervisor
        if supervisor.lifetime.closed:
            raise supervisor.lifetime.closed_error()
        snapshot = head.snapshot
        if (
            snapshot is not None
            and head.ready
            and (head.sure_until == FOREVER or supervisor.now() <= head.sure_until)
        ):
            return snapshot
        return self._partition.observe(supervisor.now())

    async def get(
        self, mode: Read = Read.CURRENT, *, allow_last_known_on_fault: bool = False
    ) -> Snapshot[T]:
        """Read as `mode` says. Cancelling the read leaves any load that it started running."""
        partition, supervisor = self._partition, self._supervisor
        pause = (
            checkpoint if get_ident() == supervisor.host.thread else supervisor.host.checkpoint()
        )
        if mode is _CACHED or not isinstance(mode, Read):
            check_mode(mode)
            await pause()
            return self._get_cached(allow_last_known_on_fault)
        # This is `make_current`, spelt out: another coroutine would slow the hottest read.
        checker, checked, current = supervisor.checker, None, False
        if checker.can_peek and partition.checked >= 0:
            peeks = checker.peeks
            await pause()
            current = checker.is_current(partition, peeks)
        if not current:
            checked = await supervisor.host.run(checker.check_one, partition)
        supervisor.directory.touch(partition)
        head = partition.head
        if head.ready and (head.sure_until == FOREVER or supervisor.now() <= head.sure_until):
            if head.snapshot is not None:
                return head.snapshot
            if (snapshot := head.stored()).has_value:
                return snapshot
        wanted = partition, mode, allow_last_known_on_fault, checked
        return decodable(await supervisor.host.run(supervisor.waiters.read, *wanted))

    async def set(
        self,
        value: T,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Replace the value. It overtakes a load in flight."""
        encoded = self._partition.values.encode(value, self._partition.address)
        return await self._write(
            writes.set_, encoded, (expected_revision, metadata, idempotency_key)
        )

    async def update(
        self,
        fn: Callable[[T], T | Step[T]],
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Store `fn(value)`. `fn` is pure: it runs again if another process came first."""
        if not callable(fn):
            raise TypeError(f"update takes a function, not {type(fn).__name__}; set takes a value")
        return await self._write(writes.update, fn, (expected_revision, metadata, idempotency_key))

    async def dispatch(
        self,
        command: object,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Store what the command's reducer makes of the value."""
        writer, options = self._supervisor.writer, (expected_revision, metadata, idempotency_key)
        return await self._perform(writer.prepare_dispatch(self._partition, command, options))

    async def ask(
        self,
        command: Ask[R],
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> R:
        """`dispatch`, returning the reply of the reducer's `Step`."""
        options = expected_revision, metadata, idempotency_key
        reply: R = await self._supervisor.writer.ask(self._partition, command, options)
        return reply

    async def send(
        self, command: object, *, after: Duration = 0, idempotency_key: str | None = None
    ) -> None:
        """Store a message, which is then applied exactly once, and no sooner than `after`."""
        key = (
            None if idempotency_key is None else checks.text(idempotency_key, "an idempotency key")
        )
        await self._supervisor.sender.send(self._partition, command, delay_of(after), key)

    async def invalidate(
        self,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Keep the value, but end its freshness and its stale-while-revalidate window."""
        return await self._write(
            writes.invalidate, None, (expected_revision, metadata, idempotency_key)
        )

    async def clear(
        self,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Drop the value. History keeps it; `erase` does not."""
        return await self._write(writes.clear, None, (expected_revision, metadata, idempotency_key))

    async def refresh(
        self,
        *,
        expected_revision: int | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Snapshot[T]:
        """Load now. A fault is returned, not raised. Cancelling leaves the load running."""
        partition = self._partition
        if partition.state.loader is None:
            raise TypeError(f"{partition.state.path} has no loader, so there is nothing to refresh")
        options = expected_revision, metadata, idempotency_key
        terms = self._supervisor.writer.terms(options, writes.loaded, None)
        return await self._supervisor.waiters.refresh(partition, terms)

    async def erase(self, *, expected_revision: int | None = None) -> Snapshot[T]:
        """Remove the partition's values, errors and metadata from storage, and its waiting work."""
        return await self._write(writes.erase, None, (expected_revision, None, None))

    async def delete(self, expected_revision: int | None = None) -> Snapshot[T]:
        """Erase the partition, and have it read as never written. Its rows and name go later."""
        return await self._write(writes.delete, False, (expected_revision, None, None))

    async def history(self, limit: int = 100, before: int | None = None) -> list[Snapshot[T]]:
        """Stored snapshots below revision `before`, newest first, each as it was committed."""
        checks.count(limit, "limit")
        if before is not None:
            checks.count(before, "before")
        return await self._supervisor.past.history(self._partition, limit, before)

    async def as_of(
        self, *, position: int | None = None, time: datetime | None = None
    ) -> Snapshot[T]:
        """The snapshot at a position or a time: exact, or `HistoryNotRetainedError`."""
        if (position is None) == (time is None):
            raise TypeError("as_of takes either position= or time=")
        moment = None if time is None else from_datetime(time)
        (head,) = await self._supervisor.past.heads([self._partition], position, moment)
        if moment is None:
            return decodable(head.stored())
        head = head.at(moment)
        return decodable(head.show(status_at(head.record, head.values.fresh_for, moment)))

    def watch(self) -> Watch[T]:
        """`async with handle.watch() as changes`: what `get()` returns, then later commits."""
        parts = self._supervisor
        return Watch(
            parts.tail, parts.storage, parts.lifetime, parts.audiences, self._partition, self.get
        )

    def feed(self, after: int | None = 0) -> Feed[T]:
        """`async with handle.feed() as changes`: every commit after a revision, then live.

        With `after=None` it starts at the oldest revision that is still stored.
        """
        if after is not None:
            checks.count(after, "after")
        parts = self._supervisor
        shared = parts.tail, parts.storage, parts.lifetime, parts.audiences, parts.checker
        return PartitionFeed(*shared, self._partition, after)

    async def wait_for(self, predicate: Callable[[Snapshot[T]], object]) -> Snapshot[T]:
        """The first observed snapshot that satisfies `predicate`.

        One without a value does not satisfy a predicate that asks for its value.
        """
        return await first_satisfying(self.watch(), predicate)

    def _write(
        self, rule: writes.Rule, argument: object, options: Options
    ) -> Awaitable[Snapshot[T]]:
        return self._perform(
            self._supervisor.writer.prepare(self._partition, rule, argument, options)
        )

    def _perform(self, write: Write) -> Awaitable[Snapshot[T]]:
        supervisor = self._supervisor
        if get_ident() == supervisor.host.thread:
            return supervisor.writer.perform(write)
        return supervisor.writer.perform_anywhere(write)

    @property
    def _host(self) -> Host:
        return self._supervisor.host

    def _get_cached(self, last_known: bool) -> Snapshot[T]:
        self._supervisor.lifetime.check_open()
        return decodable(self._partition.observe(self._supervisor.now(), last_known=last_known))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and other._partition is self._partition

    def __hash__(self) -> int:
        return hash(self._partition)

    def __repr__(self) -> str:
        return f"<Handle {describe(self._partition.address)}>"


def check_mode(mode: object) -> None:
    if not isinstance(mode, Read):
        raise TypeError(f"a read's mode is a Read, such as Read.FRESH, not {mode!r}")
