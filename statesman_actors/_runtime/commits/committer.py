"""Group commit: whatever attempts are ready go to storage as one transaction."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import trio

from ..._ledger.commit import APPLIED, Applied, Verdict
from ..._ledger.retrying import busy_pause
from ...providers.paging import PAGE_BYTES
from ...providers.protocol import Busy
from ..clock import longest_sleep
from ..lifetime import Lifetime
from ..storage import Storage
from ..telemetry import Telemetry
from ..waiting import Announcer, Wakeup, checkpoint
from .attempt import CommitAttempt
from .proposal import Proposal

_BATCH_RECORDS = 4096
_CROWD = 64  # attempts
_WORTH_KEEPING = 16  # records
_SMALL = 4096  # bytes
_BUILD_SECONDS = 15e-6  # about what the event loop spends on a write


class Committed(NamedTuple):
    """A batch that storage has made durable."""

    proposals: Sequence[Proposal]
    records: int  # how many they appended
    position: int  # the namespace's, after it


class Committer:
    def __init__(
        self, storage: Storage, lifetime: Lifetime, telemetry: Telemetry, now: Callable[[], int]
    ) -> None:
        self._storage, self._lifetime, self._telemetry = storage, lifetime, telemetry
        self.now = now
        self.committed = Announcer[Committed]()
        self._ready: deque[CommitAttempt] = deque()
        self._spent: deque[object] = deque()  # see `_keep_for_now`
        self._wanted = Wakeup()
        self._busy_batches = 0  # in a row, that found the lock taken
        self._most_attempts = _BATCH_RECORDS  # in the next batch

    def submit(self, attempt: CommitAttempt) -> None:
        self.free_one()
        attempt.begin()
        self._enqueue(attempt)

    def free_one(self) -> None:
        """Called at least once for each request that is built, so that what is kept cannot grow."""
        if self._spent:
            self._spent.popleft()

    async def run(self) -> None:
        try:
            while True:
                await self._until_wanted()
                # With a crowd ready, storage starts on it before the last batch's callers wake.
                while await self._commit(self._take()) and len(self._ready) >= _CROWD:
                    pass
        finally:
            self._spent.clear()
            self._abandon(self._ready)

    def _enqueue(self, attempt: CommitAttempt) -> None:
        if self._lifetime.closed or not attempt.requests:
            self._abandon([attempt])
        else:
            self._ready.append(attempt)
            self._wanted.set()

    def _take(self) -> list[CommitAttempt]:
        batch: list[CommitAttempt] = []
        ready, records, size = self._ready, 0, 0
        while (
            ready
            and len(batch) < self._most_attempts
            and records < _BATCH_RECORDS
            and size < PAGE_BYTES
        ):
            attempt = ready.popleft()
            if attempt.withdrawn:  # rebuilt here and now, or cancellations could starve the rest
                if (rebuilt := attempt.rebuilt(self.now())) is not None:
                    self._enqueue(rebuilt)
            else:
                batch.append(attempt)
                records += len(attempt.records)
                size += attempt.size
        if ready:
            self._wanted.set()
        return batch

    async def _commit(self, batch: list[CommitAttempt]) -> bool:
        """Returns whether storage has finished with the batch."""
        if not batch:
            return False
        started = trio.current_time()
        self._most_attempts = _BATCH_RECORDS
        try:
            applied = await self._storage.ledger.pool.commit(batch, partial(self._land, batch))
        except Exception as cause:
            error = cause if isinstance(cause, Busy) else self._storage.failed(cause)
            for attempt in batch:
                attempt.fail(error)
            if isinstance(error, Busy):
                self._busy_batches += 1
                await trio.sleep(busy_pause(self._busy_batches))
            return False
        except BaseException:
            self._abandon(batch)
            raise
        self._busy_batches = 0
        if applied.lock_kept:  # let every actor rebuild in time for the next batch, and fit in it
            await checkpoint()
        else:
            self._pace(len(batch), trio.current_time() - started)
        return not applied.lock_kept

    def _land(self, batch: list[CommitAttempt], applied: Applied) -> None:
        start, end, landed, records = applied.start, applied.end, [], 0
        for attempt in batch:
            if attempt.verdict is APPLIED:
                attempt.land(start, end)
                landed.append(attempt)
                records += len(attempt.records)  # other roots' may lie between
            elif attempt.verdict is Verdict.AGAIN:  # nothing that it was built on has changed
                attempt.offer_again()
                self._enqueue(attempt)
            else:
                attempt.land(start, end)
                self._storage.note_damage(attempt.damage)
                for head in attempt.newer:
                    self._telemetry.conflict(head)
        self.committed.announce(Committed(landed, records, end))
        if records >= _WORTH_KEEPING:
            self._keep_for_now(landed)

    def _keep_for_now(self, landed: list[CommitAttempt]) -> None:
        """Free a large batch one request at a time, as new ones are made.

        The garbage collector starts whenever 700 more objects have been made than freed, and
        forgets any surplus of freed ones. Building each batch from nothing would start it several
        times, and have it take a fifth of the event loop's time.
        """
        for attempt in landed:
            if attempt.size < _SMALL * (count := len(attempt.requests)):
                self._spent.append(attempt)  # which holds the first request
                if count > 1:
                    self._spent += attempt.requests[1:]

    async def _until_wanted(self) -> None:
        """What `_keep_for_now` has kept is freed if nothing is written for a while."""
        if self._spent and not self._ready:
            with trio.move_on_after(longest_sleep()):
                await self._wanted.wait()
                return
            self._spent.clear()
        await self._wanted.wait()

    def _pace(self, attempts: int, seconds: float) -> None:
        """Split many writers over two batches, so that storage and the event loop both stay busy.

        A batch takes only as many attempts as the loop can build while storage works on the
        one before. On slow storage that is all of them.
        """
        if attempts >= _CROWD:
            crowd, most = attempts + len(self._ready), int(seconds / _BUILD_SECONDS)
            if most < crowd:  # with uneven batches, each side would wait for the other in turn
                most = min(most, (crowd + 1) // 2)
            self._most_attempts = max(_CROWD, most)

    def _abandon(self, attempts: Sequence[CommitAttempt]) -> None:
        for attempt in attempts:
            attempt.abandon(self._lifetime.closed_error)
