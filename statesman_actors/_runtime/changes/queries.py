"""What subscribers ask of storage: a page of the log, or a page of one partition."""

from __future__ import annotations

from typing import NamedTuple

from ..._ledger import past, prune
from ..._model.flags import FIRST
from ..._model.records import Address, Record, Tip, absent, describe
from ...providers.paging import page_is_full
from ...providers.protocol import Damaged, Reader

_PAGE = 1000
_SPAN = 100_000  # positions that one page searches for its states


class Found(NamedTuple):
    records: list[Record]
    before: list[Record]  # for each of their partitions, the record before the first of them
    reached: int
    gapless_after: int
    end: int
    position: int  # of the namespace


class Query(NamedTuple):
    after: int
    paths: frozenset[str]
    with_previous: bool

    def most(self, position: int) -> int:
        """How many records it may find in a log that ends at this position."""
        return position - self.after

    def read(self, root: str, tx: Reader, tip: Tip) -> Found:
        end = tip.position
        upto = max(self.after, min(end, self.after + _SPAN))
        records = tx.log(self.after, upto, _PAGE, root, self.paths)
        before = _before(tx, records) if self.with_previous else []
        reached = records[-1].position if page_is_full(records, _PAGE) else upto
        return Found(records, before, reached, prune.gapless_after(tx, root, self.paths), end, end)


class PartitionQuery(NamedTuple):
    """`after` and `upto` are revisions. `upto` is that of the head that the root knows."""

    after: int
    address: Address
    upto: int
    gone: bool  # whether the partition was, at `after`

    def most(self, position: int) -> int:
        return self.upto - self.after

    def read(self, root: str, tx: Reader, tip: Tip) -> Found:
        after, address, upto, gone = self
        if records := past.following(tx, address, after, upto - after, gone=gone):
            if (reached := records[-1].revision) == records[0].revision - 1 + len(records):
                return Found(records, _before(tx, records[:1]), reached, 0, upto, tip.position)
        elif (last := past.removed_deletion(tx, address)) and last.revision > after:
            return Found([] if gone else [last], [], last.revision, 0, upto, tip.position)
        elif (pruned := past.pruned_upto(tx, address)) > after:
            return Found([], [], after, pruned, max(upto, pruned + 1), tip.position)
        raise Damaged(
            f"{describe(address)} lacks a record after revision {after}, and it was not pruned. "
            "Run `statesman-actors verify` to find it."
        )


AnyQuery = Query | PartitionQuery


def _before(tx: Reader, records: list[Record]) -> list[Record]:
    earliest = {record.address: record for record in reversed(records)}
    new = {address for address, r in earliest.items() if r.revision == 1 or r.flags & FIRST}
    wanted = [(address, r.revision - 1) for address, r in earliest.items() if address not in new]
    return tx.records(wanted) + [absent(address) for address in new]
