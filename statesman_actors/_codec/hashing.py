"""A hash of a value's content that is the same in every process.

Each value is written as text that delimits itself, so different contents give different texts.
Digests are stored: changing this text makes the retries of earlier commands look like new ones.
"""

import base64
import enum
import functools
import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from types import NoneType
from typing import Any
from uuid import UUID

from .content import attributes_of, field_names, fields_of, instant

_Writer = Callable[[Any], str]


class _Unstable(Exception):
    def __init__(self, value: object) -> None:
        self.kind = type(value).__name__
        self.path = ""


class Text(str):
    """The text of a value, which may take that value's place inside another."""

    __slots__ = ()


def digest(value: object) -> str:
    """128 bits as URL-safe base64. Raises `TypeError` for a value with no stable content."""
    hashed = hashlib.blake2b(content_text(value).encode("utf-8", "surrogatepass"), digest_size=16)
    return base64.urlsafe_b64encode(hashed.digest())[:22].decode()


def content_text(value: object) -> Text:
    try:
        return Text(_writer(type(value))(value))
    except _Unstable as error:
        raise TypeError(f"${error.path}: a {error.kind} has no stable content to compare") from None
    except RecursionError:
        raise TypeError("$: nested too deeply, or contains itself") from None


def class_heading(cls: type) -> str:
    return f"o{_string(cls.__qualname__)}"


def _part(value: object, step: str) -> str:
    try:
        return _writer(type(value))(value)
    except _Unstable as error:
        error.path = step + error.path
        raise


def _string(value: str) -> str:
    return f"s{len(value)}:{str.__str__(value)}"


def _decimal(value: Decimal) -> str:
    sign, digits, exponent = value.as_tuple()
    if not isinstance(exponent, int):
        return f"d{value};"
    significant = "".join(map(str, digits)).rstrip("0")
    exponent += len(digits) - len(significant)
    return f"d{'-' * sign}{significant}e{exponent};" if significant else "d0;"


def _duration(value: timedelta) -> str:
    return f"p{value.days},{value.seconds},{value.microseconds};"


def _datetime(value: datetime) -> str:
    since = instant(value)
    return f"w{value.isoformat()};" if since is None else f"a{_duration(since)}"


def _time(value: time) -> str:
    if (offset := value.utcoffset()) is None:
        return f"t{value.isoformat()};"
    return f"z{_duration(datetime.combine(date.min, value, None) - datetime.min - offset)}"


def _sequence(items: Iterable[object]) -> str:
    return f"[{''.join([_part(item, f'[{index}]') for index, item in enumerate(items)])}]"


def _set(items: Iterable[object]) -> str:
    return f"<{''.join(sorted([_part(item, '[...]') for item in items]))}>"


def _mapping(table: Mapping[object, object]) -> str:
    entries = [_part(key, "[key]") + _part(item, "[...]") for key, item in table.items()]
    return f"{{{''.join(sorted(entries))}}}"


def fields_text(fields: Mapping[str, object]) -> str:
    return (
        f"({''.join([_string(name) + _part(fields[name], f'.{name}') for name in sorted(fields)])})"
    )


def _object(value: object) -> str:
    if (fields := fields_of(value)) is None:
        raise _Unstable(value)
    return fields_text(fields)


# A subclass takes the first entry that it derives from.
_WRITERS: dict[type, _Writer] = {
    NoneType: lambda _: "n",
    bool: lambda value: "T" if value else "F",
    int: lambda value: f"i{value:x};",
    float: lambda value: f"f{float.hex(value + 0.0)};",
    str: _string,
    bytes: lambda value: f"b{value.hex()};",
    bytearray: lambda value: f"b{value.hex()};",
    Decimal: _decimal,
    UUID: lambda value: f"u{value.hex};",
    datetime: _datetime,
    date: lambda value: f"y{value.isoformat()};",
    time: _time,
    timedelta: _duration,
    list: _sequence,
    tuple: lambda value: f"r{_sequence(value)}",
    deque: lambda value: f"q{_sequence(value)}",
    set: _set,
    frozenset: _set,
    dict: _mapping,
}


def _make_writer(cls: type) -> _Writer:
    if cls in _WRITERS:
        return _WRITERS[cls]
    if cls is Text:
        return str.__str__
    prefix = class_heading(cls)
    if issubclass(cls, enum.Flag):
        return lambda value: prefix + _part(value.value, "")
    if issubclass(cls, enum.Enum):
        return lambda value: prefix + _string(value.name)
    if issubclass(cls, type):
        return lambda value: f"c{_string(value.__qualname__)}"
    if (names := field_names(cls)) is not None:
        return _record_writer(prefix, names)
    for base, write in _WRITERS.items():
        if issubclass(cls, base):
            return lambda value: prefix + write(value) + fields_text(_extras(value))
    if issubclass(cls, Mapping | Set):
        collection: _Writer = _mapping if issubclass(cls, Mapping) else _set
        return lambda value: prefix + collection(value)
    return lambda value: prefix + _object(value)


def _extras(value: object) -> dict[str, object]:
    return attributes_of(value) if hasattr(value, "__dict__") else {}


def _record_writer(prefix: str, names: Iterable[str]) -> _Writer:
    fields = [(name, _string(name), f".{name}") for name in sorted(names)]
    unset = object()

    def write(value: object) -> str:
        text = prefix + "("
        for name, heading, step in fields:
            if (item := getattr(value, name, unset)) is not unset:
                text += heading + _part(item, step)
        return text + ")"

    return write


_writer: Callable[[type], _Writer] = functools.lru_cache(maxsize=1024)(_make_writer)
