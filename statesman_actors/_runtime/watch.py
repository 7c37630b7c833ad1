"""Watches: the latest commits, for subscribers who would rather skip than fall behind."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import trio

from .._ledger import past
from .._model.heads import Head
from .._model.records import ERASED, Status, Tip
from .._model.snapshots import Snapshot
from ..providers.protocol import Reader
from .slot import Slot
from .subscription import Subscription
from .tail import Query

if TYPE_CHECKING:
    from .runtime import Runtime

T = TypeVar("T")

REVISIONS_BEHIND = 32
"""A slow subscriber to one partition that is further behind than this skips to the head."""

POSITIONS_BEHIND = 1024
"""A slow subscriber to many that is further behind than this gets only each partition's head."""

BURST = 16_384
"""In place of those two, for a subscriber that keeps up."""

_SLOW = 0.25  # seconds that a subscriber may spend on its own work while it is far behind


class Pace:
    """Tells a subscriber that is slow from one that many commits have hit at once.

    It is slow if it stays away for long while it is behind, or if it fell behind before it asked
    for its first commit, which is much like starting later.
    """

    def __init__(self, usual: int) -> None:
        self._usual = usual
        self.allowed = usual  # how far behind it may be
        self._away = 0.0
        self._left_at: float | None = None

    def returns(self, behind: int) -> None:
        if behind <= self._usual:
            self.allowed, self._away = BURST, 0
            return
        self._away += math.inf if self._left_at is None else trio.current_time() - self._left_at
        if self._away > _SLOW:
            self.allowed = self._usual

    def leaves(self) -> None:
        self._left_at = trio.current_time()


class Audience:
    """The subscribers of one slot. They share its recent heads and keep only a revision each."""

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self.size = 0
        self.recent: deque[Head] = deque(maxlen=1 if slot.state.sensitive else REVISIONS_BEHIND)
        self.breaks = 0  # erasures, and jumps that may hide one
        self.news = trio.lowlevel.ParkingLot()

    def notice(self, head: Head) -> None:
        recent = self.recent
        if head.record.operation == ERASED or (recent and head.revision > recent[-1].revision + 1):
            recent.clear()
            self.breaks += 1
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
        self._revision = self._breaks = 0
        self._read_ahead: deque[Head] = deque()
        self._pace = Pace(REVISIONS_BEHIND)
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
        self._pace.returns(slot.head.revision - self._revision)
        first = self._first is not None
        snapshot = await self._following()
        if not first or slot.head.revision > self._revision:
            self._pace.leaves()
        return snapshot

    async def _following(self) -> Snapshot[T]:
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
        if 1 < behind <= self._pace.allowed:
            recent = self._audience.recent
            head = recent[-behind] if behind <= len(recent) else await self._next_stored(behind)
        self.skipped += head.revision - self._revision - 1
        self._revision = head.revision
        while self._read_ahead and self._read_ahead[0].revision <= head.revision:
            self._read_ahead.popleft()
        return head.stored() if head.ready else _at_commit(head)

    async def _next_stored(self, behind: int) -> Head:
        """A commit of a burst, or of another process, of which a head check saw only the last."""
        slot = self._slot
        if not self._read_ahead or self._breaks != self._audience.breaks:
            wanted, breaks = (slot.address, self._revision, behind - 1), self._audience.breaks
            found = await self._persistently(
                lambda: self._runtime.read_at_tip(lambda tx, _: past.following(tx, *wanted))
            )
            self._read_ahead, self._breaks = deque(Head(slot.values, r) for r in found), breaks
        return self._read_ahead[0] if self._read_ahead else slot.head


class RootWatch(Subscription[Snapshot[T]]):
    """The commits of some states from now on, in position order."""

    def __init__(self, runtime: Runtime, paths: frozenset[str]) -> None:
        super().__init__(runtime)
        self._paths = paths
        self._heads: deque[Head] = deque()
        self._reached = self._erasures = self._skipping_until = 0
        self._pace = Pace(POSITIONS_BEHIND)
        self.skipped = 0

    async def _start(self) -> None:
        self._reached = (await self._runtime.checker.look())[0]

    async def _next(self) -> Snapshot[T]:
        tail = self._runtime.tail
        self._pace.returns(self._behind())
        await trio.lowlevel.checkpoint()
        while not self._heads or self._erasures != tail.erasures:
            if self._heads:
                self._reached = self._heads[0].record.position - 1
                self._heads.clear()
            await self._wait_past(self._reached)
            await self._persistently(self._turn_page)
        head = self._heads.popleft()
        self._pace.leaves()
        return head.stored() if head.ready else _at_commit(head)

    def _behind(self) -> int:
        given = self._heads[0].record.position - 1 if self._heads else self._reached
        return self._runtime.tail.position - given

    async def _turn_page(self) -> None:
        """Once it has to skip it skips to the end, which always reaches each partition's head."""
        page = await self._runtime.tail.page(Query(self._reached, self._paths, False))
        heads = page.heads
        if page.end - self._reached > self._pace.allowed:
            self._skipping_until = page.end
        if heads and self._reached < self._skipping_until:
            heads = await self._runtime.read_at_tip(partial(_not_superseded, heads))
        self.skipped += len(page.heads) - len(heads)
        self._heads.extend(heads)
        self._reached, self._erasures = page.reached, page.erasures


def _at_commit(head: Head) -> Snapshot[Any]:
    """A fault shows its last-known value only where a `CURRENT` read would have."""
    return head.observe(head.record.written_at)


def _not_superseded(heads: list[Head], tx: Reader, _: Tip) -> list[Head]:
    last = {head.record.address: head for head in heads}
    for newer in tx.heads([(address, head.revision) for address, head in last.items()]):
        del last[newer.address]
    return sorted(last.values(), key=lambda head: head.record.position)
