"""Sorted entries that are worked out from heads, and the cursors that say how far they are right.

A state may have several *lists*, each with a name: a timer's deadlines, for one. A partition has
any number of entries in a list. An entry is a cell whose key ends with its *rank*, the text that it
sorts by, and the hash of its address. One more cell for each partition holds all of its ranks, so
its entries can be replaced or removed with no application code.

Each list has a cursor. Every head at or before it has the entries that it should have.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import msgspec

from .._model import keys
from .._model.errors import DeclarationError
from .._model.indexes import PLAIN
from .._model.records import ERASED, Address, Cell, Extent, Record, describe
from ..providers.paging import PAGE_BYTES
from ..providers.protocol import Damaged, Ranges, Reader, Writer, sound_heads
from . import catalog
from .entry_cells import (
    Cursor,
    Ranks,
    checked,
    damage_of,
    decode_cursors,
    decode_partition,
    decode_ranks,
    flaw,
    prefix,
    ranks_prefix,
)
from .listing import whole_cells

PAGE = 512
"""The most partitions whose entries one commit changes."""

TIMER = "timer:"
"""How the name of a timer's list starts."""

_ZERO = 1 << 60  # added to a time, so that one before 1970 has a rank too
_PAST = "\x7f"  # sorts after every rank


class Entry(NamedTuple):
    rank: str
    partition: str
    key: str


class Stored(msgspec.Struct, gc=False):
    """A head, and the entries that its partition has. `record` is `None` if it is damaged."""

    address: Address
    revision: int
    record: Record | None
    ranks: Ranks


class Change(msgspec.Struct, gc=False):
    """The entries that a partition should have at a revision, and those that a snapshot `had`."""

    address: Address
    revision: int
    ranks: Ranks
    had: Ranks


class Basis(NamedTuple):
    """What a snapshot held. Changes that were worked out from it are stored only if it stands."""

    cursors: dict[str, Cursor]
    erased: tuple[Cell | None, Cell | None]  # the last erasure and the last removal


_encode = msgspec.json.Encoder(order="sorted").encode
# A cell from all of its fields, in half the time that its constructor takes.
_as_cell: Callable[[tuple[str, str | None, None]], Cell] = partial(tuple.__new__, Cell)


def read(tx: Reader, root: str, path: str, name: str, after: str | None, limit: int) -> list[Entry]:
    """The first entries of a list, past the one whose key is `after`."""
    start = prefix(root, path, name)
    return within(tx, [(after or start, start + _PAST)], limit)


def rank_of_due(due: int) -> str:
    return f"{due + _ZERO:016x}"


def due_in(rank: str) -> int:
    return int(rank, 16) - _ZERO


def position(stored: Cursor, known: Cursor | None) -> int:
    """How far a list is right. What a process knows holds while the count of changes does."""
    return known.position if known and known.changes == stored.changes else stored.position


def within(tx: Reader, ranges: Ranges, limit: int) -> list[Entry]:
    """The first `limit` entries of each range of keys."""
    found = []
    for cell in whole_cells(tx, tx.between(ranges, limit)) if ranges else ():
        partition = decode_partition(checked(cell))
        found.append(Entry(cell.key.split(keys.SEPARATOR)[4], partition, cell.key))
    return found


def basis(tx: Reader, root: str, path: str) -> Basis:
    key = keys.key(keys.LISTED, root, path)
    found = {cell.key: cell for cell in tx.cells([key, keys.ERASED, keys.REMOVED])}
    cursors = decode_cursors(checked(found[key])) if key in found else {}
    return Basis(cursors, (found.get(keys.ERASED), found.get(keys.REMOVED)))


def heads_between(
    tx: Reader, root: str, path: str, after: int, upto: int, pages: int = 1
) -> tuple[list[Extent], int]:
    """A page of the heads with `after < position <= upto`, and the position at which it ends."""
    while True:
        touched = tx.touched(after, upto, root)
        heads = [h for h, last in touched if h.address[1] == path and h.revision == last]
        excess = max(len(heads) / PAGE, sum([head.size for head in heads]) / PAGE_BYTES) / pages
        if excess <= 1 or len(heads) == 1:
            return heads, upto
        upto = after + max(1, int((upto - after) / max(2, excess)))


def stored(tx: Reader, addresses: Sequence[Address]) -> list[Stored]:
    if not addresses:
        return []
    damaged: dict[Address, Damaged] = {}
    heads = sound_heads(tx, [(address, 0) for address in addresses], damaged)
    ranks = ranks_of(tx, addresses)
    found = [Stored(h.address, h.revision, h, ranks.get(h.address, {})) for h in heads]
    return found + [Stored(address, 0, None, ranks.get(address, {})) for address in damaged]


