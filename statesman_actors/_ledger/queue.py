"""The durable queue of messages and effects, which is made of cells.

The items that wait for one partition are its *lane*: one for messages, and one for effects. An id
is the lane's name, then a time, the sender's revision and a serial number, all in hex digits. So
the keys of a lane sort in the order in which each sender made them.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal

import msgspec
from msgspec.structs import replace

from .._model import keys
from .._model.records import Address, Cell
from .._model.snapshots import fault_from, fault_text
from .._model.times import Moment
from .._model.tracing import CAUSE
from ..providers.protocol import Damaged, Reader, Writer
from .listing import whole_cells, with_large_values

_LANE, _TIME, _ID = 24, 15, 59  # digits
_PAST = "~"  # sorts after every path and id
_PAGE = 1000

ID = re.compile(f"[0-9a-f]{{{_ID}}}")
KINDS = keys.MAIL, keys.EFFECT, keys.DELAYED, keys.STUCK
"""The kinds of cell that hold an item."""


class Item(msgspec.Struct, omit_defaults=True, gc=False):
    """A message or an effect. `name` is that of its class, and `body` its JSON."""

    id: str
    kind: Literal["message", "effect"]
    path: str
    partition: str
    name: str
    body: msgspec.Raw = msgspec.Raw(b"null")
    attempts: int = 0  # that have failed
    error: str | None = None  # of the last of them, as a record stores a fault
    since: Moment = 0  # the first failure
    retry_at: int = 0
    parked: bool = False
    trace: str | None = None  # the span that caused it, if its sender was being traced
    result: Item | None = None  # of an effect that has run, if its process could not apply it

    @property
    def lane(self) -> str:
        return self.id[:_LANE]

    @property
    def time(self) -> int:
        """When it was sent, or for a delayed message when it is due."""
        return int(self.id[_LANE : _LANE + _TIME], 16)

    def failed(self, error: str, now: int, *, retry_at: int = 0, parked: bool = False) -> Item:
        counted = replace(self, attempts=self.attempts + 1, since=self.since or now)
        return replace(counted, error=error, retry_at=retry_at, parked=parked)


class Found(msgspec.Struct, gc=False):
    """An item, and the cell that it was read from."""

    item: Item
    cell: Cell


class Entry(msgspec.Struct, gc=False):
    """A new item, and the cells that store it."""

    item: Item
    delayed: bool
    cells: Sequence[Cell]


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Item).decode


@lru_cache(4096)
def lane_of(address: Address) -> str:
    return keys.hashed(*address)


def new_id(address: Address, time: int, revision: int, serial: int) -> str:
    """The revision and the serial number order items of one time, so they may wrap around."""
    number = (time if time > 0 else 0) << 80 | (revision & 0xFFFFFFFF) << 48 | serial
    return lane_of(address) + number.to_bytes(18).hex()[1:]


def lanes_prefix(root: str, path: str, kind: str) -> str:
    return f"{keys.EFFECT if kind == 'effect' else keys.MAIL}\t{root}\t{path}\t"


def stuck_prefix(root: str) -> str:
    return keys.key(keys.STUCK, root, "")


def delayed_prefix(root: str) -> str:
    return keys.key(keys.DELAYED, root, "")


def starting_with(prefix: str) -> tuple[str, str]:
    """The range of the keys that go on from this prefix with a path or an id."""
    return prefix, prefix + _PAST


def lane_around(key: str) -> tuple[str, str]:
    """The range of the lane that has this key."""
    lane = key[: _LANE - _ID]
    return lane, lane + _PAST


def waiting(root: str, item: Item) -> Cell:
    """The cell that holds the item in its lane."""
    return Cell(lanes_prefix(root, item.path, item.kind) + item.id, _encode(item).decode())


def entry(root: str, item: Item, *, delayed: bool = False) -> Entry:
    if not delayed:
        return Entry(item, False, [waiting(root, item)])
    content, pointer = _delayed_keys(root, item.id)
    return Entry(item, True, [Cell(content, _encode(item).decode()), Cell(pointer, "0")])


def ended(root: str, found: Found) -> list[Cell]:
    """What removes an item that was found in its lane."""
    gone = Cell(found.cell.key, None)
    if found.item.kind == "message":
        return [gone]
    # Even if it had not failed when it was read, it may have since, in a process that took over.
    return [gone, Cell(stuck_prefix(root) + found.item.id, None)]


def with_result(root: str, effect: Item, result: Item) -> list[Cell]:
    """What keeps an effect's place in its lane, for a process that can apply its result."""
    ran = Item(effect.id, "effect", effect.path, effect.partition, effect.name, result=result)
    return [waiting(root, ran), Cell(stuck_prefix(root) + effect.id, None)]


