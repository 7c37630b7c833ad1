"""Asking and checking a state's indexes from the stored manifest alone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .._codec.fields import from_json
from .._ledger import catalog, entries, entry_cells
from .._ledger.search import Page, Search, place_of
from .._model import keys, ranks
from .._model.indexes import PLAIN, SECRET, Described, written
from .._model.indexing import UNKNOWN, entry_ranks, rows_as_stored
from .._model.queries import Between, Query, plan
from .._model.records import Address, Cell, Record, describe
from .._model.status import is_gone
from ..providers.paging import pages
from ..providers.protocol import Reader, Writer, walk_cells
from .scans import finish
from .stored import StoredState
from .survey import PAGE, Check


class Found(NamedTuple):
    heads: list[Record]
    after: str | None  # for the next page, if this one is full
    unsure: int  # heads that may match, but that only the application's code can read


def find(
    tx: Reader,
    state: StoredState,
    where: Mapping[str, object],
    after: str | None,
    limit: int,
    now: int,
) -> Found:
    """`Root.find`, from one snapshot. A value in `where` may also be in its stored JSON form."""
    finding = Finding(tx, state, where, after, limit, now)
    return (finish(finding, tx) if limit else finding).found()


class Finding:
    """`find` as a `Scan`. Its answer is exact as of the last step's snapshot."""

    def __init__(
        self,
        tx: Reader,
        state: StoredState,
        where: Mapping[str, object],
        after: str | None,
        limit: int,
        now: int,
    ) -> None:
        if state.hidden:
            raise ValueError(f"{state.path} is sensitive, so only its application can search it")
        lists = _lists(tx, state.root, state.path)
        typed = {name: _typed(lists, name, where[name]) for name in where}
        self._query = query = plan(state.path, lists, typed)
        self._search = Search[tuple[str, Record]]((state.root, state.path), query, after, limit)
        self._index, self.state, self._limit, self._now = lists[query.list_name], state, limit, now
        self._unsure = set[Address]()

    def step(self, tx: Reader, rows: int = 0) -> bool:
        page = self._search.read(tx, tx.tip())
        there = [head for head in page.heads if not is_gone(head, self.state.kept_for, self._now)]
        matches = []
        for head, rank in _judged(tx, self._index, self._query, page._replace(heads=there)):
            if rank == UNKNOWN:
                self._unsure.add(head.address)
            elif rank is not None:
                matches.append((head, rank, (place_of(rank, head.address), head)))
        self._unsure.update(page.damaged)
        return self._search.note(page, matches)

    def found(self) -> Found:
        found = self._search.results()
        last = found[-1][0] if found and len(found) == self._limit else None
        return Found([head for _, head in found], last, len(self._unsure))


def _lists(tx: Reader, root: str, path: str) -> dict[str, Described]:
    """After a deploy an index may be there twice. The one that has got further comes first."""
    cursors = entries.basis(tx, root, path).cursors
    lists = {PLAIN + index.id: index for index in catalog.indexes(tx, root, path)}

    def recency(name: str) -> tuple[int, int]:
        return -cursors.get(name, entry_cells.Cursor()).position, -lists[name].version

    return {name: lists[name] for name in sorted(lists, key=recency)}


def _typed(lists: Mapping[str, Described], name: str, value: object) -> object:
    if isinstance(value, Between):
        return Between(_typed(lists, name, value.low), _typed(lists, name, value.high))
    for index in lists.values():
        if name in index.fields and (form := index.forms[index.fields.index(name)]):
            with contextlib.suppress(Exception):  # then `plan` says what the field holds
                return from_json(value, form)
    return value


def _judged(
    tx: Reader, index: Described, query: Query, page: Page
) -> Iterator[tuple[Record, str | None]]:
    """Each head with the rank at which it matches, or `None`, or `UNKNOWN`."""
    listed = entries.ranks_of(tx, [h.address for h in page.heads if h.position <= page.listed])
    low, high = query.bounds()
    exact = all(len(end) < ranks.KEPT for end in query.within or ())
    for head in page.heads:
        had = listed.get(head.address, {}).get(query.list_name, [])
        if head.position <= page.listed and exact and had != [UNKNOWN]:
            yield head, next((rank for rank in had if low <= rank < high), None)
        elif (rows := rows_as_stored(index, head)) is not None:
            yield head, query.place(rows, head.address[2])
        else:
            yield head, UNKNOWN


def misindexed(tx: Reader, check: Check, root: str, path: str) -> Iterator[str]:
    """The listed heads whose entries are not those that their stored JSON gives."""
    described = catalog.indexes(tx, root, path)
    cursors = entries.basis(tx, root, path).cursors if described else {}
    lists = {kind + index.id: index for index in described for kind in (PLAIN, SECRET)}
    lists = {name: index for name, index in lists.items() if name in cursors}
    for head in _heads(tx, check, root, path) if lists else ():
        for name, index in lists.items():
            record, had = head.record, head.ranks.get(name, [])
            if record is None or record.position > cursors[name].position or had == [UNKNOWN]:
                continue
            rows = rows_as_stored(index, record)
            if rows is not None and had != entry_ranks(name, rows, head.address[2]):
                which = written(index.fields)
                yield f"{describe(head.address)}: the index {which} disagrees with its head"


def drop_wrong_entries(tx: Writer, check: Check) -> list[tuple[str, str]]:
    """Remove all lists of each state that has a wrong one, and return those states.

    The next root that declares them makes them again from the heads.
    """
    wrong = set[tuple[str, str]]()
    for kind in keys.ENTRY, keys.RANKS:
        for page in pages(walk_cells(tx, keys.key(kind, "")), PAGE, _length):
            check()
            wrong.update(_state_in(key) for key, _ in entry_cells.disagreements(tx, page))
    listed = {_state_in(cell.key) for cell in walk_cells(tx, keys.key(keys.LISTED, ""))}
    wrong.update(state for state in listed - wrong if any(misindexed(tx, check, *state)))
    for state in wrong:
        tx.put([Cell(keys.key(keys.LISTED, *state), None)])
        for kind in keys.ENTRY, keys.RANKS:
            for page in pages(walk_cells(tx, keys.key(kind, *state, "")), PAGE, _length):
                check()
                tx.put([Cell(cell.key, None) for cell in page])
    return sorted(wrong)


def _length(cell: Cell) -> int:
    return len(cell.value or "")


def _state_in(key: str) -> tuple[str, str]:
    _, root, path, *_ = key.split(keys.SEPARATOR)
    return root, path


def _heads(tx: Reader, check: Check, root: str, path: str) -> Iterator[entries.Stored]:
    after = None
    while found := tx.partitions(root, path, "", after, PAGE):
        for page in pages(found, entries.PAGE):
            check()
            yield from entries.stored(tx, [head.address for head in page])
        after = found[-1].address[2]
