"""The indexes that a state declares, checked against its type."""

from __future__ import annotations

import contextlib
import string
from collections.abc import Iterable

import msgspec

from .._codec.fields import FieldPath, leaf_class
from .._codec.nodes import label
from . import keys, ranks

MOST_FIELDS = 6  # so that an entry's key fits an index of PostgreSQL's

PLAIN, SECRET = "index:", "secret:"
"""How the name of an index's list starts. The entries of a sensitive state hold only hashes."""

Row = tuple[str, ...]
"""The whole rank of one value for each field of an index."""


class Described(msgspec.Struct, frozen=True):
    """An index as the manifest has it. The lists have one item for each field."""

    id: str
    version: int
    fields: tuple[str, ...]
    types: tuple[str, ...]
    kinds: tuple[str, ...]  # the letters that its ranks can start with
    forms: tuple[str | None, ...]  # how to read it from stored JSON, if that can be done

    def __post_init__(self) -> None:
        if not 0 < len(self.fields) == len(self.types) == len(self.kinds) == len(self.forms):
            raise ValueError("an index has a type, kinds and a form for each field")


class IndexedField:
    def __init__(self, tp: object, name: str) -> None:
        self.name, self.path = name, FieldPath(tp, name)
        self.type = " | ".join(sorted(set(map(label, self.path.leaves))))
        letters = set[str]()
        for leaf in self.path.leaves:
            cls = leaf_class(leaf)
            if not (found := string.ascii_uppercase if cls is object else ranks.kinds(cls)):
                raise ValueError(
                    f"{label(leaf)} cannot be indexed. Name a field that holds text, a number, a "
                    "bool, an enum, a time or a UUID, or a collection of those"
                )
            letters.update(found)
        self.kinds = "".join(sorted(letters))

    def signature(self) -> str:
        """What decides the ranks that a stored record gets, as far as a declaration shows it."""
        defaults = []
        for default in self.path.defaults:
            with contextlib.suppress(TypeError, ValueError):
                defaults.append(ranks.rank(default))
        return " ".join([self.name, self.type, *sorted(defaults)])


class Index:
    """Its `id` changes with whatever would change its entries, so those are then built anew."""

    def __init__(self, tp: object, version: int, names: tuple[str, ...], coded: bool) -> None:
        """`coded` says that the state has a codec of its own."""
        self.names = names
        try:
            self.fields = [IndexedField(tp, name) for name in names]
        except ValueError as error:
            raise ValueError(f"the index {self}: {error}") from None
        if len(many := [field.name for field in self.fields if field.path.many]) > 1:
            raise ValueError(
                f"the index {self} would need an entry for each pair of {many[0]} and {many[1]}. "
                "Keep one collection in it"
            )
        self.many = bool(many)
        self.id = keys.hashed(str(version), *(field.signature() for field in self.fields))[:12]
        self.described = Described(
            self.id,
            version,
            names,
            tuple(field.type for field in self.fields),
            tuple(field.kinds for field in self.fields),
            tuple(None if coded else field.path.form() for field in self.fields),
        )

    def description(self) -> dict[str, object]:
        return msgspec.json.decode(msgspec.json.encode(self.described), type=dict[str, object])

    def __str__(self) -> str:
        return written(self.names)


def list_name(index_id: str, sensitive: bool) -> str:
    """The name of the list that holds an index's entries."""
    return (SECRET if sensitive else PLAIN) + index_id


def written(names: tuple[str, ...]) -> str:
    """An index as a declaration has it."""
    return repr(names[0] if len(names) == 1 else names)


def field_names(indexes: object) -> tuple[tuple[str, ...], ...]:
    """Check the form of `State(indexes=…)`."""
    if isinstance(indexes, str) or not isinstance(indexes, Iterable):
        raise TypeError("indexes must be a list, such as ['plan', ('site', 'online')]")
    found: list[tuple[str, ...]] = []
    for index in indexes:
        names = tuple(index) if isinstance(index, tuple | list) else (index,)
        if not all(type(name) is str for name in names):
            raise TypeError(f"an index is a field's name or a tuple of names, not {index!r}")
        if not 1 <= len(set(names)) == len(names) <= MOST_FIELDS:
            raise ValueError(f"an index has 1 to {MOST_FIELDS} different fields, not {index!r}")
        if names in found:
            raise ValueError(f"the index {written(names)} is listed twice: keep one")
        found.append(names)
    return tuple(found)
