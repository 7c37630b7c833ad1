"""Reading what partitions held: their history, and their heads at one position or time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from .._ledger import past
from .._model import checks
from .._model.heads import Head
from .._model.policies import Retention
from .._model.records import DELETED, Record, Tip, absent
from .._model.snapshots import Snapshot
from ..providers.brief import brief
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
        wanted = address, limit, before, partition.values.kept_for, self._now()
        records = await self._storage.read(brief(lambda tx: past.history(tx, *wanted), limit))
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
        now = cache(self._now)  # a read that is run again must ask the same questions

        def read(tx: Reader, _: Tip) -> list[Record]:
            then = past.Past(tx, self._retentions, now(), position=position, time=time)
            return then.read(addresses)

        records = await self._storage.read_at_tip(brief(read, len(addresses)))
        records = [absent(r.address) if r.operation == DELETED else r for r in records]
        return [Head(p.values, record) for p, record in zip(partitions, records, strict=True)]
