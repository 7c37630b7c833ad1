"""The form of the cells that `entries.py` keeps, and what can be wrong with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from .._model import keys
from .._model.indexes import PLAIN, SECRET
from .._model.records import Address, Cell
from ..providers.protocol import Damaged, Reader

Ranks = dict[str, list[str]]
"""A partition's ranks, by list. A rank is printable ASCII."""


class Cursor(NamedTuple):
    position: int = 0
    changes: int = 0  # how many commits have changed the list or its cursor


decode_partition = msgspec.json.Decoder(str).decode
decode_ranks = msgspec.json.Decoder(Ranks).decode
decode_cursors = msgspec.json.Decoder(dict[str, Cursor]).decode
_DECODERS: dict[str, Callable[[str], object]] = {
    keys.ENTRY: decode_partition,
    keys.RANKS: decode_ranks,
    keys.LISTED: decode_cursors,
}


@lru_cache(1024)
def prefix(root: str, path: str, name: str) -> str:
    """How the keys of a list's entries start."""
    return keys.key(keys.ENTRY, root, path, name, "")


@lru_cache(1024)
def ranks_prefix(root: str, path: str) -> str:
    return keys.key(keys.RANKS, root, path, "")


def _entry_keys(root: str, path: str, hashed: str, ranks: Ranks) -> list[str]:
    return [prefix(root, path, n) + keys.key(rank, hashed) for n in ranks for rank in ranks[n]]


def shown(key: str) -> str:
    """A cell's key for a message. An entry's rank is left out, since it is made from a value."""
    parts = key.split(keys.SEPARATOR)
    if parts[0] == keys.ENTRY and len(parts) > 4 and parts[3].startswith((PLAIN, SECRET)):
        parts[4] = "..."
    return repr(keys.key(*parts))


def checked(cell: Cell) -> str:
    """The cell's value. Raises `Damaged` if it has the wrong form."""
    if flaw(cell) is not None:
        raise damage_of(cell)
    return cell.value or ""


def damage_of(cell: Cell) -> Damaged:
    return Damaged(f"The cell {shown(cell.key)} is damaged. Run verify.")


def flaw(cell: Cell) -> str | None:
    """What is wrong with the form of a cell, if it is of a kind that belongs here."""
    kind, *subjects = cell.key.split(keys.SEPARATOR)
    if kind not in _DECODERS:
        return None
    try:
        _DECODERS[kind](cell.value or "")
    except msgspec.DecodeError:
        return "its content has the wrong form"
    expected = {keys.ENTRY: 5, keys.RANKS: 3, keys.LISTED: 2}[kind]
    return None if len(subjects) == expected else "its key has the wrong form"


def positions_in(cell: Cell) -> list[int]:
    """The positions in a cell of cursors that has no `flaw`."""
    return [cursor.position for cursor in decode_cursors(cell.value or "").values()]


def address_in(cell: Cell) -> Address:
    """The partition of an entry that has no `flaw`."""
    _, root, path, *_ = cell.key.split(keys.SEPARATOR)
    return root, path, decode_partition(cell.value or "")


def disagreements(tx: Reader, page: Sequence[Cell]) -> Iterator[tuple[str, str]]:
    """The keys of the cells whose counterparts are missing, and what is wrong with each."""
    listed: dict[str, str] = {}
    owners: dict[str, str] = {}
    for cell in page:
        kind, *subjects = cell.key.split(keys.SEPARATOR)
        if kind == keys.RANKS and flaw(cell) is None:
            root, path, hashed = subjects
            named = _entry_keys(root, path, hashed, decode_ranks(cell.value or ""))
            listed |= dict.fromkeys(named, cell.key)
        elif kind == keys.ENTRY and flaw(cell) is None:
            owners[cell.key] = keys.key(keys.RANKS, *subjects[:2], keys.hashed(*address_in(cell)))
    wanted = list({*listed, *owners.values()})
    found = {cell.key: cell for cell in tx.cells(wanted)} if wanted else {}
    yield from ((at, "an entry of it is missing") for key, at in listed.items() if key not in found)
    for key, owner in owners.items():
        _, root, path, hashed = owner.split(keys.SEPARATOR)
        sound = owner in found and flaw(found[owner]) is None
        ranks = decode_ranks(found[owner].value or "") if sound else {}
        if key not in _entry_keys(root, path, hashed, ranks):
            yield key, "it is not among the entries of its partition"
