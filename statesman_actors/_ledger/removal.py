"""Removing the rows of deleted partitions, once every consumer has passed the deletion.

Each deletion leaves a note, so this work follows what was deleted and not the size of the log.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec

from .._model import keys
from .._model.flags import VACANT
from .._model.records import Address, Cell, Floor, Record, floor_in
from .._model.times import FOREVER, micros
from ..providers.paging import chunks
from ..providers.protocol import Damaged, Reader, Writer, sound_heads
from . import catalog, claims, cursors, epochs, erasure, prune
from .cursors import handled_upto
from .draft import Draft
from .prune import Progress

_IN_A_NOTE = 64  # partitions
_NOTES = 512  # that one step reads
_STEP = 2048  # partitions
_RECHECK = micros(5)  # while a consumer, which may be another process's, is in the way


class Note(NamedTuple):
    """Some deletions of one state. Its key ends with the position of the last."""

    time: int
    asked_at: int  # a load that began before this position may have been overtaken by one
    deleted: list[tuple[str, int]]  # each partition, and the revision of its deletion


_decode = msgspec.json.Decoder(Note).decode


def note(tx: Writer, deletions: Sequence[Record], written_by: Mapping[Address, int]) -> None:
    """Store notes for deletions that have their positions, and are given in that order.

    A deletion that is no expiry also ends the lease on its partition's load.
    For each expiry, `written_by` has a position that the head before it does not lie past.
    """
    by_state: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in deletions:
        by_state[record.address[:2]].append(record)
    cells = []
    for state, records in by_state.items():
        for some in chunks(records, _IN_A_NOTE):
            deleted = [(record.address[2], record.revision) for record in some]
            asked_at = max(record.deleted_at or written_by[record.address] for record in some)
            content = Note(some[-1].written_at, asked_at, deleted)
            cells.append(catalog.cell(_key(*state, some[-1].position), content))
    asked = (record.address for record in deletions if record.deleted_at)
    tx.put(cells + [Cell(claims.load_lease(address), None) for address in asked])


def _key(root: str, path: str, position: int) -> str:
    return keys.key(keys.GONE, root, path, f"{position:016x}")


def _position(cell: Cell) -> int:
    return int(cell.key[-16:], 16)


def pending(tx: Reader, root: str) -> bool:
    return bool(tx.scan(keys.key(keys.GONE, root, ""), None, 1))


def last_position(tx: Reader) -> int:
    """The position that the namespace's last removal used up, or 0."""
    return int(catalog.content(catalog.get(tx, keys.REMOVED), 0))


def floor_of(tx: Reader, root: str, path: str) -> Floor:
    found = catalog.get(tx, keys.key(keys.FLOOR, root, path))
    return Floor() if found is None else floor_in(found)


def last_removed(tx: Reader, root: str, paths: Iterable[str]) -> int:
    """The position of the last deletion in those states whose partition has lost its rows."""
    floors = tx.cells([keys.key(keys.FLOOR, root, path) for path in paths])
    return max((floor_in(found).position for found in floors), default=0)


def step(draft: Draft, root: str, delays: Mapping[str, int], upto: int) -> Progress:
    """Remove some partitions that were deleted by position `upto`.

    `delays` says for each state how old a deletion has to be.
    """
    tx, now, wake_at = draft.tx, draft.now, FOREVER
    if not pending(tx, root):
        return Progress(False, wake_at)
    consumers = cursors.of_root(tx, root).values()
    for path, delay in delays.items():
        limit = handled_upto(consumers, path, now, upto)
        ripe: dict[Cell, Note] = {}
        count = 0
        for cell in _notes(tx, root, path):
            found = _decode(cell.value or "")
            if _position(cell) > limit:
                wake_at = min(wake_at, now + (_RECHECK if limit < upto else 0))
                break
            if 0 < found.time + delay - now <= delay:
                wake_at = min(wake_at, found.time + delay)
                break
            ripe[cell], count = found, count + len(found.deleted)
            if count >= _STEP:
                break
        if ripe:
            _remove(draft, root, path, ripe)
            return Progress(True, wake_at)
    return Progress(False, wake_at)


def _notes(tx: Reader, root: str, path: str) -> list[Cell]:
    """Enough of the first notes to fill a step. That takes many more if they are short."""
    prefix = keys.key(keys.GONE, root, path, "")
    found = tx.scan(prefix, None, _STEP // _IN_A_NOTE)
    if len(found) == _STEP // _IN_A_NOTE and len(found[0].value or "") < 8 * _IN_A_NOTE:
        found += tx.scan(prefix, found[-1].key, _NOTES)
    return found


def _remove(draft: Draft, root: str, path: str, notes: Mapping[Cell, Note]) -> None:
    tx, last = draft.tx, _position(next(reversed(list(notes))))
    deleted = {(root, path, name): n for found in notes.values() for name, n in found.deleted}
    damaged: dict[Address, Damaged] = {}
    newer = {head.address: head for head in sound_heads(tx, list(deleted.items()), damaged)}
    rowless = [a for a in deleted if a not in newer and a not in damaged]
    erasure.forget(tx, rowless)
    # One that has been made again loses only its earlier life.
    first_kept = [(a, deleted[a] + 1) for a, head in newer.items() if not head.flags & VACANT]
    floor = floor_of(tx, root, path)
    # Also for one that was made again, since a load has to know of it if that expires too.
    raised = floor._replace(asked_at=max(floor.asked_at, *(n.asked_at for n in notes.values())))
    if rowless and tx.remove(rowless):
        highest = max(floor.revision, *(deleted[address] for address in rowless))
        raised = Floor(highest, last, raised.asked_at, draft.tip.time)
        tx.put([catalog.cell(keys.REMOVED, draft.use_up_position())])
        prune.note_gap(tx, root, path, last)
        epochs.hide_prefixes(tx, root, path)
    else:
        first_kept += [(address, deleted[address]) for address in rowless]
    if raised != floor:
        tx.put([catalog.cell(keys.key(keys.FLOOR, root, path), raised)])
    if first_kept:
        prune.trim(tx, first_kept)
    tx.put([Cell(cell.key, None) for cell in notes])
