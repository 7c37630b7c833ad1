"""Telling the loads in flight, in every process, of what no record shows them.

That is a group invalidation, the deletion of a partition that has nothing stored, and a write that
has expired already. Each is an entry of the state's epoch, which guards the commit of every load.
The epoch keeps the latest. A load that has missed more runs again, unless it cannot be repeated:
for such a load the older deletions are kept too, each in an *overflow* cell.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from .._model import keys
from .._model.errors import HistoryNotRetainedError
from .._model.flags import STILL_GONE, VOID
from .._model.records import Address, Cell, Extent, Record, describe
from .._model.times import micros
from ..providers.paging import chunks
from ..providers.protocol import Reader, Writer
from . import catalog, claims
from .claims import Entry, Epoch
from .draft import Draft
from .listing import whole_heads

T = TypeVar("T")

_RECENT = 64
_OVERFLOW_KEPT = micros(7 * 86_400)
_PAGE = 500


def advance(draft: Draft, root: str, path: str, *entries: Entry) -> None:
    """Stop every load in flight that matches from being stored."""
    tx, key = draft.tx, claims.epoch_key(root, path)
    number, recent, overflowed = claims.epoch(catalog.get(tx, key))
    number, recent = number + len(entries), (*reversed(entries), *map(claims.hidden, recent))
    dropped = [(number - age, entry) for age, entry in enumerate(recent) if age >= _RECENT]
    deletions = [each for each in reversed(dropped) if claims.is_deletion(each[1])]
    tx.put([catalog.cell(key, Epoch(number, recent[:_RECENT], overflowed + len(deletions)))])
    if deletions and _may_be_unrepeatable(tx, root, path):
        tx.expire(draft.now, 2 * len(deletions))  # the pruner may have nothing else to wake for
        expires, numbered = draft.now + _OVERFLOW_KEPT, enumerate(deletions, overflowed)
        tx.put([catalog.cell(_overflow(root, path, n), each, expires) for n, each in numbered])


def _may_be_unrepeatable(tx: Reader, root: str, path: str) -> bool:
    return catalog.seen_of(tx, root, path).unrepeatable or catalog.is_sensitive(tx, root, path)


def _overflow(root: str, path: str, serial: int) -> str:
    return keys.key(keys.OVERFLOW, root, path, f"{serial:016x}")


def invalidate(draft: Draft, root: str, path: str, prefix: str) -> None:
    advance(draft, root, path, claims.invalidation_of(prefix))


def delete(draft: Draft, root: str, path: str, *entries: str, has_loader: bool = False) -> None:
    """`advance`, if the state has a loader here or in any declaration that storage has seen."""
    if has_loader or catalog.seen_of(draft.tx, root, path).loaded:
        advance(draft, root, path, *entries)


def delete_unwritten(draft: Draft, has_loader: Mapping[Address, bool]) -> None:
    """For partitions whose deletion appends no record, since they are gone already."""
    entries = ((a, claims.deletion_of(a[2], whole=True)) for a in has_loader)
    loaded = {address[:2] for address, has in has_loader.items() if has}
    for state, own in _by_state(entries).items():
        delete(draft, *state, *own, has_loader=state in loaded)


def expire(draft: Draft, heads: Sequence[Record | Extent]) -> None:
    """Call this before heads that have expired are deleted, for the loads that hold a lease."""
    tx = draft.tx
    if not heads or not tx.scan(claims.LOAD_LEASES, None, 1):
        return
    leases = {claims.load_lease(head.address): head for head in heads}
    loading = [leases[found.key] for found in tx.cells(list(leases))]
    entries = [_expiry(head) for head in loading if isinstance(head, Record)]
    entries += map(_expiry, whole_heads(tx, (head for head in loading if isinstance(head, Extent))))
    for state, own in _by_state(entries).items():
        advance(draft, *state, *own)


def _expiry(head: Record) -> tuple[Address, str]:
    replaced_at = 0 if head.flags & STILL_GONE else head.replaced_at
    invalidated_at = head.revision if head.flags & VOID else 0
    return head.address, claims.expiry_of(head.address[2], replaced_at, invalidated_at)


def _by_state(items: Iterable[tuple[Address, T]]) -> dict[tuple[str, str], list[T]]:
    grouped: dict[tuple[str, str], list[T]] = defaultdict(list)
    for address, item in items:
        grouped[address[:2]].append(item)
    return grouped


def if_undeleted(tx: Reader, address: Address, revision: int, seen: Cell) -> Cell | None:
    """The epoch's cell, if no deletion has matched a load that began at `revision` and `seen`."""
    root, path, partition = address
    found = catalog.get(tx, seen.key) or Cell(seen.key, None)
    now, then = claims.epoch(found), claims.epoch(seen)
    if not claims.undeleted(now, then, partition, revision):
        return None
    serials = range(then.overflowed, now.overflowed) if claims.has_overflowed(now, then) else ()
    for page in chunks(serials, _PAGE):
        cells = tx.cells([_overflow(root, path, serial) for serial in page])
        for number, entry in map(catalog.content, cells):
            if number > then.number and claims.deletes(entry, partition, revision):
                return None
        if len(cells) < len(page):
            raise HistoryNotRetainedError(
                f"The load of {describe(address)} took so long that storage no longer says whether "
                "its partition was deleted meanwhile. Its value was not stored.",
                "outside-window",
            )
    return found


def hide_prefixes(tx: Writer, root: str, path: str) -> None:
    """Hash the prefixes that format 1 stored as they are, since they may be names."""
    found = catalog.get(tx, claims.epoch_key(root, path))
    stored = claims.epoch(found)
    if found is not None and (recent := tuple(map(claims.hidden, stored.recent))) != stored.recent:
        tx.put([catalog.cell(found.key, stored._replace(recent=recent))])
