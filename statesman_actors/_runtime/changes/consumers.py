"""The consumers that run in one root."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

import trio

from ..._ledger import claims, cursors
from ..commits.committer import Committer
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..storage import Storage
from ..waiting import protected
from ..writes.lease import Holder
from .consumer import Consumer
from .cursor import Progress, Start
from .delivery import Delivery
from .tail import Tail


class Consumers:
    def __init__(
        self,
        declared: frozenset[str],
        tail: Tail,
        committer: Committer,
        checker: HeadChecker,
        storage: Storage,
        lifetime: Lifetime,
        now: Callable[[], int],
    ) -> None:
        self._declared, self._tail, self._committer = declared, tail, committer
        self._checker, self._storage, self._lifetime, self._now = checker, storage, lifetime, now
        self.running: list[Consumer] = []

    @protected
    async def run(
        self,
        delivery: Delivery,
        paths: frozenset[str],
        start: Start,
        task_status: trio.TaskStatus[None],
    ) -> None:
        root, name, storage = self._lifetime.name, delivery.name, self._storage
        progress = Progress(
            self._committer, self._checker, root, name, paths, self._declared - paths
        )
        holder = Holder(claims.consumer_lease(root, name), self._committer, storage)
        consumer = Consumer(
            delivery,
            progress,
            holder,
            self._tail,
            self._checker,
            storage,
            self._lifetime,
            self._now,
        )
        alone = not storage.provider.shared and all(other.name != name for other in self.running)
        self.running.append(consumer)
        tracing = self._lifetime.tracing
        try:
            # It runs for as long as the root, so its handlers must not all join one trace.
            with tracing.within(None) if tracing else contextlib.nullcontext():
                await consumer.run(start, alone, task_status)
        finally:
            self.running.remove(consumer)

    async def forget(self, name: str) -> bool:
        """Remove the name's cursor and lease. Returns whether it had either."""
        root = self._lifetime.name
        found = await self._storage.write(lambda draft: cursors.forget(draft, root, name))
        self.interrupt(name)
        return found

    def interrupt(self, name: str) -> None:
        """Tell the consumers with this name that their cursor has been removed."""
        for consumer in self.running:
            if consumer.name == name:
                consumer.interrupt()
