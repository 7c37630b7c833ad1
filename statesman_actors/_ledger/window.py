"""Where a retention's window lies. As-of reads and pruning both go by this."""

from collections.abc import Sequence

from .._model.policies import Retention
from .._model.records import Address, Extent, Stamp
from .._model.times import micros
from ..providers.protocol import Reader

_START = Stamp(0, 0, 0, 0)


def last_within(tx: Reader, field: str, limit: int, end: int) -> Stamp:
    """The last stored record up to `end` whose "time" or "commit_end" is at most `limit`."""
    found, high = _START, end
    while found.position < high:
        middle = (found.position + high) // 2
        stamp = tx.stamp(middle)
        if stamp is not None and stamp.position <= high and getattr(stamp, field) <= limit:
            found = stamp
        else:
            high = middle
    return found


def floor(tx: Reader, retention: Retention, now: int, end: int) -> int:
    """The oldest position inside the limits that reach back from the end of the log."""
    oldest = 0 if retention.positions is None else max(0, end - retention.positions)
    if retention.seconds is not None:
        oldest = max(oldest, _last_written_by(tx, now - micros(retention.seconds), now, end))
    return oldest


def _last_written_by(tx: Reader, moment: int, now: int, end: int) -> int:
    """The position of the last record that was committed by `moment`.

    Commit times in the future come from a clock that was ahead. Among those records, go by the
    clocks of the writers who disagreed with it, unless they contradict the log before it too.
    """
    found = last_within(tx, "time", moment, end).position
    if tx.tip().time <= now:
        return found
    present = last_within(tx, "time", now, end)
    low, high = present.position, end
    while low < high:
        middle = (low + high) // 2
        stamp = tx.stamp(middle)
        if stamp is None or stamp.position > high:
            high = middle
        elif not stamp.skew or stamp.time - stamp.skew > now:  # that writer was ahead too
            low = stamp.position
        elif stamp.time - stamp.skew <= moment:
            low = stamp.position
            found = low if stamp.time - stamp.skew >= present.time else found
        else:
            high = middle
    return found


def first_kept(tx: Reader, retention: Retention, heads: Sequence[Extent]) -> dict[Address, int]:
    """Each partition's oldest revision inside the limits that count per partition."""
    most = retention.revisions
    kept = {h.address: 1 if most is None else max(1, h.revision - most + 1) for h in heads}
    if (budget := retention.payload_bytes) is not None:
        over = [head for head in heads if head.offset + head.size > budget]
        past = tx.locate("offset", [(h.address, h.offset + h.size - budget - 1) for h in over])
        for head in over:
            kept[head.address] = max(kept[head.address], min(past[head.address] + 1, head.revision))
    return kept
