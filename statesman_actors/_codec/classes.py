"""What each library for declaring classes says about their fields."""

import dataclasses
import functools
from collections.abc import Callable
from types import MemberDescriptorType
from typing import Annotated, Any, Literal, NamedTuple

import attrs
import msgspec
from typing_extensions import Format, get_annotations, is_typeddict

from . import models

NO_DEFAULT: Any = object()
HASH_CACHE = "_attrs_cached_hash"  # where attrs keeps the hash of a class with `cache_hash`


class Declared(NamedTuple):
    name: str
    has_default: bool
    parameter: str | None
    annotation: object = Any
    """Used when the class body has none, as with `attrs.field(type=...)`."""
    default: object = NO_DEFAULT
    factory: Callable[..., Any] | None = None


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def style_of(cls: type) -> Literal["class", "typeddict", "opaque"]:
    if is_typeddict(cls):
        return "typeddict"
    return "class" if holds_only_fields(cls) or models.is_model(cls) else "opaque"


def holds_only_fields(cls: type) -> bool:
    """A pydantic model does not: it may have private attributes and extra fields."""
    known = attrs.has(cls) or dataclasses.is_dataclass(cls) or is_named_tuple(cls)
    return known or issubclass(cls, msgspec.Struct)


def is_frozen(cls: Any) -> bool:
    """Whether an instance holds its fields, and can never be given anything else."""
    if attrs.has(cls):
        frozen = cls.__setattr__.__name__ == "_frozen_setattrs"
    elif parameters := vars(cls).get("__dataclass_params__"):  # a subclass does not inherit it
        frozen = parameters.frozen
    elif issubclass(cls, msgspec.Struct):
        frozen = cls.__struct_config__.frozen and not cls.__struct_config__.dict
    elif models.is_model(cls):
        open_ended = cls.__private_attributes__ or models.setting(cls, "extra") == "allow"
        frozen = bool(models.setting(cls, "frozen")) and not open_ended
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
        if name not in fields and name != HASH_CACHE and not name.startswith("__pydantic_")
    )


def own_annotations(cls: type) -> dict[str, Any]:
    return get_annotations(cls, format=Format.FORWARDREF)


def declared_fields(cls: Any) -> list[Declared]:
    if attrs.has(cls):
        return list(map(_attrs_field, attrs.fields(cls)))
    if models.is_model(cls):
        return [_pydantic_field(name, info) for name, info in models.field_infos(cls).items()]
    if dataclasses.is_dataclass(cls):
        infos = models.field_infos(cls) if models.is_validated_dataclass(cls) else {}
        return [
            _pydantic_field(f.name, infos[f.name]) if f.init and f.name in infos else _data_field(f)
            for f in dataclasses.fields(cls)
        ]
    if is_named_tuple(cls):
        return [_field(n, n, cls._field_defaults.get(n, NO_DEFAULT)) for n in cls._fields]
    if issubclass(cls, msgspec.Struct):
        return _struct_fields(cls)
    if is_typeddict(cls):
        return [
            Declared(name, name in cls.__optional_keys__, name) for name in own_annotations(cls)
        ]
    names = {name for base in cls.__mro__ for name in own_annotations(base)}
    return [Declared(name, False, None) for name in sorted(names) if not name.startswith("__")]


def _field(
    name: str, parameter: str | None, default: object, factory: Any = None, annotation: object = Any
) -> Declared:
    if factory is not None:
        return Declared(name, True, parameter, annotation, factory=factory)
    return Declared(name, default is not NO_DEFAULT, parameter, annotation, default)


def _attrs_field(field: Any) -> Declared:
    default = NO_DEFAULT if field.default is attrs.NOTHING else field.default
    factory = default.factory if isinstance(default, attrs.Factory) else None  # type: ignore[arg-type]
    parameter = field.alias if field.init else None
    return _field(field.name, parameter, default, factory, field.type or Any)


def _data_field(field: dataclasses.Field[Any]) -> Declared:
    default = NO_DEFAULT if field.default is dataclasses.MISSING else field.default
    factory = None if field.default_factory is dataclasses.MISSING else field.default_factory
    return _field(field.name, field.name if field.init else None, default, factory)


def _pydantic_field(name: str, info: Any) -> Declared:
    annotation = Annotated[info.annotation, *info.metadata] if info.metadata else info.annotation
    default = NO_DEFAULT if info.is_required() else info.default
    return _field(name, name, default, info.default_factory, annotation)


def _struct_fields(cls: Any) -> list[Declared]:
    """`msgspec.structs.fields` would fail on an annotation that it cannot resolve."""
    names, defaults = cls.__struct_fields__, cls.__struct_defaults__
    given = dict(zip(reversed(names), reversed(defaults), strict=False))
    fields = []
    for name in names:
        default = given.get(name, msgspec.NODEFAULT)
        default = NO_DEFAULT if default is msgspec.NODEFAULT else default
        factory = default.factory if type(default).__module__ == "msgspec._core" else None
        fields.append(_field(name, name, default, factory))
    return fields