def store(
    tx: Writer,
    state: tuple[str, str],
    seen: Basis,
    positions: Mapping[str, int],
    changes: Sequence[Change],
) -> dict[str, Cursor]:
    """Change entries, and move cursors to `positions`. Returns the cursors that it stored.

    A list that another commit has changed since `seen` is left alone: that one may know better.
    """
    cursors, erased = basis(tx, *state)
    moved = {
        name: Cursor(position, cursors.get(name, Cursor()).changes + 1)
        for name, position in positions.items()
        if cursors.get(name) == seen.cursors.get(name)
    }
    if not moved:
        return moved
    if any(name.startswith(PLAIN) for name in moved) and catalog.is_sensitive(tx, *state):
        raise DeclarationError(
            f"{describe((*state, ''))} has become sensitive since this root was opened, so it may "
            "not store entries that show values. Open the root again."
        )
    if erased != seen.erased:
        changes = _not_erased(tx, changes)
    cells = [Cell(keys.key(keys.LISTED, *state), _encode(cursors | moved).decode())]
    # What the snapshot had still holds if nothing has moved, unless another list has a part in it.
    unmoved, names = (cursors, erased) == seen, moved.keys()
    unsure = {c.address for c in changes if not (unmoved and c.had.keys() <= names)}
    had = ranks_of(tx, unsure)
    for change in changes:
        old = had.get(change.address, {}) if change.address in unsure else change.had
        cells += _replacing(change.address, old, change.ranks, moved)
    tx.put(cells)
    return moved


def remove_all(tx: Writer, addresses: Sequence[Address]) -> None:
    """Remove these partitions from every list."""
    had = ranks_of(tx, addresses)
    if cells := [cell for a, old in had.items() for cell in _replacing(a, old, {}, old)]:
        tx.put(cells)


def remove_page(tx: Writer, state: tuple[str, str], name: str) -> bool:
    """Remove some of a list's entries, and return whether they were the last.

    Its cursor goes back to the start, so nobody trusts what is left, or stores a page made before.
    """
    found, cursors = read(tx, *state, name, None, PAGE), basis(tx, *state).cursors
    cells = {entry.key: Cell(entry.key, None) for entry in found}
    for address, old in ranks_of(tx, {(*state, entry.partition) for entry in found}).items():
        cells |= {cell.key: cell for cell in _replacing(address, old, {}, [name])}
    if name in cursors:
        cursors[name] = Cursor(0, cursors[name].changes + 1)
        tx.put([Cell(keys.key(keys.LISTED, *state), _encode(cursors).decode()), *cells.values()])
    elif cells:
        tx.put(list(cells.values()))
    return len(found) < PAGE


def _not_erased(tx: Reader, changes: Sequence[Change]) -> list[Change]:
    """A record that is gone may have been erased first. A later page brings its successor."""
    known = {change.address: change.revision for change in changes if change.revision}
    moved = {head.address for head in sound_heads(tx, list(known.items()), {})}
    records = tx.records([(address, known[address]) for address in moved])
    gone = moved - {record.address for record in records if record.operation != ERASED}
    return [change for change in changes if change.address not in gone]


def _replacing(address: Address, old: Ranks, new: Ranks, names: Iterable[str]) -> list[Cell]:
    """The cells that give a partition its `new` entries in these lists. The others stay."""
    root, path, partition = address
    hashed, value = keys.subject(address), _encode(partition).decode()
    rows: list[tuple[str, str | None, None]] = []
    kept = dict(old)
    for name in names:
        before, after = set(kept.pop(name, ())), set(new.get(name, ()))
        if after:
            kept[name] = new[name]
        start, end = prefix(root, path, name), keys.SEPARATOR + hashed
        for rank in before ^ after:
            rows += [(start + rank + end, value if rank in after else None, None)]
    if rows:
        text = _encode(kept).decode() if kept else None
        rows += [(ranks_prefix(root, path) + hashed, text, None)]
    return list(map(_as_cell, rows))


def ranks_of(tx: Reader, addresses: Collection[Address]) -> dict[Address, Ranks]:
    wanted = {ranks_prefix(a[0], a[1]) + keys.subject(a): a for a in addresses}
    cells = tx.cells(list(wanted)) if wanted else []
    try:
        return {wanted[cell.key]: decode_ranks(cell.value or "") for cell in cells}
    except msgspec.DecodeError:
        raise damage_of(next(filter(flaw, cells))) from None
