"""Hooks for unions.

A member is written bare if its JSON type identifies it. Where members share a JSON type, the one
that is that type (`str` for a string, `list` for an array) stays bare and the others are tagged:
a class as `{"$type": name, **fields}`, anything else as `{"$type": name, "$value": ...}`. Once
one member is tagged, every member that is written as an object is tagged too.
"""

import typing
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from pathlib import PurePath
from typing import Any

import attrs
import msgspec

from .hashing import digest
from .hooks import Hooks, Mismatch, Part, expected, no_parts, write_json
from .nodes import (
    ANY,
    Array,
    Choice,
    Coded,
    Member,
    Record,
    Row,
    Scalar,
    Table,
    Unsupported,
    Wrapper,
    class_name,
    full_label,
    label,
)
from .nodes import members as members_of
from .scalars import scalar_kinds, stand_in_class

TYPE_KEY, VALUE_KEY = "$type", "$value"
# What a member accepts when no member has the value's own class.
_STAND_INS: dict[type, type] = {int: float, set: frozenset, frozenset: set}
# `_best_fit` remembers its choices until its outermost call ends. Each candidate encodes the same
# parts, so the work would otherwise double at every level of a type that contains itself.
_chosen: ContextVar[dict[tuple[int, int], tuple[object, object]] | None] = ContextVar(
    "chosen", default=None
)


def json_kinds(member: Member) -> set[type]:
    """The JSON types that a member is written as."""
    match member:
        case Scalar(cls) | Choice(cls):
            return scalar_kinds(cls)
        case Array(cls) | Row(cls=cls):
            return {list, dict} if cls is deque else {list}
        case Wrapper(_, content) if content != ANY:
            return {kind for each in members_of(content) for kind in json_kinds(each)}
        case Coded() | Wrapper():
            return {bool, int, float, str, list, dict}
    return {dict}


def _class_of(member: Member) -> type:
    assert not isinstance(member, Unsupported)
    return dict if isinstance(member, Record) and member.style == "typeddict" else member.cls


def tag_names(members: Sequence[Member]) -> list[str]:
    """Class names, with type arguments only where those are needed to tell members apart."""
    short = [m.name if isinstance(m, Unsupported) else class_name(m.cls) for m in members]
    return [
        name if short.count(name) == 1 else label(m) for name, m in zip(short, members, strict=True)
    ]


def _needing_tags(members: Sequence[Member]) -> set[Member]:
    claims = Counter(kind for member in members for kind in json_kinds(member))
    classes = Counter(map(_class_of, members))

    def is_bare(member: Member) -> bool:
        kinds, cls = json_kinds(member), _class_of(member)
        native = kinds == {cls} and cls is not dict and classes[cls] == 1
        return native or all(claims[kind] == 1 for kind in kinds)

    tagged = {member for member in members if not is_bare(member)}
    return tagged and tagged | {member for member in members if dict in json_kinds(member)}


def _tagged(member: Member, name: str, hooks: Hooks) -> Hooks:
    inline = isinstance(member, Record) and all(f.name != TYPE_KEY for f in member.fields)

    def encode(value: object) -> object:
        data = hooks.encode(value)
        return {TYPE_KEY: name, **data} if inline else {TYPE_KEY: name, VALUE_KEY: data}

    def content(data: dict[str, Any]) -> object:
        rest = data.copy()
        del rest[TYPE_KEY]
        if inline:
            return rest
        if rest.keys() != {VALUE_KEY}:
            raise Mismatch(f'expected only "{VALUE_KEY}" beside "{TYPE_KEY}"')
        return rest[VALUE_KEY]

    return Hooks(
        encode,
        lambda data: hooks.decode(content(data)),
        lambda value: [("", hooks, value)],
        lambda data: [("", hooks, content(data))],
    )


def _best_fit(candidates: list[Hooks], wanted: str) -> Hooks:
    """For members whose values have one class, such as `list[int] | list[str]`."""
    if len(candidates) == 1:
        return candidates[0]

    def encode(value: object) -> object:
        if (chosen := _chosen.get()) is None:
            token = _chosen.set({})
            try:
                return encode(value)
            finally:
                _chosen.reset(token)
        key = id(candidates), id(value)
        if key not in chosen:
            chosen[key] = value, _choose(candidates, value)  # kept so that its id is not reused
        if (data := chosen[key][1]) is None:
            raise Mismatch(f"the {type(value).__name__} fits no member of {wanted}")
        return data

    return attrs.evolve(candidates[0], encode=encode, value_parts=no_parts)


