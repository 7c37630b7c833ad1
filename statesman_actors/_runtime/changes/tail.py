"""The end of the log, for watches and feeds. It polls only while someone subscribes."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import partial

import trio

from ..._ledger import removal
from ..._ledger.session import Trouble
from ..._model import keys
from ..._model.errors import StatesmanError
from ..._model.records import Cell, Extent, Tip
from ..._model.times import backoff
from ..._model.values import Values
from ...providers.brief import brief
from ...providers.protocol import Damaged, Reader
from ..commits.committer import Committed
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..partition import Partition
from ..storage import Storage
from ..waiting import ParkingLot, Shared, Wakeup
from .audience import Audiences
from .page import Page
from .queries import AnyQuery

POLL = 0.02
"""Seconds between looks for other processes' commits."""

_FEW = 64  # watched partitions, which are quicker to check than the log is to read


class Tail:
    def __init__(
        self,
        checker: HeadChecker,
        storage: Storage,
        lifetime: Lifetime,
        values: Mapping[str, Values],
        watched: Audiences,
    ) -> None:
        self._checker, self._storage, self._lifetime = checker, storage, lifetime
        self._values, self._watched = values, watched
        self.position = 0
        self.subscribers = 0
        self.erasures = 0  # when this count changes, pages in memory are read again
        self.grown = ParkingLot()
        self.blocked: tuple[AnyQuery, Trouble] | None = None
        """A page with a damaged record, which its subscribers keep asking for."""
        self._last_erasure: Cell | None = None
        self._caught_up = 0  # subscribers know of other processes' commits up to here
        self._wanted = Wakeup()
        self._polls = storage.ledger.polls
        self._in_doubt = False
        self._reading: dict[AnyQuery, Shared[Page]] = {}

    def subscribe(self) -> None:
        self.subscribers += 1
        self._wanted.set()

    def unsubscribe(self) -> None:
        self.subscribers -= 1

    def doubt(self, _: None = None) -> None:
        """Look at storage once, even if nobody subscribes or no other process can write."""
        self._in_doubt = True
        self._wanted.set()

    def notice(self, committed: Committed) -> None:
        self.advance(committed.position)
        if any(proposal.erased for proposal in committed.proposals):
            self.erasures += 1

    def count_erasure(self, _: None = None) -> None:
        self.erasures += 1

    def advance(self, position: int) -> None:
        if position > self.position:
            self.position = position
            if self.grown:
                self.grown.unpark_all()

    async def end_of_log(self) -> int:
        position, _ = await self._checker.end_of_log()
        self.advance(position)
        return position

    async def catch_up(self, partitions: Collection[Partition] = ()) -> None:
        """Publish what others have committed to the watched partitions, and to these."""
        position, foreign = await self._checker.end_of_log()
        self.advance(position)
        self._polls.saw(foreign)
        behind = [partition for partition in partitions if 0 <= partition.checked < foreign]
        news = foreign > self._caught_up and self.subscribers > 0
        if news:
            self._leave_polls()
            behind += await self._watched_and_changed(position, foreign)
        if behind or news:
            found = await self._checker.check_sound(behind, keys=[keys.ERASED])
            if (erasure := found.cells.get(keys.ERASED)) != self._last_erasure:
                self._last_erasure = erasure
                self.erasures += 1
        self._caught_up = max(self._caught_up, position)

    async def _watched_and_changed(self, position: int, foreign: int) -> list[Partition]:
        """Go by the log or by the watched partitions, whichever has less to look through."""
        after, root, touched = self._caught_up, self._lifetime.name, None

        def read(tx: Reader, _: Tip) -> list[tuple[Extent, int]] | None:
            if removal.last_removed(tx, root, self._values) > after:
                return None  # the log no longer names a partition that was deleted since
            return tx.touched(after, position, root)

        if len(self._watched) > max(_FEW, position - after):
            touched = await self._storage.read_at_tip(brief(read, position - after))
        if touched is None:
            return [partition for partition in self._watched if partition.checked < foreign]
        found = (self._watched.at(head.address) for head, _ in touched)
        return [partition for partition in found if partition and partition.checked < foreign]

    async def page(self, query: AnyQuery) -> Page:
        return await self.ask(query).wait()

    def ask(self, query: AnyQuery) -> Shared[Page]:
        """Subscribers at the same place share one read, and one decoding of immutable values."""
        self._lifetime.check_open()
        if query not in self._reading:
            self._reading[query] = Shared()
            self._lifetime.spawn(f"{self._lifetime.name} page", self._read, query)
        return self._reading[query]

    async def run(self) -> None:
        failures = 0
        try:
            while True:
                while not (self._in_doubt or self._must_poll()):
                    await self._wanted.wait()
                started, self._in_doubt = trio.current_time(), False
                try:
                    await self.catch_up()
                    failures = 0
                except StatesmanError:
                    self._in_doubt, failures = self.subscribers > 0, failures + 1
                    self._leave_polls()
                spent = min(trio.current_time() - started, 1)
                await trio.sleep(backoff(failures, POLL, 1) if failures else max(POLL, spent))
        finally:
            self._leave_polls()
            self.grown.unpark_all()

    def _must_poll(self) -> bool:
        if not (self.subscribers and self._storage.provider.shared):
            self._polls.leave(self._wanted.set)
            return False
        return self._polls.foreign > self._caught_up or self._polls.join(self._wanted.set)

    def _leave_polls(self) -> None:
        """Let another root poll while this one has other work. `run` joins again afterwards."""
        self._polls.leave(self._wanted.set)
        self._wanted.set()

    async def _read(self, query: AnyQuery) -> None:
        answer = self._reading[query]
        read = brief(partial(query.read, self._lifetime.name), query.most(self.position))
        try:
            erasures = None
            while erasures != self.erasures:
                erasures = self.erasures
                found = await self._storage.ledger.read_at_tip(read)
            self.advance(found.position)
            answer.resolve(Page(found, self._values, self.erasures))
            if self.blocked is not None and self.blocked[0] == query:
                self.blocked = None
        except Exception as error:
            if isinstance(error, Damaged) and self.blocked is None:
                self.blocked = query, Trouble(error._about(), self._storage.ledger.now())
            answer.fail(self._storage.failed(error))
        finally:
            del self._reading[query]
            answer.fail(self._lifetime.closed_error())
