"""One storage transaction for the batches of all roots that are waiting to commit.

There is no task here. A caller that finds storage free leads: it stores its own batch with those
that are waiting, and then passes the lead to the first that is left.
"""

from __future__ import annotations

import contextvars
from collections import deque
from collections.abc import Awaitable, Callable, Sequence

import trio

from .._model.errors import CommitUnknownError
from ..providers.paging import PAGE_BYTES
from .commit import Applied, Commit

_RECORDS = 4096  # a transaction with this many records takes no further batch
_PASSES_TO_REBUILD = 4  # of the event loop, until a root offers a batch again after a conflict

Land = Callable[[Applied], object]


class _Batch:
    """The commits of a caller that found storage taken."""

    def __init__(self, commits: Sequence[Commit], land: Land) -> None:
        self.commits, self._land, self._context = commits, land, contextvars.copy_context()
        self.outcome: Applied | Exception | None = None
        self.sent = False  # whether a leader has taken it along
        self.cancelled = self.left = False  # its caller leaves only if storage cannot have it
        self.woken = trio.Event()

    def end(self, outcome: Applied | Exception) -> None:
        self.outcome = outcome
        self.woken.set()
        if isinstance(outcome, Applied) and not self.left:
            self._context.run(self._land, outcome)


class CommitPool:
    def __init__(self, store: Callable[[Sequence[Commit]], Awaitable[Applied]]) -> None:
        self._store = store
        self._waiting: deque[_Batch] = deque()
        self._taken = False
        self._rebuilding = False  # storage keeps its lock for a batch that has yet to come back

    async def commit(self, commits: Sequence[Commit], land: Land) -> Applied:
        """One attempt to store a batch. `Cancelled` means that none of it was stored.

        `land` is called before any other task can learn of the commit from this ledger.
        """
        if self._taken:
            outcome = await self._wait(_Batch(commits, land))
            if isinstance(outcome, Exception):
                raise outcome
            if outcome is not None:
                return outcome
        self._taken = True
        try:
            return await self._lead(commits, land)
        finally:
            self._pass_lead()

    async def _lead(self, commits: Sequence[Commit], land: Land) -> Applied:
        for _ in range(_PASSES_TO_REBUILD if self._rebuilding else 0):
            await trio.lowlevel.checkpoint()
        self._rebuilding = False
        others = self._take(commits) if self._waiting else []
        if others:
            commits = [*commits, *(commit for batch in others for commit in batch.commits)]
        try:
            applied = await self._store(commits)
        except trio.Cancelled:  # nothing ran, so the others go with the next leader
            for batch in reversed(others):
                self._put_back(batch)
            raise
        except BaseException as error:
            unknown = CommitUnknownError("A commit was interrupted. Read before you retry.")
            for batch in others:
                batch.end(error if isinstance(error, Exception) else unknown)
            raise
        self._rebuilding = applied.lock_kept and bool(others or self._waiting)
        for batch in others:
            batch.end(applied)
        land(applied)
        return applied

    async def _wait(self, batch: _Batch) -> Applied | Exception | None:
        """Returns the batch's outcome, or `None` if its caller is to lead."""
        self._waiting.append(batch)
        try:
            await batch.woken.wait()
        except BaseException:
            batch.cancelled = True
            if batch.sent and not all(commit.withdraw() for commit in batch.commits):
                with trio.CancelScope(shield=True):
                    await batch.woken.wait()
            if batch.outcome is None:
                batch.left = True
                if batch in self._waiting:
                    self._waiting.remove(batch)
                elif not batch.sent:  # it was given the lead
                    self._pass_lead()
                raise
        return batch.outcome

    def _take(self, own: Sequence[Commit]) -> list[_Batch]:
        others: list[_Batch] = []
        records = size = 0
        while self._waiting:
            last = others[-1].commits if others else own
            records += sum(len(commit.records) for commit in last)
            size += sum(commit.size for commit in last)
            if records >= _RECORDS or size >= PAGE_BYTES:
                break
            others.append(batch := self._waiting.popleft())
            batch.sent = True
        return others

    def _put_back(self, batch: _Batch) -> None:
        if batch.cancelled:
            batch.woken.set()
        else:
            batch.sent = False
            self._waiting.appendleft(batch)

    def _pass_lead(self) -> None:
        self._taken = bool(self._waiting)
        if self._taken:
            self._waiting.popleft().woken.set()
