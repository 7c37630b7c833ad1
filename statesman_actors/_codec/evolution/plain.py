"""Carrying added fields past a codec of the application's own, which leaves only JSON to go by.

An added field is a key that the codec loses on a round trip, and that no declaration up to this
one had. Anything that looks like a move is refused.
"""

from collections.abc import Iterable
from typing import Any

import msgspec

from ..hooks import printable
from .given import Uncertain
from .shapes import Shape, classes_in


def field_names(shapes: Iterable[Shape]) -> frozenset[str]:
    return frozenset(
        name for shape in shapes for cls in classes_in(shape) for name in cls["fields"]
    )


class PlainCarrier:
    """`known` is what the codec makes of `stored` when it reads it and writes it again."""

    def __init__(self, stored: str, known: str, declared: frozenset[str]) -> None:
        self._stored, self._known = msgspec.json.decode(stored), msgspec.json.decode(known)
        self.known, self._declared = known, declared
        self.removed: str | None = None
        """The path of an added field whose object a write has removed."""

    @property
    def has_added(self) -> bool:
        return self._first_added(self._stored, self._known) is not None

    def write(self, text: str) -> str:
        """`text` with the added fields. May raise `Uncertain`."""
        merged = self._merge(self._stored, self._known, msgspec.json.decode(text), "$")
        return msgspec.json.encode(merged).decode()

    def _added(self, stored: dict[str, Any], known: dict[str, Any]) -> list[str]:
        return [key for key in stored if key not in known and key not in self._declared]

    def _step(self, key: str) -> str:
        return f".{key}" if key in self._declared else "[...]"

    def _first_added(self, stored: Any, known: Any) -> str | None:
        """The path of one added field."""
        parts: Iterable[tuple[str, Any, Any]] = ()
        if type(stored) is type(known) is dict:
            for key in self._added(stored, known):
                return f".{printable(key)}"
            parts = ((self._step(key), stored[key], known[key]) for key in stored if key in known)
        elif type(stored) is type(known) is list and len(stored) == len(known):
            parts = (("[...]", *pair) for pair in zip(stored, known, strict=True))
        for step, *pair in parts:
            if (found := self._first_added(*pair)) is not None:
                return step + found
        return None

    def _merge(self, stored: Any, known: Any, new: Any, path: str) -> Any:
        if (found := self._first_added(stored, known)) is None:
            return new
        if not isinstance(new, list | dict):
            self.removed = path + found
            return new
        if path != "$" and _is_another(known, new) and self._added(stored, known):
            raise Uncertain(path + found)
        if type(new) is type(known) is dict and not self._looks_moved(stored, known, new):
            merged = {key: stored[key] for key in self._added(stored, known)} | new
            for key in known.keys() & stored.keys():
                part = self._merge(stored[key], known[key], new.get(key), path + self._step(key))
                merged |= {key: part} if key in new else {}
            return {key: merged[key] for key in stored if key in merged} | merged
        if type(new) is type(known) is list and (sources := _sources(known, new)) is not None:
            for n in set(range(len(known))).difference(sources):
                self._merge(stored[n], known[n], None, f"{path}[...]")
            return [
                item if n is None else self._merge(stored[n], known[n], item, f"{path}[...]")
                for item, n in zip(new, sources, strict=True)
            ]
        raise Uncertain(path + found)

    def _looks_moved(self, stored: Any, known: dict[str, Any], new: dict[str, Any]) -> bool:
        """Whether this may be another object, or what was under one key may be under another."""
        gone, come = known.keys() - new.keys(), new.keys() - known.keys()
        if self._added(stored, known) and (
            (gone and come) or any(known.get(tag) != new.get(tag) for tag in ("kind", "type", "id"))
        ):
            return True
        holders = [k for k in known if self._first_added(stored.get(k), known[k]) is not None]
        changed = [k for k in new if isinstance(new[k], list | dict) and new[k] != known.get(k)]
        arrived = {_text(each) for k in changed for each in _objects(new[k], known.get(k))}
        left = {_text(each) for k in holders for each in _objects(known[k], new.get(k))}
        emptied = any(not new.get(k) for k in holders)
        return bool(left & arrived) or (emptied and bool(changed))


def inserts_objects(before: str | None, after: str) -> bool:
    """Whether the second text has an object that is no evident successor of one in the first."""
    return _inserts(msgspec.json.decode(before or "null"), msgspec.json.decode(after))


def _inserts(old: Any, new: Any) -> bool:
    if type(new) is dict:
        pairs = ((old.get(key), item) for key, item in new.items())
        return type(old) is not dict or _is_another(old, new) or any(_inserts(*p) for p in pairs)
    if type(new) is not list:
        return False
    sources = (_sources(old, new) if type(old) is list else None) or [None] * len(new)
    olds = (None if n is None else old[n] for n in sources)
    return any(map(_inserts, olds, new))


def _is_another(old: Any, new: Any) -> bool:
    """Whether an object has other text, and nothing else in common with the one that was there."""
    if not (type(old) is type(new) is dict) or len(old) < 2 or _name(old) == _name(new):
        return False
    return all(new.get(key) != item for key, item in old.items())


def _text(data: object) -> bytes:
    return msgspec.json.encode(data, order="sorted")


def _objects(data: Any, other: Any) -> list[object]:
    """The objects anywhere in `data` that are nowhere in `other`."""

    def walk(part: Any) -> list[object]:
        if isinstance(part, dict):
            return [part, *(found for each in part.values() for found in walk(each))]
        return [found for each in part for found in walk(each)] if isinstance(part, list) else []

    others = set(map(_text, walk(other)))
    return [each for each in walk(data) if _text(each) not in others]


def _sources(known: list[Any], new: list[Any]) -> list[int | None] | None:
    """The old index of each item, if items were only appended, only removed or only changed."""
    if new[: len(known)] == known:
        return [*range(len(known)), *[None] * (len(new) - len(known))]
    names = list(map(_name, known))
    if len(set(names)) != len(names) or None in names:
        return None
    index = {name: n for n, name in enumerate(names)}
    sources = [index.get(_name(item)) for item in new]
    pairs = [(n, item) for n, item in zip(sources, new, strict=True) if n is not None]
    changed = [(n, item) for n, item in pairs if item != known[n]]
    if len(new) != len(known) and any(item.get("id") is None for _, item in changed):
        return None  # text is too weak a name to follow an item that is changed and shifted
    rests, kept = list(map(_all_but_name, known)), {n for n, item in pairs if item == known[n]}
    rivals = {rest for n, rest in enumerate(rests) if n not in kept}
    if any(
        _all_but_name(item) in rivals and _all_but_name(item) != rests[n] for n, item in changed
    ):
        return None  # another item may have been given this one's name, as in a renumbering
    found = [n for n, _ in pairs]
    in_order = found == sorted(set(found))
    return sources if in_order and len(found) in (len(known), len(new)) else None


def _all_but_name(item: dict[str, Any]) -> bytes:
    if item.get("id") is not None:
        return _text(item | {"id": None})
    return _text({key: each for key, each in item.items() if not isinstance(each, str)})


def _name(item: object) -> bytes | None:
    """What an item goes by: its `id`, or else its text."""
    if not isinstance(item, dict):
        return None
    if item.get("id") is not None:
        return _text(item["id"])
    texts = {key: each for key, each in item.items() if isinstance(each, str)}
    return _text(texts) if texts else None
