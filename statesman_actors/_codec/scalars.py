"""Hooks for types with no parts, and for plain JSON."""

import enum
import ipaddress
import math
import numbers
import pathlib
import re
import sys
from collections.abc import Callable, Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Annotated, Any
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from . import zones
from .hooks import Hooks, Mismatch, Part, expected
from .nodes import JSON_SCALARS, Choice, full_name, label

_NOT_FINITE = "NaN and infinities cannot be stored"
_FINITE = msgspec.Meta(ge=-sys.float_info.max, le=sys.float_info.max)
_DECIMAL = r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_PATHS = (
    *(pathlib.Path, pathlib.PosixPath, pathlib.WindowsPath),
    *(pathlib.PurePath, pathlib.PurePosixPath, pathlib.PureWindowsPath),
)
_ADDRESSES = (
    *(ipaddress.IPv4Address, ipaddress.IPv4Network, ipaddress.IPv4Interface),
    *(ipaddress.IPv6Address, ipaddress.IPv6Network, ipaddress.IPv6Interface),
)


def _exact(cls: type) -> Hooks:
    def check(value: Any) -> object:
        if type(value) is cls:
            return value
        if cls is str and isinstance(value, str):
            return str.__str__(value)  # `str()` of an enum member may be its name
        if cls is int and stand_in_class(value) is int:
            return int(value)
        raise expected(full_name(cls), value)

    return Hooks(check, check, plain=cls, unchanged=frozenset([cls]))


def _float(value: Any) -> float:
    if type(value) is float:
        if math.isfinite(value):
            return value
        raise Mismatch(_NOT_FINITE)
    if type(value) is not int and (type(value) is bool or not isinstance(value, numbers.Real)):
        raise expected("float", value)
    try:
        number = _float(float(value))
    except OverflowError:
        raise Mismatch("too large for a float") from None
    # NumPy rounds its integer before it compares, and a field may be left out of its class's `==`.
    exact = int(value) if isinstance(value, (int, numbers.Integral)) else value
    if exact != number:
        kind = "integer" if type(exact) is int else "number"
        raise Mismatch(f"a float cannot hold this {kind} exactly")
    return number


def _textual(cls: type, write: Callable[[Any], str], read: Callable[[str], object]) -> Hooks:
    def encode(value: object) -> str:
        if type(value) is cls or (cls in _PATHS and isinstance(value, cls)):
            return write(value)
        raise expected(full_name(cls), value)

    def decode(data: object) -> object:
        if type(data) is not str:
            raise expected(f"{full_name(cls)} as a string", data)
        try:
            return read(data)
        except (ValueError, ArithmeticError):
            raise Mismatch(f"the string is not a valid {cls.__name__}") from None

    return Hooks(encode, decode)


def _by_msgspec(cls: type) -> Hooks:
    return _textual(cls, msgspec.to_builtins, lambda text: _convert(text, cls))


def _convert(text: str, cls: type) -> object:
    try:
        return msgspec.convert(text, cls)
    except msgspec.ValidationError:
        raise ValueError from None


def _matching(pattern: str, read: Callable[[str], object]) -> Callable[[str], object]:
    """The standard library's parsers guess at much that they never write."""
    matches = re.compile(pattern, re.ASCII).fullmatch

    def strict(text: str) -> object:
        if not matches(text):
            raise ValueError
        return read(text)

    return strict


def _write_decimal(value: Decimal) -> str:
    if not value.is_finite():
        raise Mismatch(_NOT_FINITE)
    return str(value)


def _write_time(value: time) -> str:
    if value.tzinfo is not None and value.utcoffset() is None:
        raise Mismatch("a time's zone must have a fixed offset; keep a ZoneInfo in its own field")
    return value.isoformat()


def _write_unset(value: object) -> None:
    if value is not msgspec.UNSET:
        raise expected("msgspec.UnsetType", value)


def _read_unset(data: object) -> object:
    if data is not None:
        raise expected("None", data)
    return msgspec.UNSET


def _check_json(value: Any) -> object:
    cls = type(value)
    if cls is dict:
        for key, item in value.items():
            if type(key) is not str:
                raise expected("str keys", key)
            _check_json(item)
    elif cls is list:
        for item in value:
            _check_json(item)
    elif cls is float:
        _float(value)
    elif cls not in JSON_SCALARS:
        raise expected("plain JSON (declare the type to store anything else)", value)
    return value


