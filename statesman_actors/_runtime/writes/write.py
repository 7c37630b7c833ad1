"""A write to one partition, as a message to its actor."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

from ..._ledger import receipts
from ..._model import writes
from ..._model.records import Cell, describe
from ..actors.directory import Directory
from ..actors.mailbox import Mailbox
from ..commits.proposal import Proposal
from ..commits.request import Request
from ..partition import Partition
from .edits import Edit, NeedsLoad
from .idempotency import IdempotencyKey
from .outbox import Outbox


class Terms(NamedTuple):
    """The options that every write takes, and a refresh too."""

    expected: int | None = None
    metadata: str | None = None
    key: IdempotencyKey | None = None


NO_TERMS = Terms()

_ERASING = writes.erase, writes.delete


class Write(Request):
    """Its result is the new head, the receipt of an earlier call, or `NeedsLoad`.

    For an `ask`, the head comes with the reducer's step.
    """

    __slots__ = (
        "_argument",
        "_cause",
        "_directory",
        "_mailbox",
        "_outbox",
        "_rule",
        "edit",
        "partition",
        "terms",
    )

    _directory: Directory
    _mailbox: Mailbox

    def __init__(
        self,
        partition: Partition,
        rule: writes.Rule,
        argument: Any,
        terms: Terms = NO_TERMS,
        edit: Edit | None = None,
        outbox: Outbox | None = None,
        cause: str | None = None,
    ) -> None:
        Request.__init__(self)
        self.partition, self._rule, self._argument = partition, rule, argument
        self.terms, self.edit, self._outbox = terms, edit, outbox
        self._cause = cause  # the caller's span

    async def again_after_load(self, needed: NeedsLoad) -> Write:
        """Wait for the load that it was refused for, and return a copy to send in its place."""
        assert self.edit is not None
        await self.edit.wait(elsewhere=needed.elsewhere)
        again = copy.copy(self)
        Request.__init__(again)
        return again

    def try_send(self, directory: Directory, *, at_once: bool = True) -> bool:
        """Send it unless its mailbox is full, or too many partitions are being written.

        Its rule may run in this call, unless others that are about to follow should join it.
        """
        mailbox = directory.try_enter(self.partition)
        if mailbox is None:
            return False
        if not mailbox.take_place():
            directory.leave(self.partition)
            return False
        self._directory, self._mailbox = directory, mailbox
        if at_once:
            directory.deliver(self.partition, self)
        else:
            mailbox.send(self)
        return True

    async def send_when_there_is_room(self, directory: Directory) -> None:
        mailbox = await directory.enter_when_there_is_room(self.partition)
        try:
            if not mailbox.take_place():
                await mailbox.wait_for_place()
        except BaseException:
            directory.leave(self.partition)
            raise
        self._directory, self._mailbox = directory, mailbox
        mailbox.send(self)

    def subject(self) -> str:
        return describe(self.partition.address)

    def release(self) -> None:
        self._mailbox.leave_place()
        self._directory.leave(self.partition)

    def withdrawn(self) -> None:
        self._mailbox.count_withdrawal()

    def propose(self, proposal: Proposal) -> Any:
        partition, (expected, metadata, key) = self.partition, self.terms
        base = proposal.base(partition)
        if key is not None and (earlier := key.claim(proposal, partition, self.unmet)) is not None:
            return earlier
        if expected is not None:
            writes.expect(base, expected, proposal.now)
        if self.edit is not None and not self._may_edit(self.edit, proposal):
            # With a key it stays in the commit, which may find a receipt. A repeat is then
            # answered from that, and needs no answer from the source.
            return NeedsLoad(partition) if key else self.answer(NeedsLoad(partition))
        head = self._rule(base, self._argument, proposal.now)
        if type(head) is writes.Stepped:
            return self._propose_step(proposal, head, self._cause)
        if head.revision != base.revision:
            if metadata is not None:
                head.record.label(metadata)
            proposal.append(partition, head)
        elif self._rule is writes.delete:
            head = head.at(proposal.now)
            proposal.stop_loads(partition)
        if self._rule in _ERASING:
            proposal.erase(partition)
        if key is not None and head.record.error is None:
            key.issue(proposal, partition, head.record)
        return head

    def _may_edit(self, edit: Edit, proposal: Proposal) -> bool:
        if not edit.may_start_from(proposal.heads[self.partition], proposal.now):
            return False
        if (guard := edit.guard()) is not None:
            proposal.require(guard, self.unmet)
        return True

    def _propose_step(self, proposal: Proposal, stepped: writes.Stepped, cause: str | None) -> Any:
        """Whatever may refuse the step comes first, so that a refusal adds nothing."""
        partition, (_, metadata, key), (head, step) = self.partition, self.terms, stepped
        assert self._outbox is not None
        entries = self._outbox.of_step(partition, step, head.revision, proposal.now, cause)
        asked, changed = self._rule is writes.ask, head is not proposal.heads[partition]
        if not changed:
            head = head.at(proposal.now)
        if key is not None and asked:
            key.issue_reply(proposal, partition, head.record, self._argument[1], step.reply)
        elif key is not None:
            key.issue(proposal, partition, head.record)
        if changed:
            head.record.label(metadata)
            proposal.append(partition, head)
        if entries:
            proposal.enqueue(entries)
        return stepped if asked else head

    def result_if_unmet(self, key: str, found: Cell | None) -> Any:
        if found is not None and receipts.is_receipt(key):
            return receipts.from_cell(found)
        return NeedsLoad(self.partition, elsewhere=True)
