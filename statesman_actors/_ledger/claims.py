"""Cells that writers guard on: leases, invalidation epochs and consumers' cursors."""

from __future__ import annotations

import secrets
from collections.abc import Collection
from typing import NamedTuple

from .._model import keys
from .._model.records import Address, Cell
from ..providers.protocol import Reader, walk_cells
from .catalog import cell, content

LEASE_SECONDS = 5
"""How long a lease outlives its holder's last sign of life."""

_RECENT_PREFIXES = 64


class Lease:
    """One contender for a lease. Whatever its holder stores is guarded by `held`."""

    def __init__(self, key: str) -> None:
        self.key = key
        self._owner = f'"{secrets.token_hex(12)}"'

    def held(self, found: Cell | None) -> bool:
        """Even past its expiry, as long as nobody has taken it."""
        return found is not None and found.value == self._owner

    def available(self, found: Cell | None, now: int) -> bool:
        return found is None or self.held(found) or (found.expires or now) < now

    def claim(self, expires: int | None) -> Cell:
        return Cell(self.key, self._owner, expires)

    def release(self) -> Cell:
        return Cell(self.key, None)


def load_lease(address: Address) -> str:
    return keys.key(keys.LEASE, "load", keys.hashed(*address))


def consumer_lease(root: str, name: str) -> str:
    return keys.key(keys.LEASE, "consumer", root, name)


def epoch_key(root: str, path: str) -> str:
    return keys.key(keys.EPOCH, root, path)


def epoch(found: Cell | None) -> int:
    """How many group invalidations the state has had."""
    return int(content(found, [0])[0])


def next_epoch(key: str, found: Cell | None, prefix: str) -> Cell:
    """The cell also keeps the latest prefixes, so that loads elsewhere need not start over."""
    count, prefixes = content(found, [0, []])
    return cell(key, [count + 1, [prefix, *prefixes][:_RECENT_PREFIXES]])


def spared(found: Cell | None, since: int, partition: str) -> bool:
    """Whether no group invalidation after epoch `since` can have matched the partition."""
    count, prefixes = content(found, [0, []])
    missed = count - since
    return missed <= len(prefixes) and not partition.startswith(tuple(prefixes[:missed]))


class Cursor(NamedTuple):
    """A consumer has handled every commit of those paths up to `position`."""

    position: int
    paths: Collection[str]


def cursor_key(root: str, name: str) -> str:
    return keys.key(keys.CONSUMER, root, name)


def cursor_cell(root: str, name: str, cursor: Cursor) -> Cell:
    return cell(cursor_key(root, name), [cursor.position, sorted(cursor.paths)])


def cursors(tx: Reader, root: str) -> dict[str, Cursor]:
    prefix = cursor_key(root, "")
    return {c.key.removeprefix(prefix): Cursor(*content(c)) for c in walk_cells(tx, prefix)}


class Lag(NamedTuple):
    position: int
    lag: int  # positions from the first commit not handled to the tip
    since: int | None  # the time of that commit


def lags(tx: Reader, root: str) -> dict[str, Lag]:
    end, found = tx.tip().position, {}
    for name, (position, paths) in cursors(tx, root).items():
        found[name] = Lag(position, 0, None)
        for first in tx.log(position, end, 1, root, paths):
            found[name] = Lag(position, end - first.position + 1, first.time)
    return found
