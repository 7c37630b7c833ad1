"""A finished load as a write. Besides its base, its state's epoch and its lease guard it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..._ledger import claims, receipts
from ..._ledger.commit import Condition
from ..._model import writes
from ..._model.indexing import Indexer
from ..._model.records import Cell
from ..actors.directory import Directory
from ..commits.proposal import Proposal
from ..writes.lease import Holder
from ..writes.write import Terms, Write
from .load import Load

OnDone = Callable[["LoadWrite"], object]


class Spared(Condition):
    """No group invalidation or deletion since the load began has matched its partition."""

    __slots__ = ("_deletions_only", "_name", "_revision", "_rows")

    def __init__(self, load: Load, *, deletions_only: bool = False) -> None:
        seen = load.epoch
        assert seen is not None
        assert load.base is not None
        self.key, self.likely = seen.key, seen if seen.value else None
        self._name, self._deletions_only = load.partition.address[2], deletions_only
        self._revision = load.base.revision
        self._rows: claims.Rows = {}

    def spare_other_tags(self, rows: claims.Rows) -> None:
        self._rows = rows

    def holds(self, found: Cell | None) -> bool:
        if found == self.likely:
            return True
        now, then = claims.epoch(found), claims.epoch(self.likely)
        if not self._deletions_only:
            return claims.spared(now, then, self._name, self._revision, self._rows)
        complete = not claims.has_overflowed(now, then)
        return complete and claims.undeleted(now, then, self._name, self._revision)


class LoadWrite(Write):
    """If a guard on a cell fails, its result is that cell's key, or the receipt that it holds."""

    __slots__ = ("_holder", "_load", "_on_done", "_spared")

    def __init__(
        self,
        load: Load,
        rule: writes.Rule,
        argument: object,
        terms: Terms,
        spared: Spared,
        holder: Holder | None,
    ) -> None:
        Write.__init__(self, load.partition, rule, argument, terms)
        self._load, self._spared, self._holder = load, spared, holder

    def send(self, directory: Directory, on_done: OnDone | None = None) -> None:
        """It ignores the mailbox's bound, since the writes that fill it may wait for this load."""
        self._directory, self._mailbox = directory, directory.enter(self.partition)
        self._on_done = on_done
        directory.deliver(self.partition, self)

    def release(self) -> None:
        self._directory.leave(self.partition, used=False)
        if self._on_done is not None:
            self._on_done(self)

    def propose(self, proposal: Proposal) -> Any:
        base = proposal.base(self.partition)
        fault = self._rule is writes.loaded and self._argument.encoded is None
        if self._load.overtaken_by(base, self._holder is not None, fault=fault):
            raise writes.mismatch(base, base.revision - 1)
        proposal.require(self._spared, self.unmet)
        result = super().propose(proposal)
        if base.values.state._indexes:
            records = base.record, proposal.heads[self.partition].record
            self._spared.spare_other_tags(Indexer(base.values).rows_of_either(*records))
        if self._holder is not None:
            proposal.require(self._holder.held, self.unmet)
            proposal.put(self._holder.lease.release())
        return result

    def result_if_unmet(self, key: str, found: Cell | None) -> Any:
        return super().result_if_unmet(key, found) if receipts.is_receipt(key) else key
