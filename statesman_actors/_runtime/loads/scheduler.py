"""The loads of a root: one at a time for each partition, and when one has to run again."""

from __future__ import annotations

from collections.abc import Callable

import trio

from ..._ledger import claims
from ..._model.errors import CommitUnknownError, ProviderError, StatesmanError
from ..._model.records import describe
from ..actors.directory import Directory
from ..commits.committer import Committer
from ..commits.request import Turn
from ..lifetime import Lifetime
from ..partition import Partition
from ..storage import Storage
from ..telemetry import Telemetry
from ..waiting import ParkingLot, Place
from ..writes.lease import Holder
from ..writes.write import Terms
from .load import Load, Outcome, Overtaken, Phase, Reason
from .queue import LoadQueue
from .runner import LoadRunner

_STORAGE_TROUBLE = ProviderError, CommitUnknownError


class LoadScheduler:
    def __init__(
        self,
        runner: LoadRunner,
        unrepeatable: LoadRunner,
        directory: Directory,
        committer: Committer,
        storage: Storage,
        lifetime: Lifetime,
        telemetry: Telemetry,
        is_watched: Callable[[Partition], bool],
    ) -> None:
        self._runner, self._unrepeatable = runner, unrepeatable
        self._directory, self._committer, self._storage = directory, committer, storage
        self._lifetime, self._telemetry, self._is_watched = lifetime, telemetry, is_watched
        self.queues: dict[Partition, LoadQueue] = {}
        """Of the partitions that have a load. None of them is empty."""
        self._limiters: dict[str, trio.CapacityLimiter] = {}
        self._quiet = ParkingLot()

    def can_load(self, partition: Partition) -> bool:
        return partition.state.loader is not None and self._storage.ledger.writable

    def shared(self, partition: Partition) -> Load:
        """A load whose result is good for a caller who asks now."""
        queue = self.queues.get(partition)
        return (queue and queue.shareable()) or self.add(partition)

    def add(self, partition: Partition, terms: Terms | None = None) -> Load:
        self._lifetime.check_open()
        load = Load(partition, self._place(partition), self.contender(partition), terms)
        queue = self.queues.get(partition)
        if queue is None:
            queue = self.queues[partition] = LoadQueue(self._directory.enter(partition))
            partition.add_observer(queue.notice)
        queue.loads.append(load)
        if len(queue.loads) == 1:
            self._start(load, queue)
        return load

    def in_background(self, partition: Partition, reason: Reason | None = None) -> None:
        if self.can_load(partition) and not self._lifetime.closed:
            load = self.shared(partition)
            if reason is not None and not (reason is Reason.PERIOD and load.first_seen is not None):
                load.want(reason)

    def contender(self, partition: Partition) -> Holder | None:
        """For the lease on the partition's load, if its loads take one."""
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

    def _place(self, partition: Partition) -> Place:
        path, limit = partition.state.path, partition.state.refresh.max_concurrent
        if limit is not None and path not in self._limiters:
            self._limiters[path] = trio.CapacityLimiter(limit)
        return Place(self._limiters.get(path))

    def _start(self, load: Load, queue: LoadQueue) -> None:
        turn = Turn(lambda: load.move_to(Phase.PREPARING))
        queue.mailbox.send(turn)
        name = f"{describe(load.partition.address)} load"
        self._lifetime.spawn(name, self._run, load, queue, turn)

    async def _run(self, load: Load, queue: LoadQueue, turn: Turn) -> None:
        partition = load.partition
        runner = self._runner if partition.values.repeatable else self._unrepeatable
        try:
            await turn.wait()
            outcome = await runner.run(load, queue)
        except (StatesmanError, trio.ClosedResourceError) as error:
            if isinstance(error, _STORAGE_TROUBLE) and not (load.waiters or queue.repeats):
                self._telemetry.failed("Refreshing", partition, error)
            outcome = error
        except BaseException:
            self._end(load, queue, self._lifetime.closed_error())
            raise
        self._end(load, queue, outcome)

    def _end(self, load: Load, queue: LoadQueue, outcome: Outcome) -> None:
        partition = load.partition
        load.end(outcome)
        again = self._has_to_run_again(load) and not self._lifetime.closed
        queue.remove(load, runs_again=again)
        while self._lifetime.closed and queue.loads:
            queue.loads.pop().end(self._lifetime.closed_error())
        if queue.loads:
            self._start(queue.loads[0], queue)
        if again:
            following = self.shared(partition)
            if Reason.INVALIDATION in load.reasons:
                following.want(Reason.INVALIDATION)
        if not queue.loads:
            del self.queues[partition]
            partition.remove_observer(queue.notice)
            self._directory.leave(partition, used=Reason.PERIOD not in load.reasons)
            if not self.queues:
                self._quiet.unpark_all()

    def _has_to_run_again(self, load: Load) -> bool:
        insistent = Reason.INVALIDATION in load.reasons
        if isinstance(load.outcome, Overtaken):
            return insistent or (load.waiters > 0 and load.terms is None)
        # A caller gets the error and can ask again, but a watcher would not.
        return (
            insistent
            and isinstance(load.outcome, _STORAGE_TROUBLE)
            and self._is_watched(load.partition)
        )
