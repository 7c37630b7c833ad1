"""Writes to many partitions that no actor takes part in: revert and group invalidation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from .._model.declarations import State
from .._model.records import (
    ERASED,
    REVERTED,
    Address,
    Extent,
    Record,
    invalidation,
    successor,
)
from .._model.status import Status, fresh_until, is_gone
from .._model.times import FOREVER, or_none
from ..providers.paging import pages
from . import catalog, epochs, prune, window
from .draft import Draft
from .listing import heads_page
from .past import Past

_PAGE = 500
_SPAN = 50_000
_TO_INVALIDATE = Status.READY, Status.FAULTED


def revert(draft: Draft, root: str, states: Sequence[State[Any]], to: int) -> int:
    """Give each partition changed since `to` its record of then, as one commit."""
    tx, end, now = draft.tx, draft.tip.position, draft.now
    declared = {state.path: state for state in states}
    retentions = {s.path: catalog.kept(s.retention, s.sensitive) for s in states}
    past = Past(tx, retentions, now, position=to)
    # A position inside a commit stands for the one before it, so begin where that commit does.
    start = window.last_within(tx, "commit_end", to, to).position
    changed: dict[Address, Extent] = {}
    for after in range(start, end, _SPAN):
        touched = tx.touched(after, min(after + _SPAN, end), root)
        changed |= {head.address: head for head, _ in touched if head.address[1] in retentions}
    for path in retentions:
        past.check(path, f"{root}:{path}", changed.values())
        past.check_removals(root, path, f"{root}:{path}", changed.values())
    lifetimes = {state.path: state._values.kept_for for state in states}
    unsure = [h for h in changed.values() if not h.size or lifetimes[h.address[1]] < FOREVER]
    for page in pages(unsure, _PAGE):
        for found in tx.heads([(head.address, 0) for head in page]):
            if is_gone(found, lifetimes[found.address[1]], now):
                del changed[found.address]  # nothing brings it back
    rest = len(changed)
    for page in pages(sorted(changed.values()), _PAGE):
        records = []
        for head, then in zip(page, past.records(page, changed.values()), strict=True):
            rest -= 1
            base = Record(head.address, head.revision, ERASED, 0, head.offset, head.size)
            # The old value may not come back fresher than it was.
            until = fresh_until(then, declared[head.address[1]]._values.fresh_for)
            record = successor(base, REVERTED, now, then)
            records.append(replace(record, error=then.error, rest=rest, fresh_until=or_none(until)))
        draft.append_unseen(records)
        keep_heads_only(draft, [r for r in records if declared[r.address[1]].sensitive])
    return len(changed)


def invalidate_page(
    draft: Draft, where: tuple[str, str, str], after: str | None, kept_for: int, head_only: bool
) -> str | None:
    """Invalidate the next partitions that match. Returns where to go on, or `None` at the end.

    The first page also stops the loads in flight.
    """
    if after is None:
        epochs.invalidate(draft, *where)
    heads, following = heads_page(draft.tx, where, after, _PAGE)
    there = (head for head in heads if not is_gone(head, kept_for, draft.now))
    invalidate(draft, [head for head in there if head.status in _TO_INVALIDATE], head_only)
    return following


def invalidate_named(draft: Draft, addresses: Sequence[Address], head_only: bool) -> None:
    """Invalidate the partitions that a search found, except those that have lost their value."""
    heads = draft.tx.heads([(address, 0) for address in addresses])
    valued = (head for head in heads if head.value is not None)
    invalidate(draft, [head for head in valued if head.status in _TO_INVALIDATE], head_only)


def invalidate(draft: Draft, heads: Sequence[Record], head_only: bool) -> None:
    """With `head_only`, for a sensitive state, the earlier records are removed."""
    records = [invalidation(head, draft.now) for head in sorted(heads, key=lambda h: h.address)]
    draft.append_unseen(records)
    if head_only:
        keep_heads_only(draft, records)


def keep_heads_only(draft: Draft, heads: Sequence[Record]) -> None:
    if heads:
        prune.trim(draft.tx, [(head.address, head.revision) for head in heads])
