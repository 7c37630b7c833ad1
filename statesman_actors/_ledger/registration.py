"""What storage held for a root at the moment when it was opened."""

from __future__ import annotations

from typing import NamedTuple

from .._model.earlier import Declarations
from .._model.manifest import Manifest
from ..providers.protocol import Reader
from . import catalog, queue, receipts, removal


class Registration(NamedTuple):
    sensitive: frozenset[str]
    """The paths that any opener has declared sensitive."""
    unrepeatable: frozenset[str]
    """The paths that other code loads with `repeatable=False`."""
    indexed: frozenset[str]
    """The paths that have indexes in storage."""
    declared: dict[str, Declarations]
    """What has been declared for each path, up to and including this opening."""
    has_queue: bool
    """Whether any messages or effects are stored."""
    sweep_at: int
    """When to look first for expired receipts and deleted partitions."""

    @classmethod
    def read(cls, tx: Reader, manifest: Manifest) -> Registration:
        return cls(
            sensitive=catalog.sensitive_paths(tx, manifest),
            unrepeatable=catalog.unrepeatable_paths(tx, manifest),
            indexed=catalog.indexed_paths(tx, manifest.name),
            declared=catalog.declarations(tx, manifest),
            has_queue=queue.has_any(tx, manifest.name),
            sweep_at=0 if removal.pending(tx, manifest.name) else receipts.sweep_at(tx),
        )
