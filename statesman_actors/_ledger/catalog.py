"""What a namespace stores about itself: its retention, and the manifests of its roots."""

from collections.abc import Sequence
from typing import Any

import attrs
import msgspec

from .._model import keys
from .._model.errors import DeclarationError
from .._model.manifest import Manifest
from .._model.policies import Retention
from .._model.records import Cell
from ..providers.protocol import Provider, Reader, walk_cells

HEAD_ONLY = Retention(revisions=1)


def cell(key: str, value: object, expires: int | None = None) -> Cell:
    return Cell(key, msgspec.json.encode(value).decode(), expires)


def content(found: Cell | None, default: Any = None) -> Any:
    return default if found is None or found.value is None else msgspec.json.decode(found.value)


def get(tx: Reader, key: str) -> Cell | None:
    return next(iter(tx.cells([key])), None)


def stored_retention(tx: Reader) -> Retention:
    return Retention(**content(get(tx, keys.RETENTION), {}))


def kept(retention: Retention, sensitive: bool) -> Retention:
    """What a state keeps by its own declaration."""
    return retention.narrowed(HEAD_ONLY) if sensitive else retention


def changes(tx: Reader, provider: Provider, manifest: Manifest) -> list[Cell]:
    """The cells that opening this root has to write. Refuses a retention that is not stored."""
    root, declared = manifest.name, provider.capabilities.retention
    wanted = [Cell(keys.key(keys.MANIFEST, root), manifest.to_json())]
    for state in manifest.states:
        wanted.append(
            Cell(keys.key(keys.SENSITIVE, root, state.path), "true" if state.sensitive else None)
        )
    stored = {
        found.key: found.value for found in tx.cells([keys.RETENTION, *(c.key for c in wanted)])
    }
    if keys.RETENTION not in stored or (retention := stored_retention(tx)) != declared:
        if keys.RETENTION in stored and not provider.replace_retention:
            raise DeclarationError(
                f"{provider!r} stores {retention}, but is opened with {declared}. Declare the "
                "stored one, or pass replace_retention=True to the provider to change it."
            )
        wanted.append(cell(keys.RETENTION, attrs.asdict(declared)))
    return [new for new in wanted if stored.get(new.key) != new.value]


def replaces_retention(cells: Sequence[Cell]) -> bool:
    return any(changed.key == keys.RETENTION for changed in cells)


def manifests(tx: Reader) -> dict[str, Any]:
    """The stored manifest of each root, as decoded JSON."""
    stored = map(content, walk_cells(tx, keys.key(keys.MANIFEST, "")))
    return {manifest["root"]: manifest for manifest in stored}
