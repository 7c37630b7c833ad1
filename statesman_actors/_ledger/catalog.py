"""What a namespace stores about itself: its retention, and what its roots have declared."""

from collections.abc import Sequence
from typing import Any

import attrs
import msgspec

from .._model import keys
from .._model.earlier import NONE_STORED, Declaration, Declarations
from .._model.errors import DeclarationError
from .._model.indexes import Described
from .._model.manifest import Manifest, description, document
from .._model.policies import Retention
from .._model.records import Cell
from ..providers.protocol import Provider, Reader, Writer, walk_cells

HEAD_ONLY = Retention(revisions=1)

_HAS_SECRETS = '"secrets"'
"""The mark of a state that only has a secret field. Any mark hides it from tools."""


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


def sensitive_paths(tx: Reader, manifest: Manifest) -> frozenset[str]:
    """The manifest's states that it, or any writer before it, declares sensitive."""
    marks = {_mark(manifest.name, state.path): state for state in manifest.states}
    marked = {found.key for found in tx.cells(list(marks)) if says_sensitive(found)}
    return frozenset(state.path for key, state in marks.items() if state.sensitive or key in marked)


def unrepeatable_paths(tx: Reader, manifest: Manifest) -> frozenset[str]:
    """The states that have no loader here, and that other code loads with `repeatable=False`."""
    stored = _stored_states(tx, manifest.name)
    silent = (s.path for s in manifest.states if s.loader is None and s.refresh.repeatable is None)
    refreshes = ((path, stored.get(path, {}).get("refresh")) for path in silent)
    return frozenset(
        path
        for path, refresh in refreshes
        if isinstance(refresh, dict) and refresh.get("repeatable") is False
    )


def declared_effects(tx: Reader, root: str) -> set[tuple[str, str]]:
    """The path and name of each effect that some opener has a handler for."""
    states = _stored_states(tx, root)
    return {(path, name) for path, state in states.items() for name in state.get("effects", ())}


def mark_of(tx: Reader, root: str, path: str) -> Cell | None:
    """The cell that hides the state from tools."""
    return get(tx, _mark(root, path))


def says_sensitive(mark: Cell | None) -> bool:
    return mark is not None and mark.value != _HAS_SECRETS


def is_sensitive(tx: Reader, root: str, path: str) -> bool:
    return says_sensitive(mark_of(tx, root, path))


def indexed_paths(tx: Reader, root: str) -> frozenset[str]:
    """The states that some opener has declared an index for, which has not been removed since."""
    return frozenset(path for path, state in _stored_states(tx, root).items() if _indexes(state))


def indexes(tx: Reader, root: str, path: str) -> list[Described]:
    """Those that any opener has declared for the state, and that have not been removed since."""
    stored = _indexes(_stored_states(tx, root).get(path, {}))
    return msgspec.convert(list(stored.values()), list[Described])


def forget_index(tx: Writer, root: str, path: str, index_id: str) -> None:
    states = _stored_states(tx, root)
    if index_id in (stored := _indexes(states.get(path, {}))):
        del stored[index_id], states[path]["indexes"]
        states[path] |= _listing(stored)
        tx.put([_manifest_cell(root, states)])


def _indexes(state: dict[str, Any]) -> dict[str, Any]:
    """A described state's indexes by id. Damaged ones count as none."""
    try:
        return {msgspec.convert(index, Described).id: index for index in state.get("indexes", ())}
    except (TypeError, msgspec.ValidationError):
        return {}


def _listing(by_id: dict[str, Any]) -> dict[str, Any]:
    ordered = sorted(by_id.values(), key=lambda index: (index["fields"], index["id"]))
    return {"indexes": ordered} if ordered else {}


def lift_sensitive(tx: Writer, root: str, path: str) -> bool:
    """Let later openers decide again whether a state that has a mark is sensitive.

    Returns whether it is still hidden, because its last opener's type has a secret field.
    """
    states = _stored_states(tx, root)
    described = states.get(path, {})
    described["sensitive"], hidden = False, bool(described.get("secrets"))
    tx.put(
        [Cell(_mark(root, path), _HAS_SECRETS if hidden else None), _manifest_cell(root, states)]
    )
    return hidden


