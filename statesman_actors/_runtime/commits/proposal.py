"""What a commit proposes to store, as one request after another adds its part."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from ..._ledger.commit import Commit, Condition
from ..._ledger.queue import Entry
from ..._ledger.receipts import Receipt
from ..._model import writes
from ..._model.checks import MAX_NUMBER
from ..._model.heads import Head
from ..._model.records import DELETED, Address, Cell
from ...providers.paging import PAGE_BYTES
from ..partition import Partition

OnUnmet = Callable[[str, Cell | None], object]
"""Gets the key of a condition that storage found unmet, and the cell that it found there."""


class Proposal(Commit):
    """It is guarded by the revisions of all of its partitions, written or not."""

    __slots__ = ("_base", "_built", "_issued", "_on_unmet", "full", "heads", "now", "start")

    def __init__(self, partitions: Collection[Partition], now: int) -> None:
        self.now = now
        self.heads: dict[Partition, Head] = {}
        """What each partition's head will be, given the requests so far."""
        checked = MAX_NUMBER
        for partition in partitions:
            # The head that it replaces is freed with it: see `Committer._keep_for_now`.
            self.heads[partition] = self._base = partition.head
            if partition.checked < checked:
                checked = partition.checked
        Commit.__init__(self, checked)
        self._built: dict[Head, Partition] = {}
        self.full = False
        self.start = 0  # once it has landed, the namespace's position before it
        self._on_unmet: dict[Condition, OnUnmet] | None = None
        self._issued: dict[str, Receipt] | None = None

    @property
    def bases(self) -> list[tuple[Address, int]]:
        """Worked out when asked for, since storage often has no need of them."""
        before = {record.address: record.revision - 1 for record in reversed(self.records)}
        return [(p.address, before.get(p.address, h.revision)) for p, h in self.heads.items()]

    def append(self, partition: Partition, head: Head) -> None:
        record = head.record
        self.heads[partition] = head
        self._built[head] = partition
        self.records.append(record)
        self.size += record.size
        if self.size >= PAGE_BYTES:
            self.full = True
        if record.operation == DELETED:
            self.deleted = self.deleted or []
            self.deleted.append(record)
        if partition.state.sensitive:
            self.head_only = self.head_only or []
            self.head_only.append(partition.address)

    def base(self, partition: Partition) -> Head:
        """The head that the next request builds on. If that has expired, it is deleted first."""
        head = self.heads[partition]
        if head.sure_until < self.now and (deleted := writes.expire(head, self.now)) is not head:
            self.expired = self.expired or []
            self.expired.append(head.record)
            self.append(partition, head := deleted)
        return head

    def erase(self, *partitions: Partition) -> None:
        """Blank all that is stored of them. It ends the commit, to spare later writes."""
        self.erased, self.full = [p.address for p in partitions], True

    def stop_loads(self, *partitions: Partition) -> None:
        """With `erase`: these are deleted, but have no record of it for a load to meet."""
        self.unwritten = {p.address: p.state.loader is not None for p in partitions}

    def require(self, condition: Condition, on_unmet: OnUnmet) -> None:
        if self._on_unmet is None:
            self.conditions = self._on_unmet = {}
        self._on_unmet[condition] = on_unmet

    def put(self, *cells: Cell) -> None:
        self.cells = self.cells or []
        self.cells += cells
        for cell in cells:
            if cell.value:
                self.size += len(cell.value)
        if self.size >= PAGE_BYTES:
            self.full = True

    def enqueue(self, entries: Sequence[Entry]) -> None:
        self.queued = self.queued or []
        self.queued += entries
        for entry in entries:
            self.put(*entry.cells)

    def issue(self, receipt: Receipt) -> None:
        if self._issued is None:
            self._issued = {}
            self.receipts = self._issued.values()
        self._issued[receipt.key] = receipt

    def issued(self, key: str) -> Receipt | None:
        return self._issued.get(key) if self._issued else None

    def position_after(self, count: int) -> int:
        """Once it has landed: a position at which just its first `count` records are stored."""
        return self.records[0].position - 1 + count if self.records else self.start
