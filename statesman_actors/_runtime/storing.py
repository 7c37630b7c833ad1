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
from .lease import Holder
from .slot import Slot
from .writing import Write

if TYPE_CHECKING:
    from .flight import Flight
    from .load import Load


class Store(Write):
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
