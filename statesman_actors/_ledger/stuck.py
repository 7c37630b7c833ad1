"""Looking at the messages and effects that do not get done, and mending them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Literal

import attrs
from msgspec.structs import replace

from .._model import keys
from .._model.events import Problem
from .._model.records import Cell, describe
from .._model.snapshots import Fault, fault_from
from .._model.times import to_datetime
from ..providers.protocol import Reader
from . import catalog, queue
from .draft import Draft
from .queue import Item

_SAMPLE = 100  # cells of each state


@attrs.frozen
class Stuck:
    """A parked message or effect, or an effect that is failing. `name` is that of its class."""

    id: str
    kind: Literal["message", "effect"]
    name: str
    path: str
    partition: str | None
    attempts: int
    parked: bool
    error: Fault
    since: datetime


def check_id(given: object) -> str:
    if not isinstance(given, str):
        raise TypeError(f"an id is a str, as in Stuck.id, not {type(given).__name__}")
    if not queue.ID.fullmatch(given):
        raise ValueError(f"{given[:80]!r} is not the id of a message or an effect")
    return given


def page(tx: Reader, root: str, after: str | None, limit: int) -> list[Stuck]:
    """The stuck items with ids after `after`, sorted by id."""
    low, high = queue.starting_with(queue.stuck_prefix(root))
    cells = tx.between([(low + (after or ""), high)], limit)
    whole = (cell if cell.value is not None else tx.cells([cell.key])[0] for cell in cells)
    items = [replace(queue.from_cell(cell), body=None) for cell in whole]
    marks = {item.path: keys.key(keys.SENSITIVE, root, item.path) for item in items}
    marked = {cell.key for cell in tx.cells(list(marks.values()))}
    return [_shown(item, sensitive=marks[item.path] in marked) for item in items]


def page_and_next(
    tx: Reader, root: str, after: str | None, limit: int
) -> tuple[list[Stuck], str | None]:
    """`page`, and the `after` of the next page if there is one."""
    found = page(tx, root, after, limit + 1)
    return found[:limit], found[limit - 1].id if len(found) > limit else None


def _shown(item: Item, *, sensitive: bool) -> Stuck:
    error = fault_from(item.error or "", sensitive=sensitive)
    where = item.id, item.kind, item.name, item.path, item.partition or None
    return Stuck(*where, item.attempts, item.parked, error, to_datetime(item.since))


def problems(tx: Reader, root: str) -> list[Problem]:
    """For `health()`: each state's oldest stuck item among the first hundred."""
    found, items = [], sorted(page(tx, root, None, 100), key=lambda each: each.since)
    for each in {each.path: each for each in reversed(items)}.values():
        how = "is parked" if each.parked else "is failing"
        text = f"The {each.kind} {each.name} ({each.id}) {how}: {each.error}"
        where = describe((root, each.path, each.partition or ""))
        found.append(Problem("stuck", where, text, each.since))
    return found


def unclaimed(
    tx: Reader, root: str, paths: Iterable[str], before: int, known: Callable[[Item], bool]
) -> list[Item]:
    """From the first lanes of each state, an item that has waited since `before` for a handler.

    An effect has one if any opener has declared it. Its processes may only be behind.
    """
    ranges = (queue.lanes_prefix(root, p, kind) for p in paths for kind in ("message", "effect"))
    first: dict[str, Item] = {}
    for cell in tx.between([queue.starting_with(prefix) for prefix in ranges], _SAMPLE):
        if (item := queue.if_sound(cell)) is not None:
            first.setdefault(queue.prefix_of(cell) + item.lane, item)
    old = [item for item in first.values() if item.time < before and not known(item)]
    declared = catalog.declared_effects(tx, root) if old else set()
    left = (i for i in old if i.kind == "message" or (i.path, i.name) not in declared)
    return list({(item.path, item.kind): item for item in left}.values())


def retry(draft: Draft, root: str, item_id: str) -> Item | None:
    """Give a parked item all of its attempts again, or end a failing effect's pause."""
    tx = draft.tx
    if (cell := catalog.get(tx, queue.stuck_prefix(root) + item_id)) is None:
        return None
    item = queue.from_cell(cell)
    if not item.path:
        raise ValueError(f"The message {item_id} is damaged, so it cannot be retried. Discard it.")
    draft.mark()
    if item.parked:
        item = replace(item, attempts=0, error=None, since=0, retry_at=0, parked=False)
        tx.put([Cell(cell.key, None), queue.waiting(root, item)])
    elif (in_lane := catalog.get(tx, queue.waiting(root, item).key)) is not None:
        tx.put([queue.waiting(root, replace(queue.from_cell(in_lane), retry_at=0))])
    return item


def cells_of(tx: Reader, root: str, paths: Iterable[str], item_id: str) -> list[Cell]:
    """The cells that store an item, stuck or not. It may be in the lanes of any of `paths`."""
    if (cell := catalog.get(tx, queue.stuck_prefix(root) + item_id)) is not None:
        paths = [queue.from_cell(cell).path]
    return tx.cells(queue.keys_of(root, paths, item_id))


def discard(draft: Draft, root: str, paths: Iterable[str], item_id: str) -> bool:
    tx = draft.tx
    found = cells_of(tx, root, paths, item_id)
    if found:
        tx.put([Cell(cell.key, None) for cell in found])
        draft.mark()
    return bool(found)
