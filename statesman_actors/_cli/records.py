"""A shown record's value, fault and metadata as text."""

from .._admin.shown import Shown
from .._model.snapshots import HIDDEN
from . import output

_BRIEF = 100  # characters of a value in a row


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


def changes(fields: list[Shown]) -> list[str]:
    return [
        f"  {sign} {change['field']}: {output.compact(change[side])}"
        for change in fields
        for side, sign in (("before", "-"), ("after", "+"))
        if side in change
    ]


def cut(text: str) -> str:
    return text if len(text) <= _BRIEF else f"{text[: _BRIEF - 1]}…"
