"""What can be said about a type without a value of it."""

import enum

from .models import is_secret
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
    Wrapper,
    all_within,
    label,
    members,
)
from .parse import parse
from .scalars import stored_forms


def is_immutable(tp: object) -> bool:
    """Whether every decoded value of `tp` is deeply immutable. False when in doubt."""
    try:
        return _is_immutable(parse(tp), set())
    except RecursionError:
        return False


def _is_immutable(node: Node, seen: set[Member]) -> bool:
    unseen = [member for member in members(node) if member not in seen]
    seen.update(unseen)
    return all(_member_is_immutable(member, seen) for member in unseen)


def _member_is_immutable(member: Member, seen: set[Member]) -> bool:
    match member:
        case Scalar() | Choice():
            return member != ANY
        case Wrapper(cls, content):  # a subclass of `str` may take attributes
            open_ended = cls.__dictoffset__ and issubclass(cls, str | int | float)
            return not open_ended and _is_immutable(content, seen)
        case Row(items):
            return all(_is_immutable(item, seen) for item in items)
        case Array(cls, item):
            return cls in (tuple, frozenset) and _is_immutable(item, seen)
        case Record():
            return member.frozen and all(_is_immutable(f.node, seen) for f in member.fields)
    return False


def has_field_codecs(tp: object) -> bool:
    return any(isinstance(member, Coded) for member in all_within([parse(tp)]))


def has_secrets(tp: object) -> bool:
    """Whether the default codec stores the content of a pydantic secret."""
    return any(isinstance(m, Wrapper) and is_secret(m.cls) for m in all_within([parse(tp)]))


def shape(tp: object) -> object:
    """Describe `tp` as JSON data that is the same in every process and names no module."""
    try:
        return _shape(parse(tp), set())
    except RecursionError:
        return "too deeply nested"


def _shape(node: Node, seen: set[Member]) -> object:
    shapes = [_member_shape(member, seen) for member in members(node)]
    return shapes[0] if len(shapes) == 1 else {"union": shapes}


def _member_shape(member: Member, seen: set[Member]) -> object:
    """A type with parts is spelled out where it first occurs, and named after that."""
    if member in seen:
        return label(member)
    seen.add(member)
    match member:
        case Scalar(cls) if issubclass(cls, enum.Enum):
            return {"enum": cls.__name__, "members": dict(sorted(stored_forms(cls).items()))}
        case Array(cls, item):
            return {cls.__name__: _shape(item, seen)}
        case Row(items):
            return {"row": [_shape(item, seen) for item in items]}
        case Table(cls, key, value):
            return {cls.__name__: [_shape(key, seen), _shape(value, seen)]}
        case Wrapper(cls, content):
            return {cls.__name__: _shape(content, seen)}
        case Record():
            fields = {
                field.name: {"type": _shape(field.node, seen), "default": field.has_default}
                for field in sorted(member.fields, key=lambda field: field.name)
            }
            return {"class": label(member), "fields": fields}
    return label(member)
