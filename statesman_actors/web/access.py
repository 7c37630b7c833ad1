"""Who may see what. Each answer lists the fields that are not values; all others are withheld."""

from __future__ import annotations

import enum
from collections.abc import Collection

from .._admin.shown import Shown


class Access(enum.IntEnum):
    """What one request may do. Each level includes those before it."""

    NONE = 0
    METADATA = 1
    VALUES = 2
    OPERATE = 3


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


RECORD = _names(
    "root path partition status revision position operation committed_at fresh_until sensitive "
    "has_value bytes"
)
STUCK = _names("id kind name path partition attempts parked since")
CONSUMER = _names("name position lag seconds failing_since paths failing_on")
PROBLEM = _names("kind subject since")


def allowed(access: Access, shown: Shown, harmless: Collection[str]) -> Shown:
    """Below `VALUES`, every other field is null, and an `error` keeps only its type."""
    if access >= Access.VALUES:
        return shown
    kept = {name: given if name in harmless else None for name, given in shown.items()}
    if isinstance(error := shown.get("error"), dict):
        kept["error"] = {"type": error["type"], "message": None}
    return kept
