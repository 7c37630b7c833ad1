"""What becomes of a load's result: a guarded write or, if overtaken, a head that is only shown."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import msgspec

from .._ledger import claims
from .._ledger.commit import Condition
from .._model import writes
from .._model.heads import Head
from .._model.records import Cell
from .._model.writes import Fetched
from .slot import Slot
from .writing import Write

if TYPE_CHECKING:
    from .flight import Flight
    from .load import Load


class Store(Write):
    """A finished load is a write, guarded by its base, its epoch and its lease.

    If a guard on a cell fails, the result is that cell's key, or the receipt that it holds.
    """

    def __init__(
        self,
        load: Load,
        step: writes.Step,
        argument: object,
        *,
        expected: int | None = None,
        epoch: int | None,
        keyed: bool = True,
    ) -> None:
        super().__init__(load.slot, step, argument)
        self.expected, self.metadata = expected, load.metadata
        self._epoch, self._holder = epoch, load.holder
        if keyed and load.private is not None:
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
        (root, path, partition), epoch = self.slot.address, self._epoch
        if epoch is not None:
            key = claims.epoch_key(root, path)
            flight.require(self, Condition(key, lambda cell: claims.spared(cell, epoch, partition)))
        result = super().join(flight, now)
        if self._holder is not None:
            flight.require(self, self._holder.held)
            flight.put(self._holder.lease.release())
        return result

    def rebuffed(self, key: str, found: Cell | None) -> Any:
        return super().rebuffed(key, found) if key == self.receipt_key else key


def unstored(slot: Slot, fetched: Fetched) -> Head:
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
