"""Rebuilding an attrs instance without its converters, whose results are what was stored."""

import inspect
from collections.abc import Callable, Mapping, Set
from typing import Any

import attrs

from .classes import HASH_CACHE

_assign = object.__setattr__


def has_converters(cls: type) -> bool:
    """False for a class with an `__init__` of its own, which cannot be left out."""
    if not attrs.has(cls) or issubclass(cls, BaseException):
        return False
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    generated = "__attrs_attrs__" in vars(owner) and "__attrs_init__" not in vars(owner)
    return generated and any(field.converter and field.init for field in attrs.fields(cls))


class Rebuilder:
    """Does all that the class's `__init__` does, except convert what it is given."""

    def __init__(self, cls: Any) -> None:
        self._cls, self._fields = cls, attrs.fields(cls)
        self._validated = [field for field in self._fields if field.validator]
        code = cls.__init__.__code__
        self._caches_hash = HASH_CACHE in (*code.co_consts, *code.co_names)
        self._post_init = getattr(cls, "__attrs_post_init__", None)
        self._pre_init = getattr(cls, "__attrs_pre_init__", None)
        self.only_assigns = self._pre_init is None and all(field.init for field in self._fields)
        """Whether, given every field, it is enough to assign them and call `finish`."""
        self.needs_finish = bool(self._validated or self._caches_hash or self._post_init)

    def __call__(self, found: dict[str, Any]) -> object:
        value = self._cls.__new__(self._cls)
        if self._pre_init is not None:
            takes_fields = len(inspect.signature(self._pre_init).parameters) > 1
            defaults = {f.alias: f.default for f in self._fields if f.init}
            self._pre_init(value, **(defaults | found if takes_fields else {}))
        self._assign_fields(value, found)
        self.finish(value)
        return value

    def _assign_fields(self, value: object, found: dict[str, Any]) -> None:
        for field in self._fields:
            if field.init and field.alias in found:
                _assign(value, field.name, found[field.alias])
            elif field.default is not attrs.NOTHING:
                _assign(value, field.name, converted_default(field, value))

    def finish(self, value: object) -> None:
        if self._validated and not attrs.validators.get_disabled():
            self._validate(value)
        if self._caches_hash:
            _assign(value, HASH_CACHE, None)
        if self._post_init is not None:
            self._post_init(value)

    def _validate(self, value: object) -> None:
        for field in self._validated:
            if field.init or hasattr(value, field.name):
                field.validator(value, field, getattr(value, field.name))


def converted_default(field: Any, instance: object) -> object:
    item, converter = field.default, field.converter
    if isinstance(item, attrs.Factory):  # type: ignore[arg-type]
        item = item.factory(instance) if item.takes_self else item.factory()
    if isinstance(converter, attrs.Converter):
        wanted: Any = converter
        extra = [instance] * wanted.takes_self + [field] * wanted.takes_field
        return wanted.converter(item, *extra)
    return item if converter is None else converter(item)


def container_classes(cls: Any) -> dict[str, Callable[[Any], Any]]:
    """Converters such as `frozenset` or `MappingProxyType`, by field.

    They choose a class for a set or a mapping, which the stored form does not record.
    """
    return {
        field.name: field.converter
        for field in attrs.fields(cls)
        if isinstance(field.converter, type) and issubclass(field.converter, Mapping | Set)
    }
