"""Loads: one at a time per partition, owned by its actor, stored only if nothing overtook them."""

from __future__ import annotations

import contextlib
import contextvars
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from .._ledger import claims
from .._ledger.commit import Condition
from .._ledger.receipts import Receipt
from .._model import writes
from .._model.errors import CommitUnknownError, ConcurrencyError, ProviderError, StatesmanError
from .._model.heads import Head
from .._model.records import Cell, describe
from .._model.times import backoff, micros
from .._model.writes import Fetched
from .actor import Actor, Turn
from .fetching import LoadContext, fetch
from .lease import Holder
from .slot import Outage, Slot
from .telemetry import log_failure
from .waiting import closed_error
from .writing import Write

if TYPE_CHECKING:
    from .flight import Flight
    from .runtime import Runtime

current_load: contextvars.ContextVar[Load] = contextvars.ContextVar("current_load")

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
    urgent = False  # a loader waits for it, so it must not queue behind other loads
    private: Write | None = None  # a refresh with terms of its own, which shares nothing
    metadata: str | None = None
    served = over = False  # its turn has come; it has no more to offer a new waiter
    passed = False  # a write that had waited for the load before has gone ahead of it
    first: int | None = None  # the head's revision when its turn came
    base: Head | None = None  # the head when the loader started

    stored: Head | Receipt | None = None
    unstored: Head | None = None  # what it would have stored, had it not been overtaken
    hit_storage_trouble = False
    at = 0  # the time at which its waiters observe it

    def __init__(self, loads: Loads) -> None:
        self.slot, self._loads = loads.slot, loads
        self.changed = trio.lowlevel.ParkingLot()
        self.waits_for: list[Slot] = []
        self._queueing: trio.CancelScope | None = None

    @property
    def outdated(self) -> bool:
        return self.over or (
            self.base is not None and self.slot.head.revision != self.base.revision
        )

    async def watch(self, enough: Callable[[Load], bool]) -> None:
        """Wait until it ends, or until a new head is `enough`."""
        self.waiters += 1
        try:
            await self.changed.park()
            while not self.done and not enough(self):
                await self.changed.park()
        finally:
            self.waiters -= 1

    def urge(self) -> None:
        self.urgent = True
        if self._queueing is not None:
            self._queueing.cancel()

    def serve(self, actor: Actor) -> None:
        self.served = True
        actor.runtime.spawn(self._run, f"{describe(self.slot.address)} load")

    def release(self) -> None:
        self.changed.unpark_all()
        self._loads.ended(self)

    async def _run(self) -> None:
        current_load.set(self)
        try:
            await self._load()
            self.finish()
        except StatesmanError as error:
            self.hit_storage_trouble = isinstance(error, ProviderError | CommitUnknownError)
            if self.hit_storage_trouble and not self.waiters and not self._loads.setbacks:
                what = f"Refreshing {describe(self.slot.address)} failed"
                log_failure(what, error, sensitive=False)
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
            await self._queue()
            try:
                epoch = await self._begin(holder)
                if epoch is None:
                    return
                async with holder.renewed() if holder else contextlib.nullcontext():
                    fetched = await self._fetch()
            finally:
                self._leave_queue()
            await self._store(fetched, epoch, holder)
        finally:
            self.over = True
            if holder is not None:
                await holder.release()

    async def _queue(self) -> None:
        limiter = self.slot.kind.limiter
        if limiter is not None and not self.urgent:
            with trio.CancelScope() as self._queueing:
                await limiter.acquire()

    def _leave_queue(self) -> None:
        limiter = self.slot.kind.limiter
        if limiter is not None and self._queueing and not self._queueing.cancelled_caught:
            limiter.release()

    async def _begin(self, holder: Holder | None) -> int | None:
        """Fix the base on the true head, and return the epoch; or `None` if there is no need."""
        slot, runtime = self.slot, self.slot.runtime
        epoch_key = claims.epoch_key(*slot.address[:2])
        keys = [epoch_key, holder.lease.key] if holder else [epoch_key]
        while True:
            cells = (await runtime.checker.check_one(slot, keys)).cells
            if not runtime.ledger.writable:
                raise runtime.ledger.refusal()._about(describe(slot.address))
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
        previous = slot.head.observe(runtime.now(), last_known=True)
        context = LoadContext(slot.address[2], previous, runtime.settings.deps, runtime.root)
        started = trio.current_time()
        fetched = await fetch(slot, context)
        runtime.telemetry.loaded(slot, trio.current_time() - started, fetched.error)
        return fetched

    async def _store(self, fetched: Fetched, epoch: int, holder: Holder | None) -> None:
        if isinstance(fetched.error, ProviderError):
            raise fetched.error  # storage trouble that reached the loader is not its fault
        try:
            result = None if self.outdated else await _Store(self, fetched, epoch, holder).submit()
        except ConcurrencyError:
            result = None
        except (StatesmanError, trio.ClosedResourceError):
            raise
        except Exception as refusal:  # of the timer's `due`
            await self._store(Fetched(None, fetched.at, error=refusal), epoch, holder)
            return
        if result is None:
            self.unstored, self.at = _unstored(self.slot, fetched), fetched.at
            return
        self.stored = result
        if isinstance(result, Head):
            self.at = max(fetched.at, result.record.time - _OBSERVED_WITHIN)
            self._count(result, fetched)
            if holder is not None:
                holder.holds = False

    def _count(self, head: Head, fetched: Fetched) -> None:
        slot, policy = self.slot, self.slot.state.refresh
        before, slot.outage = slot.outage, None
        if fetched.error is None:
            return
        assert self.base is not None
        if before is None or self.base.record.error is None:
            before = Outage(0, 0, fetched.at, 0, "")
        failures = before.failures + 1
        retry_at = fetched.at + micros(backoff(failures, policy.backoff, policy.max_backoff))
        name = type(fetched.error).__name__
        slot.outage = Outage(head.revision, failures, before.since, retry_at, name)
        slot.runtime.telemetry.fault(slot, fetched.error, failures)


