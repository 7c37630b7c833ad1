"""Deleting one partition, so that a load in flight cannot bring it back."""

from __future__ import annotations

from typing import Any

from .._ledger import claims, rewrite
from .._model import writes
from .._model.snapshots import Snapshot
from .heads import HeadChecker
from .loads.scheduler import LoadScheduler
from .partition import Partition
from .storage import Storage
from .waiting import protected
from .writes.writer import Writer


class Deleter:
    """A deletion's record stops any load. Where nothing is stored, it appends none if it can."""

    def __init__(
        self, writer: Writer, scheduler: LoadScheduler, checker: HeadChecker, storage: Storage
    ) -> None:
        self._writer, self._scheduler = writer, scheduler
        self._checker, self._storage = checker, storage

    @protected
    async def delete(self, partition: Partition, expected: int | None) -> Snapshot[Any]:
        root, path, name = partition.address
        shared, loading = self._storage.provider.shared, partition in self._scheduler.queues
        if shared and not loading and not partition.values.repeatable:
            lease = claims.load_lease(partition.address)
            loading = lease in (await self._checker.check_one(partition, [lease])).cells
        write = self._writer.prepare(partition, writes.delete, loading, (expected, None, None))
        snapshot = await self._writer.perform(write)
        if shared and not snapshot.revision and partition.state.loader is not None:
            only = claims.deletion_of(name, whole=True)  # for a first load in another process
            await self._storage.write(lambda d: rewrite.start_invalidation(d, root, path, only))
        return snapshot