def stuck(root: str, item: Item) -> Cell:
    """A parked item is only here. A failing effect is still in its lane, which has its body."""
    shown = item if item.parked else replace(item, body=msgspec.Raw(b"null"))
    return Cell(stuck_prefix(root) + item.id, _encode(shown).decode())


def from_cell(cell: Cell) -> Item:
    try:
        return _decode(cell.value or "")
    except msgspec.DecodeError as error:
        raise Damaged(f"The cell {cell.key!r} is damaged ({error}). Run verify.") from None


def if_sound(cell: Cell) -> Item | None:
    """The cell's item, or `None` if its value is left out or damaged."""
    try:
        return from_cell(cell)
    except Damaged:
        return None


def flaw(cell: Cell) -> str | None:
    """What is wrong with a cell that should hold an item."""
    kind, root, *_ = *cell.key.split(keys.SEPARATOR), ""
    if (item := if_sound(cell)) is None or not ID.fullmatch(item.id):
        return "its content has the wrong form"
    if item.lane != lane_of((root, item.path, item.partition)):
        return "its id is not that of its partition"
    if item.trace is not None and not CAUSE.fullmatch(item.trace):
        return "its trace context has the wrong form"
    if item.error and not _is_fault(item.error):
        return "its error has the wrong form"
    if item.result and (item.kind, item.result.id) != ("effect", item.id):
        return "its result is not its own"
    home = stuck(root, item) if kind == keys.STUCK else waiting(root, item)
    if cell.key != (_delayed_keys(root, item.id)[0] if kind == keys.DELAYED else home.key):
        return "its key does not go with its content"
    return "it is stuck, but has no error" if kind == keys.STUCK and not item.error else None


def _is_fault(text: str) -> bool:
    try:
        fault_from(text, sensitive=True)
    except (msgspec.DecodeError, KeyError, TypeError, RecursionError):
        return False
    return True


def read_lanes(tx: Reader, prefix: str, lanes: Iterable[str], each: int) -> dict[str, list[Cell]]:
    """The first cells of each lane. Once they fill a page, a large value is left out."""
    cells = tx.between([starting_with(prefix + lane) for lane in lanes], each)
    by_lane: dict[str, list[Cell]] = {}
    for cell in with_large_values(tx, cells):
        by_lane.setdefault(cell.key[-_ID : _LANE - _ID], []).append(cell)
    return by_lane


def fronts(tx: Reader, keys: Sequence[str], each: int) -> dict[str, list[Cell]]:
    """For each key, the first cells of its lane. Large values are left out."""
    ranges = [lane_around(key) for key in keys]
    by_lane: dict[str, list[Cell]] = {lane: [] for lane, _ in ranges}
    for cell in tx.between(ranges, each):
        by_lane[cell.key[: _LANE - _ID]].append(cell)
    return {key: by_lane[key[: _LANE - _ID]] for key in keys}


def first_without(key: str, front: Sequence[Cell], added: Sequence[Entry]) -> Found | None:
    """A lane's first item once `key` has left it, given two cells of its front and what is new."""
    lane, first, item = key[: _LANE - _ID], None, None
    for cell in front:
        if first is None and cell.key != key:
            first = cell
    for each in added:
        cell = each.cells[0]
        if cell.key.startswith(lane) and (first is None or cell.key < first.key):
            first, item = cell, each.item
    if first is None or (item := item or if_sound(first)) is None:
        return None
    return Found(item, first)


def first_of_lanes(tx: Reader, prefix: str, after: str, limit: int) -> tuple[dict[str, Cell], bool]:
    """The first cell of some lanes past the lane `after`, and whether more may follow."""
    cells = tx.between([(prefix + (after and after + _PAST), prefix + _PAST)], limit)
    first: dict[str, Cell] = {}
    for cell in cells:
        first.setdefault(cell.key[-_ID : _LANE - _ID], cell)
    return first, len(cells) == limit


