"""Waiting for loads from the caller's side, as a read or a refresh does."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import trio

from ..._ledger.receipts import Receipt
from ..._model import reads, writes
from ..._model.errors import RetryAfter, WriterChangedError
from ..._model.heads import Head
from ..._model.policies import Read
from ..._model.records import Cell
from ..._model.snapshots import Snapshot, unavailable
from ..._model.status import Status
from ..._model.writes import Fetched
from ..heads import HeadCheck, HeadChecker
from ..partition import Partition
from ..storage import Storage
from ..waiting import checkpoint_if_cancelled, own_copy, protected
from ..writes.write import Terms
from .cycles import asking_for
from .fetch import current_loads
from .load import Load, Overtaken, Paused, Phase, Reason, Stored, Waiter
from .outages import Outages
from .runner import overtaken
from .scheduler import LoadScheduler

_UNBOUNDED, _NO_LOADER = contextlib.nullcontext(), contextlib.nullcontext(False)


class Patience:
    """Once something has overtaken a caller's load, the caller waits for `timeout` in all."""

    __slots__ = ("_deadline", "_now", "_partition", "setbacks")

    def __init__(self, partition: Partition, now: Callable[[], int]) -> None:
        self._partition, self._now = partition, now
        self._deadline = trio.current_time() + partition.state.refresh.timeout
        self.setbacks = 0

    def count_setback(self) -> None:
        self.setbacks += 1

    def waiting(self) -> contextlib.AbstractContextManager[None]:
        return self._until_deadline() if self.setbacks else _UNBOUNDED

    @contextlib.contextmanager
    def _until_deadline(self) -> Iterator[None]:
        with trio.move_on_at(self._deadline):
            yield
            return
        snapshot = self._partition.observe(self._now(), revalidating=False)
        raise unavailable(snapshot, "kept being changed while it loaded, until the timeout")


class Waiters:
    def __init__(
        self,
        scheduler: LoadScheduler,
        checker: HeadChecker,
        storage: Storage,
        outages: Outages,
        now: Callable[[], int],
    ) -> None:
        self._scheduler, self._checker, self._outages, self._now = scheduler, checker, outages, now
        self._storage = storage
        self.can_load = scheduler.can_load

    async def read(
        self, partition: Partition, mode: Read, last_known: bool, checked: HeadCheck | None
    ) -> Snapshot[Any]:
        """The rest of a read, once the partition's head is current: by `checked`, or by a peek."""
        head, now, plan = partition.head, self._now(), reads.Plan.SERVE
        if self.can_load(partition):
            retry_at = 0 if head.record.error is None else self._outages.retry_at(partition)
            plan = reads.plan(head, mode, now, retry_at)
        if plan is reads.Plan.REVALIDATE:
            self._scheduler.in_background(partition, Reason.REVALIDATION)
        elif plan is reads.Plan.LOAD:
            patience, lenient = Patience(partition, self._now), mode is not Read.FRESH
            try:
                epoch = checked.epochs.get(partition.state.path) if checked else None
                checked = None  # or every waiting reader would keep a round's heads alive
                outcome = await self.wait(partition, patience, lenient=lenient, epoch=epoch)
            except WriterChangedError:
                outcome = Stored(partition.head, self._now())
            assert not isinstance(outcome, Receipt)
            head, now = outcome
            if isinstance(outcome, Overtaken) and head.ready:
                return head.show(Status.STALE)
        return reads.answer(head, mode, now, last_known)

    async def refresh(self, partition: Partition, terms: Terms) -> Snapshot[Any]:
        await checkpoint_if_cancelled()
        expected, metadata, key = terms
        # A load that this call may share looked at storage before the call began.
        if expected is not None or partition in self._scheduler.queues:
            await self._checker.make_current(partition)
        if key and (receipt := await key.stored(self._checker, partition, self._now)):
            return await key.replay(self._storage, partition, receipt)

        def ask() -> Load:
            head = partition.head.at(self._now())
            if expected is not None and head.revision > expected:
                raise writes.mismatch(head, expected)
            if expected is None and key is None:
                load = self._scheduler.shared(partition)
            else:
                load = self._scheduler.add(partition, terms)
            load.want(Reason.REFRESH, metadata)
            return load

        outcome = await self.wait(partition, Patience(partition, self._now), ask=ask, newer=True)
        if isinstance(outcome, Receipt):
            assert key is not None
            return await key.replay(self._storage, partition, outcome)
        return outcome.head.observe(outcome.at)

    @protected
    async def wait(
        self,
        partition: Partition,
        patience: Patience,
        *,
        ask: Callable[[], Load] | None = None,
        newer: bool = False,
        lenient: bool = False,
        epoch: Cell | None = None,
    ) -> Stored | Overtaken | Receipt:
        """Wait until a load is stored, or a fresh head makes it needless.

        `ask` picks the load, if not just any will do. With `newer`, a fresh head has to be newer
        than the one that the load began on. With `lenient`, the second load to be overtaken is
        good enough.
        """
        scheduler, seen, waiter = self._scheduler, partition.head.revision, Waiter()
        good = _fresh if not newer else _newer if ask else _newer_or_final
        with asking_for(partition) if current_loads.get(None) else _NO_LOADER as by_loader:
            while True:
                with _UNBOUNDED if lenient else patience.waiting():
                    load, epoch = ask() if ask else scheduler.shared(partition, None, epoch), None
                    if by_loader:
                        scheduler.hurry(partition)
                    queue, gave_up = scheduler.queues[partition], True
                    earlier = queue.delay  # an error counts only if it comes during this call
                    load.add_waiter(waiter)
                    try:
                        while (delay := queue.delay_since(earlier)) is None:
                            await waiter.until_woken()
                            if load.phase is Phase.ENDED or good(load, self._now()):
                                break
                        gave_up = False
                    finally:
                        load.remove_waiter(waiter)
                        if load.phase is Phase.QUEUED:
                            scheduler.drop_if_unwanted(load, gave_up=gave_up)
                result = load.outcome if delay is None else delay
                if (isinstance(result, Stored) and result.head.revision >= seen) or isinstance(
                    result, Receipt
                ):
                    return result
                if good(load, now := self._now()):
                    return Stored(partition.head, now)
                if isinstance(result, Paused):
                    return Stored(_as_if_failed(partition.head, result, now), now)
                if isinstance(result, Fetched):
                    return overtaken(partition, result)
                if isinstance(result, Exception):
                    raise own_copy(result)
                if isinstance(result, Overtaken):
                    patience.count_setback()
                    if lenient and patience.setbacks > 1:
                        return result


def _as_if_failed(head: Head, paused: Paused, now: int) -> Head:
    """The head that a fault would leave. It is only shown, so it keeps its place in the ledger."""
    failed = writes.loaded(head, Fetched(None, now, error=RetryAfter(paused.seconds)), now)
    return failed.amended(failed.cause, revision=head.revision, position=head.record.position)


def _fresh(load: Load, now: int) -> bool:
    """Whether the partition's head will do in place of the load's result."""
    return load.terms is None and load.partition.head.fresh(now)


def _newer(load: Load, now: int) -> bool:
    first_seen = load.first_seen
    return (
        _fresh(load, now) and first_seen is not None and load.partition.head.revision > first_seen
    )


def _newer_or_final(load: Load, now: int) -> bool:
    return _fresh(load, now) if load.phase is Phase.ENDED else _newer(load, now)
