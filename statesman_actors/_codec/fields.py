"""Following a dotted name, such as `address.city`, through a type, a value or stored JSON.

A collection on the way stands for each of its items, and a mapping at the end for each of its keys.
"""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from types import NoneType
from typing import Any
from uuid import UUID

from .build import wrapped_hooks
from .classes import NO_DEFAULT, declared_fields, is_named_tuple
from .nodes import (
    ANY,
    Array,
    Choice,
    Coded,
    Member,
    Node,
    Record,
    Row,
    Scalar,
    Table,
    Union,
    Wrapper,
    label,
    members,
)
from .parse import parse
from .unions import TYPE_KEY

_COLLECTIONS = list, tuple, set, frozenset, deque
_CONTAINERS = *_COLLECTIONS, dict
_SINGLE = frozenset([str, int, float, bool, NoneType])
_ABSENT: Any = object()

AS_IT_IS = "json"
_FROM_TEXT = {cls.__name__: cls for cls in (Decimal, UUID, bytes, date, datetime, time, timedelta)}
_MARKS = frozenset([TYPE_KEY, "maxlen"])  # of a union's member, and of a bounded deque
_HOOKS = "__post_init__", "__attrs_post_init__", "__attrs_init__", "model_post_init"


class FieldPath:
    """Raises `ValueError` if the type has no such field."""

    def __init__(self, tp: object, name: str) -> None:
        self.name, self._steps = name, name.split(".")
        self.many = False
        """Whether it leads through a collection."""
        self.defaults: list[object] = []
        """What it finds in a record that lacks one of its fields. A factory gives its name."""
        self._literal = True  # whether stored JSON has its values where the name says
        node, optional = parse(tp), False
        for index, step in enumerate(self._steps):
            options = self._items(node, set())
            optional |= Scalar(NoneType) in options
            self._literal &= len(set(options) - {Scalar(NoneType)}) == 1
            inner = [n for option in options for n in self._inside(option, index)]
            if not inner:
                raise ValueError(_no_field(node, options, step))
            node = Union(tuple(inner))
        self._node = node
        self.leaves = self._items(node, set(), keys=True) + [Scalar(NoneType)] * optional
        """The types of what it finds."""

    def form(self) -> str | None:
        """What `as_stored` needs to find the same values, or `None` if it cannot."""
        forms = {_form(leaf) for leaf in self.leaves if leaf != Scalar(NoneType)}
        return forms.pop() if self._literal and len(forms) == 1 else None

    def in_value(self, value: object) -> list[Any]:
        return _follow(value, self._steps)

    def in_json(self, data: object) -> list[Any]:
        """For a record that does not decode as a whole. Raises unless this field does."""
        found = [data]
        for step in self._steps:
            found = [None if item is None else item[step] for item in _each(found)]
        decode = wrapped_hooks(self._node).decode
        return _follow([None if item is None else decode(item) for item in found], ())

    def _items(self, node: Node, seen: set[Member], *, keys: bool = False) -> list[Member]:
        found: list[Member] = []
        for member in members(node):
            if member in seen:
                continue
            seen.add(member)
            if isinstance(member, Coded):
                self._literal = False
                found += self._items(member.declared, seen, keys=keys)
            elif parts := _parts(member, keys):
                self.many = True
                found += self._items(Union(parts), seen, keys=keys)
            else:
                found.append(member)
        return found

    def _inside(self, member: Member, index: int) -> list[Node]:
        step = self._steps[index]
        if member == ANY:
            return [ANY]
        if isinstance(member, Table):
            return [member.value] if members(member.key) in ([Scalar(str)], [ANY]) else []
        if not isinstance(member, Record):
            return []
        self._literal &= not _has_hooks(member.cls)
        for field in declared_fields(member.cls):
            if field.name == step and field.factory is not None:
                self.defaults.append(getattr(field.factory, "__name__", "factory"))
            elif field.name == step and field.default is not NO_DEFAULT:
                with contextlib.suppress(Exception):
                    self.defaults += _follow(field.default, self._steps[index + 1 :])
        return [field.node for field in member.fields if field.name == step]


def as_stored(data: object, name: str, form: str) -> list[Any]:
    """A field's values in stored JSON, with no application code. Raises if that is not certain."""
    found = [data]
    for step in name.split("."):
        if any(item is not None and not _MARKS.isdisjoint(item) for item in _each(found)):
            raise LookupError(step)
        found = [None if item is None else item[step] for item in _each(found)]
    return [from_json(item, form) for item in _each(found)]


def from_json(item: object, form: str) -> Any:
    if type(item) not in _SINGLE:
        raise TypeError(f"{type(item).__name__} is no single value")
    return item if form == AS_IT_IS or item is None else _decoder(form)(item)


@cache
def _decoder(form: str) -> Callable[[Any], Any]:
    return wrapped_hooks(Scalar(_FROM_TEXT[form])).decode


def _form(leaf: Member) -> str | None:
    cls = leaf_class(leaf)
    if issubclass(cls, Enum):
        return AS_IT_IS if all(type(member.value) in _SINGLE for member in cls) else None
    if cls in _SINGLE or cls is object:
        return AS_IT_IS
    return cls.__name__ if cls in _FROM_TEXT.values() else None


def _has_hooks(cls: type) -> bool:
    """Whether code of the application's runs when it is read, and so may change a field."""
    own = (base for base in cls.__mro__ if not base.__module__.startswith("pydantic."))
    return any(hook in vars(base) for base in own for hook in _HOOKS)


def leaf_class(leaf: Member) -> type:
    """The class to compare a leaf's values as. It is `object` for plain JSON."""
    return leaf.cls if isinstance(leaf, Scalar | Choice | Wrapper | Record) else type


def _parts(member: Member, keys: bool) -> tuple[Node, ...]:
    match member:
        case Array(_, item):
            return (item,)
        case Row(items):
            return items
        case Table(_, key) if keys:
            return (key,)
    return ()


def _no_field(node: Node, options: Sequence[Member], step: str) -> str:
    names = sorted({f.name for each in options if isinstance(each, Record) for f in each.fields})
    return f"{label(node)} has no field {step!r}" + f"; it has: {', '.join(names)}" * bool(names)


def _each(values: Any) -> Iterator[Any]:
    for value in values:
        if isinstance(value, _COLLECTIONS) and not is_named_tuple(type(value)):
            yield from _each(value)
        else:
            yield value


def _follow(value: object, steps: Sequence[str]) -> list[Any]:
    """A `None` on the way is found as `None`. A missing key or field is not found."""
    for index, step in enumerate(steps):
        if value is None:
            break
        if not isinstance(value, _CONTAINERS) or is_named_tuple(type(value)):
            value = _ABSENT if type(value) in _SINGLE else getattr(value, step, _ABSENT)
        elif isinstance(value, dict):
            value = value.get(step, _ABSENT)
        else:
            return [found for item in value for found in _follow(item, steps[index:])]
        if value is _ABSENT:
            return []
    if type(value) in _SINGLE:
        return [value]
    return [key for item in _each([value]) for key in _keys(item)]


def _keys(item: object) -> Iterator[Any]:
    return _each(item if isinstance(item, Mapping) else [item])
