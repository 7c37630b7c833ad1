"""Watched partitions that were invalidated or failed while their source was being left alone.

A reader asks again by itself, but a watcher would wait for ever.
"""

from __future__ import annotations

from collections.abc import Callable
from weakref import WeakSet

import trio

from ..lifetime import Lifetime
from ..partition import Partition
from ..pauses import Pauses


class Postponed:
    """When a pause ends, it calls `load` on each partition that is still watched."""

    def __init__(
        self,
        pauses: Pauses[str],
        lifetime: Lifetime,
        is_watched: Callable[[Partition], bool],
        load: Callable[[Partition], object],
    ) -> None:
        self._pauses, self._lifetime = pauses, lifetime
        self._is_watched, self._load = is_watched, load
        self._by_path: dict[str, WeakSet[Partition]] = {}

    def add(self, partition: Partition) -> None:
        path = partition.state.path
        if self._is_watched(partition):
            if path not in self._by_path:
                self._by_path[path] = WeakSet()
                self._lifetime.spawn(f"{self._lifetime.name}:{path} pause", self._resume, path)
            self._by_path[path].add(partition)

    async def _resume(self, path: str) -> None:
        while left := self._pauses.left(path):
            await trio.sleep(left)
        for partition in sorted(self._by_path.pop(path), key=lambda each: each.address):
            if self._is_watched(partition):
                self._load(partition)
