"""The part of a round trip's proof that `==` cannot give.

Equality overlooks fields with `compare=False`, whatever a class's own `__eq__` leaves out,
attributes that are not fields, time zones and the order of a mapping. The codec keeps those, but a
class's own code may change them as it is built again. Only a type with such a gap pays for this.
"""

import functools
from collections import deque
from collections.abc import Callable, Iterator
from datetime import datetime, time
from numbers import Number
from typing import Any

import attrs
import msgspec

from . import models
from .build import Decode, Encode, cached_codec, once_for_each_type, wrapped_hooks
from .classes import HASH_CACHE, declared_fields
from .compare import differs
from .content import fields_of
from .hooks import CodecError, Hooks, Part, no_parts, text_of, write_json
from .nodes import (
    ANY,
    Array,
    Coded,
    Member,
    Node,
    Record,
    Row,
    Scalar,
    Table,
    Wrapper,
    all_within,
    members,
    parts_of,
)
from .own_code import may_change_itself, unseen_fields
from .parse import parse

Proof = Callable[[Any, Any, bytes], None]
"""Given a value, what came back and the JSON between them, it raises `CodecError` or returns."""

_BOOKKEEPING = "__orig_class__", HASH_CACHE
_CHANGED = (
    "it does not read back the same, although == does not see that; let the code that runs when "
    "its class is built leave it as it is, or declare it with init=False"
)
_UNDECLARED = (
    "it is not a field, and does not read back the same; declare it as a field with init=False, "
    "or make it a functools.cached_property"
)


def unseen_proof(tp: object) -> Proof | None:
    """For the default codec. It is `None` if equality misses nothing in this type."""
    node = parse(tp)
    everything = all_within([node])
    hidden = all_within(part for member in everything for part in _hidden_parts(member))
    changing = {m for m in everything if isinstance(m, Record | Wrapper) and _may_change(m)}
    private = {m for m in everything if _has_private(m) and (m in hidden or _hidden_parts(m))}
    inexact = bool(private) or any(map(_may_round, hidden))
    if not inexact and not any(m in hidden or _has_gap(m) for m in changing):
        return None
    classes = {m.cls for m in changing | private if isinstance(m, Record | Wrapper)}
    return _Proof(node, classes, inexact).check


@once_for_each_type
def proven_codec(tp: object) -> tuple[Encode, Decode, Proof | None]:
    """The default codec with its proof, as `round_trip` takes them."""
    return *cached_codec(tp), unseen_proof(tp)


def _hidden_parts(member: Member) -> list[Node]:
    if isinstance(member, Wrapper):
        return [member.content] if unseen_fields(member.cls) is None else []
    if not isinstance(member, Record):
        return []
    names = unseen_fields(member.cls)
    return [field.node for field in member.fields if names is None or field.name in names]


def _may_change(member: Record | Wrapper) -> bool:
    return getattr(member, "style", "class") == "class" and may_change_itself(member.cls)


def _has_private(member: Member) -> bool:
    return isinstance(member, Record) and bool(getattr(member.cls, "__private_attributes__", ()))


def _may_round(member: Member) -> bool:
    """msgspec converts these whole, and rounds an integer that a float cannot hold."""
    whole = isinstance(member, Array | Row | Table)
    return whole and any(members(part) == [Scalar(float)] for part in parts_of(member))


def _has_gap(member: Record | Wrapper) -> bool:
    if member.cls.__dictoffset__ and not models.is_model(member.cls):
        return True
    return any(_hidden_parts(each) or _compares_loosely(each) for each in all_within([member]))


def _compares_loosely(member: Member) -> bool:
    if isinstance(member, Array):
        return member.cls is deque
    return isinstance(member, Table | Coded) or member in (ANY, Scalar(datetime), Scalar(time))


class _LookCloser(Exception):
    pass


