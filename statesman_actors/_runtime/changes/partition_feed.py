"""The feed of one partition: from storage while it is behind, then from its recent heads."""

from __future__ import annotations

from typing import TypeVar

from ..._ledger import past
from ..._model.errors import HistoryNotRetainedError
from ..._model.records import DELETED, Record, describe
from ...providers.brief import brief
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..partition import Partition
from ..storage import Storage
from .audience import Audiences
from .feed import Feed
from .page import Page, RecentPage
from .queries import AnyQuery, PartitionQuery
from .tail import Tail

T = TypeVar("T")


class PartitionFeed(Feed[T]):
    def __init__(
        self,
        tail: Tail,
        storage: Storage,
        lifetime: Lifetime,
        audiences: Audiences,
        checker: HeadChecker,
        partition: Partition,
        after: int | None,
    ) -> None:
        super().__init__(tail, storage, lifetime, after)
        self._audiences, self._checker, self._partition = audiences, checker, partition
        self._breaks = self._erasures = 0  # the audience's counts before its page was read
        self._gone = not after  # as of the last change that it gave

    async def _start(self) -> None:
        partition = self._partition
        self._audience = self._audiences.join(partition, watching=False)
        await self._checker.make_current(partition)
        if self.position > (end := partition.head.revision):
            raise ValueError(
                f"{describe(partition.address)}: revision {self.position} is past the head, which "
                f"is at {end}. A partition's feed starts after a revision, not a position."
            )
        if self.position < end:
            read = brief(lambda tx, _: past.lost_upto(tx, partition.address))
            pruned = await self._storage.read_at_tip(read)
            if self._after is None:
                self.position = pruned
            self._check_gap(pruned, max(end, pruned + 1))

    def _stop(self) -> None:
        super()._stop()
        self._audiences.leave(self._partition, watching=False)

    def _wake(self) -> None:
        self._audience.news.unpark_all()

    @property
    def _outdated(self) -> bool:
        """It was erased, or may have been: something was, and this root missed some revisions."""
        audience = self._audience
        return self._breaks != audience.breaks and (
            self._erasures != audience.erasures or super()._outdated
        )

    def _query(self, after: int) -> AnyQuery:
        self._note_counts()
        partition = self._partition
        return PartitionQuery(after, partition.address, partition.head.revision, self._gone)

    def _place(self, record: Record) -> int:
        return record.revision

    def _move_to(self, index: int) -> None:
        super()._move_to(index)
        self._gone = self._page.records[index - 1].operation == DELETED

    async def _wait(self) -> None:
        await self._wait_for_news(self._audience, self.position, gone=self._gone)

    async def _turn_page(self) -> None:
        recent, end = self._audience.recent, self._partition.head.revision
        if (behind := end - self.position) < len(recent):
            heads = list(recent)[-behind - 1 :]
            self._note_counts()
            self._open(RecentPage(heads, self._tail.erasures))
        else:
            # Until the new page is here, the old one must not pass for one with the new counts.
            self._index = len(self._page.records)
            await super()._turn_page()

    def _note_counts(self) -> None:
        self._breaks, self._erasures = self._audience.breaks, self._audience.erasures

    def _check(self, page: Page) -> None:
        self._check_gap(page.gapless_after, page.end)

    def _check_gap(self, pruned: int, end: int) -> None:
        if self.position < pruned:
            cure = f"Start after {pruned} or later, or retain more."
            if self._partition.state.sensitive:
                cure = "A sensitive state keeps only its head, so use watch()."
            raise HistoryNotRetainedError(
                f"{describe(self._partition.address)}: the commits after revision "
                f"{self.position} have been pruned. {cure}",
                "outside-window",
                range(pruned, end + 1),
            )
