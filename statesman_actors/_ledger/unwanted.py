"""Removing the entries of indexes that no running code declares.

One opener cannot tell a removed index from one that other code still uses. So a writer that lacks
an index only marks it, and a writer that has it takes the mark away. A mark that has stood for
`GRACE` condemns it. If that was wrong after all, the index is simply built again.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from .._model import keys
from .._model.indexes import PLAIN, SECRET, list_name
from .._model.records import Cell
from ..providers.protocol import Reader, Writer
from . import catalog, entries

GRACE = 86_400 * 10**6


class Review(NamedTuple):
    marks: dict[str, int]  # by list: since when it has been unwanted
    changed: bool
    condemned: list[str]


def review(tx: Reader, state: tuple[str, str], wanted: Collection[str], now: int) -> Review:
    """What a writer with the lists `wanted` should store, and which lists it should remove."""
    sensitive = catalog.is_sensitive(tx, *state)
    cursors = entries.basis(tx, *state).cursors
    indexes = [name for name in cursors if name.startswith((PLAIN, SECRET))]
    names = {name for name in indexes if entries.read(tx, *state, name, None, 1)}
    names |= {list_name(each.id, sensitive) for each in catalog.indexes(tx, *state)}
    stored = _marks(tx, state)
    marks = {name: stored.get(name, now) for name in sorted(names) if name not in wanted}
    # Entries from before the state became sensitive show its values, so they go at once.
    condemned = [
        name
        for name, since in marks.items()
        if since + GRACE <= now or (sensitive and name.startswith(PLAIN))
    ]
    return Review(marks, marks != stored, condemned)


def advance(tx: Writer, state: tuple[str, str], wanted: Collection[str], now: int) -> bool:
    """Store the marks, and remove a page of a condemned list. Returns whether there was one."""
    marks, _, condemned = review(tx, state, wanted, now)
    if condemned and entries.remove_page(tx, state, name := condemned[0]):
        del marks[name]
        if name.startswith(SECRET) == catalog.is_sensitive(tx, *state):
            catalog.forget_index(tx, *state, name.partition(":")[2])
    key = keys.key(keys.UNWANTED, *state)
    tx.put([catalog.cell(key, marks) if marks else Cell(key, None)])
    return bool(condemned)


def _marks(tx: Reader, state: tuple[str, str]) -> dict[str, int]:
    """Damaged marks count as none, so that the next review stores them anew."""
    found = catalog.get(tx, keys.key(keys.UNWANTED, *state))
    try:
        return msgspec.json.decode(found.value or "", type=dict[str, int]) if found else {}
    except msgspec.DecodeError:
        return {}
