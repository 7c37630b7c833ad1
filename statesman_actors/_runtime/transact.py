"""Transactions: the `tx` that a function sees, its records, and its replay.

A receipt keeps what the function was given. So a repeat runs the function on those same values
again, which yields the first result, whatever its type, and shows whether it is the same call.
If it reads a value that was erased, or a sensitive one since replaced, the result is `None`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from types import CoroutineType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import trio

from .._ledger import claims, receipts
from .._ledger.receipts import Receipt
from .._model import keys, writes
from .._model.declarations import reducer_for
from .._model.errors import StatesmanError
from .._model.heads import Head
from .._model.records import ERASED, Cell, Record, describe
from .._model.times import to_datetime
from .._model.values import Encoded
from . import acquiring
from .capture import Capture
from .slot import Slot
from .transactor import Spanning
from .waiting import for_each
from .writing import NeedsLoad, key_reused, may_build_on, no_foreign_load, replayed

if TYPE_CHECKING:
    from .flight import Flight
    from .handle import Handle
    from .runtime import Runtime

T = TypeVar("T")

_LOADS_ON_DEMAND = 3


class _Unloaded(BaseException):
    """Stops a function that asks for a value which is not at hand."""


class _Gone(Head):
    """In a replay, a record whose value is kept nowhere."""

    __slots__ = ()

    def take(self) -> Any:
        raise _Unloaded


class Transaction:
    """What a transaction's function reads and writes through. It sees its own writes."""

    __slots__ = ("_bases", "_now", "_read", "_unloaded", "_usable", "_written")

    def __init__(self, bases: dict[Slot, Head], now: int, usable: Callable[[Slot], bool]) -> None:
        self._bases, self._now, self._usable = bases, now, usable
        self._read: set[Slot] = set()
        self._written: dict[Slot, tuple[Encoded, writes.Step]] = {}
        self._unloaded: Slot | None = None

    @property
    def now(self) -> datetime:
        return to_datetime(self._now)

    def get(self, handle: Handle[T]) -> T:
        """The value that `update` would start from."""
        slot, value = self._listed(handle), None
        if slot in self._written:
            value = slot.values.copy(self._written[slot][0])
        elif slot.state.loader is not None and not self._usable(slot):
            self._unloaded = slot
            raise _Unloaded
        else:
            self._read.add(slot)
            value = writes.value_of(self._bases[slot])
        return value  # type: ignore[no-any-return]

    def set(self, handle: Handle[T], value: T) -> None:
        slot = self._listed(handle)
        from_loaded = slot.state.loader is not None and slot in self._read
        step = writes.derive if from_loaded else writes.set_
        self._written[slot] = slot.values.encode(value, slot.address), step

    def dispatch(self, handle: Handle[T], command: object) -> T:
        """Run the command's reducer, and return the new value."""
        slot = self._listed(handle)
        value: T = reducer_for(slot.state, command)(self.get(handle), command)
        step = writes.derive if slot in self._read else writes.set_
        self._written[slot] = slot.values.encode(value, slot.address), step
        return value

    def _listed(self, handle: Handle[Any]) -> Slot:
        slot = getattr(handle, "_slot", None)
        if not isinstance(slot, Slot) or slot not in self._bases:
            raise ValueError(f"{handle!r} is not in this transaction: list it in root.transact")
        return slot

    def _run(self, function: Callable[[Transaction], Any]) -> tuple[Any, dict[Slot, Head]]:
        """The function's result, and the next head of each partition that it wrote."""
        bases = self._bases
        try:
            result = function(self)
        finally:
            self._bases = {}
            if self._unloaded is not None:  # even if the function swallowed it
                raise _Unloaded
        if type(result) is CoroutineType:
            result.close()
            raise TypeError("a transaction's function returned a coroutine: make it a plain def")
        written = self._written.items()
        return result, {
            slot: step(bases[slot], value, self._now) for slot, (value, step) in written
        }


class _Committed(NamedTuple):
    result: Any
    heads: dict[Slot, Head]
    flight: Flight
    count: int  # type: ignore[assignment]  # of the flight's records, up to this one's last


class _Call:
    """One call of `transact`, over all of its trips."""

    def __init__(
        self,
        slots: Sequence[Slot],
        function: Callable[[Transaction], Any],
        metadata: str | None,
        key: str | None,
    ) -> None:
        self.slots, self.function, self.metadata, self.key = slots, function, metadata, key
        self.acquired: dict[Slot, Head | None] = {}
        self._patience: dict[Slot, acquiring.Patience] = {}
        self.taken: dict[Slot, Receipt] = {}  # where another write has used the key
        if key is not None:
            listed = sorted(keys.hashed(*slot.address) for slot in slots)
            self.fingerprint = keys.hashed(key, "transact", *listed)

    async def acquire(self, needed: NeedsLoad) -> None:
        """Load what the function asked for. If it keeps asking, load all that it lists at once."""
        await self._acquire(needed)
        if len(self._patience) == _LOADS_ON_DEMAND:
            rest = [s for s in self.slots if s.state.loader is not None and s not in self._patience]
            await for_each(rest, self._try_to_acquire)

    async def _acquire(self, needed: NeedsLoad) -> None:
        patience = self._patience.setdefault(needed.slot, acquiring.Patience(needed.slot))
        self.acquired[needed.slot] = await acquiring.satisfy(needed, patience)
        patience.overtaken += 1

    async def _try_to_acquire(self, slot: Slot) -> None:
        with contextlib.suppress(StatesmanError):  # it matters only if the function reads it
            await self._acquire(NeedsLoad(slot))

    def receipt_key(self, slot: Slot, *, written: bool) -> str:
        """A partition that is only read keeps the key free for other writes."""
        assert self.key is not None
        return receipts.key_for(slot.address, self.key, *(() if written else (self.fingerprint,)))


