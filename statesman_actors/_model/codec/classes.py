"""What attrs, dataclasses, `NamedTuple` and `TypedDict` each say about a class's fields."""

import dataclasses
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
    if attrs.has(cls):
        return cls.__setattr__.__name__ == "_frozen_setattrs"
    if hasattr(cls, "__dataclass_params__"):
        return bool(cls.__dataclass_params__.frozen)
    return is_named_tuple(cls)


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
    # The annotations of a library's base class would tie a shape to that library's version.
    bases = [base for base in cls.__mro__ if base.__module__.split(".")[0] != "pydantic"]
    names = {name for base in bases for name in own_annotations(base)}
    return [Declared(name, False, None) for name in sorted(names) if not name.startswith("__")]


def _has_default(field: dataclasses.Field[Any]) -> bool:
    return not (field.default is field.default_factory is dataclasses.MISSING)
