"""Giving receipts back the values that they refer to."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec.structs import replace

from ..._ledger import pins
from ..._ledger.receipts import Receipt
from ..._model.records import Address, Record
from ...providers.brief import brief
from ..partition import Partition
from ..storage import Storage


async def recall(storage: Storage, found: Mapping[Partition, Receipt]) -> dict[Partition, Receipt]:
    """The receipts with their values. One that is kept nowhere stays `None`.

    Storage is read only for records that are no longer the head, and never for a sensitive state.
    """
    heads: dict[tuple[Address, int], Record] = {}
    wanted = []
    for partition, receipt in found.items():
        for record in receipt.after, receipt.before:
            if record is None or not record.lacks_value:
                continue
            if record.revision == partition.head.revision:
                heads[record.address, record.revision] = partition.head.record
            elif not (receipt.withheld or partition.state.sensitive):
                wanted.append((record.address, record.revision))
    read = brief(lambda tx, _: pins.values(tx, wanted), len(wanted))
    values = await storage.read_at_tip(read) if wanted else {}

    def whole(partition: Partition, record: Record) -> Record:
        record = replace(record, address=partition.address)  # erasing takes the name out
        place = record.address, record.revision
        return replace(record, value=values[place]) if place in values else heads.get(place, record)

    return {
        p: replace(r, after=whole(p, r.after), before=r.before and whole(p, r.before))
        for p, r in found.items()
    }