def has_any(tx: Reader, root: str) -> bool:
    return bool(tx.between([starting_with(keys.key(kind, root, "")) for kind in KINDS], 1))


def id_of(cell: Cell) -> str:
    """The id of the item in a cell of a lane."""
    return cell.key[-_ID:]


def lane_in(item_id: str) -> str:
    return item_id[:_LANE]


def prefix_of(cell: Cell) -> str:
    return cell.key[:-_ID]


def sent_at(cell: Cell) -> int:
    """When the item in a cell of a lane was sent, or fell due if it was delayed."""
    return int(cell.key[_LANE - _ID : _LANE + _TIME - _ID], 16)


def due_at(cell: Cell) -> int:
    """When the message in a cell under `delayed_prefix` is due."""
    return int(cell.key[-_ID : _TIME - _ID], 16)


def release(tx: Writer, root: str, now: int) -> list[Item]:
    """Move a page of the delayed messages that are due to their lanes.

    A damaged one is parked with no path, and with its text as its body.
    """
    prefix = delayed_prefix(root)
    due = whole_cells(tx, tx.between([(prefix, f"{prefix}{now + 1:015x}")], _PAGE))
    items, cells = [], []
    for cell in due:
        item_id = cell.key[-_LANE:] + cell.key[-_ID:-_LANE]
        cells += [Cell(cell.key, None), Cell(_delayed_keys(root, item_id)[1], None)]
        try:
            items.append(item := from_cell(cell))
            cells.append(waiting(root, item))
        except Damaged as damage:  # it would hold up all that are due later
            remains = Item(item_id, "message", "", "", "", msgspec.Raw(_encode(cell.value)))
            cells.append(stuck(root, remains.failed(fault_text(damage), now, parked=True)))
    tx.put(cells)
    return items


def waits_for(tx: Reader, address: Address) -> bool:
    return bool(tx.between([starting_with(prefix) for prefix in _prefixes(address)], 1))


def remove_all(tx: Writer, addresses: Sequence[Address]) -> bool:
    """Remove whatever waits for these partitions. Returns whether there was any."""
    ranges = [starting_with(prefix) for address in addresses for prefix in _prefixes(address)]
    removed = False
    while found := tx.between(ranges, _PAGE):
        tx.put([Cell(key, None) for cell in found for key in _with_content(cell.key)])
        removed = True
    return removed


def remove_page(tx: Writer, root: str, path: str, prefix: str, after: str) -> str | None:
    """Remove some of what waits for the partitions with a prefix, whether they have rows or not.

    Returns the key to go on after, or `None` at the end. Keys hide names, so it reads each item.
    """
    lanes = [lanes_prefix(root, path, kind) for kind in ("effect", "message")]
    spans = map(starting_with, [delayed_prefix(root), *lanes, stuck_prefix(root)])
    ranges = [(max(low, after), high) for low, high in spans if high > after]
    found = sorted(tx.between(ranges, _PAGE))
    page = whole_cells(tx, found[:_PAGE])
    items = (item for item in map(if_sound, page) if item and item.path == path)
    names = {item.partition for item in items if item.partition.startswith(prefix)}
    if names:
        remove_all(tx, [(root, path, name) for name in sorted(names)])
    return page[-1].key if len(found) >= _PAGE or len(page) < len(found) else None


def _prefixes(address: Address) -> Iterator[str]:
    root, path, lane = *address[:2], lane_of(address)
    yield from (lanes_prefix(root, path, kind) + lane for kind in ("message", "effect"))
    yield from (keys.key(kind, root, lane) for kind in (keys.AWAITED, keys.STUCK))


def _with_content(key: str) -> Sequence[str]:
    kind, root, *_, item_id = key.split(keys.SEPARATOR)
    return _delayed_keys(root, item_id) if kind == keys.AWAITED else [key]


def _delayed_keys(root: str, item_id: str) -> tuple[str, str]:
    by_time = item_id[_LANE:] + item_id[:_LANE]
    return delayed_prefix(root) + by_time, keys.key(keys.AWAITED, root, item_id)


def keys_of(root: str, paths: Iterable[str], item_id: str) -> list[str]:
    """Every key that the item with this id may have."""
    in_lanes = (lanes_prefix(root, p, kind) for p in paths for kind in ("message", "effect"))
    return [*_delayed_keys(root, item_id), *(p + item_id for p in (stuck_prefix(root), *in_lanes))]
