"""What each library for declaring classes says about their fields."""

import dataclasses
import functools
from types import MemberDescriptorType
from typing import Any, Literal, NamedTuple

import attrs
from typing_extensions import Format, get_annotations, is_typeddict


class Declared(NamedTuple):
    name: str
    has_default: bool
    parameter: str | None
    annotation: object = Any
    """Used when the class body has none, as with `attrs.field(type=...)`."""


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def style_of(cls: type) -> Literal["class", "typeddict", "opaque"]:
    if is_typeddict(cls):
        return "typeddict"
    known = attrs.has(cls) or dataclasses.is_dataclass(cls) or is_named_tuple(cls)
    return "class" if known else "opaque"


def is_frozen(cls: Any) -> bool:
    """Whether an instance holds its fields, and can never be given anything else."""
    if attrs.has(cls):
        frozen = cls.__setattr__.__name__ == "_frozen_setattrs"
    elif parameters := vars(cls).get("__dataclass_params__"):  # a subclass does not inherit it
        frozen = parameters.frozen
    else:
        frozen = is_named_tuple(cls) and not cls.__dictoffset__
    return frozen and not _has_cache(cls)


def _has_cache(cls: type) -> bool:
    """attrs turns a slotted class's cached properties into slots that are not fields."""
    fields = {field.name for field in declared_fields(cls)}
    return any(
        isinstance(item, functools.cached_property | MemberDescriptorType)
        for base in cls.__mro__
        for name, item in vars(base).items()
        if name not in fields and name != "_attrs_cached_hash"
    )


def is_pydantic(cls: type) -> bool:
    return hasattr(cls, "__pydantic_fields_set__")


def own_annotations(cls: type) -> dict[str, Any]:
    return get_annotations(cls, format=Format.FORWARDREF)


def declared_fields(cls: Any) -> list[Declared]:
    if attrs.has(cls):
        return [
            Declared(
                f.name, f.default is not attrs.NOTHING, f.alias if f.init else None, f.type or Any
            )
            for f in attrs.fields(cls)
        ]
    if dataclasses.is_dataclass(cls):
        return [
            Declared(f.name, _has_default(f), f.name if f.init else None)
            for f in dataclasses.fields(cls)
        ]
    if is_named_tuple(cls):
        return [Declared(name, name in cls._field_defaults, name) for name in cls._fields]
    if is_typeddict(cls):
        return [
            Declared(name, name in cls.__optional_keys__, name) for name in own_annotations(cls)
        ]
    if is_pydantic(cls):
        return [
            Declared(name, not f.is_required(), None, f.annotation)
            for name, f in cls.model_fields.items()
        ]
    names = {name for base in cls.__mro__ for name in own_annotations(base)}
    return [Declared(name, False, None) for name in sorted(names) if not name.startswith("__")]


def _has_default(field: dataclasses.Field[Any]) -> bool:
    return not (field.default is field.default_factory is dataclasses.MISSING)
