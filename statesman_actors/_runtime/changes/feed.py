"""Feeds: every commit once, in order."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Generic, Self, TypeVar

from ..._ledger import prune
from ..._model.errors import HistoryNotRetainedError
from ..._model.records import Record, Tip
from ...providers.brief import brief
from ...providers.protocol import Reader
from ..lifetime import Lifetime
from ..storage import Storage
from ..waiting import Shared, checkpoint
from .page import Change, Page
from .queries import AnyQuery, Found, Query
from .subscription import Subscription
from .tail import Tail

T = TypeVar("T")

_NO_PAGE = Page(Found([], [], 0, 0, 0, 0), {}, 0)

_LIST = 200
"""The most changes in a list. Longer ones set off Python's collector, which halves the speed."""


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


class _Pages(Generic[T]):
    """Not a generator, which a cancellation would end for good."""

    def __init__(self, read: Callable[[], Awaitable[T]]) -> None:
        self._read = read

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> T:
        return await self._read()


class Feed(Subscription[Change[T]]):
    """`position` is how far it has got: pass it as `after` to go on from there.

    For the feed of one partition, that is a revision.
    """

    def __init__(self, tail: Tail, storage: Storage, lifetime: Lifetime, after: int | None) -> None:
        super().__init__(tail, storage, lifetime)
        self._after = after
        self._page, self._index = _NO_PAGE, 0
        self._ahead: tuple[AnyQuery, Shared[Page]] | None = None
        self.position = after or 0

    def pages(self) -> AsyncIterator[list[Change[T]]]:
        """The same changes as lists, none of them empty. `position` is at the end of each."""
        self.__aiter__()
        return _Pages(partial(self._read, self._next_page))

    def _query(self, after: int) -> AnyQuery:
        raise NotImplementedError

    def _place(self, record: Record) -> int:
        """The feed's `position` once it has given this record."""
        raise NotImplementedError

    async def _wait(self) -> None:
        """Wait until something may have been committed past `position`."""
        raise NotImplementedError

    def _check(self, page: Page) -> None:
        """Refuse a page that follows a gap."""
        raise NotImplementedError

    @property
    def _at_hand(self) -> bool:
        return self._index < len(self._page.records) and not self._outdated

    @property
    def _outdated(self) -> bool:
        """Its page may hold values that have been erased since."""
        return self._page.erasures != self._tail.erasures

    def _stop(self) -> None:
        self._ahead = None

    async def _next(self) -> Change[T]:
        await checkpoint()
        while not self._at_hand:
            await self._wait()
            await self._turn_page()
        return self._take()

    async def _next_page(self) -> list[Change[T]]:
        await checkpoint()
        while not self._at_hand:
            await self._wait()
            await self._turn_page()
            await self._read_ahead()
        changes = self._page.changes(self._index, self._index + _LIST)
        self._move_to(self._index + len(changes))
        return changes

    async def _read_ahead(self) -> None:
        """Have storage read the next page while this one is decoded and used."""

    async def _turn_page(self) -> None:
        self._open(await self._persistently(self._fetch))

    async def _fetch(self) -> Page:
        ahead, self._ahead = self._ahead, None
        if ahead is not None and ahead[0].after == self.position:
            return await ahead[1].wait()
        return await self._tail.page(self._query(self.position))

    def _open(self, page: Page) -> None:
        self._check(page)
        self._page, self._index = page, 0
        if not page.records:
            self.position = page.reached

    def _take(self) -> Change[T]:
        change = self._page.change(self._index)
        self._move_to(self._index + 1)
        return change

    def _move_to(self, index: int) -> None:
        page, self._index = self._page, index
        more = index < len(page.records)
        self.position = self._place(page.records[index - 1]) if more else page.reached


class RootFeed(Feed[T]):
    """The commits of some states, in position order."""

    def __init__(
        self,
        tail: Tail,
        storage: Storage,
        lifetime: Lifetime,
        paths: frozenset[str],
        after: int | None,
    ) -> None:
        super().__init__(tail, storage, lifetime, after)
        self._paths = paths
        self._gaps_until = 0  # pruned records up to this position are no error

    async def _start(self) -> None:
        root, paths, after = self._lifetime.name, self._paths, self._after

        def read(tx: Reader, tip: Tip) -> tuple[int, int]:
            if after is None:  # what was pruned before it began is no gap in what is still stored
                return prune.gapless_after(tx, root, paths), tip.position
            check_start(tx, root, paths, after)
            return 0, tip.position

        self._gaps_until, end = await self._storage.read_at_tip(brief(read))
        self._tail.advance(end)

    def _query(self, after: int) -> AnyQuery:
        return Query(after, self._paths, True)

    def _place(self, record: Record) -> int:
        return record.position

    async def _wait(self) -> None:
        await self._wait_past(self.position)

    def _check(self, page: Page) -> None:
        if page.gapless_after > self._gaps_until:
            _check_gap(self._lifetime.name, self.position, page.gapless_after, page.end)

    async def _read_ahead(self) -> None:
        page = self._page
        if page.reached < page.end:
            query = self._query(page.reached)
            self._ahead = query, self._tail.ask(query)
            for _ in range(2):  # one pass of the loop starts the read, and one hands it over
                await checkpoint()
