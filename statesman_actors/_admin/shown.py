"""Records as plain data for an operator to see. This is where sensitive content is left out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs
import msgspec

from .._ledger import entries, past
from .._ledger.session import system_time
from .._ledger.stuck import Stuck
from .._model.checks import MAX_NUMBER
from .._model.flags import FIRST
from .._model.policies import SINGLE
from .._model.records import OPERATIONS, Address, Operation, Record, absent
from .._model.snapshots import HIDDEN
from .._model.status import fresh_until, status_at
from .._model.times import EARLIEST, FOREVER, from_datetime, to_datetime
from ..providers.inspection import Glance
from ..providers.protocol import Reader, head_of
from .stored import StoredState

Shown = dict[str, Any]

_PAGE = 500
_HIDDEN_PAGE = 10  # records, however large
_NOTHING = object()
_decode = msgspec.json.Decoder(float_hook=msgspec.Raw).decode  # numbers keep their digits


def moment(time: int | None) -> str | None:
    if time is None or time >= FOREVER:
        return None
    text = to_datetime(max(time, EARLIEST)).isoformat(timespec="microseconds")
    return text.replace("+00:00", "Z")


def show(state: StoredState, record: Record, now: int | None = None) -> Shown:
    """With `now`, the status is what a reader gets then; without, what was committed."""
    stored = record.revision > 0
    return {
        "root": state.root,
        "path": state.path,
        "partition": record.address[2] or None,
        "status": record.status if now is None else status_at(record, state.fresh_for, now),
        "revision": record.revision,
        "position": record.position,
        "operation": operation_of(record) if stored else None,
        "committed_at": moment(record.time) if stored else None,
        "fresh_until": moment(fresh_until(record, state.fresh_for)),
        "timer_due": None if state.hidden else moment(record.pending_due),
        "error": fault(state, record.error),
        "metadata": msgspec.json.decode(record.metadata or "{}"),
        "sensitive": state.hidden,
        "has_value": record.value is not None,
        "value": None if state.hidden or record.value is None else _raw(record.value),
    }


def operation_of(record: Record) -> Operation | None:
    """`None` if the record is damaged."""
    return OPERATIONS[record.operation] if 0 <= record.operation < len(OPERATIONS) else None


def fault(state: StoredState, stored: str | None) -> Shown | None:
    error: Shown | None = None if stored is None else msgspec.json.decode(stored)
    return {"type": error["type"], "message": HIDDEN} if error and state.hidden else error


def row(state: StoredState, glance: Glance) -> Shown:
    """A record as a line of a list. `preview` is how the JSON of its value starts."""
    return {
        "partition": glance.partition or None,
        "status": glance.status,
        "revision": glance.revision,
        "committed_at": moment(glance.time),
        "error": fault(state, glance.error),
        "has_value": glance.size > 0,
        "bytes": None if state.hidden else glance.size,
        "preview": None if state.hidden else glance.start,
    }


def stuck_item(item: Stuck, *, hidden: bool = False) -> Shown:
    """Its message is hidden if storage marks its state as sensitive, or with `hidden`."""
    error = {"type": item.error.type, "message": HIDDEN if hidden else item.error._shown}
    texts = {"error": error, "since": moment(from_datetime(item.since))}
    return attrs.asdict(item, recurse=False) | texts


def timers(tx: Reader, state: StoredState, head: Record) -> list[Shown]:
    """The deadlines that are pending. Named ones are as a running process last listed them."""
    if state.hidden or not head.revision:
        return []
    lists = entries.ranks_of(tx, [head.address]).get(head.address, {})
    dues = {
        name.removeprefix(entries.TIMER): entries.due_in(ranks[0])
        for name, ranks in lists.items()
        if name.startswith(entries.TIMER) and ranks
    }
    if head.pending_due is not None:
        dues[SINGLE] = head.pending_due
    return [{"name": name or None, "due": moment(dues[name])} for name in sorted(dues)]


def _raw(text: str) -> msgspec.Raw:
    """The JSON on one line, even if a custom codec indented it."""
    return msgspec.Raw(msgspec.json.format(text, indent=-1))


def history_page(
    tx: Reader,
    state: StoredState,
    address: Address,
    before: int | None,
    limit: int,
    *,
    diff: bool,
    now: int | None = None,
    most_bytes: int | None = None,
) -> tuple[list[Shown], bool]:
    """Revisions below `before`, newest first, and whether there are older ones.

    With `most_bytes` the page holds about that much, and a larger value is compared with none.
    """
    if not state.seen(head_of(tx, address), system_time() if now is None else now).revision:
        return [], False
    if state.hidden:  # or the length of the page would tell the size of its values
        limit, most_bytes = min(limit, _HIDDEN_PAGE), MAX_NUMBER
    found = past.preceding(tx, address, before, min(limit, _PAGE), most_bytes)
    by_revision = {record.revision: record for record in (*found, absent(address))}
    # If there are more, the oldest belongs to the next page, which has what to compare it with.
    more = len(found) > limit or bool(found and past.history(tx, address, 1, found[-1].revision))
    page = [show(state, record) for record in (found[:-1] if more else found)]
    if diff:
        for shown, record in zip(page, found, strict=False):
            earlier = 0 if record.flags & FIRST else record.revision - 1
            old = by_revision.get(earlier)
            large = most_bytes and old and max(old.size, record.size) > most_bytes
            shown["changes"] = None if large else changes(state, old, record)
    return page, more


def changes(state: StoredState, before: Record | None, after: Record) -> list[Shown] | None:
    """The fields that differ. `None` if the state is sensitive, or `before` has been pruned."""
    if state.hidden or before is None:
        return None
    old, new = (_NOTHING if r.value is None else _decode(r.value) for r in (before, after))
    return list(_differences("$", old, new))


def _differences(field: str, old: Any, new: Any) -> Iterator[Shown]:
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            step = (
                f".{key}" if str(key).isidentifier() else f"[{msgspec.json.encode(key).decode()}]"
            )
            yield from _differences(field + step, old.get(key, _NOTHING), new.get(key, _NOTHING))
    elif type(old) is not type(new) or old != new:
        sides = {"before": old, "after": new}
        yield {"field": field} | {k: side for k, side in sides.items() if side is not _NOTHING}
