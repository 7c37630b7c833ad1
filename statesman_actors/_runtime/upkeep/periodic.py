"""`Refresh(every=…)`: reloading each partition for as long as it is active."""

from __future__ import annotations

import trio

from ..._model.records import describe
from ..._model.times import jittered
from ..actors.directory import Directory
from ..lifetime import Lifetime
from ..loads.load import Reason
from ..loads.scheduler import LoadScheduler
from ..partition import Partition


class PeriodicLoads:
    def __init__(self, scheduler: LoadScheduler, directory: Directory, lifetime: Lifetime) -> None:
        self._scheduler, self._directory, self._lifetime = scheduler, directory, lifetime
        self._scopes: dict[Partition, trio.CancelScope] = {}

    def start(self, partition: Partition) -> None:
        if (every := partition.state.refresh.every) is not None:
            scope = self._scopes[partition] = trio.CancelScope()
            name = f"{describe(partition.address)} every"
            self._lifetime.spawn(name, self._run, partition, every, scope)

    def stop(self, partition: Partition) -> None:
        if partition in self._scopes:
            self._scopes.pop(partition).cancel()

    async def _run(self, partition: Partition, every: float, scope: trio.CancelScope) -> None:
        with scope:
            while True:
                await trio.sleep(jittered(every, 0.1))
                if not scope.cancel_called and not self._directory.evict_if_idle(partition):
                    self._scheduler.in_background(partition, Reason.PERIOD)