class _Trip(Spanning):
    def __init__(self, call: _Call) -> None:
        self.slots, self._call = call.slots, call

    def subject(self) -> str:
        return ", ".join(describe(slot.address) for slot in self.slots[:5])

    def rebuffed(self, key: str, found: Cell | None) -> Receipt | NeedsLoad:
        for slot in self.slots:
            if slot.kind.edits_heed_leases and key == claims.load_lease(slot.address):
                return NeedsLoad(slot, elsewhere=True)
        assert found is not None
        return receipts.from_cell(found)

    def join(self, flight: Flight, now: int) -> Any:
        call = self._call
        if call.key is not None and (earlier := self._earlier(flight)) is not None:
            return earlier
        bases = {slot: flight.heads[slot] for slot in self.slots}
        tx = Transaction(bases, now, lambda s: may_build_on(s, bases[s], call.acquired.get(s), now))
        try:
            result, written = tx._run(call.function)
        except _Unloaded:
            assert tx._unloaded is not None
            return self.bounce(NeedsLoad(tx._unloaded))
        finally:
            for slot in tx._read if tx._unloaded is None else ():
                if slot.kind.edits_heed_leases:
                    flight.require(self, no_foreign_load(slot))
        for slot in written.keys() & call.taken.keys():
            raise key_reused(slot, call.taken[slot])
        changed = [(slot, head) for slot, head in written.items() if head is not bases[slot]]
        for index, (slot, head) in enumerate(changed, 1):
            head.record.rest = len(changed) - index
            flight.append(self, slot, head, call.metadata)
        if call.key is not None and written:
            self._issue(flight, bases, written, now)
        return _Committed(result, bases | written, flight, len(flight.records))

    def _earlier(self, flight: Flight) -> Receipt | None:
        for slot in self.slots:
            if slot not in self._call.taken:
                key = self._call.receipt_key(slot, written=True)
                if (earlier := flight.earlier_receipt(self, key)) is not None:
                    return earlier
        return None

    def _issue(
        self, flight: Flight, bases: Mapping[Slot, Head], written: Mapping[Slot, Head], now: int
    ) -> None:
        call = self._call
        for slot, base in bases.items():
            key = call.receipt_key(slot, written=slot in written)
            expires = now + slot.runtime.settings.idempotency_window
            records = written.get(slot, base).record, base.record if slot in written else None
            flight.issue(
                Receipt(key, expires, call.fingerprint, *records, now, slot.state.sensitive)
            )


@trio.lowlevel.enable_ki_protection
async def transact(
    runtime: Runtime,
    slots: Sequence[Slot],
    function: Callable[[Transaction], T],
    metadata: str | None,
    key: str | None,
) -> Capture[T]:
    call = _Call(slots, function, metadata, key)
    while True:
        runtime.check_open()
        if runtime.ledger.provider.read_only:
            raise runtime.ledger.refusal()
        trip = _Trip(call)
        runtime.transactor.add(trip)
        outcome = await trip.wait()
        if isinstance(outcome, _Committed):
            now = outcome.flight.now
            snapshots = {slot: head.observe(now) for slot, head in outcome.heads.items()}
            return Capture(snapshots, outcome.flight.position_after(outcome.count), outcome.result)
        if key is not None and (first := await _replay(runtime, call)) is not None:
            return first
        if isinstance(outcome, NeedsLoad):
            await call.acquire(outcome)


async def _replay(runtime: Runtime, call: _Call) -> Capture[Any] | None:
    """The first call's capture, if there was one. Notes where other writes have used the key."""
    wanted = {call.receipt_key(s, written=w): s for s in call.slots for w in (False, True)}
    cells = (await runtime.checker.check(call.slots, keys=list(wanted))).cells
    own: dict[Slot, Receipt] = {}
    call.taken = {}
    for key, slot in wanted.items():
        if receipts.live(cells.get(key), runtime.now()):
            receipt = receipts.from_cell(cells[key])
            (own if receipt.fingerprint == call.fingerprint else call.taken)[slot] = receipt
    if len(own) < len(call.slots):
        return None
    result = _run_again(call, own)
    position = max(receipt.after.commit_end for receipt in own.values())
    return Capture({s: replayed(s, own[s]) for s in call.slots}, position, result, replayed=True)


def _run_again(call: _Call, own: dict[Slot, Receipt]) -> Any:
    bases = {s: _recalled(s, r, r.before or r.after) for s, r in own.items()}
    first = {s: _recalled(s, r, r.after) for s, r in own.items() if r.before is not None}
    slot = next(iter(first))
    try:
        result, written = Transaction(bases, own[slot].now, lambda _: True)._run(call.function)
    except _Unloaded:
        return None
    except Exception as refusal:
        raise key_reused(slot, own[slot]) from refusal
    if written.keys() != first.keys() or not all(
        isinstance(first[s], _Gone) or writes.holds(first[s], head) for s, head in written.items()
    ):
        raise key_reused(slot, own[slot])
    return result


def _recalled(slot: Slot, receipt: Receipt, record: Record) -> Head:
    """A record of the receipt, with its value if that can still be had."""
    if not receipt.withheld or not (record.size or record.operation == ERASED):
        return Head(slot.values, record)
    if slot.head.revision == record.revision:
        return Head(slot.values, slot.head.record)
    return _Gone(slot.values, record)
