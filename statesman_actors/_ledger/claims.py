"""Cells that writers guard on: leases and invalidation epochs."""

from __future__ import annotations

import itertools
import secrets
from collections.abc import Collection, Mapping, Sequence

from .._model import keys
from .._model.indexes import Row
from .._model.records import Address, Cell
from .catalog import cell, content

LEASE_SECONDS = 5
"""How long a lease outlives its holder's last sign of life."""

Tag = tuple[str, int, str]
"""An invalidation by `where`: its list, how many fields it fixes, and a hash of their ranks."""

Rows = Mapping[str, Sequence[Row] | None]

_RECENT_PREFIXES = 64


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
    return keys.key(keys.LEASE, "load", keys.hashed(*address))


def effects_lease(lane: str) -> str:
    return keys.key(keys.LEASE, "effects", lane)


def consumer_lease(root: str, name: str) -> str:
    return keys.key(keys.LEASE, "consumer", root, name)


def epoch_key(root: str, path: str) -> str:
    return keys.key(keys.EPOCH, root, path)


def epoch(found: Cell | None) -> int:
    """How many group invalidations the state has had."""
    return int(content(found, [0])[0])


def next_epoch(key: str, found: Cell | None, prefix: str | Tag) -> Cell:
    """The cell also keeps the latest prefixes, so that loads elsewhere need not start over."""
    count, prefixes = content(found, [0, []])
    return cell(key, [count + 1, [prefix, *prefixes][:_RECENT_PREFIXES]])


def deletion_of(prefix: str, *, whole: bool = False) -> str:
    """What an epoch keeps for a deletion. It hides the prefix, which may be a person's name."""
    prefix += "\0" * whole
    return f"\0{len(prefix)}:{keys.hashed(prefix)}"


def _deletes(entry: str | Tag, partition: str) -> bool:
    if not isinstance(entry, str) or not entry.startswith("\0"):
        return False
    length = int(entry[1:].partition(":")[0])
    return entry == deletion_of(f"{partition}\0"[:length])


def without_names(found: Cell, partitions: Collection[str]) -> Cell:
    """The epoch's cell with these names taken out. What is left matches no less."""
    count, prefixes = content(found)
    kept = ["" if isinstance(each, str) and each in partitions else each for each in prefixes]
    return cell(found.key, [count, kept])


def tag(name: str, equal: Row) -> Tag:
    """The hash is too short to tell a value by. A collision only makes a load run again."""
    return name, len(equal), keys.hashed(name, *equal)[:4]


def spared(found: Cell | None, since: int, partition: str, rows: Rows) -> bool:
    """Whether no group invalidation or deletion after epoch `since` can have matched it.

    `rows` are what it has in each index, before and after a load. If they are missing, it may have.
    """
    count, prefixes = content(found, [0, []])
    missed = count - since
    matched = missed > len(prefixes) or any(
        partition.startswith(each) if isinstance(each, str) else _has_tag(rows, *each)
        for each in prefixes[:missed]
    )
    return not matched and undeleted(found, since, partition)


def _has_tag(rows: Rows, name: str, fields: int, hashed: str) -> bool:
    known = rows.get(name)
    return known is None or any(tag(name, row[:fields])[2] == hashed for row in known)


def undeleted(found: Cell | None, since: int, partition: str) -> bool:
    """Whether no deletion after epoch `since` is known to have matched the partition."""
    count, prefixes = content(found, [0, []])
    return not any(_deletes(entry, partition) for entry in prefixes[: count - since])
