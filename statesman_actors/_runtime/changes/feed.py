"""The feed: every commit once, in position order."""

from __future__ import annotations

from typing import Generic, TypeVar

from ..._ledger import prune
from ..._model.errors import HistoryNotRetainedError
from ..._model.heads import Head
from ..._model.records import Tip
from ..._model.snapshots import Snapshot
from ...providers.brief import brief
from ...providers.protocol import Reader
from ..lifetime import Lifetime
from ..storage import Storage
from ..waiting import checkpoint
from .subscription import Subscription
from .tail import Page, Query, Tail

T = TypeVar("T")

_NO_PAGE = Page([], [], 0, 0, 0, 0)


class Change(Generic[T]):
    """One record of a feed, with the one before it in its partition."""

    __slots__ = ("_before", "_current", "_previous")

    def __init__(self, current: Snapshot[T], before: Head | None) -> None:
        self._current, self._before = current, before
        self._previous: Snapshot[T] | None = None

    @property
    def current(self) -> Snapshot[T]:
        return self._current

    @property
    def previous(self) -> Snapshot[T] | None:
        """`ABSENT` before a first revision; `None` if that record has been pruned."""
        if self._previous is None and self._before is not None:
            self._previous = self._before.stored()
        return self._previous

    @property
    def id(self) -> str:
        """Unique, and the same in every delivery, process and restored copy."""
        record = self._current._record
        return f"{record.position}-{record.commit_id:x}"

    def __repr__(self) -> str:
        return f"<Change {self.id} {self._current!r}>"


def check_start(tx: Reader, root: str, paths: frozenset[str], after: int) -> None:
    """Refuse a position from which a reader cannot get every commit."""
    end = tx.tip().position
    if after > end:
        raise ValueError(f"position {after} is past the head, which is at {end}")
    _check_gap(root, after, prune.gapless_after(tx, root, paths), end)


def _check_gap(root: str, after: int, gapless: int, end: int) -> None:
    if after < gapless:
        raise HistoryNotRetainedError(
            f"Root {root!r}: commits after position {after} have been pruned. Start at {gapless} "
            "or later, retain more, or use root.consume, which pruning never passes.",
            "outside-window",
            range(gapless, end + 1),
        )


class Feed(Subscription[Change[T]]):
    """`position` is how far it has got: pass it as `after` to go on from there."""

    def __init__(
        self,
        tail: Tail,
        storage: Storage,
        lifetime: Lifetime,
        paths: frozenset[str],
        after: int | None,
    ) -> None:
        super().__init__(tail, storage, lifetime)
        self._paths, self._after = paths, after
        self._page, self._index = _NO_PAGE, 0
        self._gaps_until = 0  # pruned records up to this position are no error
        self.position = after or 0

    @property
    def _at_hand(self) -> bool:
        return self._index < len(self._page.heads) and not self._outdated

    @property
    def _outdated(self) -> bool:
        """Its page may hold values that have been erased since."""
        return self._page.erasures != self._tail.erasures

    async def _start(self) -> None:
        root, paths, after = self._lifetime.name, self._paths, self._after

        def read(tx: Reader, tip: Tip) -> tuple[int, int]:
            if after is None:  # what was pruned before it began is no gap in what is still stored
                return prune.gapless_after(tx, root, paths), tip.position
            check_start(tx, root, paths, after)
            return 0, tip.position

        self._gaps_until, end = await self._storage.read_at_tip(brief(read))
        self._tail.advance(end)

    async def _next(self) -> Change[T]:
        await checkpoint()
        while not self._at_hand:
            await self._wait_past(self.position)
            await self._turn_page()
        return self._take()

    async def _turn_page(self) -> None:
        tail, query = self._tail, Query(self.position, self._paths, True)
        page = await self._persistently(lambda: tail.page(query))
        if page.gapless_after > self._gaps_until:
            _check_gap(self._lifetime.name, self.position, page.gapless_after, page.end)
        self._page, self._index = page, 0
        if not page.heads:
            self.position = page.reached

    def _take(self) -> Change[T]:
        page, index = self._page, self._index
        head = page.heads[index]
        self._index = index + 1
        self.position = head.record.position if self._index < len(page.heads) else page.reached
        return Change(head.stored(), page.previous[index])
