"""A type as a tree, with aliases, type variables and qualifiers already resolved.

Only `Record` and `Alias` can close a cycle, so only they compare by identity.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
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
class Wrapper:
    """A class that is made from one value, and stored as that: a secret, or a subclass of `str`."""

    cls: type
    content: Node
    unwrap: Callable[[Any], Any] = attrs.field(eq=False)


@attrs.frozen
class Coded:
    """`Annotated[T, Codec(...)]`. Its `cls` is `object` if `T` has no one class."""

    cls: type
    declared: Node
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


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

    def specialise(self, arguments: Iterable[Node]) -> None:
        self.arguments = tuple(arguments)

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


Member: TypeAlias = Scalar | Choice | Array | Row | Table | Record | Wrapper | Coded | Unsupported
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


def full_name(cls: type) -> str:
    """For messages, in which `bool` and `numpy.bool` must not look alike."""
    return (
        class_name(cls) if cls.__module__ == "builtins" else f"{cls.__module__}.{cls.__qualname__}"
    )


def full_label(node: Node) -> str:
    return label(node, full_name)


def label(node: Node, name: Callable[[type], str] = class_name) -> str:
    """The type as a programmer would write it, without modules."""

    def labels(*nodes: Node) -> str:
        return ", ".join(label(each, name) for each in nodes)

    match node:
        case Scalar(cls) | Wrapper(cls):
            return "Any" if node == ANY else name(cls)
        case Coded(_, declared):
            return f"Annotated[{labels(declared)}, Codec]"
        case Choice(_, values):
            return f"Literal[{', '.join(sorted(_literal(value) for value in values))}]"
        case Array(cls, item):
            return f"{name(cls)}[{labels(item)}{', ...' if cls is tuple else ''}]"
        case Row(items):
            return f"tuple[{labels(*items) or '()'}]"
        case Table(cls, key, value):
            return f"{name(cls)}[{labels(key, value)}]"
        case Record(cls, arguments):
            return f"{name(cls)}[{labels(*arguments)}]" if arguments else name(cls)
        case Union(options):
            return " | ".join(sorted(map(labels, options)))
    return node.name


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


def parts_of(member: Member) -> tuple[Node, ...]:
    """The types that are directly inside it. A field's own codec hides what it stores."""
    match member:
        case Array(_, item) | Wrapper(_, item):
            return (item,)
        case Row(items):
            return items
        case Table(_, key, value):
            return key, value
        case Record():
            return tuple(field.node for field in member.fields)
    return ()


def all_within(nodes: Iterable[Node]) -> set[Member]:
    """The members of these types, and of every type inside them."""
    found: set[Member] = set()
    waiting = list(nodes)
    while waiting:
        for member in set(members(waiting.pop())) - found:
            found.add(member)
            waiting += parts_of(member)
    return found


def _flatten(node: Node, seen: set[Alias]) -> Iterator[Member]:
    if isinstance(node, Union):
        for option in node.options:
            yield from _flatten(option, seen)
    elif not isinstance(node, Alias):
        yield node
    elif node not in seen:
        seen.add(node)
        yield from _flatten(node.target, seen)
