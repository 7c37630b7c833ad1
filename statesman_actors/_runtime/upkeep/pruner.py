"""Prunes history and removes deleted partitions, woken by commits and by the passing of time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import trio

from ..._ledger import prune, removal
from ..._ledger.draft import Draft
from ..._ledger.prune import Progress
from ..._model.errors import StatesmanError, WriterChangedError
from ..._model.times import FOREVER, micros
from ..commits.committer import Committed
from ..heads import HeadChecker
from ..states import States
from ..storage import Storage
from ..waiting import Wakeup
from .expiry import Expiry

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
        states: States,
        expiry: Expiry,
        checker: HeadChecker,
        storage: Storage,
        followed: Callable[[], bool],
        now: Callable[[], int],
    ) -> None:
        self._root, self._retentions, self._expiry = root, states.retentions, expiry
        # A load cannot tell its own partition's removal from another's, and would start over.
        self._delays = {
            s.path: micros(s.state.refresh.timeout) * bool(s.state.loader) for s in states
        }
        self._checker, self._storage, self._now = checker, storage, now
        self._bounded = bool(storage.provider.capabilities.retention) or any(
            states.retentions.values()
        )
        self._watches_writes = self._bounded or bool(expiry.lifetimes)
        self._sweep_at = storage.ledger.registered[root].sweep_at
        self._wanted, self._pressing = Wakeup(), Wakeup()
        self._upto = 0  # where the round that is under way, or about to be, will stop
        self._followed = followed
        self._bytes = self._commits = 0  # committed since then

    def notice(self, committed: Committed) -> None:
        if self._watches_writes or any(p.receipts or p.deleted for p in committed.proposals):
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
        if self._watches_writes:
            self._wanted.set()

    def expect_removals(self, _: None = None) -> None:
        self._wanted.set()

    async def prune(self) -> None:
        """Do now all that the background would get to."""
        await self._expiry.delete_expired()
        await self._prune((await self._checker.end_of_log())[0], dict.fromkeys(self._delays, 0))

    async def _prune(self, upto: int, delays: Mapping[str, int]) -> int:
        """Take steps until there is nothing to do. Returns when time will bring more."""
        while (progress := await self._storage.write(partial(self._step, upto, delays))).more:
            pass
        return progress.wake_at

    def _step(self, upto: int, delays: Mapping[str, int], draft: Draft) -> Progress:
        pruned = prune.step(draft.tx, self._root, self._retentions, draft.now, upto)
        removed = removal.step(draft, self._root, delays, upto)
        return Progress(pruned.more or removed.more, min(pruned.wake_at, removed.wake_at))

    async def run(self) -> None:
        if self._storage.provider.read_only:
            return
        wake_at = 0 if self._watches_writes else self._sweep_at
        while True:
            await self._wanted.wait_until(wake_at, self._now())
            try:
                wake_at = await self._prune_soon()
            except WriterChangedError:
                wake_at = FOREVER
            except StatesmanError:
                wake_at = self._now() + micros(_RETRY)

    async def _prune_soon(self) -> int:
        expires_at = await self._expiry.delete_expired()
        self._upto = (await self._checker.end_of_log())[0]
        self._pressing.clear()
        self._bytes = self._commits = 0
        with trio.move_on_after(_DELAY):
            await self._pressing.wait()
        return min(expires_at, await self._prune(self._upto, self._delays))
