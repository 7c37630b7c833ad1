"""Ranks: printable ASCII that sorts as the values do. They are part of the storage format.

A rank starts with a letter for its kind, and values that are equal have one rank. No rank holds a
character below `#`, which leaves `END` and the mark of a shortened rank to sort before all others.
"""

from __future__ import annotations

import enum
import ipaddress
import numbers
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from pathlib import PurePath
from types import NoneType
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from . import keys

END = "!"  # follows each part of an entry's rank
PAST_END = "#"  # sorts after `END` and a shortened rank's mark, and before any longer rank
PAST_ALL = "\x7f"

NOTHING = "$"
"""Stands for an empty collection or a missing key. No query matches it."""

NONE = "A"
FIRST_VALUE = "B"  # no rank but those two sorts before this

KEPT = 240
"""The characters of a long rank that an entry keeps. PostgreSQL limits the size of a key."""

_SPECIAL = re.compile(r"[^$-}]+")
_ESCAPES = [f"{'#' if byte < ord('$') else '~'}{byte:02x}" for byte in range(256)]
_COMPLEMENT = str.maketrans("0123456789", "9876543210")
_MICROSECOND = timedelta(microseconds=1)
_EPOCH = datetime(1970, 1, 1)
_AWARE_EPOCH = _EPOCH.replace(tzinfo=UTC)
_EXACT_FLOATS = 2**53


def rank(value: object) -> str:
    """Raises `TypeError` for a value that has no order, and `ValueError` for a NaN."""
    cls: Any = type(value)
    if cls in _PLAIN:
        return _PLAIN[cls](value)
    found = _ranker(cls)
    if found is None:
        raise TypeError(f"{type(value).__name__} cannot be indexed")
    return found[1](value)


def kinds(cls: Any) -> str:
    """The letters that the ranks of a class's values can start with. Empty if they have none."""
    found = _ranker(cls)
    if issubclass(cls, enum.Enum) and not issubclass(cls, enum.Flag):
        return "".join(sorted({rank(member)[0] for member in cls}))
    return "" if found is None else found[0]


def shortened(whole: str) -> str:
    """Long ranks stay distinct. Among those that begin alike, the order is arbitrary."""
    return whole if len(whole) <= KEPT else f'{whole[:KEPT]}"{keys.hashed(whole)}'


def text(value: str) -> str:
    """It sorts by code point, as UTF-8 does by byte."""
    return value if value.isalnum() and value.isascii() else _SPECIAL.sub(_escape, value)


def _escape(found: re.Match[str]) -> str:
    return "".join([_ESCAPES[byte] for byte in found[0].encode(errors="surrogatepass")])


def _string(value: str) -> str:
    return "S" + text(value)


def _integer(value: int) -> str:
    if 0 < value < _EXACT_FLOATS:  # what `_number` gives, in fewer steps
        digits = str(value)
        return _POSITIVE[len(digits)] + digits.rstrip("0")
    if abs(value) >= _EXACT_FLOATS:  # `str` refuses very long ones
        return _decimal(Decimal(value))
    digits = str(abs(value))
    return _number(value < 0, len(digits) - 1, digits)


def _float(value: float) -> str:
    """A float counts as the digits that it prints, so 0.1 and Decimal("0.1") are one number."""
    return _decimal(Decimal(repr(value) if abs(value) < _EXACT_FLOATS else value))


def _decimal(value: Decimal) -> str:
    if value.is_nan():
        raise ValueError("NaN has no place in an order")
    if value.is_infinite():
        return "N/" if value.is_signed() else "N3"
    return _number(value.is_signed(), value.adjusted(), "".join(map(str, value.as_tuple().digits)))


def _number(negative: bool, exponent: int, digits: str) -> str:
    if not (digits := digits.rstrip("0")):
        return "N1"
    if negative:  # the last character makes -1.2 sort after -1.23
        return f"N0{_exponent(-exponent)}{digits.translate(_COMPLEMENT)}~"
    return f"N2{_exponent(exponent)}{digits}"


def _exponent(exponent: int) -> str:
    if -20 <= exponent <= 20:
        return chr(ord("F") + exponent)
    return ("0" if exponent < 0 else "z") + f"{exponent + 2**64:017x}"


def _span(kind: str, span: timedelta) -> str:
    return f"{kind}{span // _MICROSECOND + 2**67:017x}"


def _datetime(value: datetime) -> str:
    if value.utcoffset() is None:
        return _span("L", value.replace(tzinfo=None) - _EPOCH)
    return _span("M", value - _AWARE_EPOCH)


def _time(value: time) -> str:
    span, offset = datetime.combine(_EPOCH, value, None) - _EPOCH, value.utcoffset()
    return _span("H", span) if offset is None else _span("I", span - offset)


def _member(value: enum.Enum) -> str:
    """A member sorts by its value, or by its name if that has no order."""
    try:
        return rank(value.value)
    except (TypeError, ValueError):
        return rank(value.name)


def _address(value: Any) -> str:
    return f"P{value.version}{int(value):032x}"


def _interface(value: Any) -> str:
    return f"Q{value.version}{int(value):032x}{value.network.prefixlen:02x}"


def _network(value: Any) -> str:
    return f"R{value.version}{int(value.network_address):032x}{value.prefixlen:02x}"


# The first row that a class belongs to decides.
_RANKERS: list[tuple[Any, str, Callable[[Any], str]]] = [
    (NoneType, NONE, lambda _: NONE),
    (bool, "B", lambda value: "B1" if value else "B0"),
    (enum.Enum, "N", _member),
    (str, "S", _string),
    (numbers.Integral, "N", lambda value: _integer(int(value))),
    (Decimal, "N", _decimal),
    (numbers.Real, "N", lambda value: _float(float(value))),
    (datetime, "LM", _datetime),
    (date, "D", lambda value: f"D{value.toordinal():06x}"),
    (time, "HI", _time),
    (timedelta, "E", lambda value: _span("E", value)),
    (UUID, "U", lambda value: "U" + value.hex),
    (bytes, "Y", lambda value: "Y" + value.hex()),
    (PurePath, "F", lambda value: "F" + text(str(value))),
    (ZoneInfo, "Z", lambda value: "Z" + text(str(value))),
    (ipaddress.IPv4Interface | ipaddress.IPv6Interface, "Q", _interface),
    (ipaddress.IPv4Address | ipaddress.IPv6Address, "P", _address),
    (ipaddress.IPv4Network | ipaddress.IPv6Network, "R", _network),
]


_PLAIN: dict[type, Callable[[Any], str]] = {str: _string, int: _integer}
_POSITIVE = [f"N2{_exponent(length - 1)}" for length in range(17)]  # by the count of digits


@lru_cache(1024)
def _ranker(cls: Any) -> tuple[str, Callable[[Any], str]] | None:
    return next(((letters, how) for base, letters, how in _RANKERS if issubclass(cls, base)), None)