def _mark(root: str, path: str) -> str:
    return keys.key(keys.SENSITIVE, root, path)


def _stored_states(tx: Reader, root: str) -> dict[str, Any]:
    """The root's stored states by path. A damaged manifest has none, so that opening mends it."""
    try:
        states = content(get(tx, keys.key(keys.MANIFEST, root)))["states"]
        return {str(state["path"]): state for state in states}
    except (msgspec.DecodeError, TypeError, KeyError):
        return {}


def declarations(tx: Reader, manifest: Manifest) -> dict[str, Declarations]:
    """What storage has seen of each of the manifest's states, with the manifest's own added."""
    paths = {_declared(manifest.name, state.path): state for state in manifest.states}
    stored = {found.key: _declarations(found) for found in tx.cells(list(paths))}
    unrecorded = [key for key in paths if stored.get(key) is None]
    if unrecorded:  # release 0.1.0 kept only the last declaration, in the manifest
        last, position = _stored_states(tx, manifest.name), tx.tip().position
        for key in unrecorded:
            stored[key] = Declarations(position, _declaration(last.get(paths[key].path)))
    return {
        state.path: seen.including(state._values.declaration, state)
        for key, state in paths.items()
        if (seen := stored[key]) is not None
    }


def declared(tx: Reader, root: str, path: str) -> tuple[Sequence[Declaration], Declaration | None]:
    """A state's declarations, and which of them its last opener had."""
    known = seen_of(tx, root, path).declarations
    last = _declaration(_stored_states(tx, root).get(path))
    return known, next((each for each in known if any(map(each.same_as, last))), None)


def seen_of(tx: Reader, root: str, path: str) -> Declarations:
    found = get(tx, _declared(root, path))
    return (_declarations(found) if found else None) or NONE_STORED


def _declared(root: str, path: str) -> str:
    return keys.key(keys.DECLARED, root, path)


def _declarations(found: Cell) -> Declarations | None:
    """A damaged list counts as none, so that opening begins it again."""
    try:
        return msgspec.json.decode(found.value or "", type=Declarations)
    except msgspec.DecodeError:
        return None


def _declaration(described: object) -> tuple[Declaration, ...]:
    try:
        return (msgspec.convert(described, Declaration),)
    except msgspec.ValidationError:
        return ()


def _manifest_cell(root: str, states: dict[str, Any]) -> Cell:
    described = [states[path] for path in sorted(states)]
    return Cell(keys.key(keys.MANIFEST, root), document(root, described))


def changes(tx: Reader, provider: Provider, manifest: Manifest) -> list[Cell]:
    """The cells that opening this root has to write. Refuses a retention that is not stored.

    An opener adds to what is stored about its root. It may be a script that declares one state.
    """
    root, declared = manifest.name, provider.capabilities.retention
    sensitive, states = sensitive_paths(tx, manifest), _stored_states(tx, root)
    for state in manifest.states:
        effects = states.get(state.path, {}).get("effects")  # a producer may leave them out
        earlier = {"effects": effects} if effects else {}
        described = description(state) | {"sensitive": state.path in sensitive}
        by_id = _indexes(states.get(state.path, {})) | _indexes(described)
        states[state.path] = earlier | described | _listing(by_id)
    for path in unrepeatable_paths(tx, manifest):
        states[path]["refresh"]["repeatable"] = False
    marks = {state.path: _HAS_SECRETS for state in manifest.states if state._values.has_secrets}
    marks |= dict.fromkeys(sensitive, "true")
    wanted = [_manifest_cell(root, states), *(Cell(_mark(root, p), m) for p, m in marks.items())]
    wanted += [cell(_declared(root, p), seen) for p, seen in declarations(tx, manifest).items()]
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
