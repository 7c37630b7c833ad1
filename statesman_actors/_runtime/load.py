"""One load: it takes its turn, fixes its base, runs the loader and stores what that leaves."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

from .._ledger import claims, receipts
from .._ledger.receipts import Receipt
from .._model import writes
from .._model.errors import CommitUnknownError, ConcurrencyError, ProviderError, StatesmanError
from .._model.heads import Head
from .._model.records import Status, describe
from .._model.times import backoff
from .._model.writes import Fetched
from .actor import Actor, Turn
from .fetching import Fetch
from .lease import Holder
from .slot import Slot
from .storing import Store, unstored
from .waiting import Place
from .writing import Write

if TYPE_CHECKING:
    from .loading import Loads

current_load: contextvars.ContextVar[Load] = contextvars.ContextVar("current_load")
"""In a loader's task, the load that it runs for."""

STORAGE_TROUBLE = ProviderError, CommitUnknownError
LEASE_POLL = 0.025
_OBSERVED_WITHIN = 1_000_000  # a value counts as just loaded if it is committed within a second


class _Barrier(Turn):
    """Done once every write sent before it has landed."""

    def __init__(self, actor: Actor) -> None:
        actor.send(self)

    def serve(self, actor: Actor) -> None:
        self.finish()


class Load(Turn):
    """One run of a loader. It ends stored, failed, overtaken, or not needed after all."""

    waiters = 0
    forced = False  # even if the head is fresh
    insistent = False  # it runs again if overtaken, though nobody waits
    periodic = False
    private: Write | None = None  # a refresh with terms of its own, which shares nothing
    metadata: str | None = None
    served = over = False  # its turn has come; it has no more to offer a new waiter
    passed = False  # a write that had waited for the load before has gone ahead of it
    first: int | None = None  # the head's revision when its turn came
    base: Head | None = None  # the head when the loader started
    asked_at = -1  # the head's revision when a caller last asked for it
    for_loader = False  # a loader waits for it

    stored: Head | Receipt | None = None
    unstored: Head | None = None  # what it would have stored, had it not been overtaken
    at = 0  # the time at which its waiters observe it

    def __init__(self, loads: Loads) -> None:
        self.slot, self._loads = loads.slot, loads
        self.changed = trio.lowlevel.ParkingLot()
        self.waits_for: list[Slot] = []
        self.place = Place(self.slot.kind.limiter)
        self.holder = self._contender() if self.slot.runtime.ledger.provider.shared else None

    @property
    def outdated(self) -> bool:
        return self.over or (
            self.base is not None and self.slot.head.revision != self.base.revision
        )

    @property
    def hit_storage_trouble(self) -> bool:
        return isinstance(self.error, STORAGE_TROUBLE)

    async def watch(self, enough: Callable[[Load], bool]) -> Fetched | Exception | None:
        """Wait until it ends, or until a new head is `enough`.

        Returns early with the timeout of an overdue loader, or the error of a commit that is being
        retried. Only a load that cannot be repeated goes on after those.
        """
        loads, earlier = self._loads, self._loads.unstored_because
        self.waiters += 1
        self.asked_at = self.slot.head.revision
        try:
            while loads.overdue is None and loads.unstored_because is earlier:
                await self.changed.park()
                if self.done or enough(self):
                    return None
            return loads.overdue or loads.unstored_because
        finally:
            self.waiters -= 1

    def wanted_by_loader(self) -> None:
        self.for_loader = True
        self.place.waive()  # the asker may hold the place that this waits for

    def serve(self, actor: Actor) -> None:
        self.served = True
        actor.runtime.spawn(self._run, f"{describe(self.slot.address)} load")

    def release(self) -> None:
        self.base = None  # its fault's traceback leads here, so each would keep the one before
        self.changed.unpark_all()
        self._loads.ended(self)

    def _contender(self) -> Holder | None:
        slot = self.slot
        shares = slot.state.refresh.across_processes
        return Holder(slot.runtime, claims.load_lease(slot.address)) if shares else None

    async def _run(self) -> None:
        try:
            if (setbacks := self._loads.setbacks) > 1:
                await trio.sleep(backoff(setbacks - 1, 0.001, 0.5))
            await self.place.take()
            await self._load()
            self.finish()
        except (StatesmanError, trio.ClosedResourceError) as error:
            if isinstance(error, STORAGE_TROUBLE) and not (self.waiters or self._loads.setbacks):
                self.slot.runtime.telemetry.failed("Refreshing", self.slot, error)
            self.fail(error)
        finally:
            self.fail(self.slot.runtime.closed_error())

    async def _load(self) -> None:
        holder = self.holder
        try:
            if (epoch := await self._begin()) is not None:
                async with holder.renewed() if holder else contextlib.nullcontext():
                    await self._fetch_and_store(epoch)
        finally:
            self.over = True
            if self.base is None:  # otherwise the loader's task has the place
                self.place.leave()
            if holder is not None:
                await holder.release()

    async def _begin(self) -> int | None:
        """Fix the base on the true head, and return the epoch; or `None` if there is no need."""
        slot, runtime, holder = self.slot, self.slot.runtime, self.holder
        epoch_key = claims.epoch_key(*slot.address[:2])
        receipt_key = self.private and self.private.receipt_key
        keys = [key for key in (epoch_key, holder and holder.lease.key, receipt_key) if key]
        while True:
            cells = (await runtime.checker.check_one(slot, keys)).cells
            self._check_allowed()
            if self.passed:
                self.passed = False
                await _Barrier(self._loads.actor).wait()
                continue
            if receipt_key:
                self.stored = receipts.if_live(cells.get(receipt_key), runtime.now())
            if self.stored is not None or not self._needed():
                return None
            if holder is None or holder.holds:
                self.base = slot.head
                return claims.epoch(cells.get(epoch_key))
            if not await holder.take(cells.get(holder.lease.key)):
                await trio.sleep(LEASE_POLL)

    def _check_allowed(self) -> None:
        self.slot.check_writable()

    def _needed(self) -> bool:
        head = self.slot.head
        if self.first is None:
            self.first = head.revision
        if self.private is not None:
            if self.private.expected is not None:
                writes.expect(head, self.private.expected)
            return self.waiters > 0
        if self._would_undo_a_clear(head):
            return False
        return (self.forced and head.revision == self.first) or not head.fresh(
            self.slot.runtime.now()
        )

    def _would_undo_a_clear(self, head: Head) -> bool:
        """What was cleared or erased comes back only for a caller, or a watcher, who asks."""
        record = head.record
        if record.value is not None or record.error is not None or not record.replaced_at:
            return False
        watched = self.slot.audience is not None and record.status is Status.INVALIDATED
        return not (self.waiters or watched or self.asked_at >= record.replaced_at)

    async def _fetch_and_store(self, epoch: int) -> None:
        await self._store(await self._fetch(Fetch(self.slot)), epoch)

    async def _fetch(self, fetch: Fetch) -> Fetched:
        slot, runtime, started = self.slot, self.slot.runtime, trio.current_time()

        async def call() -> None:
            current_load.set(self)
            try:
                await fetch.run()
            finally:
                self.place.leave()

        runtime.spawn(call, f"{describe(slot.address)} loader")
        fetched = await fetch.result()
        runtime.telemetry.loaded(slot, trio.current_time() - started, fetched.error)
        return fetched

    async def _store(self, fetched: Fetched, epoch: int) -> None:
        if isinstance(fetched.error, ProviderError):
            raise fetched.error  # storage trouble that reached the loader is not its fault
        try:
            result = None if self.outdated else await self._commit(fetched, epoch)
        except ConcurrencyError:
            result = None
        except (StatesmanError, trio.ClosedResourceError):
            raise
        except Exception as refusal:  # of the timer's `due`
            await self._store(Fetched(None, fetched.at, error=refusal), epoch)
            return
        if isinstance(result, Head):
            self._note_stored(result, fetched)
        elif isinstance(result, Receipt):
            self.stored = result
        else:
            self.unstored, self.at = unstored(self.slot, fetched), fetched.at

    async def _commit(self, fetched: Fetched, epoch: int) -> object:
        assert self.base is not None
        expected = self.base.revision
        return await Store(self, writes.loaded, fetched, expected=expected, epoch=epoch).submit()

    def _note_stored(self, head: Head, fetched: Fetched) -> None:
        assert self.base is not None
        self.stored, self.at = head, max(fetched.at, head.record.written_at - _OBSERVED_WITHIN)
        self.slot.note_load(self.base, head, fetched)
        if self.holder is not None:
            self.holder.holds = False
