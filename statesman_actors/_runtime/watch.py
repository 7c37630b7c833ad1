"""Watches: the latest commits, for subscribers who would rather skip than fall behind."""

from __future__ import annotations

from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from .._model.heads import Head
from .._model.records import ERASED, Status
from .._model.snapshots import Snapshot
from ..providers.protocol import Reader
from .slot import Slot
from .subscription import Subscription
from .tail import Query

if TYPE_CHECKING:
    from .runtime import Runtime

T = TypeVar("T")

REVISIONS_BEHIND = 32
"""A subscriber to one partition that is further behind than this skips to the head."""

POSITIONS_BEHIND = 1024
"""A subscriber to many that is further behind than this gets only each partition's head."""


class Audience:
    """The subscribers of one slot. They share its recent heads and keep only a revision each."""

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self.size = 0
        self.recent: deque[Head] = deque(maxlen=1 if slot.state.sensitive else REVISIONS_BEHIND)
        self.news = trio.lowlevel.ParkingLot()

    def notice(self, head: Head) -> None:
        recent = self.recent
        if recent and (head.revision != recent[-1].revision + 1 or head.record.operation == ERASED):
            recent.clear()
        recent.append(head)
        if self.news:
            self.news.unpark_all()
        if not head.ready and head.record.status is Status.INVALIDATED and self._slot.checked >= 0:
            self._slot.runtime.loader.in_background(self._slot, insistent=True)


class Watch(Subscription[Snapshot[T]]):
    """One partition's commits, in revision order. `skipped` counts those passed over."""

    def __init__(self, slot: Slot, get: Callable[[], Awaitable[Snapshot[T]]]) -> None:
        super().__init__(slot.runtime)
        self._slot, self._get = slot, get
        self._first: Snapshot[T] | None = None
        self._revision = 0
        self.skipped = 0

    async def _start(self) -> None:
        slot = self._slot
        self._audience = slot.audience = slot.audience or Audience(slot)
        self._audience.size += 1
        self._runtime.tail.watched.add(slot)
        self._first = await self._get()
        self._revision = self._first.revision

    def _stop(self) -> None:
        self._audience.size -= 1
        if not self._audience.size:
            self._slot.audience = None
            self._runtime.tail.watched.remove(self._slot)

    def _wake(self) -> None:
        self._audience.news.unpark_all()

    async def _next(self) -> Snapshot[T]:
        slot = self._slot
        if self._first is not None or slot.head.revision > self._revision:
            await trio.lowlevel.checkpoint()
            if self._first is not None:
                first, self._first = self._first, None
                return first
        while slot.head.revision <= self._revision:
            self._check_live()
            await self._audience.news.park()
        head, behind = slot.head, slot.head.revision - self._revision
        if 1 < behind <= REVISIONS_BEHIND:
            recent = self._audience.recent
            head = recent[-behind] if behind <= len(recent) else await self._next_stored()
        self.skipped += head.revision - self._revision - 1
        self._revision = head.revision
        return head.stored() if head.ready else _at_commit(head)

    async def _next_stored(self) -> Head:
        """Commits of another process, of which a head check saw only the last."""
        slot = self._slot
        wanted = [(slot.address, self._revision + 1)]
        found = await self._persistently(lambda: self._runtime.read(lambda tx: tx.records(wanted)))
        return Head(slot.values, found[0]) if found else slot.head


class RootWatch(Subscription[Snapshot[T]]):
    """The commits of some states from now on, in position order."""

    def __init__(self, runtime: Runtime, paths: frozenset[str]) -> None:
        super().__init__(runtime)
        self._paths = paths
        self._heads: deque[Head] = deque()
        self._reached = self._erasures = self._skipping_until = 0
        self.skipped = 0

    async def _start(self) -> None:
        self._reached = (await self._runtime.checker.look())[0]

    async def _next(self) -> Snapshot[T]:
        tail = self._runtime.tail
        await trio.lowlevel.checkpoint()
        while not self._heads or self._erasures != tail.erasures:
            if self._heads:
                self._reached = self._heads[0].record.position - 1
                self._heads.clear()
            await self._wait_past(self._reached)
            await self._persistently(self._turn_page)
        head = self._heads.popleft()
        return head.stored() if head.ready else _at_commit(head)

    async def _turn_page(self) -> None:
        """Once it has to skip it skips to the end, which always reaches each partition's head."""
        page = await self._runtime.tail.page(Query(self._reached, self._paths, False))
        heads = page.heads
        if page.end - self._reached > POSITIONS_BEHIND:
            self._skipping_until = page.end
        if heads and self._reached < self._skipping_until:
            heads = await self._runtime.read(partial(_not_superseded, heads))
        self.skipped += len(page.heads) - len(heads)
        self._heads.extend(heads)
        self._reached, self._erasures = page.reached, page.erasures


def _at_commit(head: Head) -> Snapshot[Any]:
    """A fault shows its last-known value only where a `CURRENT` read would have."""
    return head.observe(head.record.time)


def _not_superseded(heads: list[Head], tx: Reader) -> list[Head]:
    last = {head.record.address: head for head in heads}
    for newer in tx.heads([(address, head.revision) for address, head in last.items()]):
        del last[newer.address]
    return sorted(last.values(), key=lambda head: head.record.position)
