"""States as the stored manifests describe them, for tools that do not have the application."""

from __future__ import annotations

from typing import Any

import attrs
import msgspec

from .._ledger import catalog
from .._model import checks, keys
from .._model.indexes import Described
from .._model.policies import Retention
from .._model.records import Address, Cell, Record, absent
from .._model.status import is_gone
from .._model.times import FOREVER, micros
from ..providers.inspection import Ages, Inspector
from ..providers.protocol import Reader, walk_cells


class _Freshness(msgspec.Struct):
    fresh_for: float | None


class _Refresh(msgspec.Struct):
    on_signals: list[str]


class _State(msgspec.Struct):
    path: str
    partitioned: bool
    sensitive: bool
    loader: object
    timer: object
    commands: list[str]
    freshness: _Freshness
    refresh: _Refresh
    retention: Retention
    expire_after: float | None = None
    indexes: tuple[Described, ...] = ()


class UsableManifest(msgspec.Struct):
    """The part of a stored manifest that tools rely on."""

    root: str
    fingerprint: str
    states: list[_State]


@attrs.frozen
class StoredState:
    """`partitioned` is `None` if the state has records, but its root's manifest lacks it.

    A sensitive state is `hidden` and `head_only`. One with a secret field is only `hidden`.
    """

    root: str
    path: str
    hidden: bool
    partitioned: bool | None = None
    fresh_for: int = FOREVER
    retention: Retention = attrs.Factory(Retention)
    kept_for: int = FOREVER
    head_only: bool = False

    def marked(self, mark: Cell | None) -> StoredState:
        """As `catalog.mark_of` says that it is."""
        head_only = catalog.says_sensitive(mark)
        retention = catalog.kept(self.retention, head_only)
        return attrs.evolve(self, hidden=bool(mark), head_only=head_only, retention=retention)

    def address(self, partition: str | None) -> Address:
        if self.partitioned and partition is None:
            raise ValueError(f"{self.path} is partitioned. Name a partition; `ls` lists them.")
        if self.partitioned is False and partition is not None:
            raise ValueError(f"{self.path} has no partitions. Leave the partition out.")
        name = "" if partition is None else checks.text(partition, "a partition")
        return self.root, self.path, name

    def seen(self, head: Record, now: int) -> Record:
        """The head as a reader takes it: never written, if it is deleted or has expired."""
        return absent(head.address) if is_gone(head, self.kept_for, now) else head

    def at(self, now: int) -> Ages:
        return Ages(now, self.fresh_for, self.kept_for)


def usable_manifests(tx: Reader) -> dict[str, Any]:
    """Each root's manifest. Raises `msgspec.DecodeError` if one lacks what tools rely on."""
    for cell in walk_cells(tx, keys.key(keys.MANIFEST, "")):
        msgspec.json.decode(cell.value or "", type=UsableManifest)
    return catalog.manifests(tx)


def states(tx: Reader, only: str | None = None) -> list[StoredState]:
    """Every state that is declared or has records, by root and path. `only` names one root."""
    marks = {cell.key: cell for cell in walk_cells(tx, keys.key(keys.SENSITIVE, ""))}
    inspector, found = Inspector.of(tx), []
    for root, manifest in catalog.manifests(tx).items():
        if only not in (None, root):
            continue
        declared = {state["path"]: state for state in manifest["states"]}
        for path in sorted({*declared, *(inspector.paths(root) if inspector else ())}):
            mark = marks.get(keys.key(keys.SENSITIVE, root, path))
            found.append(_state(root, path, declared.get(path)).marked(mark))
    return found


def _state(root: str, path: str, declared: Any) -> StoredState:
    if declared is None:
        return StoredState(root, path, False)
    return StoredState(
        root,
        path,
        False,
        declared["partitioned"],
        _duration(declared["freshness"]["fresh_for"]),
        msgspec.convert(declared["retention"], Retention),
        _duration(declared.get("expire_after")),
    )


def _duration(seconds: float | None) -> int:
    return FOREVER if seconds is None else micros(seconds)
