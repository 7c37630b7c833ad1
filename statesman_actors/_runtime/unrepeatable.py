"""A load that cannot be repeated, such as one that spends a single-use token.

It runs under a lease, and whatever its loader returns is stored: over invalidations, through an
outage, after its timeout, and while the root closes. Only a write that replaces or drops the
content comes before it.
"""

from __future__ import annotations

import itertools

import trio

from .._ledger import claims
from .._ledger.receipts import Receipt
from .._model import writes
from .._model.errors import ConcurrencyError, StatesmanError
from .._model.heads import Head
from .._model.records import VOID, describe
from .._model.snapshots import unavailable
from .._model.times import backoff
from .._model.writes import Fetched
from .failures import logger
from .fetching import Fetch
from .lease import Holder
from .load import LEASE_POLL, STORAGE_TROUBLE, Load
from .slot import Slot
from .storing import Store, unstored

_TIME_TO_STOP = 0.05  # seconds that a cancelled loader may take before it counts as overdue
_LONGEST_RETRY = 0.5  # well within a lease, so that after an outage the holder comes first


class UnrepeatableLoad(Load):
    _give_up_at: float

    @property
    def outdated(self) -> bool:
        base = self.base
        return self.over or (base is not None and self.slot.head.record.replaced_at > base.revision)

    def _contender(self) -> Holder:
        return _contender(self.slot)

    async def _load(self) -> None:
        self._give_up_at = trio.current_time() + _longest_wait(self.slot)
        with self.slot.runtime.loader.delaying_close(self):
            await super()._load()

    def _check_allowed(self) -> None:
        super()._check_allowed()
        runtime = self.slot.runtime
        if runtime.loader.closing and not self.for_loader:
            raise runtime.closed_error()
        if self.holder and not self.holder.holds and trio.current_time() > self._give_up_at:
            raise _still_loading(self.slot)

    async def _fetch_and_store(self, epoch: int) -> None:
        fetch, fetched = Fetch(self.slot), None
        try:
            fetched = await self._outcome(fetch)
            await self._store(fetched, epoch)
        except BaseException as error:
            if not self.outdated and (fetched is None or fetched.encoded is not None):
                logger.error(
                    "The load of %s cannot be repeated, and its value is lost: %s",
                    describe(self.slot.address),
                    error if isinstance(error, StatesmanError) else "the root closed first",
                )
            raise
        finally:
            self._loads.report(None)

    async def _outcome(self, fetch: Fetch) -> Fetched:
        """A loader that has timed out may be unable to stop, and may yet return a value."""
        fetched = await self._fetch(fetch)
        if not fetch.timed_out:
            return fetched
        with trio.move_on_after(_TIME_TO_STOP):
            return await fetch.late_value() or fetched
        assert self.base is not None
        self.slot.note_load(self.base, self.slot.head, fetched)
        self._loads.report(fetched)
        try:
            return await fetch.late_value() or fetched
        finally:
            self._loads.report(None)

    async def _commit(self, fetched: Fetched, epoch: int) -> object:
        if fetched.encoded is None:  # a fault is not worth keeping
            return await super()._commit(fetched, epoch)
        assert self.base is not None
        kept, keyed = writes.Kept(fetched, self.base.revision, invalidated=False), True
        for failures in itertools.count(1):
            guard = None if kept.invalidated else epoch
            try:
                result = await Store(self, writes.keep, kept, epoch=guard, keyed=keyed).submit()
            except ConcurrencyError as error:
                if error.expected_revision is not None:  # replaced, not just outpaced
                    raise
                continue
            except STORAGE_TROUBLE as error:
                self.slot.runtime.check_open()
                self.slot.runtime.telemetry.failed("Storing the load of", self.slot, error)
                self._loads.report(error)
                await trio.sleep(backoff(failures, 0.01, _LONGEST_RETRY))
                continue
            if isinstance(result, Head):
                return result
            # A guard failed. The value is stored all the same, without that guard.
            if isinstance(result, Receipt):
                keyed = False
            elif result == claims.epoch_key(*self.slot.address[:2]):
                kept = kept._replace(invalidated=True)
            else:
                self.holder = None
        raise AssertionError

    def _note_stored(self, head: Head, fetched: Fetched) -> None:
        super()._note_stored(head, fetched)
        if fetched.encoded is not None and head.record.flags & VOID and self.private is None:
            self.stored, self.unstored = None, unstored(self.slot, fetched)  # they need another


async def outwait_foreign_load(slot: Slot) -> None:
    """Wait until no process holds the lease on the partition's load, and end a dead one's."""
    holder, checker = _contender(slot), slot.runtime.checker
    key, give_up_at = holder.lease.key, trio.current_time() + _longest_wait(slot)
    while (lease := (await checker.check_one(slot, [key])).cells.get(key)) is not None:
        if await holder.take(lease):
            await holder.release()
            return
        if trio.current_time() > give_up_at:
            raise _still_loading(slot)
        await trio.sleep(LEASE_POLL)


def _contender(slot: Slot) -> Holder:
    return Holder(slot.runtime, claims.load_lease(slot.address), strict=True)


def _longest_wait(slot: Slot) -> float:
    """Time for another process's load, and for its lease to run out if it then dies."""
    return slot.state.refresh.timeout + 2 * claims.LEASE_SECONDS


def _still_loading(slot: Slot) -> Exception:
    snapshot = slot.head.observe(slot.runtime.now(), revalidating=False)
    return unavailable(snapshot, "is being loaded by another process, past its timeout")
