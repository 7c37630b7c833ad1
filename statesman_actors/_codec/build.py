"""Check that a type can be stored, and assemble its codec."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from . import converters, models
from .containers import array_hooks, as_json_text, row_hooks, table_hooks
from .custom import coded_hooks, wrapper_hooks
from .depth import check_depth
from .hooks import CodecError, Hooks, Mismatch, explain, write_json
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
    Unsupported,
    Wrapper,
    full_label,
    label,
    members,
)
from .parse import parse
from .records import record_hooks
from .scalars import choice_hooks, scalar_hooks
from .unions import json_kinds, tag_names, union_hooks

_read = msgspec.json.Decoder().decode

T = TypeVar("T")
Encode = Callable[[Any], bytes]
Decode = Callable[[bytes | str], Any]
Wrap = Callable[[Member, Hooks], Hooks]


def _unwrapped(_: Member, hooks: Hooks) -> Hooks:
    return hooks


def default_codec(tp: object) -> tuple[Encode, Decode]:
    """Return `(encode, decode)` between values of `tp` and UTF-8 JSON.

    Both raise only `CodecError`. Its `__cause__` may come from the class's own validators, and
    unlike its message may quote a value.
    """
    builder = _Builder(_unwrapped)
    hooks = builder.node(parse(tp), "$")
    return _encoder(hooks, builder.unbounded), decoder(hooks)


def once_for_each_type(build: Callable[[Any], T]) -> Callable[[Any], T]:
    cached = functools.lru_cache(4096)(build)

    def find(tp: object) -> T:
        try:
            hash(tp)
        except TypeError:  # `Annotated` may hold anything
            return build(tp)
        return cached(tp)

    return find


cached_codec = once_for_each_type(default_codec)


def wrapped_hooks(node: Node, wrap: Wrap = _unwrapped) -> Hooks:
    """The hooks of a type, with those of each of its parts passed through `wrap`."""
    return _Builder(wrap).node(node, "$")


def _encoder(hooks: Hooks, unbounded: bool) -> Encode:
    to_data = hooks.encode

    def encode(value: object) -> bytes:
        try:
            text = write_json(to_data(value))
        except Exception as error:
            raise _encoding_error(hooks, value, error) from _cause(error)
        if unbounded:
            check_depth(text)
        return text

    return encode


def decoder(hooks: Hooks) -> Decode:
    from_data = hooks.decode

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

    return decode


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
        write_json(data)
    except UnicodeError:
        raise Mismatch("text with a lone surrogate cannot be stored") from None
    except ValueError:
        limit = sys.get_int_max_str_digits()
        raise Mismatch(f"an int is longer than Python's limit of {limit} digits") from None


class _Builder:
    def __init__(self, wrap: Wrap) -> None:
        self._wrap = wrap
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
        self.unbounded |= member == ANY or member in self._building or _holds_any_json(member)
        if member not in built:
            # A type that contains itself meets these forwarding hooks while it is being built.
            built[member] = Hooks(
                lambda value: built[member].encode(value),
                lambda data: built[member].decode(data),
                lambda value: built[member].value_parts(value),
                lambda data: built[member].data_parts(data),
            )
            self._building.add(member)
            built[member] = self._wrap(member, self._new(member, path))
            self._building.remove(member)
        return built[member]

    def _new(self, member: Member, path: str) -> Hooks:
        match member:
            case Scalar(cls):
                return scalar_hooks(cls)
            case Choice():
                return choice_hooks(member)
            case Array(cls, item):
                return array_hooks(cls, self.node(item, f"{path}[...]"), full_label(member))
            case Row(items):
                parts = [self.node(item, f"{path}[{i}]") for i, item in enumerate(items)]
                return row_hooks(parts, full_label(member))
            case Table(cls, key, item):
                keys, values = self._key(key, path), self.node(item, f"{path}[...]")
                return table_hooks(cls, keys, values, full_label(member))
            case Wrapper(_, content):
                return wrapper_hooks(member, self.node(content, path))
            case Coded():
                return coded_hooks(member)
        assert isinstance(member, Record)
        fields = {f.name: self.node(f.node, f"{path}.{f.name}") for f in member.fields}
        return record_hooks(member, fields)

    def _key(self, key: Node, path: str) -> Hooks:
        hooks, options = self.node(key, f"{path}[key]"), members(key)
        is_text = len(options) == 1 and options != [ANY] and json_kinds(options[0]) == {str}
        return hooks if is_text else as_json_text(hooks)


def _holds_any_json(member: Member) -> bool:
    if isinstance(member, Record):
        return models.setting(member.cls, "extra") == "allow"
    return isinstance(member, Coded)


def _refusal(member: Member) -> str | None:
    match member:
        case Unsupported():
            return member.reason
        case Record(style="opaque"):
            return (
                f"the default codec cannot store {full_label(member)}; use an attrs class, a "
                "dataclass, a pydantic model or a msgspec.Struct, or give the field a codec with "
                f"Annotated[{label(member)}, Codec(encode, decode)]"
            )
        case Record(style="class"):
            return _constructor_refusal(member)
        case Table(key=key):
            return _hash_refusal(key)
        case Array(cls, item) if cls in (set, frozenset):
            return _hash_refusal(item)
    return None


def _constructor_refusal(record: Record) -> str | None:
    cls = record.cls
    if models.is_model(cls) or converters.has_converters(cls) or issubclass(cls, msgspec.Struct):
        return None
    if models.is_validated_dataclass(cls):
        extra = [name for name, info in models.field_infos(cls).items() if info.init_var]
        return _cannot_rebuild(record, f"{extra[0]} is an InitVar") if extra else None
    arguments = {field.parameter: None for field in record.fields if field.parameter}
    try:
        inspect.signature(record.cls).bind(**arguments)
    except TypeError as error:
        return _cannot_rebuild(record, str(error))
    except ValueError:
        pass  # A constructor written in C may have no signature to check.
    return None


def _cannot_rebuild(record: Record, why: str) -> str:
    return (
        f"{label(record)} cannot be rebuilt from its fields ({why}); let its constructor take "
        "exactly its fields, or give it a codec"
    )


def _hash_refusal(node: Node) -> str | None:
    for member in members(node):
        if not isinstance(member, Unsupported) and member.cls.__hash__ is None:
            return f"{label(member)} is not hashable, as a key or a set's item must be; freeze it"
    return None