def _unstored(slot: Slot, fetched: Fetched) -> Head:
    """An overtaken load's result, in the place of the head that it did not replace."""
    head = slot.head
    record = msgspec.structs.replace(head.record, flags=0, error=None, fresh_until=fetched.at)
    if fetched.encoded is None:
        record.flags = head.record.flags
        failed = writes.loaded(Head(slot.values, record), fetched, fetched.at)
        failed.record.revision = failed.revision = head.revision
        return failed
    record.value, record.size, _ = fetched.encoded
    record.version = slot.state.version
    return Head(slot.values, record)


class _Store(Write):
    """A finished load is a write, guarded by its base, its epoch and its lease."""

    def __init__(self, load: Load, fetched: Fetched, epoch: int, holder: Holder | None) -> None:
        super().__init__(load.slot, writes.loaded, fetched)
        assert load.base is not None
        self.expected, self.metadata = load.base.revision, load.metadata
        self._epoch, self._holder = epoch, holder
        if load.private is not None:
            self.receipt_key, self.fingerprint = load.private.receipt_key, load.private.fingerprint

    def try_send(self) -> bool:
        """A full mailbox does not keep it out: those in it may be waiting for this."""
        self.slot.runtime.check_open()
        self._actor = self.slot.runtime.directory.enter(self.slot)
        self._actor.send(self)
        return True

    def release(self) -> None:
        self.slot.runtime.directory.leave(self._actor, used=False)

    def join(self, flight: Flight, now: int) -> Any:
        root, path, partition = self.slot.address
        key = claims.epoch_key(root, path)
        flight.require(
            self, Condition(key, lambda found: claims.spared(found, self._epoch, partition))
        )
        result = super().join(flight, now)
        if self._holder is not None:
            flight.require(self, self._holder.held)
            flight.put(self._holder.lease.release())
        return result

    def rebuffed(self, found: Cell | None) -> Any:
        return super().rebuffed(found) if found and found.key == self.receipt_key else None


class Loads:
    """A partition's loads, in turn. The first is the one in the mailbox or running."""

    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        self.turns: deque[Load] = deque()
        self.setbacks = 0  # loads in a row that had to run again
        self.actor = slot.runtime.directory.enter(slot)

    @property
    def under_way(self) -> bool:
        """A load has its turn, and its result may yet be stored."""
        return self.turns[0].served and not self.turns[0].outdated

    def lets_pass(self, *, waited: bool) -> bool:
        """Whether a write that builds on the loaded value may go now.

        One that has waited may, until the next loader starts, so refreshes cannot starve it.
        """
        load = self.turns[0]
        if self.under_way:
            if not waited or load.base is not None:
                return False
            load.passed = True
        return True

    def shared(self) -> Load:
        for load in self.turns:
            if load.private is None and not load.outdated:
                return load
        return self.add()

    def add(self) -> Load:
        load = Load(self)
        self.turns.append(load)
        if len(self.turns) == 1:
            self.actor.send(load)
        return load

    def notice(self) -> None:
        """A new head: if it is fresh, those who wait may not need to any more."""
        if self.slot.head.ready:
            for load in self.turns:
                if load.changed:
                    load.changed.unpark_all()

    def ended(self, load: Load) -> None:
        slot, runtime = self.slot, self.slot.runtime
        self.turns.remove(load)
        if load.unstored is not None:
            again = load.insistent or (load.waiters > 0 and load.private is None)
        else:  # a watcher would not ask again
            again = load.insistent and slot.audience is not None and load.hit_storage_trouble
        self.setbacks = self.setbacks + 1 if again else 0
        if runtime.closed and self.turns:
            self.turns[0].fail(closed_error(runtime.name))
            return
        if self.turns:
            self.actor.send(self.turns[0])
        if again and not runtime.closed:
            self.shared().insistent |= load.insistent
        if not self.turns:
            slot.loads = None
            runtime.loader.forget(self)
            runtime.directory.leave(self.actor, used=not load.periodic)


class Loader:
    """The loads of a root."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.busy: set[Loads] = set()
        self._quiet = trio.lowlevel.ParkingLot()

    async def until_quiet(self) -> None:
        while self.busy:
            await self._quiet.park()

    def forget(self, loads: Loads) -> None:
        self.busy.remove(loads)
        if not self.busy:
            self._quiet.unpark_all()

    def loads(self, slot: Slot) -> Loads:
        self._runtime.check_open()
        if slot.loads is None:
            slot.loads = Loads(slot)
            self.busy.add(slot.loads)
        return slot.loads

    def in_background(self, slot: Slot, *, insistent: bool = False, periodic: bool = False) -> None:
        if slot.can_load and not self._runtime.closed:
            load = self.loads(slot).shared()
            load.insistent |= insistent
            if periodic and load.first is None:
                load.forced = load.periodic = True
