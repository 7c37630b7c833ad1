"""Deleting many partitions past their actors: those with a prefix, and those that have expired.

The log is in order of time, so the expired ones are found by following it, with no index.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .._model import keys
from .._model.policies import Retention
from .._model.records import DELETED, Extent, Record, deletion
from .._model.status import is_gone
from .._model.times import FOREVER
from ..providers.paging import first_page, pages
from ..providers.protocol import Reader, sound_heads
from . import catalog, erasure, removal, window
from .draft import Draft
from .prune import Progress

_PAGE = 500  # partitions
_SPAN = 2048  # positions that one step of expiry passes


def delete(draft: Draft, heads: Sequence[Record]) -> None:
    """One that is deleted already may have expired, and so still has its content to lose."""
    _append(draft, [deletion(head, draft.now) for head in heads if head.operation != DELETED])
    erasure.erase(draft, [head.address for head in heads])


def delete_page(
    draft: Draft, root: str, path: str, prefix: str, after: str | None, kept_for: int
) -> tuple[str | None, int]:
    """Returns where to go on, or `None` at the end, and how many were there until now."""
    found = draft.tx.partitions(root, path, prefix, after, _PAGE)
    page = first_page(found, _PAGE)
    heads = sorted(draft.tx.heads([(h.address, 0) for h in page]), key=lambda head: head.address)
    if heads:
        delete(draft, heads)
    more = len(found) == _PAGE or len(page) < len(found)
    count = sum(not is_gone(head, kept_for, draft.now) for head in heads)
    return page[-1].address[2] if more else None, count


def expire_step(draft: Draft, root: str, path: str, kept_for: int, now: int) -> Progress:
    """Delete some partitions that had expired by `now`. Consumers still get their content."""
    tx, key = draft.tx, keys.key(keys.EXPIRY, root, path)
    horizon = window.floor(tx, Retention(seconds=kept_for / 1e6), now, draft.tip.position)
    after = catalog.content(catalog.get(tx, key), 0)
    following = tx.stamp(after)
    if following is None:
        return Progress(False, FOREVER)
    if following.position > horizon:
        return Progress(False, min(following.time, now) + kept_for)
    upto = min(horizon, following.position - 1 + _SPAN)
    touched = [(h, last) for h, last in tx.touched(after, upto, root) if h.address[1] == path]
    # A head that is itself so old has expired. A later one may only have carried the value on.
    old = {head.address: head for head, last in touched if head.revision == last}
    expired: list[Record | Extent] = [head for head in old.values() if head.size]
    unsure = [head for head, _ in touched if not (head.size and head.address in old)]
    for head in _records(tx, unsure):
        if head.operation != DELETED and (head.address in old or is_gone(head, kept_for, now)):
            expired.append(head)
    _append(draft, [deletion(head, draft.now, expired=True) for head in expired])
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
        hidden = {head.address for head in _records(tx, unsure) if is_gone(head, kept_for, now)}
        names += [head.address[2] for head in found if head.address not in hidden]
        if len(found) < wanted:
            break
        after, wanted = found[-1].address[2], max(limit - len(names), _PAGE)
    return names[:limit]


def _records(tx: Reader, heads: Sequence[Extent]) -> Iterator[Record]:
    for page in pages(heads, _PAGE):
        yield from sound_heads(tx, [(head.address, 0) for head in page], {})


def _append(draft: Draft, deletions: list[Record]) -> None:
    if deletions:
        draft.append_unseen(deletions)
        removal.note(draft.tx, deletions)
