"""The stored inputs of one evaluation, all as they were at one position and time.

A `compute` names its inputs as it goes. One whose head is older than the view's position joins the
view as it is. For a newer one the view moves forward, which is harmless unless an input that was
already used has changed. Then the evaluation starts again, on the moved view. That has all the
inputs found so far, so busy writers cannot keep an evaluation from ending.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import trio

from ..._ledger import removal
from ..._model import reads
from ..._model.heads import Head
from ..._model.policies import Read
from ..._model.records import Address, Tip, describe
from ..._model.snapshots import Snapshot
from ..._model.status import Status
from ..._model.times import FOREVER
from ...providers.protocol import Reader
from ..actors.directory import Directory
from ..heads import HeadChecker
from ..loads.cycles import Party, waiting_for
from ..loads.waiters import Waiters
from ..partition import Partition
from ..storage import Storage
from ..waiting import checkpoint, own_copy
from .answers import Answer, Moment, Result, expiry_of, stored_answer

_MOST_LOADS = 2  # of one input in one evaluation, so that a stream of invalidations cannot hang it
_FEW = 32  # inputs, which are as quickly looked at again as the log is


class Abandoned(BaseException):
    """Ends a `compute` whose result would be dropped. `except Exception` lets it pass."""


class Sources(NamedTuple):
    """The parts through which stored inputs are read."""

    checker: HeadChecker
    waiters: Waiters
    directory: Directory
    storage: Storage
    now: Callable[[], int]
    erasures: Callable[[], int]


class View:
    """With `passive`, a value that has merely grown old is not loaded again."""

    def __init__(self, sources: Sources, *, passive: bool) -> None:
        self._sources, self._passive = sources, passive
        self.moment = Moment(-1, sources.now(), sources.erasures())
        self._heads: dict[Partition, Head] = {}
        self._addresses: set[Address] = set()  # of those
        self._expires = FOREVER  # when the first of them does
        self._damaged: dict[Address, Exception] = {}
        self._wanted: dict[Partition, int] = {}  # the least revision that will do
        self._fetched: trio.Event | None = None  # while a task reads for all
        self._loaded: dict[Partition, list[Snapshot[Any]]] = {}
        self._used: set[Partition] = set()
        self.answers: dict[object, Answer] = {}
        """What each input has answered in this attempt."""
        self.overtaken = False
        self.error: Exception | None = None

    def start_again(self) -> None:
        self._used, self.answers, self.overtaken = set(), {}, False

    def fail(self, error: Exception) -> None:
        """The evaluation has no result, whatever any `compute` makes of this."""
        self.error = self.error or error

    def check(self) -> None:
        if self.overtaken or self.error is not None:
            raise Abandoned

    async def holds(self, result: Result) -> bool:
        """Whether an earlier result rests on just what the view has. If so, that counts as used."""
        revisions = result.basis.revisions
        if missing := [partition for partition in revisions if partition not in self._heads]:
            await self._fetch(dict.fromkeys(missing, 0))
        heads = self._heads
        if not result.moment.time <= self.moment.time <= result.basis.until:
            return False
        if any(p not in heads or heads[p].revision != n for p, n in revisions.items()):
            return False
        self._use(revisions)
        return True

    async def read(self, partition: Partition, asker: Party) -> Answer:
        """What a `CURRENT` read of the partition gives in this view."""
        least = 0
        while (answer := self.answers.get(partition)) is None:
            head = self._heads.get(partition)
            if head is None or head.revision < least:
                await self._fetch({partition: least})
                if (damage := self._damaged.get(partition.address)) is not None:
                    raise own_copy(damage, describe(partition.address))
            elif (answer := self._answer(partition, head)) is not None:
                self._use([partition])
                self.answers[partition] = answer
            else:
                with waiting_for(asker, partition):
                    shown = await self._sources.waiters.read(partition, Read.CURRENT, False, None)
                self._loaded.setdefault(partition, []).append(shown)
                least = partition.head.revision
                self.check()
        return answer

    def _answer(self, partition: Partition, head: Head) -> Answer | None:
        """The head's answer, or `None` if it has to go through a read that may load it."""
        now, loaded = self.moment.time, self._loaded.get(partition, [])
        if not head.fresh(now) and self._sources.waiters.can_load(partition):
            seen = head.at(now)
            if loaded and loaded[-1].revision in (head.revision, seen.revision):
                return stored_answer(partition, head, loaded[-1], now)
            was_loaded = seen.record.status in (Status.READY, Status.FAULTED)
            if not (was_loaded and (loaded or self._passive)):
                if len(loaded) < _MOST_LOADS:
                    return None
                return stored_answer(partition, head, loaded[-1], now, outdated=True)
        return stored_answer(partition, head, reads.answer(head, Read.CURRENT, now, False), now)

    def _use(self, partitions: Collection[Partition]) -> None:
        self._used.update(partitions)
        for partition in partitions:
            self._sources.directory.touch(partition)

    async def _fetch(self, wanted: dict[Partition, int]) -> None:
        """Bring partitions into the view. Tasks that ask at the same time share the reads."""
        for partition, least in wanted.items():
            self._wanted[partition] = max(least, self._wanted.get(partition, 0))
        while wanted.keys() & self._wanted.keys():
            # They all go on in the same pass, so the loads that follow can share a batch too.
            await (self._fetch_wanted() if self._fetched is None else self._fetched.wait())
            self.check()

    async def _fetch_wanted(self) -> None:
        self._fetched = fetched = trio.Event()
        try:
            await checkpoint()
            asked = dict(self._wanted)
            if not await self._admit(asked):
                await self._move_forward(asked)
            self._wanted = {p: n for p, n in self._wanted.items() if asked.get(p) != n}
        finally:
            self._fetched = None
            fetched.set()

    async def _admit(self, asked: dict[Partition, int]) -> bool:
        """Add the partitions at the view's position. Returns whether they could all be."""
        heads, position = self._heads, self.moment.position
        if position < 0 or any(p in heads and heads[p].revision < n for p, n in asked.items()):
            return False
        _, found = await self._look([partition for partition in asked if partition not in heads])
        if any(head.record.position > position for head in found.values()):
            return False
        self._hold(found)
        return True

    def _hold(self, found: dict[Partition, Head]) -> None:
        self._heads.update(found)
        for partition, head in found.items():
            self._addresses.add(partition.address)
            self._expires = min(self._expires, expiry_of(head, self.moment.time))

    async def _move_forward(self, asked: Collection[Partition]) -> None:
        erasures = self._sources.erasures()
        if len(self._heads) > _FEW + len(asked):
            # Every load moves the view, so looking at all inputs each time would be quadratic.
            position, found = await self._look(asked)
            if len(found) == len(asked) and await self._others_unwritten(asked):
                now = self._sources.now()
                if self.moment.time <= now < self._expires:
                    self._move_to(Moment(position, now, erasures), asked, found)
                    return
        looked_at = {*self._heads, *asked}
        position, found = await self._look(looked_at)
        self._expires = FOREVER
        self._move_to(Moment(position, self._sources.now(), erasures), looked_at, found)

    def _move_to(
        self, moment: Moment, looked_at: Collection[Partition], found: dict[Partition, Head]
    ) -> None:
        then, now, self.moment = self.moment.time, moment.time, moment
        for partition in looked_at:
            before, head = self._heads.pop(partition, None), found.get(partition)
            if partition in self._used and not self.overtaken:
                assert before is not None
                self.overtaken = (
                    head is None
                    or head.at(now).revision != before.at(then).revision
                    # A head that has expired still answers if this view has loaded it.
                    or (partition in self._loaded and head.revision != before.revision)
                )
        self._hold(found)

    async def _others_unwritten(self, asked: Collection[Partition]) -> bool:
        """Whether a short log since the view's position shows that no other input has changed."""
        since, most = self.moment.position, len(self._heads)
        root = next(iter(asked)).address[0]

        def written(tx: Reader, tip: Tip) -> set[Address] | None:
            # A partition that is removed leaves nothing in the log to say so.
            if tip.position - since > most or removal.last_position(tx) > since:
                return None
            return {head.address for head, _ in tx.touched(since, tip.position, root)}

        found = await self._sources.storage.read_at_tip(written)
        return found is not None and self._addresses.isdisjoint(found - {p.address for p in asked})

    async def _look(self, partitions: Collection[Partition]) -> tuple[int, dict[Partition, Head]]:
        if not partitions:
            return self.moment.position, {}
        position, heads, damaged = await self._sources.checker.at_one_position(partitions)
        self._damaged.update(damaged)
        return position, {p: heads[p] for p in partitions if p.address not in damaged}
