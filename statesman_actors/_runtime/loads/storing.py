"""A finished load as a write. Besides its base, its state's epoch and its lease guard it."""

from __future__ import annotations

from typing import Any

from ..._ledger import claims, receipts
from ..._ledger.commit import Condition
from ..._model import writes
from ..._model.records import Cell
from ..actors.directory import Directory
from ..commits.proposal import Proposal
from ..writes.lease import Holder
from ..writes.write import Terms, Write
from .load import Load


class _Spared(Condition):
    """No group invalidation since the epoch's cell was seen has matched the partition."""

    __slots__ = ("_name",)

    def __init__(self, seen: Cell, name: str) -> None:
        self.key, self.likely, self._name = seen.key, seen if seen.value else None, name

    def holds(self, found: Cell | None) -> bool:
        return found == self.likely or claims.spared(found, claims.epoch(self.likely), self._name)


class LoadWrite(Write):
    """If a guard on a cell fails, its result is that cell's key, or the receipt that it holds."""

    __slots__ = ("_epoch", "_holder", "_load")

    def __init__(
        self,
        load: Load,
        rule: writes.Rule,
        argument: object,
        terms: Terms,
        epoch: Cell | None,
        holder: Holder | None,
    ) -> None:
        Write.__init__(self, load.partition, rule, argument, terms)
        self._load, self._epoch, self._holder = load, epoch, holder

    def try_send(self, directory: Directory) -> bool:
        """It ignores the mailbox's bound, since the writes that fill it may wait for this load."""
        self._directory, self._mailbox = directory, directory.enter(self.partition)
        self._mailbox.send(self)
        return True

    def release(self) -> None:
        self._directory.leave(self.partition, used=False)

    def propose(self, proposal: Proposal) -> Any:
        if self._load.overtaken_by(base := proposal.base(self.partition)):
            raise writes.mismatch(base, base.revision - 1)
        if self._epoch is not None:
            proposal.require(_Spared(self._epoch, self.partition.address[2]), self.unmet)
        result = super().propose(proposal)
        if self._holder is not None:
            proposal.require(self._holder.held, self.unmet)
            proposal.put(self._holder.lease.release())
        return result

    def result_if_unmet(self, key: str, found: Cell | None) -> Any:
        return super().result_if_unmet(key, found) if receipts.is_receipt(key) else key
