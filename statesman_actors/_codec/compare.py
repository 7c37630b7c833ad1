"""Find where a value differs from what came back from its codec."""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Set
from datetime import date, datetime, time, timedelta
from enum import Enum
from numbers import Number, Real
from pathlib import PurePath
from typing import Any
from uuid import UUID

from .content import field_names, fields_of, instant
from .hashing import digest

_ATOMS = (str, bytes, bytearray, Number, date, time, timedelta, UUID, Enum, PurePath)


def difference(original: object, decoded: object) -> str | None:
    """The path of the first real difference between two unequal values, or None if there is none.

    Objects that compare by identity are compared by their fields, and aware datetimes by instant.
    """
    try:
        return _difference(original, decoded, "$")
    except RecursionError:
        return "$"


def differs(original: object, decoded: object) -> str | None:
    """`difference`, for two values that may be equal."""
    return None if _equal(original, decoded) else difference(original, decoded)


def _difference(left: Any, right: Any, path: str) -> str | None:
    if isinstance(left, Mapping) and isinstance(right, Mapping) and not field_names(type(left)):
        return _mapping_difference(left, right, path)
    if isinstance(left, Set) and isinstance(right, Set):
        return None if left == right or _same_items(left, right) else path
    if type(left) is not type(right):
        return None if _stands_in(left, right) and _equal(left, right) else path
    if isinstance(left, list | tuple | deque) and not field_names(type(left)):
        steps = (f"{path}[{index}]" for index in range(len(left)))
        return _first(zip(left, right, steps, strict=True)) if len(left) == len(right) else path
    if _equal(left, right):
        return None
    if isinstance(left, datetime):
        return None if instant(left) is not None and instant(left) == instant(right) else path
    return path if isinstance(left, _ATOMS) else _field_difference(left, right, path)


def _stands_in(left: object, right: object) -> bool:
    """Whether `right` is of a class that `left` is stored as, where that class is declared."""
    if type(right) in (int, float):
        return isinstance(left, Real) and not isinstance(left, bool)
    return isinstance(left, str) if type(right) is str else isinstance(left, PurePath)


def _equal(left: object, right: object) -> bool:
    try:
        return bool(left == right)
    except Exception:
        return False  # An array's `==` has no truth value, and a signalling NaN's raises.


def _first(pairs: Iterable[tuple[Any, Any, str]]) -> str | None:
    return next(filter(None, (_difference(*pair) for pair in pairs)), None)


def _field_difference(left: object, right: object, path: str) -> str | None:
    ours, theirs = fields_of(left), fields_of(right)
    if ours is None or theirs is None:
        return path
    for side in (ours, theirs):  # so that the path names a model's private attribute
        side.update(side.pop("__pydantic_private__", None) or {})
    for name in ours | theirs:
        if name not in ours or name not in theirs:
            return f"{path}.{name}"
        if found := _difference(ours[name], theirs[name], f"{path}.{name}"):
            return path if name.startswith("<") else found
    return None


def _mapping_difference(left: Mapping[Any, Any], right: Mapping[Any, Any], path: str) -> str | None:
    step = f"{path}[...]"
    if left.keys() == right.keys():
        return _first((item, right[key], step) for key, item in left.items())
    if not _same_items(left, right):
        return path
    return _first(zip(left.values(), right.values(), [step] * len(left), strict=True))


def _same_items(left: Iterable[Any], right: Iterable[Any]) -> bool:
    """Match keys or set items by content, since their own `==` has failed to."""
    try:
        ours, theirs = ([(digest(item), item) for item in side] for side in (left, right))
    except TypeError:
        return False
    if Counter(key for key, _ in ours) != Counter(key for key, _ in theirs):
        return False
    by_digest = dict(theirs)
    return _first((item, by_digest[key], "$") for key, item in ours) is None