class _Proof:
    """Nearly always it is enough that what came back is written as the same JSON."""

    def __init__(self, node: Node, classes: set[type], inexact: bool) -> None:
        self._inexact = inexact
        self._declared = {cls: _declared_names(cls) for cls in classes}
        self._coded: list[Hooks] = []
        self._hooks = wrapped_hooks(node, self._note_codec)
        self._encode_plain = wrapped_hooks(node, self._stop_at_undeclared).encode

    def check(self, value: object, decoded: object, data: bytes) -> None:
        try:
            if not self._inexact and write_json(self._encode_plain(decoded)) == data:
                return
        except Exception:
            pass  # the walk says where, and why
        self._walk(self._hooks, value, decoded, "$")

    def _note_codec(self, member: Member, hooks: Hooks) -> Hooks:
        if isinstance(member, Coded):
            self._coded.append(hooks)
        return hooks

    def _stop_at_undeclared(self, member: Member, hooks: Hooks) -> Hooks:
        if not isinstance(member, Record | Wrapper) or member.cls not in self._declared:
            return hooks

        def encode(value: object) -> object:
            if self._undeclared(value):
                raise _LookCloser
            return hooks.encode(value)

        return attrs.evolve(hooks, encode=encode)

    def _undeclared(self, value: object) -> dict[str, object]:
        if (declared := self._declared.get(type(value))) is None:
            return {}
        own = getattr(value, "__pydantic_private__", None) or getattr(value, "__dict__", {})
        return {name: own[name] for name in own if name not in declared}

    def _walk(self, hooks: Hooks, left: Any, right: Any, path: str) -> None:
        if hooks.plain or hooks.value_parts is no_parts or not _alike(hooks, left, right):
            if not _same_leaf(hooks, left, right, coded=hooks in self._coded):
                raise CodecError(f"{path}: {_CHANGED}")
        else:
            for (step, inner, ours), (_, _, theirs) in _paired(hooks, left, right):
                self._walk(inner, ours, theirs, path + step)
        before, after = self._undeclared(left), self._undeclared(right)
        for name in before | after if models.is_model(type(left)) else after:
            both = name in before and name in after
            if not both or not _same_attribute(before[name], after[name]):
                raise CodecError(f"{path}.{name}: {_UNDECLARED}")


def _declared_names(cls: type) -> set[str]:
    names = {field.name for field in declared_fields(cls)}.union(_BOOKKEEPING)
    names.difference_update(getattr(cls, "__private_attributes__", ()))
    attributes = (pair for base in cls.__mro__ for pair in vars(base).items())
    return names | {name for name, it in attributes if isinstance(it, functools.cached_property)}


def _alike(hooks: Hooks, left: object, right: object) -> bool:
    """Whether both have the same parts, of which there are some."""
    try:
        ours, theirs = ([part[:2] for part in hooks.value_parts(side)] for side in (left, right))
    except Exception:
        return False
    same_bound = not isinstance(left, deque) or left.maxlen == getattr(right, "maxlen", None)
    return bool(ours) and ours == theirs and same_bound


def _paired(hooks: Hooks, left: Any, right: Any) -> Iterator[tuple[Part, Part]]:
    ours, theirs = list(hooks.value_parts(left)), list(hooks.value_parts(right))
    if ours[0][0] == "[...]":  # the items of a set, in any order
        by_item = {part[2]: part for part in theirs}
        if left == right:
            return ((part, by_item[part[2]]) for part in ours)
        for side in (ours, theirs):
            side.sort(key=lambda part: text_of(*part[1:]) or b"")
    return zip(ours, theirs, strict=True)


def _same_leaf(hooks: Hooks, left: object, right: object, *, coded: bool) -> bool:
    if left is right or (isinstance(left, Number) and differs(left, right) is None):
        return True
    before, after = text_of(hooks, left), text_of(hooks, right)
    if before == after or before is None:
        return not hooks.plain or left == right or differs(left, right) is None
    # A field's own codec may tidy what it is given, or write it differently each time.
    stored = hooks.decode(msgspec.json.decode(before))
    if text_of(hooks, left) != before:
        return differs(stored, right) is None
    return coded and text_of(hooks, stored) == after


def _same_attribute(left: object, right: object) -> bool:
    """A lock, say, holds nothing that could be stored or lost."""
    opaque = type(left) is type(right) and fields_of(left) is None
    return opaque or differs(left, right) is None
