"""The root: what an application holds while its states are open."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar, overload

import trio

from .._ledger import deletion
from .._ledger.stuck import Stuck, check_id
from .._model import checks
from .._model.declarations import State
from .._model.derived import Derived
from .._model.events import Health, Statistics
from .._model.manifest import Manifest
from .._model.policies import Read
from .._model.queries import Query, plan
from .._model.snapshots import Snapshot
from .._model.times import Duration, positive_seconds, to_datetime
from ..providers.brief import brief
from .changes.cursor import Start
from .changes.delivery import Delivery, OnError
from .changes.feed import Feed, RootFeed
from .changes.page import Change
from .changes.watch import RootWatch
from .derived_handle import DerivedHandle
from .handle import Handle, check_mode
from .host import hosted
from .partition import Partition
from .states import OpenState
from .supervisor import Supervisor
from .writes.capture import Capture
from .writes.transaction import Transaction

T = TypeVar("T")


@hosted()
class Root:
    """The supervisor of a set of states. Get it from `open_root`."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor, self._host = supervisor, supervisor.host
        self._lifetime, self._states = supervisor.lifetime, supervisor.states

    @property
    def name(self) -> str:
        return self._lifetime.name

    @property
    def manifest(self) -> Manifest:
        return self._supervisor.manifest

    def now(self) -> datetime:
        """The wall clock. Under Trio's `MockClock` it follows that clock."""
        return to_datetime(self._supervisor.now())

    @overload
    def handle(self, state: State[T], partition: str | None = None) -> Handle[T]: ...
    @overload
    def handle(self, state: Derived[T], partition: str | None = None) -> DerivedHandle[T]: ...
    def handle(
        self, state: State[T] | Derived[T], partition: str | None = None
    ) -> Handle[T] | DerivedHandle[T]:
        """Cheap, and does no I/O."""
        self._lifetime.check_open()
        if isinstance(state, Derived):
            return DerivedHandle(self._supervisor.nodes.find(state, partition), self._supervisor)
        return Handle(self._states.find(state).partition(partition), self._supervisor)

    async def capture(self, *handles: Handle[Any], as_of: int | None = None) -> Capture:
        """The handles' snapshots at one position: now, or `as_of`. It runs no loader."""
        partitions, supervisor = self._partitions_of(handles), self._supervisor
        if as_of is not None:
            then = zip(
                partitions, await supervisor.past.heads(partitions, as_of, None), strict=True
            )
            return Capture({p: head.stored() for p, head in then}, as_of, None)
        found, now = await supervisor.checker.check(partitions, exact=True), supervisor.now()
        snapshots = {p: found.heads[p].observe(now) for p in partitions}
        return Capture(snapshots, found.position, None)

    async def transact(
        self,
        handles: Iterable[Handle[Any]],
        fn: Callable[[Transaction], T],
        *,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
    ) -> Capture[T]:
        """Commit all that `fn(tx)` writes, or nothing. `fn` is pure: it runs again on conflict."""
        partitions = self._partitions_of(handles)
        if not partitions:
            raise ValueError("a transaction needs at least one handle")
        checks.synchronous(fn, "a transaction's function")
        stored = None if metadata is None else checks.metadata(metadata)
        key = (
            None if idempotency_key is None else checks.text(idempotency_key, "an idempotency key")
        )
        return await self._supervisor.transactor.transact(partitions, fn, stored, key)

    async def get_many(
        self,
        state: State[T],
        partitions: Iterable[str],
        mode: Read = Read.CURRENT,
        *,
        allow_last_known_on_fault: bool = False,
    ) -> dict[str, Snapshot[T]]:
        """Like `Handle.get` on each, from one storage read. Any loads run in parallel."""
        check_mode(mode)
        if isinstance(partitions, str):
            raise TypeError(f"give a list of partitions, such as [{partitions!r}]")
        return await self._supervisor.bulk.get_many(
            self._partitioned(state), partitions, mode, allow_last_known_on_fault
        )

    async def dispatch_many(
        self, state: State[T], pairs: Iterable[tuple[str | None, object]]
    ) -> list[Snapshot[T] | Exception]:
        """Dispatch each `(partition, command)`, in order within a partition. It is not atomic.

        If it is cancelled part of the way, it returns, with a `StatesmanError` in the place of
        each command that was not written.
        """
        self._lifetime.check_open()
        return await self._supervisor.bulk.dispatch_many(self._states.find(state), pairs)

    async def partitions(
        self,
        state: State[Any],
        partition_prefix: str = "",
        after: str | None = None,
        limit: int = 1000,
    ) -> list[str]:
        """A sorted page of the partitions that are stored. It starts no actor."""
        found, prefix = self._partitioned(state), _prefix(partition_prefix)
        start, limit = _after(after), checks.count(limit, "limit")
        wanted = prefix, start, limit, found.values.kept_for, self._supervisor.now()
        size = limit // 4  # rows are small
        read = brief(lambda tx: deletion.living(tx, (self.name, found.path), *wanted), size)
        return await self._supervisor.storage.read(read)

    async def delete(self, state: State[Any], *, partition_prefix: str) -> int:
        """Delete every matching partition, and return how many there were.

        It commits a page at a time. After a `ProviderError` some pages may stand: call it again.
        """
        return await self._supervisor.rewrites.delete(*self._matching(state, partition_prefix))

    async def scan(
        self,
        state: State[T],
        partition_prefix: str = "",
        after: str | Snapshot[T] | None = None,
        limit: int = 1000,
    ) -> list[Snapshot[T]]:
        """A page of stored heads, sorted by partition. It runs no loader and starts no actor.

        `after` is the last one of the page before, or its partition.
        """
        found, prefix = self._partitioned(state), _prefix(partition_prefix)
        start = _after(after.partition if isinstance(after, Snapshot) else after)
        return await self._supervisor.finder.scan(
            found, prefix, start, checks.count(limit, "limit")
        )

    async def find(
        self,
        state: State[T],
        where: Mapping[str, object],
        *,
        after: str | Snapshot[T] | None = None,
        limit: int = 1000,
    ) -> list[Snapshot[T]]:
        """A page of the heads whose stored values match, by an index's fields and then partition.

        It reflects every commit acknowledged before the call. `after` is the last one of the page
        before. Its partition will do if `where` gives one value for every field of an index.
        """
        found, query = self._query(state, where)
        start = after if isinstance(after, Snapshot) else _after(after)
        return await self._supervisor.finder.find(found, query, start, checks.count(limit, "limit"))

    async def count(self, state: State[Any], where: Mapping[str, object]) -> int:
        """How many partitions `find` would give, over all of its pages."""
        return await self._supervisor.finder.count(*self._query(state, where))

    async def invalidate(
        self,
        state: State[Any],
        partition_prefix: str = "",
        *,
        where: Mapping[str, object] | None = None,
    ) -> None:
        """Invalidate every matching partition, and any process's loads in flight for them.

        It commits a page at a time. After a `ProviderError` some pages may stand: call it again.
        """
        rewrites = self._supervisor.rewrites
        if where is None:
            await rewrites.invalidate(*self._matching(state, partition_prefix))
        else:
            await rewrites.invalidate_where(*self._query(state, where), _prefix(partition_prefix))

    async def signal(self, name: str, partition: str | None = None) -> None:
        """Invalidate the states that listen for `name`, and reload them in the background."""
        self._lifetime.check_open()
        checks.name(name, "a signal's name")
        listening = [state for state in self._states if name in state.state.refresh.on_signals]
        if not listening:
            raise ValueError(
                f"no state of root {self.name!r} has {name!r} in Refresh(on_signals=...)"
            )
        await self._supervisor.rewrites.signal(listening, partition)

    async def revert(self, *states: State[Any], to: int) -> int:
        """Restore every partition of the states changed since `to`, and return how many."""
        if not states:
            raise TypeError("name the states to revert")
        distinct = list(dict.fromkeys(map(self._states.find, states)))
        return await self._supervisor.rewrites.revert(distinct, checks.count(to, "to"))

    async def prune(self) -> None:
        """Finish now what background pruning would get to."""
        await self._supervisor.pruner.prune()

    @overload
    def watch(self, state: State[T], /) -> RootWatch[T]: ...
    @overload
    def watch(self, *states: State[Any]) -> RootWatch[Any]: ...
    def watch(self, *states: State[Any]) -> RootWatch[Any]:
        """`async with root.watch() as changes`: commits from now on. A slow reader skips."""
        parts, paths = self._supervisor, self._states.paths(states or self.manifest.states)
        return RootWatch(parts.tail, parts.storage, parts.lifetime, paths)

    @overload
    def feed(self, state: State[T], /, *, after: int | None = None) -> Feed[T]: ...
    @overload
    def feed(self, *states: State[Any], after: int | None = None) -> Feed[Any]: ...
    def feed(self, *states: State[Any], after: int | None = None) -> Feed[Any]:
        """`async with root.feed() as changes`: every commit once, in order, then live.

        With no states it covers all but the sensitive ones, which keep no history.
        """
        if after is not None:
            checks.count(after, "after")
        parts = self._supervisor
        return RootFeed(parts.tail, parts.storage, parts.lifetime, self._fed(states), after)

    async def consume(
        self,
        name: str,
        handler: Callable[[Change[Any]], object],
        *states: State[Any],
        start: Start = "beginning",
        on_error: OnError | None = None,
        timeout: Duration | None = None,
        task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED,
    ) -> None:
        """Give `handler` every commit at least once, in order, until the root closes.

        `start` counts only the first time that `name` is seen. A handler that fails, or runs
        for `timeout`, is retried unless `on_error(change, error)` returns "skip".
        """
        checks.name(name, "a consumer's name")
        paths = self._fed(states)
        if not callable(handler):
            raise TypeError(f"handler must be callable, not {type(handler).__name__}")
        if on_error is not None:
            checks.synchronous(on_error, "on_error")
        seconds = None if timeout is None else positive_seconds(timeout, "timeout")
        if isinstance(start, str) and start not in ("beginning", "now"):
            raise ValueError(f"start is 'beginning', 'now' or a position, not {start!r}")
        if not isinstance(start, str):
            checks.count(start, "start")
        for state in states:
            if self._states.find(state).state.sensitive:
                raise ValueError(f"{state.path} is sensitive and keeps no history to consume")
        delivery = Delivery(name, handler, on_error, seconds, self._supervisor.telemetry.failures)
        await self._supervisor.consumers.run(delivery, paths, start, task_status)

    async def forget_consumer(self, name: str) -> bool:
        """Remove a consumer's cursor, so that pruning may pass it. Returns whether it had one."""
        found = await self._supervisor.consumers.forget(checks.name(name, "a consumer's name"))
        self._supervisor.pruner.look_again()
        return found

    async def stuck(self, after: str | Stuck | None = None, limit: int = 100) -> list[Stuck]:
        """A page of the parked messages and effects, and of the effects that are failing.

        `after` is the last one of the page before, or its id.
        """
        start = None if after is None else check_id(after.id if isinstance(after, Stuck) else after)
        return await self._supervisor.mail.stuck(start, checks.count(limit, "limit"))

    async def retry(self, id: str) -> bool:
        """Try a stuck message or effect again now. Returns whether there is one with this id."""
        return await self._supervisor.mail.retry(check_id(id))

    async def discard(self, id: str) -> bool:
        """Remove a message or an effect for good. Returns whether there was one with this id."""
        return await self._supervisor.mail.discard(check_id(id))

    def statistics(self) -> Statistics:
        return self._supervisor.statistics()

    async def health(self) -> Health:
        """Ask storage, for at most five seconds. Trouble is reported, not raised."""
        return await self._supervisor.health.check()

    def _partitions_of(self, handles: Iterable[Handle[Any]]) -> list[Partition]:
        """The distinct partitions of this root's own handles."""
        partitions = {}
        for handle in handles:
            if isinstance(handle, DerivedHandle):
                raise TypeError(f"{handle!r} is derived and not stored: give its inputs' handles")
            if not isinstance(handle, Handle):
                raise TypeError(
                    f"expected a handle from root.handle(), not {type(handle).__name__}"
                )
            if handle._supervisor is not self._supervisor:
                raise ValueError(f"{handle!r} belongs to another root")
            partitions[handle._partition] = True
        return list(partitions)

    def _partitioned(self, state: State[Any]) -> OpenState:
        self._lifetime.check_open()
        found = self._states.find(state)
        if not state.partitioned:
            raise ValueError(f"{state.path} has no partitions")
        return found

    def _matching(self, state: State[Any], prefix: str) -> tuple[OpenState, str]:
        """The empty prefix also matches a state that has no partitions."""
        return self._partitioned(state) if prefix else self._states.find(state), _prefix(prefix)

    def _query(self, state: State[Any], where: object) -> tuple[OpenState, Query]:
        found = self._partitioned(state)
        return found, plan(found.path, found.indexer.described, where)

    def _fed(self, states: tuple[State[Any], ...]) -> frozenset[str]:
        return self._states.paths(
            states or [s.declared for s in self._states if not s.state.sensitive]
        )

    def __repr__(self) -> str:
        return f"<Root {self.name!r}{' closed' if self._lifetime.closed else ''}>"


def _prefix(prefix: str) -> str:
    return checks.text(prefix, "a partition prefix", shortest=0)


def _after(name: str | None) -> str | None:
    return None if name is None else checks.text(name, "after", shortest=0)
