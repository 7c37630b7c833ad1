"""Prunes in the background, woken by commits and by records that grow too old to keep."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import trio

from ..._ledger import prune
from ..._model.checks import MAX_NUMBER
from ..._model.errors import StatesmanError, WriterChangedError
from ..._model.policies import Retention
from ..._model.times import FOREVER, micros
from ..commits.committer import Committed
from ..heads import HeadChecker
from ..storage import Storage
from ..waiting import Wakeup

_DELAY = 1
"""Pruning trails the log by a second or a step, so that a feed which keeps up meets no gap."""

_BULK_BYTES, _BULK_COMMITS = 512 * 1024, 24
"""A second of large values makes a large file. So this many bytes, in at least so many commits,
count as a step too, unless the root has subscribers."""

_RETRY = 5


class Pruner:
    def __init__(
        self,
        root: str,
        retentions: Mapping[str, Retention],
        checker: HeadChecker,
        storage: Storage,
        followed: Callable[[], bool],
        now: Callable[[], int],
    ) -> None:
        self._root, self._retentions = root, retentions
        self._checker, self._storage, self._now = checker, storage, now
        self._bounded = bool(storage.provider.capabilities.retention) or any(retentions.values())
        self._wanted, self._pressing = Wakeup(), Wakeup()
        self._upto = 0  # where the round that is under way, or about to be, will stop
        self._followed = followed
        self._bytes = self._commits = 0  # committed since then

    def notice(self, committed: Committed) -> None:
        if self._bounded or any(proposal.receipts for proposal in committed.proposals):
            self._wanted.set()
            if committed.position - self._upto >= prune.STEP:
                self._pressing.set()
        if self._bounded:
            self._bytes += sum(proposal.size for proposal in committed.proposals)
            self._commits += 1
            bulky = self._bytes >= _BULK_BYTES and self._commits >= _BULK_COMMITS
            if bulky and not self._followed():
                self._pressing.set()

    def look_again(self, _: None = None) -> None:
        """There may be work that `notice` has not seen."""
        if self._bounded:
            self._wanted.set()

    async def prune(self, upto: int = MAX_NUMBER) -> int:
        """Take steps until there is nothing to do. Returns when time will bring more."""
        upto = min(upto, (await self._checker.end_of_log())[0])
        while True:
            progress = await self._storage.write(
                lambda draft: prune.step(draft.tx, self._root, self._retentions, draft.now, upto)
            )
            if not progress.more:
                return progress.wake_at

    async def run(self) -> None:
        if self._storage.provider.read_only:
            return
        wake_at = 0 if self._bounded else self._storage.ledger.sweep_at
        while True:
            await self._wanted.wait_until(wake_at, self._now())
            try:
                wake_at = await self._prune_soon()
            except WriterChangedError:
                wake_at = FOREVER
            except StatesmanError:
                wake_at = self._now() + micros(_RETRY)

    async def _prune_soon(self) -> int:
        self._upto = (await self._checker.end_of_log())[0]
        self._pressing.clear()
        self._bytes = self._commits = 0
        with trio.move_on_after(_DELAY):
            await self._pressing.wait()
        return await self.prune(self._upto)
