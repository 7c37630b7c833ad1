"""A codec that reads past added fields, and tells which object had which."""

import secrets
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import attrs

from ..build import decoder, wrapped_hooks
from ..hooks import Hooks, Mismatch, Part
from ..models import EXTRA, UNSET, is_model
from ..nodes import Array, Member, Node, Record, Row
from .shapes import Removed

MARK = f"$object-{secrets.token_hex(8)}"
"""In marked data, the key under which each class's object has its number. No value holds it."""


class Unordered(list[Any]):
    """In marked data, the items of a set. A fixed tuple is a tuple there."""


class Added(NamedTuple):
    """The fields of one stored object that its class does not declare."""

    value: object
    names: list[str]
    stored: dict[str, Any]


Objects = list[tuple[Record, Any]]

_added: ContextVar[list[Added]] = ContextVar("added")
_objects: ContextVar[Objects] = ContextVar("objects")


class Lenient:
    def __init__(self, node: Node, removed: Iterable[Removed]) -> None:
        self._removed = {(each.record, each.field) for each in removed}
        self._hooks = wrapped_hooks(node, self._wrap)
        self._decode = decoder(self._hooks)

    def decode(self, text: str) -> tuple[Any, list[Added]]:
        """Raises `CodecError` for all that the strict codec does, except an added field."""
        added: list[Added] = []
        token = _added.set(added)
        try:
            return self._decode(text), added
        finally:
            _added.reset(token)

    def mark(self, value: object) -> tuple[Any, Objects]:
        """The value as JSON data in which each object is numbered, and those objects."""
        objects: Objects = []
        token = _objects.set(objects)
        try:
            return self._hooks.encode(value), objects
        finally:
            _objects.reset(token)

    def _wrap(self, member: Member, hooks: Hooks) -> Hooks:
        if isinstance(member, Record):
            removed = {field for record, field in self._removed if record is member}
            return _record_hooks(member, hooks, removed)
        if isinstance(member, Row):
            return attrs.evolve(hooks, encode=lambda value: tuple(hooks.encode(value)))
        if isinstance(member, Array) and member.cls in (set, frozenset):
            return attrs.evolve(hooks, encode=lambda value: Unordered(hooks.encode(value)))
        return hooks


def _record_hooks(record: Record, strict: Hooks, removed: set[str]) -> Hooks:
    names = {field.name for field in record.fields}
    declared = names | {UNSET, EXTRA} if is_model(record.cls) else names
    always_stored = set() if record.style == "typeddict" else names

    def split(data: Any) -> tuple[Any, list[str]]:
        if type(data) is not dict or data.keys() <= declared:
            return data, []
        unknown = [key for key in data if key not in declared and key not in (MARK, UNSET)]
        if any(key.startswith("$") for key in unknown):
            return data, []  # a tag: the class has become part of a union
        for key in removed.intersection(unknown):
            why = "which an earlier declaration had, so it needs a migration"
            raise Mismatch(f"unknown field of {record.cls.__name__}, {why}", f".{key}")
        if unknown and not always_stored <= data.keys():
            return data, []  # with one field new and another gone, it may be a renamed one
        return {key: item for key, item in data.items() if key in declared}, unknown

    def decode(data: Any) -> object:
        known, unknown = split(data)
        value = strict.decode(known)
        if unknown:
            _added.get().append(Added(value, unknown, data))
        return value

    def encode(value: object) -> object:
        data, objects = strict.encode(value), _objects.get()
        data[MARK] = len(objects)
        objects.append((record, value))
        return data

    def data_parts(data: Any) -> Iterator[Part]:
        yield from strict.data_parts(split(data)[0])

    return Hooks(encode, decode, strict.value_parts, data_parts)
