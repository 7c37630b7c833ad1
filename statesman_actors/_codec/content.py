"""What an arbitrary object holds, for comparing and hashing it."""

import copyreg
import functools
import inspect
from datetime import UTC, datetime, timedelta
from typing import Any

from .classes import declared_fields, holds_only_fields
from .models import is_model

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BOOKKEEPING = {"__dict__", "__weakref__", "__orig_class__", "__pydantic_fields_set__"}


def instant(moment: datetime) -> timedelta | None:
    """The time since the epoch, or None for a naive datetime."""
    return None if moment.utcoffset() is None else moment - _EPOCH


def field_names(cls: type) -> tuple[str, ...] | None:
    """The fields of a class that declares them all."""
    return tuple(field.name for field in declared_fields(cls)) if holds_only_fields(cls) else None


def fields_of(value: Any) -> dict[str, Any] | None:
    """An object's content by name, or None if it has none that can be seen (a socket, say)."""
    cls = type(value)
    if (names := field_names(cls)) is not None:
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    if cls is object or inspect.isroutine(value) or isinstance(value, type):
        return None
    if is_model(cls):
        return attributes_of(value)
    # Pickling knows which objects keep state outside their attributes, and what that state is.
    try:
        reducer: Any = copyreg.dispatch_table.get(cls)
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:
        return None
    if isinstance(recipe, str):
        return {"<name>": recipe}
    if getattr(recipe[0], "__name__", "") == "__newobj__":
        return attributes_of(value) | ({"<arguments>": recipe[1][1:]} if recipe[1][1:] else {})
    return {"<arguments>": recipe[1:3]}


def attributes_of(value: object) -> dict[str, Any]:
    """What is in `__dict__` and `__slots__`, less caches and bookkeeping."""
    state: Any = object.__getstate__(value)
    own, slots = state if isinstance(state, tuple) else (state, None)
    return {
        name: item
        for name, item in {**(own or {}), **(slots or {})}.items()
        if name not in _BOOKKEEPING
        and not isinstance(getattr(type(value), name, None), functools.cached_property)
    }
