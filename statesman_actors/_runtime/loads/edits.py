"""How a write that builds on a loaded value waits for loads, in this root and in others."""

from __future__ import annotations

from collections.abc import Callable

from ..._ledger import claims
from ..._ledger.commit import Condition
from ..._ledger.receipts import Receipt
from ..._model import reads
from ..._model.heads import Head
from ..._model.policies import Read
from ..._model.snapshots import decodable
from ..heads import HeadChecker
from ..partition import Partition
from ..storage import Storage
from ..waiting import protected
from .scheduler import LoadScheduler
from .unrepeatable import UnrepeatableRunner
from .waiters import Waiters
from .waits import Patience


class Edits:
    def __init__(
        self,
        scheduler: LoadScheduler,
        waiters: Waiters,
        unrepeatable: UnrepeatableRunner,
        checker: HeadChecker,
        storage: Storage,
        now: Callable[[], int],
    ) -> None:
        self.scheduler, self._waiters, self._unrepeatable = scheduler, waiters, unrepeatable
        self._checker, self._storage, self.now = checker, storage, now
        self._shared = storage.provider.shared

    def new(self, partition: Partition) -> _Edit | None:
        heeds_lease = self._shared and not partition.values.repeatable
        if heeds_lease or partition.state.loader is not None:
            return _Edit(self, partition, heeds_lease)
        return None

    async def outwait_others(self, partition: Partition) -> None:
        holder = self.scheduler.contender(partition)
        assert holder is not None
        await self._unrepeatable.outwait_others(partition, holder)

    @protected
    async def fresh_head(self, partition: Partition, patience: Patience, cell: str | None) -> Head:
        """Wait behind any load, then get a value as a `FRESH` read does."""
        with patience.waiting():
            await self._checker.make_current(partition)
        self._storage.check_writable(partition.address)
        head, queue = partition.head, self.scheduler.queues.get(partition)
        behind = queue is not None and queue.under_way
        if behind or not head.fresh(self.now()):
            outcome = await self._waiters.wait(partition, patience, newer=behind, cell=cell)
            assert not isinstance(outcome, Receipt)
            head, now = outcome
            if not head.fresh(now):
                decodable(reads.answer(head, Read.FRESH, now, False))  # raises
        return head


class _Edit:
    """See `writes.edits.Edit`."""

    __slots__ = ("_cell", "_edits", "_heeds_lease", "_loaded", "_partition", "_patience")

    def __init__(self, edits: Edits, partition: Partition, heeds_lease: bool) -> None:
        self._edits, self._partition, self._heeds_lease = edits, partition, heeds_lease
        self._loaded: Head | None = None  # what its last wait got
        self._patience: Patience | None = None
        self._cell: str | None = None

    def depend_on(self, cell: str) -> None:
        self._cell = cell

    def may_start_from(self, base: Head, now: int) -> bool:
        if self._partition.state.loader is None:
            return True
        # What it has just waited for is good enough, even if that is no longer fresh.
        loaded, queue = self._loaded, self._edits.scheduler.queues.get(self._partition)
        usable = base.fresh(now) or (
            loaded is not None and base.until == loaded.until and base.fresh(base.until)
        )
        return usable and (queue is None or queue.lets_edit_pass(waited=loaded is not None))

    def guard(self) -> Condition | None:
        if not self._heeds_lease:
            return None
        queue = self._edits.scheduler.queues.get(self._partition)
        own = None if queue is None else queue.loads[0].holder
        return Condition(
            claims.load_lease(self._partition.address),
            lambda found: found is None or (own is not None and own.lease.held(found)),
            own.held.likely if own is not None and own.holds else None,
        )

    async def wait(self, *, elsewhere: bool = False) -> None:
        edits, partition = self._edits, self._partition
        patience = self._patience = self._patience or Patience(partition, edits.now)
        if elsewhere:
            with patience.waiting():
                await edits.outwait_others(partition)
        if partition.state.loader is not None:
            self._loaded = await edits.fresh_head(partition, patience, self._cell)
        patience.count_setback()
