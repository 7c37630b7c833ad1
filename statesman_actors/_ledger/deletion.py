"""Deleting many partitions past their actors: those with a prefix, and those that have expired.

The log is in order of time, so the expired ones are found by following it, with no index.
"""

from __future__ import annotations

from collections.abc import Sequence

from .._model import keys
from .._model.policies import Retention
from .._model.records import DELETED, Extent, Record, deletion
from .._model.status import is_gone
from .._model.times import FOREVER
from ..providers.protocol import Reader
from . import catalog, claims, epochs, erasure, queue, removal, window
from .draft import Draft
from .listing import heads_page, whole_heads
from .prune import Progress

_PAGE = 500  # partitions
_SPAN = 2048  # positions that one step of expiry passes
_IN_QUEUE = "\0"  # marks an `after` that is a key of the queue, and not a partition's name


def delete(draft: Draft, heads: Sequence[Record]) -> None:
    """Delete and erase these heads. A deleted one is erased too, as expiry leaves its history."""
    append(draft, [deletion(head, draft.now) for head in heads if head.operation != DELETED])
    erasure.erase(draft, [head.address for head in heads])


def delete_page(
    where: tuple[str, str, str], kept_for: int, has_loader: bool, after: str | None, draft: Draft
) -> tuple[str | None, int]:
    """Returns where to go on, or `None` at the end, and how many were there until now.

    The waiting work and the loads in flight go first, or they could make a partition that the
    pages have passed. They go in that order, since work that is still there may start a load.
    """
    root, path, prefix = where
    if after is None or after.startswith(_IN_QUEUE):
        key = queue.remove_page(draft.tx, root, path, prefix, (after or "")[1:])
        if key is not None:
            return _IN_QUEUE + key, 0
        epochs.delete(draft, root, path, claims.deletion_of(prefix), has_loader=has_loader)
        after = None
    heads, following = heads_page(draft.tx, where, after, _PAGE)
    if heads:
        delete(draft, heads)
    return following, sum(not is_gone(head, kept_for, draft.now) for head in heads)


def expire_step(draft: Draft, root: str, path: str, kept_for: int, now: int) -> Progress:
    """Delete some partitions that had expired by `now`. Consumers still get their content.

    Commit times in the future, which a clock that was ahead has left, would hold the search up. So
    a second one goes on through them, by the writers' own clocks. It may pass a value that has not
    expired yet, and the first one gets to that later.
    """
    tx, end, key = draft.tx, draft.tip.position, keys.key(keys.EXPIRY, root, path)
    after = catalog.content(catalog.get(tx, key), 0)
    if (following := tx.stamp(after)) is None:
        return Progress(False, FOREVER)
    idle = Progress(False, min(following.time, now) + kept_for)
    if sure := following.time <= now - kept_for:
        horizon = window.last_within(tx, "time", now - kept_for, end).position
    elif draft.tip.time <= now:
        return idle
    else:
        key = keys.key(key, "ahead")
        after = max(after, catalog.content(catalog.get(tx, key), 0))
        horizon = window.floor(tx, Retention(seconds=kept_for / 1e6), now, end)
        if (following := tx.stamp(after)) is None or following.position > horizon:
            return idle
    upto = min(horizon, following.position - 1 + _SPAN)
    touched = [(h, last) for h, last in tx.touched(after, upto, root) if h.address[1] == path]
    # A head that is itself so old has expired. A later one may only have carried the value on.
    old = {h.address: h for h, last in touched if sure and h.revision == last and h.size}
    unsure = whole_heads(tx, [head for head, _ in touched if head.address not in old])
    expired: list[Record | Extent] = [*old.values()]
    expired += (h for h in unsure if h.operation != DELETED and is_gone(h, kept_for, now))
    append(draft, [deletion(head, draft.now, expired=True) for head in expired], expired, upto)
    tx.put([catalog.cell(key, upto)])
    return Progress(True, FOREVER)


def living(
    tx: Reader,
    state: tuple[str, str],
    prefix: str,
    after: str | None,
    limit: int,
    kept_for: int,
    now: int,
) -> list[str]:
    """The first `limit` partitions with a prefix that are not gone."""
    names: list[str] = []
    wanted = limit
    while len(names) < limit:
        found = tx.partitions(*state, prefix, after, wanted)
        unsure = [head for head in found if not head.size or kept_for < FOREVER]
        hidden = {head.address for head in whole_heads(tx, unsure) if is_gone(head, kept_for, now)}
        names += [head.address[2] for head in found if head.address not in hidden]
        if len(found) < wanted:
            break
        after, wanted = found[-1].address[2], max(limit - len(names), _PAGE)
    return names[:limit]


def append(
    draft: Draft, records: list[Record], expired: Sequence[Record | Extent] = (), upto: int = 0
) -> None:
    """Append them past the actors, with a note of the deletions among them.

    `expired` are the heads before the expiries. No `Extent` among them lies past `upto`.
    """
    epochs.expire(draft, expired)
    draft.append_unseen(records)
    if deletions := [record for record in records if record.operation == DELETED]:
        written_by = {h.address: h.position if isinstance(h, Record) else upto for h in expired}
        removal.note(draft.tx, deletions, written_by)
