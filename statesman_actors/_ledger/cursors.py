"""How far each consumer has got, and what it is stuck on.

A cursor has a position for each state, because processes of different versions may run one
consumer on different states. Each moves only the positions of its own.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated

import msgspec
from msgspec.structs import replace

from .._model import keys
from .._model.records import Cell
from .._model.times import Moment, micros
from ..providers.protocol import Reader, Writer, walk_cells
from .catalog import cell, get
from .claims import LEASE_SECONDS, consumer_lease
from .draft import Draft


class Failure(msgspec.Struct, frozen=True):
    error: str  # the exception's class name, a colon and its message
    since: Moment
    path: str = ""  # of the change that it fails on
    position: int = 0

    @property
    def error_type(self) -> str:
        """The error without its message, which may quote a value."""
        return self.error.partition(":")[0]


class Cursor(msgspec.Struct, frozen=True, omit_defaults=True):
    positions: dict[str, int]  # every commit of each state up to there has been handled
    paths: list[str]  # the states that count for its lag, and that pruning waits for
    origin: int | None = None  # where a state that is new to it starts; format 1 did not say
    failure: Failure | None = None
    spared_until: int = 0  # until then pruning also waits for the states that were left out

    def __post_init__(self) -> None:
        if not self.positions.keys() >= set(self.paths):
            raise ValueError("a consumer's state has no position")

    @property
    def position(self) -> int:
        """Every commit that it waits for has been handled up to here."""
        return min((self.positions[path] for path in self.paths), default=self.origin or 0)

    def wanting(self, paths: Collection[str]) -> Cursor:
        positions = dict.fromkeys(sorted(paths), self.origin or 0) | self.positions
        return replace(self, positions=positions, paths=sorted({*self.paths, *paths}))

    def without(self, paths: Collection[str], now: int) -> Cursor:
        """Stop waiting for these states, after a standby has had time to want them again."""
        wanted = [path for path in self.paths if path not in paths]
        if wanted == self.paths:
            return self
        return replace(self, paths=wanted, spared_until=now + micros(LEASE_SECONDS))

    def past(self, handled: Mapping[str, int]) -> Cursor:
        """No position moves back, so a save does not undo an operator's skip."""
        moved = {path: max(at, self.positions.get(path, 0)) for path, at in handled.items()}
        return replace(self, positions=self.positions | moved)

    def has_passed(self, failure: Failure) -> bool:
        return 0 < failure.position <= self.positions.get(failure.path, 0)

    def protects(self, path: str, now: int) -> bool:
        """Whether pruning has to stay behind its position in that state."""
        return path in (self.positions if now < self.spared_until else self.paths)


_Format1 = tuple[Annotated[int, msgspec.Meta(ge=0)], list[str]]
_decode = msgspec.json.Decoder(Cursor | _Format1).decode


def key_for(root: str, name: str) -> str:
    return keys.key(keys.CONSUMER, root, name)


def from_cell(found: Cell) -> Cursor:
    stored = _decode(found.value or "")
    if isinstance(stored, Cursor):
        return stored
    position, paths = stored
    return Cursor(dict.fromkeys(paths, position), paths, None if paths else position)


def of_root(tx: Reader, root: str) -> dict[str, Cursor]:
    prefix = key_for(root, "")
    return {found.key.removeprefix(prefix): from_cell(found) for found in walk_cells(tx, prefix)}


def handled_upto(consumers: Iterable[Cursor], path: str, now: int, upto: int) -> int:
    """How far pruning and removal may go in a state: to `upto`, but past no consumer."""
    return min([upto, *(c.positions[path] for c in consumers if c.protects(path, now))])


def blank_failures(tx: Writer, root: str) -> None:
    """A handler's error may quote a value, so an erasure leaves only its class name."""
    for name, cursor in of_root(tx, root).items():
        if (failure := cursor.failure) is not None:
            blanked = replace(failure, error=failure.error_type)
            tx.put([cell(key_for(root, name), replace(cursor, failure=blanked))])


def failure_of(tx: Reader, root: str, name: str) -> Failure:
    if (found := get(tx, key_for(root, name))) is None:
        raise ValueError(f"Root {root!r} has no consumer {name!r}.")
    if (failure := from_cell(found).failure) is None or not failure.position:
        raise ValueError(f"Consumer {name!r} is not failing on a change, so none can be skipped.")
    return failure


def skip(tx: Writer, root: str, name: str) -> None:
    """Pass the change that it fails on. It has handled all earlier ones of that state."""
    failure, key = failure_of(tx, root, name), key_for(root, name)
    cursor = from_cell(tx.cells([key])[0]).past({failure.path: failure.position})
    tx.put([cell(key, replace(cursor, failure=None))])


def forget(draft: Draft, root: str, name: str) -> bool:
    """Remove the name's cursor and lease. Returns whether it had either."""
    if found := draft.tx.cells([key_for(root, name), consumer_lease(root, name)]):
        draft.tx.put([Cell(each.key, None) for each in found])
        draft.mark()
    return bool(found)
