"""Committing the requests of one queue: as many as can be chained, and one attempt at a time."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import trio

from ..._ledger.commit import APPLIED
from ..._model.times import backoff
from ..partition import Partition
from .attempt import CommitAttempt
from .committer import Committer
from .queue import RequestQueue
from .request import Request

_IN_A_ROUND = 3
"""Tries with no pause between them, so that a retry finds the lock that storage keeps for it.

A try that follows a pause is on an old head, so beside a steady writer it always loses.
"""


class Chain:
    __slots__ = ("_committer", "_conflicts", "_limit", "_queue", "must_back_off", "uncontended")

    def __init__(self, queue: RequestQueue, committer: Committer) -> None:
        self._queue, self._committer = queue, committer
        self._conflicts = 0  # in a row
        self._limit = 0  # the most requests in the next attempt, or 0 for no limit
        self.must_back_off = False
        self.uncontended = True
        """Whether the last attempt had one request, and none was waiting when it ended."""

    def commit(self, first: Request, partitions: Collection[Partition]) -> None:
        """Submit a request with those behind it. The queue is paused until the attempt is over."""
        queue, limit, self._limit = self._queue, self._limit, 0
        attempt = CommitAttempt(partitions, self._committer.now(), self._ended)
        request: Request | None = first
        queue.pause()  # first, or a write that starts inside a reducer would build on the same head
        while request is not None:
            attempt.add(request)
            if attempt.full or (limit and len(attempt.requests) == limit):
                break
            if (request := queue.receive_chainable()) is not None:
                self._committer.free_one()
        if attempt.requests:
            self._committer.submit(attempt)
        else:
            queue.resume()

    async def back_off(self) -> None:
        self.must_back_off = False
        await trio.sleep(backoff(self._conflicts - _IN_A_ROUND + 1, 0.001, 0.25))

    def _ended(self, attempt: CommitAttempt, returned: Sequence[Request]) -> None:
        # Requests can come back under any verdict, since storage may turn out busy after giving it.
        if returned:
            # After a failed condition they are retried alone. Otherwise each newly added request
            # could bring a condition that fails, and send them back again.
            if attempt.failed:
                self._limit = len(attempt.requests)
            if attempt.newer:
                self._conflicts += 1
                self.must_back_off = self._conflicts % _IN_A_ROUND == 0
            self._queue.put_back(returned)
        elif attempt.verdict is APPLIED:
            self._conflicts = 0
        waiting = self._queue.resume()
        self.uncontended = not (waiting or self.must_back_off) and len(attempt.requests) == 1
