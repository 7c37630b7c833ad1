"""A hash that is the same for equal values, and after a field with a default has been added.

It rewrites a value into a plainest form, and takes the `digest` of that. These hashes are stored.
"""

import enum
import functools
import math
import numbers
from collections import deque
from collections.abc import Callable, Mapping, Set
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePath
from types import NoneType
from typing import Any

import attrs

from . import models
from .classes import NO_DEFAULT, Declared, declared_fields, style_of
from .content import attributes_of
from .converters import converted_default
from .defaults import looks_varying
from .hashing import Text, class_heading, content_text, digest, fields_text

_Plain = Callable[[Any], object]
_MOST_DIGITS = 5000  # in a Decimal that is compared as an int


def meaning(value: object) -> str:
    """Raises `TypeError` for a value with no stable content."""
    try:
        return digest(_plain(value))
    except RecursionError:
        raise TypeError("$: nested too deeply, or contains itself") from None


def _plain(value: object) -> object:
    return _simplifier(type(value))(value)


def _text(value: object) -> Text:
    return content_text(_plain(value))


def _number(value: Any) -> object:
    """An int if it is whole, and otherwise the Decimal that is exactly equal, if there is one."""
    if isinstance(value, Decimal):
        whole = value.is_finite() and value.adjusted() < _MOST_DIGITS
        return int(value) if whole and value == value.to_integral_value() else value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, Fraction) and (value.denominator == 1 or float(value) != value):
        return int(value) if value.denominator == 1 else value
    return _number(Decimal.from_float(float(value))) if math.isfinite(value) else float(value)


def _as_base(convert: _Plain) -> _Plain:
    """An instance of a subclass counts as its base's, unless it has attributes of its own."""
    return lambda value: (
        value
        if not isinstance(value, enum.Enum) and hasattr(value, "__dict__") and attributes_of(value)
        else convert(value)
    )


def _make_simplifier(cls: type) -> _Plain:
    if cls in (NoneType, bool, int, str):
        return lambda value: value
    if style_of(cls) == "class":
        return _record(cls)
    if issubclass(cls, str):
        return _as_base(str.__str__)
    if issubclass(cls, numbers.Real | Decimal):
        return _as_base(_number)
    if issubclass(cls, PurePath):
        return lambda path: Text(f"h{content_text(str(path))}")
    if cls in (list, tuple, deque):
        return lambda items: cls(map(_plain, items))
    if issubclass(cls, Mapping):
        return _as_base(_mapping)
    if issubclass(cls, Set):
        return _as_base(lambda items: Text(f"<{''.join(sorted(map(_text, items)))}>"))
    return lambda value: value


def _mapping(table: Mapping[object, object]) -> Text:
    entries = sorted(_text(key) + _text(item) for key, item in table.items())
    return Text(f"{{{''.join(entries)}}}")


def _record(cls: type) -> _Plain:
    """Leaves out the fields that are at their default."""
    heading, is_model = class_heading(cls), models.is_model(cls)
    defaults = {field.name: _default_text(cls, field) for field in declared_fields(cls)}

    def simplify(value: Any) -> Text:
        texts = {name: _text(getattr(value, name)) for name in defaults if hasattr(value, name)}
        fields = {name: text for name, text in texts.items() if text != defaults[name](value)}
        for name in ("__pydantic_extra__", "__pydantic_private__") if is_model else ():
            if held := getattr(value, name, None):
                fields[name] = _text(held)
        return Text(heading + fields_text(fields))

    return simplify


def _default_text(cls: type, field: Declared) -> Callable[[object], Text | None]:
    """The text of the field's default for an instance, or None if it has no steady one."""
    declared = attrs.fields_dict(cls)[field.name] if attrs.has(cls) else None

    def text(instance: object) -> Text | None:
        try:
            if declared is not None:
                return _text(converted_default(declared, instance))
            return _text(field.default if field.factory is None else field.factory())
        except Exception:
            return None

    if (field.default is NO_DEFAULT and field.factory is None) or looks_varying(field.factory):
        return lambda instance: None
    if declared is not None and any(
        getattr(part, "takes_self", False) for part in (declared.default, declared.converter)
    ):
        return text
    known: list[Text | None] = []

    def once(instance: object) -> Text | None:
        if not known:
            known.append(None)  # the default may hold an instance of this class
            known[0] = text(instance)
        return known[0]

    return once


_simplifier: Callable[[type], _Plain] = functools.lru_cache(maxsize=1024)(_make_simplifier)
