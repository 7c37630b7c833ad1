"""Noticing that the log has gone back, as after a failover or a restore, even if it grew again.

A tip names its last commit by a session and a position. A session checks the log before each
write, so it never writes on a log that lacks its own earlier commits. Hence a log holds a commit
if and only if that commit's session has reached its position there. The tip says so for the last
session. For every other a cell does, which is written when the next session takes over, and which
pruning leaves alone.

While every transaction passes this check, a revision identifies its record.
"""

from collections.abc import Mapping

from .._model import keys
from .._model.errors import ProviderError
from .._model.records import Tip
from ..providers.protocol import Reader, Writer
from .catalog import cell, content

REMEMBERED = 400 * 86_400 * 10**6
"""A root that has not looked at storage for this long may take a sound log for a rewound one."""

PREFIX = keys.key(keys.SESSION, "")
"""The key of a session's cell is this and its id."""

Marks = Mapping[int, int]
"""For some sessions, a position that each is known to have committed."""


class Rewound(ProviderError):
    """The log lacks a commit that this process has seen."""


def hand_over(tx: Writer, tip: Tip, now: int) -> None:
    """Record how far the tip's session got, before another one takes its place."""
    if tip.session:
        tx.put([cell(_key(tip.session), tip.position, max(now, tip.time) + REMEMBERED)])


def evident(marks: Marks, tip: Tip) -> bool:
    """Whether the tip alone shows that the log holds every mark."""
    return not marks or (len(marks) == 1 and marks.get(tip.session, 1 << 62) <= tip.position)


def missing(tx: Reader, tip: Tip, marks: Marks) -> int | None:
    """The position of a mark that the log does not hold, if there is one."""
    if evident(marks, tip):
        return None
    # Format 1 names no session, so its commits are known by their positions alone.
    earlier = {_key(session): session for session in marks if session not in (0, tip.session)}
    reached = {earlier[found.key]: content(found) for found in tx.cells(list(earlier))}
    reached[0] = reached[tip.session] = tip.position
    return max((p for session, p in marks.items() if p > reached.get(session, 0)), default=None)


def advanced(marks: Marks, checked: Marks, tip: Tip) -> Marks:
    """The marks to check from now on. The tip replaces the `checked` ones, which its log holds."""
    if marks is checked:
        return {tip.session: tip.position} if tip.position else {}
    kept = {session: p for session, p in marks.items() if checked.get(session) != p}
    if tip.position > kept.get(tip.session, 0):
        kept[tip.session] = tip.position
    return kept


def _key(session: int) -> str:
    return f"{PREFIX}{session}"