def _choose(candidates: list[Hooks], value: object) -> object | None:
    fits = list(_attempts(candidates, value))
    if len(fits) > 1:
        # `list[float]` accepts `[1]` too, but only `list[int]` gives it back as it was.
        content = digest(value)
        for hooks, data in fits:
            if digest(hooks.decode(msgspec.json.decode(write_json(data)))) == content:
                return data
    return fits[0][1] if fits else None


def _attempts(candidates: list[Hooks], value: object) -> Iterator[tuple[Hooks, object]]:
    for hooks in candidates:
        try:
            yield hooks, hooks.encode(value)
        except RecursionError:
            raise
        except Exception:
            continue


def union_hooks(members: Sequence[Member], build: Callable[[Member], Hooks]) -> Hooks:
    tagged = _needing_tags(members)
    writers: dict[type, list[Hooks]] = {}
    by_kind: dict[type, Hooks] = {}
    by_tag: dict[str, Hooks] = {}
    # A TypedDict is tried before a mapping, which would accept nearly all that it does.
    named = zip(members, tag_names(members), strict=True)
    for member, name in sorted(named, key=lambda pair: isinstance(pair[0], Table)):
        hooks = build(member)
        if member in tagged:
            hooks = by_tag[name] = _tagged(member, name, hooks)
        else:
            by_kind.update(dict.fromkeys(json_kinds(member), hooks))
        writers.setdefault(_class_of(member), []).append(hooks)
    if Scalar(float) in members:
        by_kind.setdefault(int, by_kind[float])
    wanted = " | ".join(map(full_label, members))
    by_class = {cls: _best_fit(hooks, wanted) for cls, hooks in writers.items()}
    unchanged = frozenset(cls for cls, hooks in by_class.items() if cls in hooks.unchanged)
    bases = [cls for m in members if _takes_subclasses(m, cls := _class_of(m))]
    bases.sort(key=lambda cls: -len(cls.__mro__))
    dispatch = _dispatch(by_class, bases, by_kind, by_tag, wanted)
    return attrs.evolve(dispatch, plain=_plain(members, build), unchanged=unchanged)


def _takes_subclasses(member: Member, cls: type) -> bool:
    return isinstance(member, Coded | Wrapper) or issubclass(cls, PurePath)


def _plain(members: Sequence[Member], build: Callable[[Member], Hooks]) -> object:
    plains = tuple(isinstance(member, Scalar) and build(member).plain for member in members)
    return typing.Union[plains] if all(plains) else None  # noqa: UP007


def _dispatch(
    by_class: dict[type, Hooks],
    bases: list[type],
    by_kind: dict[type, Hooks],
    by_tag: dict[str, Hooks],
    wanted: str,
) -> Hooks:
    def stand_in(value: object) -> Hooks:
        like = dict if isinstance(value, Mapping) else stand_in_class(value) or type(value)
        inherited = [base for base in bases if base in type(value).__mro__]
        for cls in (*inherited, like, _STAND_INS.get(like, like)):
            if cls in by_class:
                return by_class[cls]
        raise expected(wanted, value)

    def tagged(data: Any) -> Hooks:
        if type(data) is not dict or not by_tag:
            raise expected(wanted, data)
        tag = data.get(TYPE_KEY)
        if type(tag) is not str or tag not in by_tag:
            raise Mismatch(f'expected "{TYPE_KEY}" to be one of {", ".join(by_tag)}')
        return by_tag[tag]

    def encode(value: object) -> object:
        return (by_class.get(type(value)) or stand_in(value)).encode(value)

    def decode(data: object) -> object:
        return (by_kind.get(type(data)) or tagged(data)).decode(data)

    def value_parts(value: object) -> list[Part]:
        return [("", by_class.get(type(value)) or stand_in(value), value)]

    def data_parts(data: object) -> list[Part]:
        return [("", by_kind.get(type(data)) or tagged(data), data)]

    return Hooks(encode, decode, value_parts, data_parts)
