"""Deleting the partitions that have expired. Readers do not wait for this: they go by the time."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ..._ledger import deletion
from ..._ledger.draft import Appended, Draft
from ..._ledger.prune import Progress
from ..._model.times import FOREVER
from ..states import States
from ..storage import Storage
from ..telemetry import Telemetry
from ..waiting import Announcer


class Expiry:
    def __init__(
        self,
        root: str,
        states: States,
        storage: Storage,
        telemetry: Telemetry,
        now: Callable[[], int],
    ) -> None:
        self._root, self._storage, self._telemetry, self._now = root, storage, telemetry, now
        self.lifetimes = {s.path: s.values.kept_for for s in states if s.values.kept_for < FOREVER}
        self.deleted = Announcer[None]()

    async def delete_expired(self) -> int:
        """Delete the partitions that have expired by now. Returns when there may be more."""
        now, wake_at = self._now(), FOREVER
        for path, kept_for in self.lifetimes.items():
            more = True
            while more:
                started = self._now()
                (more, at), records = await self._storage.write(partial(self._step, path, now))
                if records:
                    self._telemetry.committed(len(records), [(records, started)])
                    self.deleted.announce(None)
            # Another process may write a value in a moment, and be gone when it expires.
            wake_at = min(wake_at, at, FOREVER if self._storage.alone else now + kept_for)
        return wake_at

    def _step(self, path: str, now: int, draft: Draft) -> tuple[Progress, list[Appended]]:
        now = min(now, draft.now)  # the clock may have been set back while it waited for the lock
        progress = deletion.expire_step(draft, self._root, path, self.lifetimes[path], now)
        return progress, draft.unseen
