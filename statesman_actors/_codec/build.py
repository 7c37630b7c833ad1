"""Check that a type can be stored, and assemble its codec."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import msgspec

from .containers import array_hooks, as_json_text, row_hooks, table_hooks
from .depth import check_depth
from .hooks import CodecError, Hooks, Mismatch, explain
from .nodes import (
    ANY,
    Array,
    Choice,
    Member,
    Node,
    Record,
    Row,
    Scalar,
    Table,
    Unsupported,
    label,
    members,
)
from .parse import parse
from .records import record_hooks
from .scalars import choice_hooks, scalar_hooks
from .unions import json_kinds, tag_names, union_hooks

_write = msgspec.json.Encoder().encode
_read = msgspec.json.Decoder().decode


def default_codec(tp: object) -> tuple[Callable[[Any], bytes], Callable[[bytes | str], Any]]:
    """Return `(encode, decode)` between values of `tp` and UTF-8 JSON.

    Both raise only `CodecError`. Its `__cause__` may come from the class's own validators, and
    unlike its message may quote a value.
    """
    builder = _Builder()
    hooks = builder.node(parse(tp), "$")
    to_data, from_data, unbounded = hooks.encode, hooks.decode, builder.unbounded

    def encode(value: object) -> bytes:
        try:
            text = _write(to_data(value))
        except Exception as error:
            raise _encoding_error(hooks, value, error) from _cause(error)
        if unbounded:
            check_depth(text)
        return text

    def decode(text: bytes | str) -> Any:
        try:
            data = _read(text)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            reason = error if isinstance(error, msgspec.DecodeError) else type(error).__name__
            raise CodecError(f"$: cannot be read as JSON ({reason})") from None
        try:
            return from_data(data)
        except Exception as error:
            raise explain(
                error, hooks, data, lambda h: h.data_parts, lambda h, part: h.decode(part)
            ) from _cause(error)

    return encode, decode


def _cause(error: Exception) -> Exception | None:
    return None if isinstance(error, Mismatch | RecursionError | UnicodeError) else error


def _encoding_error(hooks: Hooks, value: object, error: Exception) -> CodecError:
    try:
        _try_encoding(hooks, value)
    except Exception as again:
        error = again
    return explain(error, hooks, value, lambda h: h.value_parts, _try_encoding)


def _try_encoding(hooks: Hooks, value: object) -> None:
    data = hooks.encode(value)
    try:
        _write(data)
    except UnicodeError:
        raise Mismatch("text with a lone surrogate cannot be stored") from None
    except ValueError:
        limit = sys.get_int_max_str_digits()
        raise Mismatch(f"an int is longer than Python's limit of {limit} digits") from None


class _Builder:
    def __init__(self) -> None:
        self._built: dict[Member, Hooks] = {}
        self._building: set[Member] = set()
        self.unbounded = False  # whether the type lets a value nest to any depth

    def node(self, node: Node, path: str) -> Hooks:
        options = members(node)
        if not options:
            raise CodecError(f"{path}: the type has no values")
        for option in options:
            if reason := _refusal(option):
                raise CodecError(f"{path}: {reason}")
        if len(options) == 1:
            return self._member(options[0], path)
        names = tag_names(options)
        if twice := [name for name in names if names.count(name) > 1]:
            raise CodecError(f"{path}: two members of the union are named {twice[0]}; rename one")
        return union_hooks(options, lambda option: self._member(option, path))

    def _member(self, member: Member, path: str) -> Hooks:
        built = self._built
        self.unbounded |= member == ANY or member in self._building
        if member not in built:
            # A type that contains itself meets these forwarding hooks while it is being built.
            built[member] = Hooks(
                lambda value: built[member].encode(value),
                lambda data: built[member].decode(data),
                lambda value: built[member].value_parts(value),
                lambda data: built[member].data_parts(data),
            )
            self._building.add(member)
            built[member] = self._new(member, path)
            self._building.remove(member)
        return built[member]

    def _new(self, member: Member, path: str) -> Hooks:
        match member:
            case Scalar(cls):
                return scalar_hooks(cls)
            case Choice():
                return choice_hooks(member)
            case Array(cls, item):
                return array_hooks(cls, self.node(item, f"{path}[...]"))
            case Row(items):
                return row_hooks([self.node(item, f"{path}[{i}]") for i, item in enumerate(items)])
            case Table(cls, key, item):
                return table_hooks(cls, self._key(key, path), self.node(item, f"{path}[...]"))
        assert isinstance(member, Record)
        fields = {f.name: self.node(f.node, f"{path}.{f.name}") for f in member.fields}
        return record_hooks(member, fields)

    def _key(self, key: Node, path: str) -> Hooks:
        hooks, options = self.node(key, f"{path}[key]"), members(key)
        is_text = len(options) == 1 and options != [ANY] and json_kinds(options[0]) == {str}
        return hooks if is_text else as_json_text(hooks)


def _refusal(member: Member) -> str | None:
    match member:
        case Unsupported():
            return member.reason
        case Record(style="opaque"):
            return (
                f"the default codec cannot store {label(member)}; use an attrs class or a "
                "dataclass, or pass a codec"
            )
        case Record(style="class"):
            return _constructor_refusal(member)
        case Table(key=key):
            return _hash_refusal(key)
        case Array(cls, item) if cls in (set, frozenset):
            return _hash_refusal(item)
    return None


def _constructor_refusal(record: Record) -> str | None:
    arguments = {field.parameter: None for field in record.fields if field.parameter}
    try:
        inspect.signature(record.cls).bind(**arguments)
    except TypeError as error:
        return f"{label(record)} cannot be rebuilt from its fields ({error})"
    except ValueError:
        pass  # A constructor written in C may have no signature to check.
    return None


def _hash_refusal(node: Node) -> str | None:
    for member in members(node):
        if not isinstance(member, Unsupported) and member.cls.__hash__ is None:
            return f"{label(member)} is not hashable, so it cannot be a key or be in a set"
    return None
