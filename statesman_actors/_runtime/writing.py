"""A write to one partition, from the caller's side: mailbox, fresh base, idempotency."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import msgspec
import trio

from .._ledger import claims, receipts
from .._ledger.commit import Condition
from .._ledger.receipts import Receipt
from .._model import keys, writes
from .._model.codec import digest
from .._model.errors import IdempotencyMismatchError
from .._model.heads import Head
from .._model.records import Cell, Status, describe
from .._model.snapshots import Snapshot
from .._model.values import MISSING
from .request import Request
from .slot import Slot

if TYPE_CHECKING:
    from .actor import Actor
    from .flight import Flight


_VERBS: dict[writes.Step, str] = {
    writes.set_: "set_",
    writes.update: "update",
    writes.dispatch: "dispatch",
    writes.invalidate: "invalidate",
    writes.clear: "clear",
    writes.loaded: "loaded",
}
"""What a receipt's fingerprint calls each kind of write. These are part of the storage format."""


class NeedsLoad:
    """The result of a write that may not start from the head that it found.

    With `elsewhere`, another process holds the lease on a load that cannot be repeated.
    """

    def __init__(self, slot: Slot, *, elsewhere: bool = False) -> None:
        self.slot, self.elsewhere = slot, elsewhere


def no_foreign_load(slot: Slot) -> Condition:
    """The guard of an edit that has to wait for a load. `may_build_on` covers this root's own."""
    own = None if slot.loads is None else slot.loads.turns[0].holder
    return Condition(
        claims.load_lease(slot.address),
        lambda found: found is None or (own is not None and own.lease.held(found)),
    )


def may_build_on(slot: Slot, base: Head, acquired: Head | None, now: int) -> bool:
    """On a state with a loader: the base is fresh, or comes from the load just waited for."""
    waited = acquired is not None
    usable = base.fresh(now) or (
        acquired is not None and base.ready and base.until == acquired.until
    )
    return usable and (slot.loads is None or slot.loads.lets_pass(waited=waited))


class Write(Request):
    expected: int | None = None
    metadata: str | None = None
    receipt_key: str | None = None
    fingerprint = ""
    needs_fresh = heeds_lease = False
    acquired: Head | None = None
    _actor: Actor

    def __init__(self, slot: Slot, step: writes.Step, argument: Any) -> None:
        self.slot, self.step, self.argument = slot, step, argument

    def remember(self, key: str) -> None:
        """Make it idempotent under `key`."""
        self.receipt_key = receipts.key_for(self.slot.address, key)
        self.fingerprint = keys.hashed(key, _VERBS[self.step], _content(self.step, self.argument))

    @property
    def may_wait(self) -> bool:
        """Whether it may come back with `NeedsLoad`."""
        return self.needs_fresh or self.heeds_lease

    def again(self, acquired: Head | None) -> Write:
        retry = Write(self.slot, self.step, self.argument)
        retry.expected, retry.metadata = self.expected, self.metadata
        retry.receipt_key, retry.fingerprint = self.receipt_key, self.fingerprint
        retry.needs_fresh, retry.heeds_lease = self.needs_fresh, self.heeds_lease
        retry.acquired = acquired
        return retry

    @trio.lowlevel.enable_ki_protection
    async def submit(self) -> Any:
        """Through the mailbox to storage, and back with a head, a receipt or `NeedsLoad`."""
        if not self.try_send():
            self._actor = self.slot.runtime.directory.enter(self.slot)
            await self._actor.admit()
            self._actor.send(self)
        return await self.wait()

    def try_send(self) -> bool:
        """Send it unless the mailbox is full."""
        slot = self.slot
        runtime = slot.runtime
        if runtime.closed or runtime.ledger.provider.read_only:
            runtime.check_open()
            raise runtime.ledger.refusal()._about(self.subject())
        if slot.actor is not None and slot.actor.pending >= runtime.settings.mailbox_size:
            return False
        self._actor = actor = runtime.directory.enter(slot)
        actor.pending += 1
        actor.send(self)
        return True

    def subject(self) -> str:
        return describe(self.slot.address)

    def release(self) -> None:
        self._actor.vacate()

    def withdrawn(self) -> None:
        self._actor.shed()

    def join(self, flight: Flight, now: int) -> Any:
        slot, key = self.slot, self.receipt_key
        base = flight.heads[slot]
        if key is not None and (earlier := flight.earlier_receipt(self, key)) is not None:
            return earlier
        if self.expected is not None:
            writes.expect(base, self.expected)
        if self.needs_fresh and not may_build_on(slot, base, self.acquired, now):
            return self.bounce(NeedsLoad(slot))
        if self.heeds_lease:
            flight.require(self, no_foreign_load(slot))
        head = self.step(base, self.argument, now)
        if head.revision != base.revision:
            flight.append(self, slot, head, self.metadata)
        if key is not None and head.record.error is None:
            expires = now + slot.runtime.settings.idempotency_window
            withheld = slot.state.sensitive
            flight.issue(Receipt(key, expires, self.fingerprint, head.record, withheld=withheld))
        return head

    def rebuffed(self, key: str, found: Cell | None) -> Any:
        if key != self.receipt_key:
            return NeedsLoad(self.slot, elsewhere=True)
        assert found is not None
        return receipts.from_cell(found)

    async def stored_receipt(self) -> Receipt | None:
        """Asked before a load, so that a repeat needs no answer from the source."""
        if self.receipt_key is None:
            return None
        runtime = self.slot.runtime
        sight = await runtime.checker.check_one(self.slot, [self.receipt_key])
        found = sight.cells.get(self.receipt_key)
        return receipts.if_live(found, runtime.now())

    def snapshot(self, result: Head | Receipt) -> Snapshot[Any]:
        if isinstance(result, Head):
            return result.stored()
        if result.fingerprint not in (self.fingerprint, ""):  # erasing blanks it
            raise key_reused(self.slot, result)
        return replayed(self.slot, result)


class Erase(Write):
    def join(self, flight: Flight, now: int) -> Any:
        head = super().join(flight, now)
        flight.erased, flight.full = [self.slot.address], True
        return head


def key_reused(slot: Slot, receipt: Receipt) -> IdempotencyMismatchError:
    return IdempotencyMismatchError(
        f"{describe(slot.address)}: this idempotency key was used for another write, at revision "
        f"{receipt.after.revision}. Give each distinct write its own key."
    )


def replayed(slot: Slot, receipt: Receipt) -> Snapshot[Any]:
    """The first call's snapshot. A sensitive value is there only while it is still the head."""
    record = receipt.after
    if record.size and record.value is None:
        if slot.head.revision != record.revision:
            until = Head(slot.values, record).until
            return Snapshot(record, Status.READY, MISSING, until, True, replayed=True)
        record = slot.head.record
    return Head(slot.values, record).show(record.status, replayed=True)


def _content(step: writes.Step, argument: Any) -> str:
    """What tells one write from another of its kind. Functions cannot be compared."""
    if step is writes.set_:
        return msgspec.json.encode(msgspec.json.decode(argument[0]), order="sorted").decode()
    return digest(argument[1]) if step is writes.dispatch else ""
