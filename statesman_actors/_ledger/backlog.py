"""Counting the messages and effects that are stored, a page at a time and only up to a limit."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from .._model.records import Cell
from .._model.tracing import Backlog
from ..providers.protocol import Reader
from . import queue
from .listing import whole_cells

PAGE = 1000
PAGES = 10  # of one range
_IN_ORDER = 5  # pages. Each later one starts at a new lane, so that a long lane hides no others.

Sort = tuple[Any, str, str]
"""A backlog's status, kind and path."""


class Page(NamedTuple):
    times: list[tuple[Sort, int]]  # since when each item has had its status
    last: str | None  # the key to go on after, unless the range ends here


class Range(NamedTuple):
    """The cells under one prefix. Stuck items have no one `sort`: each says what it is."""

    prefix: str
    sort: Sort | None

    def read(self, tx: Reader, after: str) -> Page:
        low, high = queue.starting_with(self.prefix)
        cells = found = tx.between([(max(low, after), high)], PAGE)
        if self.sort is None:
            cells = whole_cells(tx, found)
        more = len(found) == PAGE or len(cells) < len(found)
        return Page(list(self._times(cells)), cells[-1].key if more and cells else None)

    def go_on_after(self, key: str, pages: int) -> str:
        skips = pages >= _IN_ORDER and self.sort is not None and self.sort[0] == "waiting"
        return queue.lane_around(key)[1] if skips else key

    def _times(self, cells: Iterable[Cell]) -> Iterator[tuple[Sort, int]]:
        for cell in cells:
            if self.sort is not None:
                if queue.ID.fullmatch(cell.key, len(self.prefix)):
                    read = queue.due_at if self.sort[0] == "delayed" else queue.sent_at
                    yield self.sort, read(cell)
            elif (item := queue.if_sound(cell)) is not None:
                yield ("parked" if item.parked else "failing", item.kind, item.path), item.since


def in_use(tx: Reader, root: str, paths: Iterable[str]) -> list[Range]:
    """The ranges that hold anything."""
    ranges = [
        Range(queue.delayed_prefix(root), ("delayed", "message", "")),
        Range(queue.stuck_prefix(root), None),
    ]
    for path in paths:
        for kind in ("message", "effect"):
            ranges.append(Range(queue.lanes_prefix(root, path, kind), ("waiting", kind, path)))
    first = tx.between([queue.starting_with(each.prefix) for each in ranges], 1)
    prefixes = {queue.prefix_of(cell) for cell in first}
    return [each for each in ranges if each.prefix in prefixes]


class Tally:
    """`expected` sorts are reported even if there is nothing of them."""

    def __init__(self, expected: Sequence[Sort], now: int) -> None:
        self._now = now
        self._items: dict[Sort, int] = dict.fromkeys(expected, 0)
        self._oldest: dict[Sort, int] = {}
        self._pages: dict[Range, int] = {}
        self._capped: set[Sort | None] = set()

    def add(self, cells: Range, page: Page) -> str | None:
        """Returns the key to read on after, unless that is all that is counted of these cells."""
        items, oldest = self._items, self._oldest
        for sort, time in page.times:
            items[sort] = items.get(sort, 0) + 1
            if time < oldest.get(sort, self._now):
                oldest[sort] = time
        if page.last is None:
            return None
        self._pages[cells] = pages = self._pages.get(cells, 0) + 1
        after = cells.go_on_after(page.last, pages) if pages < PAGES else None
        if after != page.last:
            self._capped.add(cells.sort)
        return after

    def backlogs(self) -> list[Backlog]:
        found = []
        for sort, items in self._items.items():
            age = (self._now - self._oldest.get(sort, self._now)) / 1e6
            capped = (None if sort[0] in ("parked", "failing") else sort) in self._capped
            found.append(Backlog(*sort, items, age, capped))
        return found


def of_root(tx: Reader, root: str, paths: Iterable[str], now: int) -> list[Backlog]:
    """All in one snapshot, for a caller whose connection nobody else waits for."""
    tally = Tally((), now)
    for cells in in_use(tx, root, paths):
        after: str | None = ""
        while after is not None:
            after = tally.add(cells, cells.read(tx, after))
    return tally.backlogs()
