"""Watches: the latest commits, for subscribers who would rather skip than fall behind."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TypeVar

from ..._ledger import past
from ..._model.flags import FIRST, VACANT
from ..._model.heads import Head
from ..._model.records import DELETED, Tip
from ..._model.snapshots import Snapshot
from ...providers.brief import brief
from ...providers.protocol import Reader
from ..lifetime import Lifetime
from ..partition import Partition
from ..storage import Storage
from .audience import REVISIONS_BEHIND, Audiences
from .pace import Pace
from .queries import Query
from .subscription import Subscription
from .tail import Tail

T = TypeVar("T")

POSITIONS_BEHIND = 1024
"""A slow subscriber to many that is further behind than this gets only each partition's head."""


class Watch(Subscription[Snapshot[T]]):
    """One partition's commits, in revision order. `skipped` counts those passed over."""

    def __init__(
        self,
        tail: Tail,
        storage: Storage,
        lifetime: Lifetime,
        audiences: Audiences,
        partition: Partition,
        get: Callable[[], Awaitable[Snapshot[T]]],
    ) -> None:
        super().__init__(tail, storage, lifetime)
        self._audiences, self._partition, self._get = audiences, partition, get
        self._first: Snapshot[T] | None = None
        self._revision = self._breaks = 0
        self._gone = False  # as of the last snapshot that it gave
        self._read_ahead: deque[Head] = deque()
        self._pace = Pace(REVISIONS_BEHIND, lifetime.clock)
        self.skipped = 0

    async def _start(self) -> None:
        self._audience = self._audiences.join(self._partition, watching=True)
        self._first = await self._get()
        # A snapshot of a partition that is gone does not say which revision it has reached.
        self._revision = self._first.revision or max(0, self._partition.head.revision)
        self._gone = not self._first.revision

    def _stop(self) -> None:
        self._audiences.leave(self._partition, watching=True)

    def _wake(self) -> None:
        self._audience.news.unpark_all()

    async def _next(self) -> Snapshot[T]:
        partition = self._partition
        self._pace.returns(partition.head.revision - self._revision)
        first = self._first is not None
        snapshot = await self._following()
        if not first or partition.head.revision > self._revision:
            self._pace.leaves()
        return snapshot

    def _crossing(self) -> AbstractContextManager[None]:
        return self._pace.crossing()

    def _has_next_at_once(self) -> bool:
        at_hand = self._read_ahead and self._breaks == self._audience.breaks and not self._gone
        return bool(at_hand) and self._pace.hurries(self._partition.head.revision - self._revision)

    async def _following(self) -> Snapshot[T]:
        partition = self._partition
        if self._first is not None or partition.head.revision > self._revision:
            await self._pace.checkpoint(partition.head.revision - self._revision)
            if self._first is not None:
                first, self._first = self._first, None
                return first
        self._revision = await self._wait_for_news(self._audience, self._revision, gone=self._gone)
        head, behind = partition.head, partition.head.revision - self._revision
        if 1 < behind <= self._pace.allowed:
            recent = self._audience.recent
            head = recent[-behind] if behind <= len(recent) else await self._next_stored(behind)
        if self._gone and head.record.flags & VACANT:  # it came and went while storage was read
            return await self._following()
        if not head.record.flags & (FIRST | VACANT):
            self.skipped += head.revision - self._revision - 1
        self._revision, self._gone = head.revision, head.record.operation == DELETED
        while self._read_ahead and self._read_ahead[0].revision <= head.revision:
            self._read_ahead.popleft()
        return head.stored() if head.ready else _at_commit(head)

    async def _next_stored(self, behind: int) -> Head:
        """Read the next revision from storage, since it is not among the recent ones in memory."""
        partition = self._partition
        if not self._read_ahead or self._breaks != self._audience.breaks:
            wanted, breaks = (partition.address, self._revision, behind - 1), self._audience.breaks
            read = brief(lambda tx, _: past.following(tx, *wanted, gone=self._gone), behind)
            found = await self._persistently(lambda: self._storage.read_at_tip(read))
            self._read_ahead, self._breaks = deque(Head(partition.values, r) for r in found), breaks
        return self._read_ahead[0] if self._read_ahead else partition.head


class RootWatch(Subscription[Snapshot[T]]):
    """The commits of some states from now on, in position order."""

    def __init__(
        self, tail: Tail, storage: Storage, lifetime: Lifetime, paths: frozenset[str]
    ) -> None:
        super().__init__(tail, storage, lifetime)
        self._paths = paths
        self._heads: deque[Head] = deque()
        self._reached = self._erasures = self._skipping_until = 0
        self._pace = Pace(POSITIONS_BEHIND, lifetime.clock)
        self.skipped = 0

    async def _start(self) -> None:
        self._reached = await self._tail.end_of_log()

    async def _next(self) -> Snapshot[T]:
        tail = self._tail
        self._pace.returns(self._behind())
        await self._pace.checkpoint(self._behind())
        while not self._heads or self._erasures != tail.erasures:
            if self._heads:
                self._reached = self._heads[0].record.position - 1
                self._heads.clear()
            await self._wait_past(self._reached)
            await self._persistently(self._turn_page)
        head = self._heads.popleft()
        self._pace.leaves()
        return head.stored() if head.ready else _at_commit(head)

    def _crossing(self) -> AbstractContextManager[None]:
        return self._pace.crossing()

    def _has_next_at_once(self) -> bool:
        at_hand = self._heads and self._erasures == self._tail.erasures
        return bool(at_hand) and self._pace.hurries(self._behind())

    def _behind(self) -> int:
        given = self._heads[0].record.position - 1 if self._heads else self._reached
        return self._tail.position - given

    async def _turn_page(self) -> None:
        """Read the next page. A slow watch keeps only heads, until it reaches the log's end."""
        page = await self._tail.page(Query(self._reached, self._paths, False))
        heads = page.heads
        if page.end - self._reached > self._pace.allowed:
            self._skipping_until = page.end
        if heads and self._reached < self._skipping_until:
            heads = await self._storage.read_at_tip(partial(_not_superseded, heads))
        self.skipped += len(page.heads) - len(heads)
        self._heads.extend(heads)
        self._reached, self._erasures = page.reached, page.erasures


def _at_commit(head: Head) -> Snapshot[Any]:
    """A fault shows its last-known value only where a `CURRENT` read would have."""
    if head.record.operation == DELETED:
        return head.stored()
    return head.observe(head.record.written_at)


def _not_superseded(heads: list[Head], tx: Reader, _: Tip) -> list[Head]:
    last = {head.record.address: head for head in heads}
    for newer in tx.heads([(address, head.revision) for address, head in last.items()]):
        del last[newer.address]
    return sorted(last.values(), key=lambda head: head.record.position)
