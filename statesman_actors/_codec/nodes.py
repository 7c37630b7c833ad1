"""A type as a tree, with aliases, type variables and qualifiers already resolved.

Only `Record` and `Alias` can close a cycle, so only they compare by identity.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from types import NoneType
from typing import Any, Literal, TypeAlias

import attrs


@attrs.frozen
class Scalar:
    """A built-in scalar, an enum, or (as `object`) any plain JSON."""

    cls: type


@attrs.frozen
class Choice:
    """The values of a `Literal` that share one class."""

    cls: type
    values: frozenset[Any]


@attrs.frozen
class Array:
    """Any number of items of one type."""

    cls: type
    item: Node


@attrs.frozen
class Row:
    """A tuple of fixed length."""

    items: tuple[Node, ...]
    cls: type = tuple


@attrs.frozen
class Table:
    """A mapping."""

    cls: type
    key: Node
    value: Node


@attrs.frozen
class Union:
    options: tuple[Node, ...]


@attrs.frozen
class Field:
    name: str
    node: Node
    has_default: bool
    parameter: str | None
    """Its name in the constructor, if the constructor takes it."""


@attrs.define(eq=False)
class Record:
    """A class with named fields. An `opaque` one can be described but not stored."""

    cls: type
    arguments: tuple[Node, ...]
    style: Literal["class", "typeddict", "opaque"]
    frozen: bool
    fields: tuple[Field, ...] = ()

    def define(self, fields: Iterable[Field]) -> None:
        """The fields come last, because they may refer to the record itself."""
        self.fields = tuple(fields)


@attrs.frozen
class Unsupported:
    name: str
    reason: str


@attrs.define(eq=False)
class Alias:
    """An alias that contains itself. Any other is replaced by what it stands for."""

    name: str
    target: Node = Union(())
    recursive: bool = False

    def define(self, target: Node) -> None:
        self.target = target

    def recur(self) -> Alias:
        """For a mention of the alias inside its own target."""
        self.recursive = True
        return self


Member: TypeAlias = Scalar | Choice | Array | Row | Table | Record | Unsupported
Node: TypeAlias = Member | Union | Alias

ANY = Scalar(object)
JSON_SCALARS = (NoneType, bool, int, float, str)
_JSON: tuple[Member, ...] = (
    *map(Scalar, JSON_SCALARS),
    Array(list, ANY),
    Table(dict, Scalar(str), ANY),
)


def class_name(cls: type) -> str:
    return "None" if cls is NoneType else cls.__name__


def label(node: Node) -> str:
    """The type as a programmer would write it, without modules."""
    match node:
        case Scalar(cls):
            return "Any" if node == ANY else class_name(cls)
        case Choice(_, values):
            return f"Literal[{', '.join(sorted(_literal(value) for value in values))}]"
        case Array(cls, item):
            return f"{cls.__name__}[{label(item)}{', ...' if cls is tuple else ''}]"
        case Row(items):
            return f"tuple[{_labels(items) or '()'}]"
        case Table(cls, key, value):
            return f"{cls.__name__}[{_labels((key, value))}]"
        case Record(cls, arguments):
            return f"{cls.__name__}[{_labels(arguments)}]" if arguments else cls.__name__
        case Union(options):
            return " | ".join(sorted(map(label, options)))
    return node.name


def _labels(nodes: Iterable[Node]) -> str:
    return ", ".join(map(label, nodes))


def _literal(value: Any) -> str:
    return f"{type(value).__name__}.{value.name}" if hasattr(value, "name") else repr(value)


def members(node: Node) -> list[Member]:
    """The distinct alternatives of a type, in an order that ignores how it was written."""
    found = dict.fromkeys(_flatten(node, set()))
    if ANY in found:
        del found[ANY]
        if all(member in _JSON for member in found):
            return [ANY]
        found.update(dict.fromkeys(_JSON))
    literals: dict[type, frozenset[Any]] = {}
    for member in found:
        if isinstance(member, Choice) and Scalar(member.cls) not in found:
            literals[member.cls] = literals.get(member.cls, frozenset()) | member.values
    merged: list[Member] = [member for member in found if not isinstance(member, Choice)]
    merged += [Choice(cls, values) for cls, values in literals.items()]
    return sorted(merged, key=label)


def _flatten(node: Node, seen: set[Alias]) -> Iterator[Member]:
    if isinstance(node, Union):
        for option in node.options:
            yield from _flatten(option, seen)
    elif not isinstance(node, Alias):
        yield node
    elif node not in seen:
        seen.add(node)
        yield from _flatten(node.target, seen)
