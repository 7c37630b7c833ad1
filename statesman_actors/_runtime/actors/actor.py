"""The actor: one task that takes a partition's writes, loads and transactions in order."""

from __future__ import annotations

from ..._model.records import describe
from ..commits.chain import Chain
from ..commits.committer import Committer
from ..commits.request import Request, Turn
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..partition import Partition
from ..waiting import own_copy
from .mailbox import Mailbox


class Actor:
    """Its mailbox is paused during its read or its commit, and while a transaction holds it.

    A write that lost to another process comes back to the front of the mailbox, so its reducer
    runs again before any later message is looked at.
    """

    __slots__ = ("_chain", "_checker", "_lifetime", "_partition", "mailbox")

    def __init__(
        self,
        partition: Partition,
        mailbox: Mailbox,
        committer: Committer,
        checker: HeadChecker,
        lifetime: Lifetime,
    ) -> None:
        self._partition, self.mailbox = partition, mailbox
        self._chain = Chain(mailbox, committer)
        self._checker, self._lifetime = checker, lifetime

    async def run(self) -> None:
        mailbox, chain = self.mailbox, self._chain
        try:
            while message := await mailbox.receive():
                if self._partition.checked < 0:
                    mailbox.put_back([message])
                    self.read_head()
                elif isinstance(message, Turn):  # a load may start, or a transaction take over
                    message.take()
                elif chain.must_back_off:
                    mailbox.put_back([message])
                    await chain.back_off()
                else:
                    chain.commit(message, (self._partition,))
                del message  # or an idle actor would keep its last caller's arguments alive
        finally:
            self.stop()

    def deliver(self, request: Request) -> None:
        """Send a request. If the task would only wake to submit it, the sender does that itself.

        Not if writes have just come in a crowd, since the first would then commit alone.
        """
        if self._chain.uncontended and self.mailbox.idle and self._partition.checked >= 0:
            self._chain.commit(request, (self._partition,))
        else:
            self.mailbox.send(request)

    def stop(self) -> None:
        self.mailbox.close(self._lifetime.closed_error)

    def move_to(self, partition: Partition) -> bool:
        """Serve another partition from now on, if there is nothing left to do for this one.

        Past `max_active` every activation evicts, and a new task would cost several times the
        rest of the call, mostly in the garbage collector.
        """
        moved = self.mailbox.reassign(describe(partition.address), self._lifetime.context.copy())
        if moved:
            self._partition = partition
        return moved

    def read_head(self) -> None:
        """Hold the messages back until the head is known."""
        self.mailbox.pause()
        self._checker.check_soon(self._partition, self._head_read)

    def _head_read(self, error: Exception | None) -> None:
        if error is not None:
            subject = describe(self._partition.address)
            self.mailbox.fail_all(lambda: own_copy(error, subject))
        self.mailbox.resume()
