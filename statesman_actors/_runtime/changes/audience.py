"""The watches and feeds of each partition. They share its recent heads, and wake only for it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator

import trio

from ..._model.flags import VACANT
from ..._model.heads import Head
from ..._model.records import DELETED, ERASED, Address
from ..._model.status import Status
from ..partition import Partition
from ..waiting import Announcer, ParkingLot

REVISIONS_BEHIND = 32
"""A slow subscriber to one partition that is further behind than this skips to the head."""


class Audience:
    def __init__(self, partition: Partition, on_invalidated: Callable[[Partition], object]) -> None:
        self.partition, self._on_invalidated = partition, on_invalidated
        self.size = 0
        self.watchers = 0  # those of them that want the value reloaded when it is invalidated
        self.recent: deque[Head] = deque(
            maxlen=1 if partition.state.sensitive else REVISIONS_BEHIND
        )
        self.breaks = 0  # erasures, and jumps that may hide one
        self.erasures = 0
        self.vacant_at = 0  # the last revision at which the partition was seen to have no rows
        self._revision = partition.head.revision
        if partition.head.record.flags & VACANT:
            self.vacant_at = self._revision
        self.news = ParkingLot()

    def notice(self, head: Head) -> None:
        recent = self.recent
        erased = head.record.operation in (ERASED, DELETED)
        if erased or head.revision > self._revision + 1:
            recent.clear()
            self.breaks += 1
            self.erasures += erased
        self._revision = head.revision
        if head.record.flags & VACANT:
            self.vacant_at = head.revision
        recent.append(head)
        if self.news:
            self.news.unpark_all()
        is_news = self.watchers and self.partition.checked >= 0  # not the first head that it reads
        if head.status is Status.INVALIDATED and is_news:
            self._on_invalidated(self.partition)


class Audiences:
    """As a collection, it is the partitions that have a watch or a feed."""

    def __init__(self) -> None:
        self._audiences: dict[Partition, Audience] = {}
        self._by_address: dict[Address, Partition] = {}
        self.invalidated = Announcer[Partition]()

    def watched(self, partition: Partition) -> bool:
        audience = self._audiences.get(partition)
        return audience is not None and audience.watchers > 0

    def __iter__(self) -> Iterator[Partition]:
        return iter(self._audiences)

    def __len__(self) -> int:
        return len(self._audiences)

    def at(self, address: Address) -> Partition | None:
        return self._by_address.get(address)

    def join(self, partition: Partition, *, watching: bool) -> Audience:
        audience = self._audiences.get(partition)
        if audience is None:
            audience = self._audiences[partition] = Audience(partition, self.invalidated.announce)
            self._by_address[partition.address] = partition
            partition.add_observer(audience.notice)
        audience.size += 1
        audience.watchers += watching
        return audience

    def leave(self, partition: Partition, *, watching: bool) -> None:
        audience = self._audiences[partition]
        audience.size -= 1
        audience.watchers -= watching
        if not audience.size:
            del self._by_address[partition.address]
            partition.remove_observer(self._audiences.pop(partition).notice)

    async def run(self) -> None:
        """Wakes every watcher when the root closes."""
        try:
            await trio.sleep_forever()
        finally:
            for audience in self._audiences.values():
                audience.news.unpark_all()
