"""One load: it takes its turn, fixes its base, runs the loader and stores what that leaves."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable
from typing import TYPE_CHECKING

import trio

from .._ledger import claims
from .._ledger.receipts import Receipt
from .._model import writes
from .._model.errors import CommitUnknownError, ConcurrencyError, ProviderError, StatesmanError
from .._model.heads import Head
from .._model.records import describe
from .._model.times import backoff
from .._model.writes import Fetched
from .actor import Actor, Turn
from .fetching import Fetch
from .lease import Holder
from .slot import Slot
from .storing import Store, unstored
from .telemetry import log_failure
from .waiting import Place, closed_error
from .writing import Write

if TYPE_CHECKING:
    from .loading import Loads

current_load: contextvars.ContextVar[Load] = contextvars.ContextVar("current_load")
"""In a loader's task, the load that it runs for."""

_STORAGE_TROUBLE = ProviderError, CommitUnknownError
_LEASE_POLL = 0.025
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

    stored: Head | Receipt | None = None
    unstored: Head | None = None  # what it would have stored, had it not been overtaken
    at = 0  # the time at which its waiters observe it

    def __init__(self, loads: Loads) -> None:
        self.slot, self._loads = loads.slot, loads
        self.changed = trio.lowlevel.ParkingLot()
        self.waits_for: list[Slot] = []
        self.place = Place(self.slot.kind.limiter)

    @property
    def outdated(self) -> bool:
        return self.over or (
            self.base is not None and self.slot.head.revision != self.base.revision
        )

    @property
    def hit_storage_trouble(self) -> bool:
        return isinstance(self.error, _STORAGE_TROUBLE)

    async def watch(self, enough: Callable[[Load], bool]) -> None:
        """Wait until it ends, or until a new head is `enough`."""
        self.waiters += 1
        try:
            await self.changed.park()
            while not self.done and not enough(self):
                await self.changed.park()
        finally:
            self.waiters -= 1

    def serve(self, actor: Actor) -> None:
        self.served = True
        actor.runtime.spawn(self._run, f"{describe(self.slot.address)} load")

    def release(self) -> None:
        self.base = None  # its fault's traceback leads here, so each would keep the one before
        self.changed.unpark_all()
        self._loads.ended(self)

    async def _run(self) -> None:
        try:
            await self._load()
            self.finish()
        except StatesmanError as error:
            if isinstance(error, _STORAGE_TROUBLE) and not (self.waiters or self._loads.setbacks):
                what = f"Refreshing {describe(self.slot.address)} failed"
                log_failure(what, error, sensitive=self.slot.state.sensitive)
            self.fail(error)
        finally:
            self.fail(closed_error(self.slot.runtime.name))

    async def _load(self) -> None:
        slot, runtime = self.slot, self.slot.runtime
        if (setbacks := self._loads.setbacks) > 1:
            await trio.sleep(backoff(setbacks - 1, 0.001, 0.5))
        shares = slot.state.refresh.across_processes and runtime.ledger.provider.shared
        holder = Holder(runtime, claims.load_lease(slot.address)) if shares else None
        try:
            await self.place.take()
            if (epoch := await self._begin(holder)) is not None:
                async with holder.renewed() if holder else contextlib.nullcontext():
                    fetched = await self._fetch()
                await self._store(fetched, epoch, holder)
        finally:
            self.over = True
            if self.base is None:  # otherwise the loader's task has the place
                self.place.leave()
            if holder is not None:
                await holder.release()

    async def _begin(self, holder: Holder | None) -> int | None:
        """Fix the base on the true head, and return the epoch; or `None` if there is no need."""
        slot, runtime = self.slot, self.slot.runtime
        epoch_key = claims.epoch_key(*slot.address[:2])
        keys = [epoch_key, holder.lease.key] if holder else [epoch_key]
        while True:
            cells = (await runtime.checker.check_one(slot, keys)).cells
            slot.check_writable()
            if self.passed:
                self.passed = False
                await _Barrier(self._loads.actor).wait()
                continue
            if not self._needed():
                return None
            if holder is None or holder.holds:
                self.base = slot.head
                return claims.epoch(cells.get(epoch_key))
            if not await holder.take(cells.get(holder.lease.key)):
                await trio.sleep(_LEASE_POLL)

    def _needed(self) -> bool:
        head = self.slot.head
        if self.first is None:
            self.first = head.revision
        if self.private is not None:
            if self.private.expected is not None:
                writes.expect(head, self.private.expected)
            return self.waiters > 0
        return (self.forced and head.revision == self.first) or not head.fresh(
            self.slot.runtime.now()
        )

    async def _fetch(self) -> Fetched:
        slot, runtime = self.slot, self.slot.runtime
        fetch, started = Fetch(slot), trio.current_time()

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

    async def _store(self, fetched: Fetched, epoch: int, holder: Holder | None) -> None:
        if isinstance(fetched.error, ProviderError):
            raise fetched.error  # storage trouble that reached the loader is not its fault
        try:
            result = None if self.outdated else await Store(self, fetched, epoch, holder).submit()
        except ConcurrencyError:
            result = None
        except (StatesmanError, trio.ClosedResourceError):
            raise
        except Exception as refusal:  # of the timer's `due`
            await self._store(Fetched(None, fetched.at, error=refusal), epoch, holder)
            return
        if result is None:
            self.unstored, self.at = unstored(self.slot, fetched), fetched.at
            return
        self.stored = result
        if isinstance(result, Head):
            self.at = max(fetched.at, result.record.time - _OBSERVED_WITHIN)
            assert self.base is not None
            self.slot.note_load(self.base, result, fetched)
            if holder is not None:
                holder.holds = False
