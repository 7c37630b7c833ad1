"""Waiting for loads from the caller's side, as a read or a refresh does."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from ..._ledger.receipts import Receipt
from ..._model import reads, writes
from ..._model.errors import RetryAfter, WriterChangedError
from ..._model.policies import Read
from ..._model.records import Cell
from ..._model.snapshots import Snapshot
from ..._model.status import Status
from ..._model.writes import Fetched
from ..heads import HeadCheck, HeadChecker
from ..partition import Partition
from ..storage import Storage
from ..waiting import checkpoint_if_cancelled, own_copy, protected
from ..writes.edits import Dismissed
from ..writes.write import Terms
from .calling import current_loads
from .cycles import asking_for
from .load import Load, Overtaken, Paused, Phase, Reason, Stored
from .outages import Outages
from .runner import overtaken
from .scheduler import LoadScheduler
from .waits import UNBOUNDED, Patience, Wait

_NO_LOADER = contextlib.nullcontext(False)

_Good = Callable[[Load, int], bool]
"""Whether the partition's head will do in place of the load's result."""


def _fresh(load: Load, now: int) -> bool:
    return load.terms is None and load.partition.head.fresh(now)


class Waiters:
    def __init__(
        self,
        scheduler: LoadScheduler,
        checker: HeadChecker,
        storage: Storage,
        outages: Outages,
        now: Callable[[], int],
    ) -> None:
        self.scheduler, self._checker, self._outages, self._now = scheduler, checker, outages, now
        self._storage = storage
        self.can_load = scheduler.can_load

    @protected
    async def read(
        self, partition: Partition, mode: Read, last_known: bool, checked: HeadCheck | None
    ) -> Snapshot[Any]:
        """The rest of a read, once the partition's head is current: by `checked`, or by a peek."""
        if (snapshot := self.serve(partition, mode, last_known)) is not None:
            return snapshot
        patience = Patience(partition, self._now)
        epoch = checked.epochs.get(partition.state.path) if checked else None
        checked = None  # or every waiting reader would keep a round's heads alive
        if not current_loads.get(None):  # most reads need one load, and no more than this
            wait = Wait(self.scheduler, self.scheduler.shared(partition, None, epoch))
            await self._until_over(wait, _fresh)
            if (snapshot := self.answer_after(wait, patience, mode, last_known)) is not None:
                return snapshot
            epoch = None
        return await self.read_on(partition, patience, mode, last_known, epoch)

    def serve(self, partition: Partition, mode: Read, last_known: bool) -> Snapshot[Any] | None:
        """The answer to a read of a current head, unless it has to wait for a load."""
        head, now, plan = partition.head, self._now(), reads.Plan.SERVE
        if self.can_load(partition):
            retry_at = 0 if head.record.error is None else self._outages.retry_at(partition)
            plan = reads.plan(head, mode, now, retry_at)
        if plan is reads.Plan.LOAD:
            return None
        if plan is reads.Plan.REVALIDATE:
            self.scheduler.in_background(partition, Reason.REVALIDATION)
        return reads.answer(head, mode, now, last_known)

    def patience(self, partition: Partition) -> Patience:
        return Patience(partition, self._now)

    def is_over(self, wait: Wait, good: _Good = _fresh) -> bool:
        """For a wait that has been woken."""
        load = wait.load
        if load.phase is Phase.ENDED or wait.dismissed:
            return True
        return good(load, self._now()) or wait.delay is not None

    def answer_after(
        self, wait: Wait, patience: Patience, mode: Read, last_known: bool
    ) -> Snapshot[Any] | None:
        """The answer to a read whose first wait is over, unless it has to `read_on`."""
        try:
            outcome = self._outcome(wait, wait.seen, patience, _fresh, mode is not Read.FRESH)
        except WriterChangedError:
            outcome = Stored(wait.load.partition.head, self._now())
        return None if outcome is None else _answer(outcome, mode, last_known)

    async def read_on(
        self,
        partition: Partition,
        patience: Patience,
        mode: Read,
        last_known: bool,
        epoch: Cell | None = None,
    ) -> Snapshot[Any]:
        """The rest of a read that needs a load."""
        try:
            lenient = mode is not Read.FRESH
            outcome = await self.wait(partition, patience, lenient=lenient, epoch=epoch)
        except WriterChangedError:
            outcome = Stored(partition.head, self._now())
        return _answer(outcome, mode, last_known)

    async def refresh(self, partition: Partition, terms: Terms) -> Snapshot[Any]:
        await checkpoint_if_cancelled()
        expected, metadata, key = terms
        # A load that this call may share looked at storage before the call began.
        if expected is not None or partition in self.scheduler.queues:
            await self._checker.make_current(partition)
        if key and (receipt := await key.stored(self._checker, partition, self._now)):
            return await key.replay(self._storage, partition, receipt)

        def ask() -> Load:
            head = partition.head.at(self._now())
            if expected is not None and head.revision > expected:
                raise writes.mismatch(head, expected)
            if expected is None and key is None:
                load = self.scheduler.shared(partition, metadata=metadata)
            else:
                load = self.scheduler.add(partition, terms)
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
        cell: str | None = None,
    ) -> Stored | Overtaken | Receipt:
        """Wait until a load is stored, or a fresh head makes it needless.

        `ask` picks the load, if not just any will do. With `newer`, a fresh head has to be newer
        than the one that the load began on. With `lenient`, the second load to be overtaken is
        good enough. With `cell`, it raises `Dismissed` if the load finds that cell gone.
        """
        scheduler, seen = self.scheduler, partition.head.revision
        good = _fresh if not newer else _newer if ask else _newer_or_final
        with asking_for(partition) if current_loads.get(None) else _NO_LOADER as by_loader:
            while True:
                with UNBOUNDED if lenient else patience.waiting():
                    load, epoch = ask() if ask else scheduler.shared(partition, None, epoch), None
                    if by_loader:
                        scheduler.hurry(partition)
                    await self._until_over(wait := Wait(scheduler, load, cell), good)
                if wait.dismissed:
                    raise Dismissed
                if (outcome := self._outcome(wait, seen, patience, good, lenient)) is not None:
                    return outcome

    async def _until_over(self, wait: Wait, good: _Good) -> None:
        over = wait.delay is not None
        try:
            while not over:
                await wait.until_woken()
                over = self.is_over(wait, good)
        finally:
            wait.leave(gave_up=not over)

    def _outcome(
        self, wait: Wait, seen: int, patience: Patience, good: _Good, lenient: bool
    ) -> Stored | Overtaken | Receipt | None:
        """What a wait that is over gives its caller, or `None` if that needs another load."""
        load, partition = wait.load, wait.load.partition
        result = load.outcome if load.phase is Phase.ENDED else wait.delay
        if isinstance(result, Receipt) or (
            isinstance(result, Stored) and result.head.revision >= seen
        ):
            return result
        if good(load, now := self._now()):
            return Stored(partition.head, now)
        if isinstance(result, Paused) and (left := self.scheduler.pause_left(partition)):
            fault = Fetched(None, now, error=RetryAfter(left))
            return Stored(writes.unstored_fault(partition.head.at(now), fault), now)
        if isinstance(result, Fetched):
            return overtaken(partition, result)
        if isinstance(result, Exception):
            raise own_copy(result)
        if isinstance(result, Overtaken):
            patience.count_setback()
            if lenient and patience.setbacks > 1:
                return result
        return None


def _answer(outcome: Stored | Overtaken | Receipt, mode: Read, last_known: bool) -> Snapshot[Any]:
    assert not isinstance(outcome, Receipt)
    head, now = outcome
    if isinstance(outcome, Overtaken) and head.ready:
        return head.show(Status.STALE)
    return reads.answer(head, mode, now, last_known)


def _newer(load: Load, now: int) -> bool:
    first_seen = load.first_seen
    return (
        _fresh(load, now) and first_seen is not None and load.partition.head.revision > first_seen
    )


def _newer_or_final(load: Load, now: int) -> bool:
    return _fresh(load, now) if load.phase is Phase.ENDED else _newer(load, now)
