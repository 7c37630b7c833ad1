"""The loads of a root: one at a time for each partition, and when one has to run again."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from ..._ledger import claims
from ..._model.errors import CommitUnknownError, ProviderError
from ..._model.records import Cell
from ..actors.directory import Directory
from ..commits.committer import Committer
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..partition import Partition
from ..storage import Storage
from ..telemetry import Telemetry
from ..waiting import ParkingLot, Wakeup
from ..writes.lease import Holder
from ..writes.write import Terms
from .admission import Admission
from .calling import BatchedLoader
from .driver import LoadDriver
from .fetch import Fetcher
from .gathering import Gathering
from .load import Load, Outcome, Overtaken, Paused, Phase, Reason
from .postponed import Postponed
from .queue import LoadQueue, Queues
from .runner import LoadRunner

_STORAGE_TROUBLE = ProviderError, CommitUnknownError

_STARTS_PER_PASS = 256
"""Loads started in one pass of the event loop. With more, running loaders could time out."""


class LoadScheduler:
    def __init__(
        self,
        runner: LoadRunner,
        unrepeatable: LoadRunner,
        fetcher: Fetcher,
        directory: Directory,
        committer: Committer,
        checker: HeadChecker,
        storage: Storage,
        lifetime: Lifetime,
        telemetry: Telemetry,
        is_watched: Callable[[Partition], bool],
    ) -> None:
        self._directory, self._committer, self._storage = directory, committer, storage
        self._lifetime, self._telemetry, self._is_watched = lifetime, telemetry, is_watched
        self._tracing = lifetime.tracing
        self.queues: Queues = {}
        self._admissions: dict[str, Admission] = {}
        self._starts_left = _STARTS_PER_PASS
        self._next_pass = Wakeup()
        self._quiet = ParkingLot()
        self.driver = LoadDriver(
            runner, unrepeatable, fetcher, lifetime, self.queues, self._loader_ended, self._ended
        )
        self._checker, self._pauses = checker, fetcher.pauses
        reload = partial(self.in_background, reason=Reason.INVALIDATION)
        self._postponed = Postponed(self._pauses, lifetime, is_watched, reload)
        self._pauses.begun.listen(self._answer_all_who_wait)

    def can_load(self, partition: Partition) -> bool:
        return partition.state.loader is not None and self._storage.ledger.writable

    def pause_left(self, partition: Partition) -> float:
        return self._pauses.left(partition.state.path)

    def shared(
        self,
        partition: Partition,
        reason: Reason | None = None,
        epoch: Cell | None = None,
        metadata: str | None = None,
    ) -> Load:
        """A load whose result is good for a caller who asks now, and who has this `metadata`."""
        queue = self.queues.get(partition)
        load = queue.shareable(metadata) if queue else None
        if load is None:
            return self.add(partition, None, reason, epoch)
        if reason is not None and not (reason is Reason.PERIOD and load.first_seen is not None):
            load.want(reason)
        if self._tracing is not None:
            load.note_cause(self._tracing.cause())
        return load

    def add(
        self,
        partition: Partition,
        terms: Terms | None,
        reason: Reason | None = None,
        epoch: Cell | None = None,
    ) -> Load:
        """`epoch` is that of the partition's state, if it was read with its head just now."""
        self._lifetime.check_open()
        load, queue = Load(partition, self.contender(partition), terms), self.queues.get(partition)
        if reason is not None:
            load.want(reason)
        if self._tracing is not None:
            load.note_cause(self._tracing.cause())
        if queue is None:
            queue = self.queues[partition] = LoadQueue()
            partition.add_observer(queue.notice)
        queue.loads.append(load)
        if len(queue.loads) == 1:
            self._ask_to_start(load, epoch)
        return load

    def in_background(self, partition: Partition, reason: Reason) -> None:
        """A revalidation is left out while the state is far behind: the next read asks again."""
        if self.can_load(partition) and not self._lifetime.closed:
            admission = self._admission(partition)
            if self._pauses.left(partition.state.path):
                if reason is Reason.INVALIDATION:
                    self._postponed.add(partition)
            elif reason is not Reason.REVALIDATION or len(admission) < admission.most_admitted:
                self.shared(partition, reason)

    def hurry(self, partition: Partition) -> None:
        """A loader waits for the partition's loads, so none of them may wait for a place."""
        queue = self.queues[partition]
        for load in queue.loads:
            load.want(Reason.LOADER)
        admission = self._admission(partition)
        if queue.loads[0] in admission:
            self._start(queue.loads[0])
        elif admission.gathering is not None:
            admission.gathering.look_again()

    def drop_if_unwanted(self, load: Load, *, gave_up: bool) -> None:
        """A caller has stopped waiting. If the load has not started, it may have no use now."""
        if load.waiters or load.reasons:
            return
        admission, queue = self._admission(load.partition), self.queues[load.partition]
        if load in admission:
            admission.drop(load)
            if gave_up:
                admission.note_overload()
            self._end(load, queue, None)
        elif load is not queue.loads[0]:
            queue.loads.remove(load)
            load.end(None)

    def contender(self, partition: Partition) -> Holder | None:
        """A new contender for the lease on the partition's load, or `None` if it needs none."""
        strict = not partition.values.repeatable
        if not (
            self._storage.provider.shared and (strict or partition.state.refresh.across_processes)
        ):
            return None
        key = claims.load_lease(partition.address)
        return Holder(key, self._committer, self._storage, strict=strict)

    async def until_quiet(self) -> None:
        while self.queues:
            await self._quiet.park()

    async def run(self) -> None:
        """Start the loads that had to wait."""
        try:
            while True:
                await self._next_pass.wait()
                self._starts_left = _STARTS_PER_PASS
                for path, admission in self._admissions.items():
                    while admission and self._may_start(path, admission):
                        self._start(admission.next())
                if self._starts_left <= 0:  # the next state comes first next time
                    path = next(iter(self._admissions))
                    self._admissions[path] = self._admissions.pop(path)
        finally:
            for admission in self._admissions.values():
                while admission:
                    admission.drop(load := admission.next())
                    self._end(load, self.queues[load.partition], self._lifetime.closed_error())

    def _admission(self, partition: Partition) -> Admission:
        state = partition.state
        admission = self._admissions.get(state.path)
        if admission is None:
            admission = self._admissions[state.path] = self._new_admission(partition)
        return admission

    def _new_admission(self, partition: Partition) -> Admission:
        state, most_admitted = partition.state, self._directory.most_busy
        places = state.refresh.max_concurrent or math.inf
        if not isinstance(state.loader, BatchedLoader):
            return Admission(places, most_admitted, None)

        def more_to_start() -> bool:
            return bool(admission) and admission.has_room

        # A place is one call of each function. So if one of them is not batched, it is one load.
        sizes = state.loader.sizes
        parts = more_to_start, self.driver.start_wave, self._checker, self._lifetime
        if min(sizes) > 1 and places < math.inf:
            gathering, places = Gathering(state.path, min(sizes), places, *parts), math.inf
        else:
            gathering = Gathering(state.path, max(sizes), math.inf, *parts)
        admission = Admission(places, max(most_admitted, *sizes), gathering)
        return admission

    def _may_start(self, path: str, admission: Admission) -> bool:
        """During a pause a load needs no place, since it will call no loader."""
        return self._starts_left > 0 and (admission.has_room or self._pauses.left(path) > 0)

    def _answer_all_who_wait(self, path: str) -> None:
        self._next_pass.set()
        if (gathering := self._admissions[path].gathering) is not None:
            gathering.dismiss()

    def _ask_to_start(self, load: Load, epoch: Cell | None = None) -> None:
        admission = self._admission(load.partition)
        free = not admission and self._may_start(load.partition.state.path, admission)
        if free or Reason.LOADER in load.reasons:
            self._start(load, epoch)
        else:
            admission.wait(load)

    def _start(self, load: Load, epoch: Cell | None = None) -> None:
        # This comes first, so that a refused load is still waiting and `run` ends it at the close.
        self._lifetime.check_open()
        partition = load.partition
        self._directory.pin(partition)
        if self._pauses.left(partition.state.path):
            load.mark_paused()
        admission = self._admission(partition)
        admission.admit(load)
        self._starts_left -= 1
        self._next_pass.set()
        load.move_to(Phase.ADMITTED)
        turn = self._directory.turn(partition, partial(load.move_to, Phase.PREPARING))
        if turn is None:
            load.move_to(Phase.PREPARING)
        self.driver.start(load, turn, None if turn else epoch, admission.gathering)

    def _loader_ended(self, load: Load) -> None:
        admission = self._admissions[load.partition.state.path]
        admission.loader_ended(load)
        if admission:
            self._next_pass.set()

    def _ended(self, load: Load, outcome: Outcome) -> None:
        """The end of a load that was admitted."""
        partition = load.partition
        admission, queue = self._admissions[partition.state.path], self.queues[partition]
        if isinstance(outcome, _STORAGE_TROUBLE) and not (load.waiters or queue.repeats):
            self._telemetry.failed("Refreshing", partition, outcome)
        admission.ended()
        if admission:
            self._next_pass.set()
        self._directory.unpin(partition, used=Reason.PERIOD not in load.reasons)
        self._end(load, queue, outcome)

    def _end(self, load: Load, queue: LoadQueue, outcome: Outcome) -> None:
        partition = load.partition
        load.end(outcome)
        again = self._has_to_run_again(load) and not self._lifetime.closed
        queue.remove(load, runs_again=again)
        while self._lifetime.closed and queue.loads:
            queue.loads.pop().end(self._lifetime.closed_error())
        if queue.loads:
            self._ask_to_start(queue.loads[0])
        if again:
            self.shared(
                partition, Reason.INVALIDATION if Reason.INVALIDATION in load.reasons else None
            )
        elif isinstance(outcome, Paused) and Reason.INVALIDATION in load.reasons:
            self.in_background(partition, Reason.INVALIDATION)
        elif partition.head.record.error is not None and self.pause_left(partition):
            self.in_background(partition, Reason.INVALIDATION)  # it is postponed, if it is watched
        if not queue.loads:
            del self.queues[partition]
            partition.remove_observer(queue.notice)
            if not self.queues:
                self._quiet.unpark_all()

    def _has_to_run_again(self, load: Load) -> bool:
        insistent = Reason.INVALIDATION in load.reasons
        if isinstance(load.outcome, Overtaken):
            return insistent or (bool(load.waiters) and load.terms is None)
        # A caller gets the error and can ask again, but a watcher would not.
        return (
            insistent
            and isinstance(load.outcome, _STORAGE_TROUBLE)
            and self._is_watched(load.partition)
        )
