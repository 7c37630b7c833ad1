"""`handle.send`: storing a message from a task. It needs no head, so it passes no actor."""

from __future__ import annotations

from collections.abc import Callable

from ..._ledger import receipts
from ..._ledger.queue import Entry
from ..._ledger.receipts import Receipt
from ..._model.records import Cell, absent, describe
from ..commits.cells import commit_alone
from ..commits.committer import Committer
from ..commits.proposal import Proposal
from ..commits.request import Request
from ..lifetime import Lifetime
from ..partition import Partition
from ..storage import Storage
from ..waiting import protected
from ..writes.idempotency import IdempotencyKey
from ..writes.outbox import Outbox


class _Sending(Request):
    """Its result is the receipt of an earlier call, if there was one."""

    __slots__ = ("_entry", "_key", "_receiver")

    def __init__(self, receiver: Partition, entry: Entry, key: IdempotencyKey | None) -> None:
        Request.__init__(self)
        self._receiver, self._entry, self._key = receiver, entry, key

    def subject(self) -> str:
        return describe(self._receiver.address)

    def propose(self, proposal: Proposal) -> None:
        if (key := self._key) is not None:
            key.claim(proposal, self._receiver, self.unmet)
            key.issue(proposal, self._receiver, absent(self._receiver.address))
            # As a cell it also stops a repeat that is in the same batch, which no actor does here.
            proposal.put(*map(receipts.to_cell, proposal.receipts))
        proposal.enqueue([self._entry])

    def result_if_unmet(self, key: str, found: Cell | None) -> Receipt:
        assert found is not None
        return receipts.from_cell(found)


class Sender:
    def __init__(
        self,
        outbox: Outbox,
        committer: Committer,
        storage: Storage,
        lifetime: Lifetime,
        now: Callable[[], int],
        idempotency_window: int,
    ) -> None:
        self._outbox, self._committer, self._storage = outbox, committer, storage
        self._lifetime, self._now, self._window = lifetime, now, idempotency_window

    @protected
    async def send(
        self, receiver: Partition, command: object, delay: int, key_text: str | None
    ) -> None:
        self._lifetime.check_open()
        if self._storage.provider.read_only:
            self._storage.check_writable(receiver.address)
        entry, key = self._outbox.of_task(receiver, command, delay, self._now()), None
        if key_text is not None:
            key = IdempotencyKey.for_send(key_text, self._window, command)
        earlier = await commit_alone(self._committer, _Sending(receiver, entry, key))
        if key is not None and earlier is not None:
            key.check(receiver, earlier)
