"""Requests on their way to storage as one commit, and what its verdict does to them.

Each request is built on what those before it left, so they stand or fall together. A request
that raised stays in the attempt: its error counts only once storage has confirmed the heads
that it saw.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import trio

from ..._ledger.commit import APPLIED
from ..._ledger.retrying import PATIENCE, still_busy
from ..._model.errors import CommitUnknownError, ConcurrencyError, ProviderError
from ..._model.heads import Head
from ..._model.records import describe
from ..._model.times import FOREVER
from ...providers.protocol import Busy
from ..partition import Partition
from ..waiting import own_copy
from .proposal import Proposal
from .request import Request

OnEnd = Callable[["CommitAttempt", Sequence[Request]], object]
"""Gets an attempt that is over, and those of its requests that have to be tried again."""


class CommitAttempt(Proposal):
    __slots__ = ("_on_end", "requests")

    def __init__(self, partitions: Collection[Partition], now: int, on_end: OnEnd) -> None:
        Proposal.__init__(self, partitions, now)
        self.requests: list[Request] = []
        self._on_end = on_end

    def add(self, request: Request) -> None:
        if request.hand_over(self):
            self.requests.append(request)

    def begin(self) -> None:
        for partition in self.heads:
            partition.begin_commit()

    def rebuilt(self, now: int) -> CommitAttempt | None:
        """The attempt that takes its place, without the requests that have been withdrawn.

        A request may now end the commit, as a deletion does. All then go back to their queue.
        """
        attempt = CommitAttempt(self.heads, now, self._on_end)
        for request in self.requests:
            if request.come_back():
                if attempt.full:
                    self.give_back()
                    return None
                attempt.add(request)
        return attempt

    def land(self, start: int, end: int) -> None:
        """Storage has judged it, in a batch that lies between these positions."""
        if self.verdict is APPLIED:
            self.start = start
            for partition in self.heads:
                partition.confirm(end)
            for head, partition in self._built.items():
                if head.values.kept_for < FOREVER:
                    head.note_expiry()
                partition.publish(head)
            self._end(())
            for request in self.requests:
                request.finish()
        elif self.damage:
            self._fail_on_damage()
        else:
            self._learn_from_conflict(end)

    def fail(self, error: Exception) -> None:
        if isinstance(error, Busy):
            self._set_back(lambda request: own_copy(still_busy(error), request.subject()))
            return
        unwritten = error
        if isinstance(error, CommitUnknownError):
            unwritten = ProviderError(f"Storage failed ({error.__cause__}). Try again.")
        for request in self.requests:
            writes = request.appends or (self.has_more_than_records and not request.failed)
            request.fail(own_copy(error if writes else unwritten, request.subject()))
        self._end(())

    def abandon(self, error: Callable[[], Exception]) -> None:
        """The root has closed before storage took it."""
        for request in self.requests:
            if request.come_back():
                request.fail(error())
        self._end(())

    def give_back(self) -> None:
        self._end([request for request in self.requests if request.come_back()])

    def _end(self, returned: Sequence[Request]) -> None:
        for partition in self.heads:
            partition.end_commit()
        self._on_end(self, returned)

    def _fail_on_damage(self) -> None:
        for address, error in self.damage.items():
            for request in self.requests:
                if request.needs(address):
                    request.fail(own_copy(error, describe(address)))
        self.give_back()

    def _learn_from_conflict(self, position: int) -> None:
        newer = {record.address: record for record in self.newer}
        for partition in self.heads:
            partition.confirm(position)
            if partition.address in newer:
                partition.publish(Head(partition.values, newer[partition.address]))
        for condition, found in self.failed:
            assert self._on_unmet is not None
            self._on_unmet[condition](condition.key, found)
        self._set_back(self._outpaced)

    def _outpaced(self, request: Request) -> Exception:
        return ConcurrencyError(
            f"{request.subject()}: other writers came first for {PATIENCE} s. Try again, or "
            "spread the writes over more partitions.",
            actual_revision=self.newer[0].revision if self.newer else None,
        )

    def _set_back(self, error: Callable[[Request], Exception]) -> None:
        now = trio.current_time()
        for request in self.requests:
            if request.out_of_patience(now, PATIENCE):
                request.fail(error(request))
        self.give_back()
