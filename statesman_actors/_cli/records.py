"""A record as the commands show it. This is where sensitive content is left out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import msgspec

from .._ledger.stored import StoredState
from .._model.records import OPERATIONS, Record, Status
from .._model.snapshots import HIDDEN
from .._model.times import FOREVER, to_datetime
from . import output

Shown = dict[str, Any]

_BRIEF = 100  # characters of a value in a row
_NOTHING = object()
_decode = msgspec.json.Decoder(float_hook=msgspec.Raw).decode  # numbers keep their digits


def moment(time: int | None) -> str | None:
    if time is None or time >= FOREVER:
        return None
    return to_datetime(time).isoformat(timespec="microseconds").replace("+00:00", "Z")


def show(state: StoredState, record: Record, now: int | None = None) -> Shown:
    """With `now`, the status is what a reader gets then; without, what was committed."""
    head, stored = state.head(record), record.revision > 0
    stale = now is not None and head.ready and not head.fresh(now)
    error = None if record.error is None else msgspec.json.decode(record.error)
    if error is not None and state.sensitive:
        error = {"type": error["type"], "message": HIDDEN}
    return {
        "root": state.root,
        "path": state.path,
        "partition": record.address[2] or None,
        "status": Status.STALE if stale else record.status,
        "revision": record.revision,
        "position": record.position,
        "operation": dict(enumerate(OPERATIONS)).get(record.operation) if stored else None,
        "committed_at": moment(record.time) if stored else None,
        "fresh_until": moment(head.until),
        "timer_due": None if state.sensitive else moment(record.pending_due),
        "error": error,
        "metadata": msgspec.json.decode(record.metadata or "{}"),
        "sensitive": state.sensitive,
        "has_value": record.value is not None,
        "value": None if state.sensitive or record.value is None else _raw(record.value),
    }


def _raw(text: str) -> msgspec.Raw:
    """On one line, whatever a custom codec made of it."""
    return msgspec.Raw(msgspec.json.format(text, indent=-1))


def fault(shown: Shown) -> str | None:
    return None if shown["error"] is None else "{type}: {message}".format_map(shown["error"])


def value(shown: Shown) -> str | None:
    if not shown["has_value"]:
        return None
    return HIDDEN if shown["sensitive"] else output.compact(shown["value"])


def brief(shown: Shown) -> str:
    """The value, the fault and the metadata, each cut to fit a row."""
    metadata = f"metadata={output.compact(shown['metadata'])}" if shown["metadata"] else None
    return "  ".join(cut(part) for part in (value(shown) or "-", fault(shown), metadata) if part)


def cut(text: str) -> str:
    return text if len(text) <= _BRIEF else f"{text[: _BRIEF - 1]}…"


def changes(state: StoredState, before: Record | None, after: Record) -> list[Shown] | None:
    """The fields that differ. `None` if that is not to be told, or `before` has been pruned."""
    if state.sensitive or before is None:
        return None
    old, new = (_NOTHING if r.value is None else _decode(r.value) for r in (before, after))
    return list(_differences("$", old, new))


def _differences(field: str, old: Any, new: Any) -> Iterator[Shown]:
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            step = f".{key}" if str(key).isidentifier() else f"[{output.compact(key)}]"
            yield from _differences(field + step, old.get(key, _NOTHING), new.get(key, _NOTHING))
    elif type(old) is not type(new) or old != new:
        sides = {"before": old, "after": new}
        yield {"field": field} | {k: side for k, side in sides.items() if side is not _NOTHING}
