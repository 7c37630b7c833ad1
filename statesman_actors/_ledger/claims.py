"""Cells that writers guard on: leases, and epochs (see `epochs.py`).

An epoch's entry for a prefix is its kind, the prefix's length and the prefix's hash. A prefix that
ends with NUL matches just one partition. The entry for an expiry adds two revisions.
"""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from .._model import keys
from .._model.indexes import Row
from .._model.records import Address, Cell

LEASE_SECONDS = 5
"""How long a lease outlives its holder's last sign of life."""

LOAD_LEASES = keys.key(keys.LEASE, "load", "")

Tag = tuple[str, int, str]
"""An invalidation by `where`: its list, how many fields it fixes, and a hash of their ranks."""

Rows = Mapping[str, Sequence[Row] | None]

Entry = str | Tag
"""A group invalidation or a deletion, as an epoch keeps it."""

_DELETION, _INVALIDATION = "\0", "\0i"  # how an entry starts


class Lease:
    """One contender for a lease. Whatever its holder stores is guarded by `held`."""

    def __init__(self, key: str) -> None:
        self.key = key
        self._owner = f'"{secrets.token_hex(12)} '
        self._claims = itertools.count(1)

    def held(self, found: Cell | None) -> bool:
        """Whether it is ours. It still is after its expiry, until another takes it."""
        return found is not None and (found.value or "").startswith(self._owner)

    def claim(self, expires: int | None) -> Cell:
        """Each renewal has new content, so that others can see it without trusting a clock."""
        return Cell(self.key, f'{self._owner}{next(self._claims)}"', expires)

    def release(self) -> Cell:
        return Cell(self.key, None)


def load_lease(address: Address) -> str:
    return LOAD_LEASES + keys.hashed(*address)


def effects_lease(lane: str) -> str:
    return keys.key(keys.LEASE, "effects", lane)


def consumer_lease(root: str, name: str) -> str:
    return keys.key(keys.LEASE, "consumer", root, name)


def epoch_key(root: str, path: str) -> str:
    return keys.key(keys.EPOCH, root, path)


class Epoch(NamedTuple):
    """What a state's epoch cell holds. No entry shows a prefix, which may be a person's name."""

    number: int = 0  # how many group invalidations and deletions the state has had
    recent: tuple[Entry, ...] = ()  # the latest first, so that loads elsewhere need not start over
    overflowed: int = 0  # how many deletions have dropped out of `recent`

    def since(self, earlier: Epoch) -> tuple[Entry, ...]:
        return self.recent[: self.number - earlier.number]


_decode = msgspec.json.Decoder(Epoch).decode


def epoch(found: Cell | None) -> Epoch:
    return Epoch() if found is None or found.value is None else _decode(found.value)


def invalidation_of(prefix: str) -> str:
    return _hiding(_INVALIDATION, prefix)


def deletion_of(prefix: str, *, whole: bool = False) -> str:
    return _hiding(_DELETION, prefix + "\0" * whole)


def expiry_of(partition: str, replaced_at: int, invalidated_at: int) -> str:
    """It counts as a deletion, or an invalidation, for a load that began below these revisions."""
    return f"{deletion_of(partition, whole=True)}:{replaced_at}:{invalidated_at}"


def _hiding(kind: str, prefix: str) -> str:
    return f"{kind}{len(prefix)}:{keys.hashed(prefix)}"


def hidden(entry: Entry) -> Entry:
    """The entry with its prefix hashed. Format 1 stored an invalidation's prefix as it is."""
    plain = isinstance(entry, str) and not entry.startswith("\0")
    return invalidation_of(str(entry)) if plain else entry


def is_deletion(entry: Entry) -> bool:
    return isinstance(entry, str) and entry.startswith("\0") and entry[:2] != _INVALIDATION


def _revisions_in(entry: str, partition: str) -> list[int] | None:
    """`None` if the entry does not match the partition. Otherwise its revisions, if it has any."""
    length, hashed, *revisions = entry.removeprefix(_INVALIDATION).lstrip(_DELETION).split(":")
    matches = hashed == keys.hashed(f"{partition}\0"[: int(length)])
    return list(map(int, revisions)) if matches else None


def deletes(entry: Entry, partition: str, revision: int) -> bool:
    """Whether it is a deletion for a load of the partition that began at that revision."""
    revisions = _revisions_in(str(entry), partition) if is_deletion(entry) else None
    return revisions is not None and (not revisions or revision < revisions[0])


def _invalidates(entry: Entry, partition: str, revision: int, rows: Rows) -> bool:
    if not isinstance(entry, str):
        return _has_tag(rows, *entry)
    revisions = _revisions_in(entry, partition)
    if revisions is None:
        return False
    return revision < revisions[1] if revisions else not is_deletion(entry)


def tag(name: str, equal: Row) -> Tag:
    """The hash is too short to tell a value by. A collision only makes a load run again."""
    return name, len(equal), keys.hashed(name, *equal)[:4]


def spared(now: Epoch, then: Epoch, partition: str, revision: int, rows: Rows) -> bool:
    """Whether no group invalidation or deletion can have matched a load that began `then`.

    `rows` are what it has in each index, before and after the load. If they are missing, one may.
    """
    matched = now.number - then.number > len(now.recent) or any(
        _invalidates(hidden(entry), partition, revision, rows) for entry in now.since(then)
    )
    return not matched and undeleted(now, then, partition, revision)


def _has_tag(rows: Rows, name: str, fields: int, hashed: str) -> bool:
    known = rows.get(name)
    return known is None or any(tag(name, row[:fields])[2] == hashed for row in known)


def undeleted(now: Epoch, then: Epoch, partition: str, revision: int) -> bool:
    """Whether none of the recent deletions matches a load that began `then`."""
    return not any(deletes(entry, partition, revision) for entry in now.since(then))


def has_overflowed(now: Epoch, then: Epoch) -> bool:
    """Whether some deletion since `then` may no longer be among the recent ones."""
    return now.overflowed > then.overflowed and now.number - then.number > len(now.recent)
