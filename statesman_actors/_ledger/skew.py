"""What the ledger knows about clocks that disagree.

Commit times never fall, so after a commit from a clock that is ahead they stand still until the
other clocks catch up. Such times do not say when their commits happened.
"""

from .._model import keys
from .._model.records import Record, Tip
from ..providers.protocol import Reader, Writer
from . import window
from .catalog import cell, content, get

TOLERANCE = 1_000_000
"""Clocks that are closer than this many microseconds count as agreeing."""

_MOST_SPANS = 64

Span = tuple[int, int]
"""The commits with times in this span may have happened at any moment of it."""


def note(tx: Writer, tip: Tip, now: int) -> None:
    """Remember it if the log is ahead of this writer's clock."""
    if tip.time - now > TOLERANCE:
        stored = _stored(tx)
        if (wanted := _with_present(tx, stored, tip, now)) != stored:
            tx.put([cell(keys.SKEW, wanted)])


def spans(tx: Reader, tip: Tip, now: int) -> list[Span]:
    stored = _stored(tx)
    return _with_present(tx, stored, tip, now) if tip.time - now > TOLERANCE else stored


def may_precede(record: Record, moment: int, doubtful: list[Span]) -> bool:
    """Whether a record whose commit time is after `moment` may have been committed by then."""
    return record.written_at <= moment or any(
        start <= moment and record.time <= end for start, end in doubtful
    )


def _stored(tx: Reader) -> list[Span]:
    return [(start, end) for start, end in content(get(tx, keys.SKEW), [])]


def _with_present(tx: Reader, stored: list[Span], tip: Tip, now: int) -> list[Span]:
    if stored and stored[-1][0] <= now <= stored[-1][1]:
        return [*stored[:-1], (stored[-1][0], tip.time)]
    start = window.last_within(tx, "time", now, tip.position).time
    apart = [span for span in stored if span[1] < start]
    if len(apart) < len(stored):
        start = min(start, stored[len(apart)][0])
    if len(apart) == _MOST_SPANS:
        apart[:2] = [(apart[0][0], apart[1][1])]
    return [*apart, (start, tip.time)]
