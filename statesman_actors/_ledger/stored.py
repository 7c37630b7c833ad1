"""States as the stored manifests describe them, for tools that do not have the application."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import attrs

from .._model import checks, keys
from .._model.heads import Head
from .._model.policies import Retention
from .._model.records import Address, Record
from .._model.times import FOREVER, micros
from .._model.values import Values
from ..providers.protocol import Reader, walk_cells
from ..providers.sql.inspection import Inspector
from . import catalog


class _Lifetime(NamedTuple):
    """The part of a state's `Values` that decides until when a `Head` is fresh."""

    fresh_for: int
    expires: bool


@attrs.frozen
class StoredState:
    """`partitioned` is `None` if the state has records, but its root's manifest lacks it."""

    root: str
    path: str
    sensitive: bool
    partitioned: bool | None = None
    fresh_for: int = FOREVER
    retention: Retention = attrs.Factory(Retention)

    def address(self, partition: str | None) -> Address:
        if self.partitioned and partition is None:
            raise ValueError(f"{self.path} is partitioned. Name a partition; `ls` lists them.")
        if self.partitioned is False and partition is not None:
            raise ValueError(f"{self.path} has no partitions. Leave the partition out.")
        name = "" if partition is None else checks.text(partition, "a partition")
        return self.root, self.path, name

    def head(self, record: Record) -> Head:
        """It can tell the record's freshness, but not decode its value."""
        return Head(cast(Values, _Lifetime(self.fresh_for, self.fresh_for < FOREVER)), record)


def states(tx: Reader) -> list[StoredState]:
    """Every state that is declared or has records, by root and path."""
    marked = {cell.key for cell in walk_cells(tx, keys.key(keys.SENSITIVE, ""))}
    inspector, found = Inspector.of(tx), []
    for root, manifest in catalog.manifests(tx).items():
        declared = {state["path"]: state for state in manifest["states"]}
        for path in sorted({*declared, *(inspector.paths(root) if inspector else ())}):
            sensitive = keys.key(keys.SENSITIVE, root, path) in marked
            found.append(_state(root, path, sensitive, declared.get(path)))
    return found


def _state(root: str, path: str, sensitive: bool, declared: Any) -> StoredState:
    if declared is None:
        return StoredState(root, path, sensitive)
    fresh_for = declared["freshness"]["fresh_for"]
    return StoredState(
        root,
        path,
        sensitive,
        declared["partitioned"],
        FOREVER if fresh_for is None else micros(fresh_for),
        catalog.kept(Retention(**declared["retention"]), sensitive),
    )
