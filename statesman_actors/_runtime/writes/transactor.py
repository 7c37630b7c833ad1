"""A transaction from the caller's side: its attempts, the loads between them, and its replay."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from ..._ledger import receipts
from ..._ledger.receipts import Receipt
from ..._model.errors import StatesmanError
from ..._model.heads import Head
from ..._model.records import Cell, describe
from ..commits.proposal import Proposal
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..partition import Partition
from ..storage import Storage
from ..waiting import for_each, protected
from .capture import Capture
from .edits import Edit, NeedsLoad, NewEdit
from .groups import Groups, Spanning
from .idempotency import IdempotencyKey, key_reused
from .outbox import Outbox
from .replay import replay
from .transaction import NotAtHand, Transaction

T = TypeVar("T")

_LOADS_ON_DEMAND = 3


class _Call(NamedTuple):
    """One call of `transact`, over all of its attempts."""

    function: Callable[[Transaction], Any]
    metadata: str | None
    key: IdempotencyKey | None
    edits: dict[Partition, Edit]  # for the partitions whose loads it may have to wait for
    taken: dict[Partition, Receipt]  # where another write has used the key
    cause: str | None  # the caller's span


class _Outcome(NamedTuple):
    result: Any
    heads: dict[Partition, Head]
    proposal: Proposal
    records: int  # of the proposal, up to this transaction's last


class _TransactionRequest(Spanning):
    """Its result is an `_Outcome`, `NeedsLoad`, or `None` if a receipt is in its way."""

    __slots__ = ("_call", "_groups", "_outbox")

    def __init__(
        self, partitions: Sequence[Partition], call: _Call, groups: Groups, outbox: Outbox
    ) -> None:
        Spanning.__init__(self, partitions)
        self._call, self._groups, self._outbox = call, groups, outbox

    def subject(self) -> str:
        return ", ".join(describe(partition.address) for partition in self.partitions[:5])

    def withdrawn(self) -> None:
        self._groups.count_withdrawal()

    def result_if_unmet(self, key: str, found: Cell | None) -> None:
        return None

    def propose(self, proposal: Proposal) -> Any:
        function, metadata, key, edits, taken, cause = self._call
        if key:
            for partition in self.partitions:
                if partition not in taken and key.claim(proposal, partition, self.unmet):
                    return None
        bases = {partition: proposal.base(partition) for partition in self.partitions}
        now = proposal.now
        tx = Transaction(
            bases, now, lambda p: p not in edits or edits[p].may_start_from(bases[p], now)
        )
        try:
            result, written = tx._run(function)
        except NotAtHand as missing:
            needed = NeedsLoad(missing.partition)
            return needed if key else self.answer(needed)  # the commit may find a receipt
        finally:
            if edits and not self.done:
                self._guard_edits(proposal, [p for p in edits if p in tx._read])
        for partition in written.keys() & taken.keys():
            raise key_reused(taken[partition])
        entries = [
            entry
            for p, step in tx._steps
            for entry in self._outbox.of_step(p, step, written[p].revision, now, cause)
        ]
        if entries:
            proposal.enqueue(entries)
        changed = [(p, head) for p, head in written.items() if head is not bases[p]]
        for index, (partition, head) in enumerate(changed, 1):
            head.record.label(metadata, rest=len(changed) - index)
            proposal.append(partition, head)
        if tx._deleted:
            proposal.erase(*tx._deleted)
            proposal.stop_loads(*(p for p in tx._deleted if written[p] is bases[p]))
        if key and written:
            for partition, base in bases.items():
                after = written.get(partition)
                records = (base.at(now).record,) if after is None else (after.record, base.record)
                key.issue(proposal, partition, *records, transaction=True)
        return _Outcome(result, bases | written, proposal, len(proposal.records))

    def _guard_edits(self, proposal: Proposal, read: list[Partition]) -> None:
        for partition in read:
            if (guard := self._call.edits[partition].guard()) is not None:
                needed = NeedsLoad(partition, elsewhere=True)
                proposal.require(guard, lambda *_, needed=needed: self.answer(needed))


class Transactor:
    def __init__(
        self,
        groups: Groups,
        checker: HeadChecker,
        storage: Storage,
        lifetime: Lifetime,
        new_edit: NewEdit,
        outbox: Outbox,
        now: Callable[[], int],
        idempotency_window: int,
    ) -> None:
        self._groups, self._checker, self._storage = groups, checker, storage
        self._lifetime, self._new_edit, self._now = lifetime, new_edit, now
        self._outbox, self._window = outbox, idempotency_window

    @protected
    async def transact(
        self,
        partitions: Sequence[Partition],
        function: Callable[[Transaction], T],
        metadata: str | None,
        key_text: str | None,
    ) -> Capture[T]:
        key = None
        if key_text is not None:
            key = IdempotencyKey.for_transaction(key_text, self._window, partitions)
        edits = {p: edit for p in partitions if (edit := self._new_edit(p)) is not None}
        cause = self._lifetime.tracing.cause() if self._lifetime.tracing else None
        call, loaded = _Call(function, metadata, key, edits, {}, cause), set[Partition]()
        while True:
            self._lifetime.check_open()
            if self._storage.provider.read_only:
                raise self._storage.ledger.refusal()
            request = _TransactionRequest(partitions, call, self._groups, self._outbox)
            self._groups.add(request)
            outcome = await request.wait()
            if isinstance(outcome, _Outcome):
                result, heads, proposal, records = outcome
                snapshots = {p: head.observe(proposal.now) for p, head in heads.items()}
                return Capture(snapshots, proposal.position_after(records), result)
            if key is not None and (own := await self._receipts(partitions, key, call.taken)):
                return await replay(self._storage, function, own)
            if isinstance(outcome, NeedsLoad):
                await _load(outcome, edits, loaded)

    async def _receipts(
        self, partitions: Sequence[Partition], key: IdempotencyKey, taken: dict[Partition, Receipt]
    ) -> dict[Partition, Receipt] | None:
        """The first call's receipts, if there was one. Fills `taken` with those of other writes."""
        wanted = {key.cell(p, written=written): p for p in partitions for written in (False, True)}
        cells = (await self._checker.check(partitions, keys=list(wanted))).cells
        own: dict[Partition, Receipt] = {}
        taken.clear()
        for cell, partition in wanted.items():
            if (receipt := receipts.if_live(cells.get(cell), self._now())) is not None:
                (own if receipt.fingerprint == key.fingerprint else taken)[partition] = receipt
        return own if len(own) == len(partitions) else None


async def _load(needed: NeedsLoad, edits: dict[Partition, Edit], loaded: set[Partition]) -> None:
    """Load what the function asked for. If it keeps asking, load all that it lists at once."""

    async def load_in_case(partition: Partition) -> None:
        loaded.add(partition)
        with contextlib.suppress(StatesmanError):  # it matters only if the function reads it
            await edits[partition].wait()

    loaded.add(needed.partition)
    await edits[needed.partition].wait(elsewhere=needed.elsewhere)
    if len(loaded) == _LOADS_ON_DEMAND:
        await for_each([partition for partition in edits if partition not in loaded], load_in_case)
