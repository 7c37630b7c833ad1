"""Reading many stored heads, by name or by an index. It runs no loader and activates nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import trio

from .._ledger import entries
from .._ledger.listing import heads_page
from .._ledger.search import Page, Search, place_of
from .._model.heads import Head
from .._model.queries import Query
from .._model.records import Record, Tip
from .._model.snapshots import Snapshot
from .._model.status import is_gone
from ..providers.protocol import Reader
from .lifetime import Lifetime
from .states import OpenState
from .storage import Storage
from .upkeep.indexes import Indexes, StateIndexes
from .waiting import checkpoint

T = TypeVar("T")

_PAGE = 1000  # heads in one read of a scan
_LONG_TAIL = 2 * entries.PAGE  # positions that an index does not cover yet
_IN_ONE_TURN = 128  # heads, before other tasks get to run


class Finder:
    def __init__(
        self, indexes: Indexes, storage: Storage, lifetime: Lifetime, now: Callable[[], int]
    ) -> None:
        self._indexes, self._storage, self._lifetime, self._now = indexes, storage, lifetime, now
        self._long_tails: dict[tuple[str, str], trio.Lock] = defaultdict(trio.Lock)

    async def scan(
        self, state: OpenState, prefix: str, after: str | None, limit: int
    ) -> list[Snapshot[Any]]:
        where = self._lifetime.name, state.path, prefix

        def read(after: str | None, tx: Reader, _: Tip) -> tuple[list[Record], str | None, int]:
            """It reads on past heads that are gone, so that a small scan shows one moment."""
            now, there, left = self._now(), list[Record](), _PAGE
            most = wanted = limit - len(found)
            while left > 0 and len(there) < wanted:
                records, after = heads_page(tx, where, after, min(most, left))
                there += [r for r in records if not is_gone(r, state.values.kept_for, now)]
                most, left = 2 * most, 0 if after is None else left - most
            return there[:wanted], after, now

        found: list[Snapshot[Any]] = []
        await checkpoint()
        while len(found) < limit:
            records, after, now = await self._storage.read_at_tip(partial(read, after))
            for count, record in enumerate(records, 1):
                found.append(Head(state.values, record).observe(now))
                if count % _IN_ONE_TURN == 0:
                    await checkpoint()
            if after is None:
                break
        return found

    async def find(
        self, state: OpenState, query: Query, after: str | Snapshot[Any] | None, limit: int
    ) -> list[Snapshot[Any]]:
        start = None if after is None else self._place(state, query, after)
        if not limit:
            await checkpoint()
            return []

        def result(record: Record, value: Any, now: int) -> Snapshot[Any]:
            return Head(state.values, record, value).observe(now)

        return (await self._search(state, query, start, limit, result)).results()

    async def count(self, state: OpenState, query: Query) -> int:
        return len(await self._search(state, query, None, None, lambda *_: None))

    async def partitions(self, state: OpenState, query: Query) -> list[str]:
        search = await self._search(state, query, None, None, lambda head, *_: head.address[2])
        return search.results()

    def _place(self, state: OpenState, query: Query, after: str | Snapshot[Any]) -> str:
        """A snapshot holds its record, so its place is known whatever has become of it since."""
        if isinstance(after, str):
            address = self._lifetime.name, state.path, after
            return place_of(query.place_by_partition(after), address)
        record = after._record
        indexer, address = state.indexer, record.address
        if address[:2] == (self._lifetime.name, state.path):
            rows = indexer.rows(query.list_name, record, indexer.decode(record))
            if (rank := query.place(rows or (), address[2])) is not None:
                return place_of(rank, address)
        raise ValueError("after does not match this where. Give the last result of the page before")

    async def _search(
        self,
        state: OpenState,
        query: Query,
        after: str | None,
        limit: int | None,
        result: Callable[[Record, Any, int], T],
    ) -> Search[T]:
        storage, keeper = self._storage, self._indexes.by_path.get(state.path)
        where = self._lifetime.name, state.path

        async def begin() -> tuple[Search[T], Page]:
            known = keeper.known(query.list_name) if keeper else None
            search: Search[T] = Search(where, query, after, limit, known)
            return search, await storage.read_at_tip(search.read)

        async def finish(search: Search[T], page: Page) -> Search[T]:
            while not search.note(page, await self._judge(state, query, page, keeper, result)):
                await checkpoint()
                page = await storage.read_at_tip(search.read)
            return search

        await checkpoint()
        search, page = await begin()
        if keeper and storage.ledger.writable and page.tip - page.listed > _LONG_TAIL:
            # One at a time, or they would starve the index, which shortens the tail for the next.
            async with self._long_tails[state.path, query.list_name]:
                await keeper.catch_up(query.list_name, page.tip, _LONG_TAIL)
                search, page = await begin()
                if page.tip - page.listed > _LONG_TAIL:
                    return await finish(search, page)
        return await finish(search, page)

    async def _judge(
        self,
        state: OpenState,
        query: Query,
        page: Page,
        keeper: StateIndexes | None,
        result: Callable[[Record, Any, int], T],
    ) -> list[tuple[Record, str, T]]:
        self._storage.note_damage(page.damaged)
        indexer, matches, now = state.indexer, [], self._now()
        there = (head for head in page.heads if not is_gone(head, state.values.kept_for, now))
        for count, record in enumerate(there, 1):
            address, value = record.address, indexer.decode(record)
            rows = indexer.rows(query.list_name, record, value)
            if keeper and rows is not None and address[2] in page.unknown:
                keeper.list_again(address)
            if (rank := query.place(rows or (), address[2])) is not None:
                matches.append((record, rank, result(record, value, now)))
            if count % _IN_ONE_TURN == 0:
                await checkpoint()
        return matches
