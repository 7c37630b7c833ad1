"""Brings a state's lists of entries up to date from the log, whoever wrote the records.

Heads are read from a snapshot, and their entries worked out, with no lock held. Then one short
commit stores what differs. It appends no record. Any number of processes may do this at once.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import NamedTuple

from ..._ledger import entries
from ..._ledger.entries import Basis, Change, Stored
from ..._ledger.entry_cells import Cursor, Ranks
from ..._model.records import Address, Record, Tip
from ...providers.paging import chunks
from ...providers.protocol import Reader
from ..storage import Storage
from ..waiting import checkpoint

SAVE_EVERY = 10_000
"""Positions after which a cursor is stored even though no entry has changed."""

_LONGEST_SPAN = 16_384  # positions that one page looks through
_MOST_CELLS = 4096  # entries that one commit replaces, so that it holds up no writer
_IN_ONE_TURN = 32  # heads, before other tasks get to run

Derive = Callable[[Record | None, Collection[str]], Ranks]
"""The entries that a head should have in these lists. It gets `None` for a damaged head."""


class _Page(NamedTuple):
    basis: Basis
    positions: dict[str, int]  # of the lists that it is for, once it is dealt with
    heads: list[Stored]
    tip: int
    span: int = 0  # how many positions the next page should look through


def _size_of_change(old: Ranks, new: Ranks, names: Collection[str]) -> int:
    """At most how many entries of these lists are replaced. It is 0 only if none is."""
    size = 0
    for name in names:
        if (before := old.get(name, [])) != (after := new.get(name, [])):
            size += len(before) + len(after)
    return size


class CatchUp:
    """Keeps some lists of one state right. Its calls must not overlap.

    `own_writes_unlisted` says that a record by this root's actors never needs an entry.
    """

    def __init__(
        self,
        storage: Storage,
        state: tuple[str, str],
        names: Collection[str],
        derive: Derive,
        *,
        own_writes_unlisted: bool = False,
        save_every: int = SAVE_EVERY,
    ) -> None:
        self._storage, self._state, self._names, self._derive = storage, state, names, derive
        self._own_writes_unlisted, self._save_every = own_writes_unlisted, save_every
        self._opened_at = storage.ledger.position  # the session may have served other code before
        self._span = entries.PAGE
        # How far each list is known to be right. That holds while its count of changes does.
        self._known: dict[str, Cursor] = {}
        self.reached = dict.fromkeys(names, 0)
        """The position of each list after the last `advance`."""

    async def advance(self) -> tuple[int, int]:
        """Take each list one page further. Returns the position that all have reached, and the tip.

        A list that is far behind, because it is new, does not hold up the others.
        """
        left = set(self._names)
        while True:
            page = await self._storage.read_at_tip(partial(self._next_page, frozenset(left)))
            self._span = page.span or self._span
            self.reached |= zip(page.positions, await self._apply(page), strict=True)
            left -= page.positions.keys()
            if not left:
                return min(self.reached.values()), page.tip

    async def redo(self, addresses: Sequence[Address]) -> None:
        """Work out the entries of these partitions again, since one was found to be wrong."""

        def read(some: list[Address], tx: Reader, tip: Tip) -> _Page:
            basis = entries.basis(tx, *self._state)
            positions = {name: self._position(basis, name) for name in self._names}
            return _Page(basis, positions, entries.stored(tx, some), tip.position)

        for some in chunks(addresses, _IN_ONE_TURN):
            await self._apply(await self._storage.read_at_tip(partial(read, some)))

    def known(self, name: str) -> Cursor | None:
        return self._known.get(name)

    def _position(self, basis: Basis, name: str) -> int:
        return entries.position(basis.cursors.get(name, Cursor()), self._known.get(name))

    def _next_page(self, names: Collection[str], tx: Reader, tip: Tip) -> _Page:
        basis, end = entries.basis(tx, *self._state), tip.position
        positions = {name: self._position(basis, name) for name in names}
        after = min(positions.values())
        if after >= end or self._nothing_to_do(tx, tip, after):
            return _Page(basis, dict.fromkeys(names, end), [], end)
        heads, upto = entries.heads_between(tx, *self._state, after, min(after + self._span, end))
        span = (upto - after) * (2 if len(heads) <= entries.PAGE // 2 else 1)
        return _Page(
            basis,
            {name: upto for name, position in positions.items() if position <= upto},
            entries.stored(tx, [head.address for head in heads]),
            end,
            min(max(span, entries.PAGE), _LONGEST_SPAN),
        )

    def _nothing_to_do(self, tx: Reader, tip: Tip, after: int) -> bool:
        foreign = max(self._storage.ledger.foreign(tip), self._opened_at)
        if self._own_writes_unlisted and foreign <= after:
            return not any(entries.read(tx, *self._state, name, None, 1) for name in self._names)
        return after == 0 and not tx.partitions(*self._state, "", None, 1)

    async def _store_part(
        self, basis: Basis, names: Collection[str], changes: Sequence[Change]
    ) -> Basis | None:
        """Store part of a page, and move no cursor. Returns `None` if another commit came first."""
        positions = {name: self._position(basis, name) for name in names}
        stored = await self._storage.write(
            lambda draft: entries.store(draft.tx, self._state, basis, positions, changes)
        )
        self._known |= stored
        return basis._replace(cursors=basis.cursors | stored) if len(stored) == len(names) else None

    async def _apply(self, page: _Page) -> list[int]:
        """Returns the positions that its lists have reached."""
        basis, positions, changes, cells = page.basis, page.positions, list[Change](), 0
        for count, head in enumerate(page.heads, 1):
            ranks = self._derive(head.record, positions)
            if size := _size_of_change(head.ranks, ranks, positions):
                if cells >= _MOST_CELLS:
                    if (later := await self._store_part(basis, positions, changes)) is None:
                        return [basis.cursors.get(name, Cursor()).position for name in positions]
                    basis, changes, cells = later, [], 0
                changes.append(Change(head.address, head.revision, ranks, head.ranks))
                cells += size
            if count % _IN_ONE_TURN == 0:
                await checkpoint()
        stored = {name: basis.cursors.get(name, Cursor()) for name in positions}
        if changes or any(positions[n] >= stored[n].position + self._save_every for n in positions):
            reached = await self._storage.write(
                lambda draft: entries.store(draft.tx, self._state, basis, positions, changes)
            )
        else:
            reached = {name: Cursor(positions[name], stored[name].changes) for name in positions}
        self._known |= reached
        return [(reached.get(name) or stored[name]).position for name in positions]
