"""Finding the heads that match a query, from an index's entries and the log that is not yet listed.

It writes nothing and decodes nothing. Its caller takes turns: `read` a page from a snapshot, judge
each head of it, `note` the matches. A head that has not changed since the list's cursor is found
by its entries, which stand still. Every other is found in the log, which each turn follows to its
end. So the answer is exact as of the last snapshot, however many it took.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from .._model import keys, ranks
from .._model.indexing import UNKNOWN
from .._model.queries import Query
from .._model.records import Address, Floor, Record, Tip
from ..providers.protocol import Damaged, Reader, sound_heads
from . import entries, removal
from .entries import PAGE
from .entry_cells import Cursor, prefix

T = TypeVar("T")

_LONGEST_SPAN = 16_384  # positions that one turn looks through


class Page(NamedTuple):
    listed: int  # the position up to which the entries are right
    tip: int
    seen: int  # the position up to which the log has been followed
    heads: list[Record]
    damaged: dict[Address, Damaged]
    names: list[str]  # the partitions that were asked for, with a sound head or not
    unknown: set[str]  # partitions whose entry says that their fields could not be read
    ranges: list[tuple[str, str]]  # of the keys that are still to be read
    floor: Floor  # of the state's removals


def place_of(rank: str, address: Address) -> str:
    """Where a result sorts. It is how the key of its entry ends."""
    return keys.key(rank, keys.hashed(*address))


class Search(Generic[T]):
    """`limit` is `None` for all matches. `known` is a cursor that is ahead of the stored one."""

    def __init__(
        self,
        state: tuple[str, str],
        query: Query,
        after: str | None,
        limit: int | None,
        known: Cursor | None = None,
    ) -> None:
        self._state, self._query, self._after, self._limit = state, query, after or "", limit
        self._known = known
        self._prefix = prefix(*state, query.list_name)
        self._spare = PAGE  # results kept beyond the limit, in case some stop matching
        self._start_again()

    def _start_again(self) -> None:
        low, high = self._query.bounds()
        wanted = [(UNKNOWN, ranks.PAST_END), (max(low, self._after), high)]
        self._ranges = [(self._prefix + a, self._prefix + b) for a, b in wanted if a < b]
        self._found: dict[str, tuple[str, int, T]] = {}  # each one's place, revision and result
        self._listed: int | None = None
        self._seen = self._entries_read = 0
        self._behind: int | None = None
        self._scale, self._span = 1, 2 * PAGE
        self._floor = Floor()
        self._horizon: str | None = None  # results from this place on were dropped to save memory

    def read(self, tx: Reader, tip: Tip) -> Page:
        """It changes nothing, so it may be run again."""
        basis, floor = entries.basis(tx, *self._state), removal.floor_of(tx, *self._state)
        listed = entries.position(basis.cursors.get(self._query.list_name, Cursor()), self._known)
        seen = listed if self._listed is None else self._seen
        changed: list[Address] = []
        if seen < tip.position:
            upto = min(tip.position, seen + min(self._span, _LONGEST_SPAN) * self._scale)
            heads, seen = entries.heads_between(tx, *self._state, seen, upto, self._scale)
            changed = [head.address for head in heads]
        ranges, unknown, named = self._ranges, set[str](), list[str]()
        if seen >= tip.position:
            ranges, found = self._next_entries(tx)
            named = [entry.partition for entry in found]
            unknown = {entry.partition for entry in found if entry.rank == UNKNOWN}
        if floor != self._floor and floor.position > self._seen:
            changed += self._moved(tx)  # a deletion has left the log before it was followed
        addresses = dict.fromkeys([*changed, *((*self._state, name) for name in named)], 0)
        damaged: dict[Address, Damaged] = {}
        records = sound_heads(tx, list(addresses.items()), damaged) if addresses else []
        names = [address[2] for address in addresses]
        return Page(listed, tip.position, seen, records, damaged, names, unknown, ranges, floor)

    def _moved(self, tx: Reader) -> list[Address]:
        """The results whose heads are no longer those that matched."""
        known = [((*self._state, name), found[1]) for name, found in self._found.items()]
        damaged: dict[Address, Damaged] = {}
        heads = sound_heads(tx, known, damaged) if known else []
        return [*(head.address for head in heads), *damaged]

    def _next_entries(self, tx: Reader) -> tuple[list[tuple[str, str]], list[entries.Entry]]:
        """Unknown heads come first, since their entries may move with no record in the log."""
        limit = PAGE if self._limit is None else min(PAGE, max(self._limit, self._entries_read))
        found = entries.within(tx, self._ranges, limit)
        if len(found) < limit:
            return [], found
        last = found[limit - 1].key
        return [(max(low, last), high) for low, high in self._ranges if last < high], found[:limit]

    def note(self, page: Page, matches: Iterable[tuple[Record, str, T]]) -> bool:
        """Take the page's heads that match, each with its rank. Returns whether that is all."""
        if self._listed is not None and page.listed < self._listed:  # the list is being removed
            self._start_again()
            return False
        if self._listed is None:
            self._listed = self._seen = page.listed
        passed = page.seen - self._seen
        self._span = max(PAGE, passed // self._scale * (2 if len(page.names) <= PAGE // 2 else 1))
        for name in page.names:
            self._found.pop(name, None)
        for head, rank, result in matches:
            if (place := place_of(rank, head.address)) > self._after:
                self._found[head.address[2]] = place, head.revision, result
        self._seen, self._ranges, self._floor = page.seen, page.ranges, page.floor
        self._entries_read += len(page.names)
        self._drop_the_furthest()
        return self._has_followed(passed, page.tip - page.seen) and self._has_enough()

    def _has_followed(self, passed: int, behind: int) -> bool:
        """Take larger pages if the log grows at even half the pace at which it is read."""
        if self._behind and self._behind - behind <= passed // 2:
            self._scale *= 2
        self._behind = behind
        return behind <= 0

    def _drop_the_furthest(self) -> None:
        if self._limit is not None and len(self._found) > 2 * (kept := self._limit + self._spare):
            ordered = sorted(self._found.items(), key=lambda item: item[1][0])
            self._found, first_dropped = dict(ordered[:kept]), ordered[kept][1][0]
            self._horizon = min(first_dropped, self._horizon or first_dropped)

    def _has_enough(self) -> bool:
        if self._limit is None:
            return not self._ranges
        read_to = self._ranges[0][0].removeprefix(self._prefix) if self._ranges else ranks.PAST_ALL
        horizon = self._horizon or ranks.PAST_ALL
        sure = sum(place <= read_to and place < horizon for place, _, _ in self._found.values())
        if sure >= self._limit or (not self._ranges and self._horizon is None):
            return True
        if read_to >= horizon:  # so many have stopped matching that the dropped ones are needed
            self._spare *= 2
            self._start_again()
        return False

    def __len__(self) -> int:
        return len(self._found)

    def results(self) -> list[T]:
        ordered = sorted(self._found.values(), key=lambda found: found[0])
        return [result for _, _, result in ordered[: self._limit]]
