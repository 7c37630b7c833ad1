"""Reading what partitions held: their history, and their heads at one position or time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._ledger import past
from .._model import checks
from .._model.heads import Head
from .._model.policies import Retention
from .._model.records import Record, Tip
from .._model.snapshots import Snapshot
from ..providers.protocol import Reader
from .lifetime import Lifetime
from .partition import Partition
from .storage import Storage


class PastReader:
    def __init__(
        self,
        retentions: Mapping[str, Retention],
        storage: Storage,
        lifetime: Lifetime,
        now: Callable[[], int],
    ) -> None:
        self._retentions, self._storage = retentions, storage
        self._lifetime, self._now = lifetime, now

    async def history(
        self, partition: Partition, limit: int, before: int | None
    ) -> list[Snapshot[Any]]:
        address = partition.address
        records = await self._storage.read(lambda tx: past.history(tx, address, limit, before))
        return [Head(partition.values, record).stored() for record in records]

    async def heads(
        self, partitions: Sequence[Partition], position: int | None, time: int | None
    ) -> list[Head]:
        self._lifetime.check_open()
        if position is not None:
            checks.count(position, "a position")
        if not self._storage.provider.capabilities.as_of:
            raise past.unsupported(self._storage.provider)
        addresses = [partition.address for partition in partitions]

        def read(tx: Reader, _: Tip) -> list[Record]:
            then = past.Past(tx, self._retentions, self._now(), position=position, time=time)
            return then.read(addresses)

        records = await self._storage.read_at_tip(read)
        return [Head(p.values, record) for p, record in zip(partitions, records, strict=True)]