def _json_parts(value: Any) -> Iterator[Part]:
    if type(value) is dict:
        yield from (("[...]", SCALARS[object], item) for item in value.values())
    elif type(value) is list:
        yield from ((f"[{index}]", SCALARS[object], item) for index, item in enumerate(value))


SCALARS: dict[type, Hooks] = {
    **{cls: _exact(cls) for cls in (NoneType, bool, int, str)},
    **{cls: _by_msgspec(cls) for cls in (bytes, UUID, timedelta)},
    float: Hooks(_float, _float, plain=Annotated[float, _FINITE]),
    Decimal: _textual(Decimal, _write_decimal, _matching(_DECIMAL, Decimal)),
    date: _textual(date, date.isoformat, _matching(zones.DATE, date.fromisoformat)),
    time: _textual(time, _write_time, _matching(zones.TIME, time.fromisoformat)),
    datetime: _textual(datetime, zones.write_datetime, zones.read_datetime),
    ZoneInfo: _textual(ZoneInfo, zones.write_zone, zones.read_zone),
    **{cls: _textual(cls, str, cls) for cls in (*_PATHS, *_ADDRESSES)},
    msgspec.UnsetType: Hooks(_write_unset, _read_unset),
    object: Hooks(_check_json, lambda data: data, _json_parts),
}


def stand_in_class(value: object) -> type | None:
    """The built-in class that a value of another class may be stored as."""
    if isinstance(value, str):
        return str
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return None
    return int if isinstance(value, numbers.Integral) else float


def scalar_hooks(cls: type) -> Hooks:
    if issubclass(cls, enum.Flag):
        return _flag_hooks(cls)
    return _enum_hooks(cls) if issubclass(cls, enum.Enum) else SCALARS[cls]


def scalar_kinds(cls: type) -> set[type]:
    """The JSON types that this scalar is written as."""
    if issubclass(cls, enum.Flag):
        return {int}
    if issubclass(cls, enum.Enum):
        return set(map(type, stored_forms(cls).values()))
    return {cls if cls in JSON_SCALARS else NoneType if cls is msgspec.UnsetType else str}


def stored_forms(cls: type[enum.Enum]) -> dict[str, object]:
    """Members are stored by value if JSON can hold all the values, and otherwise by name."""
    by_value = all(
        math.isfinite(member.value)
        if type(member.value) is float
        else type(member.value) in JSON_SCALARS
        for member in cls
    )
    return {member.name: member.value if by_value else member.name for member in cls}


def _enum_hooks(cls: type[enum.Enum]) -> Hooks:
    forms = stored_forms(cls)
    by_form = {(type(form), form): cls[name] for name, form in forms.items()}

    def encode(value: enum.Enum) -> object:
        if type(value) is cls:
            return forms[value._name_]
        raise expected(full_name(cls), value)

    def decode(data: object) -> object:
        try:
            return by_form[type(data), data]
        except (KeyError, TypeError):
            raise Mismatch(f"not a member of {cls.__name__}") from None

    return Hooks(encode, decode)


def _flag_hooks(cls: type[enum.Flag]) -> Hooks:
    def encode(value: enum.Flag) -> object:
        if type(value) is cls:
            return value.value
        raise expected(full_name(cls), value)

    def decode(data: object) -> object:
        if type(data) is not int:
            raise expected(f"{full_name(cls)} as an int", data)
        if type(flag := cls(data)) is not cls or flag.value != data:
            raise Mismatch(f"not a combination of {cls.__name__}")
        return flag

    return Hooks(encode, decode)


def choice_hooks(node: Choice) -> Hooks:
    base, allowed, reason = scalar_hooks(node.cls), node.values, f"expected {label(node)}"

    def check(value: object) -> object:
        if type(value) is node.cls and value in allowed:
            return value
        if stand_in_class(value) is node.cls and (plain := base.encode(value)) in allowed:
            return plain
        other = "another " * (type(value) is node.cls)
        raise Mismatch(f"{reason}, found {other}{full_name(type(value))}")

    return Hooks(lambda value: base.encode(check(value)), lambda data: check(base.decode(data)))
