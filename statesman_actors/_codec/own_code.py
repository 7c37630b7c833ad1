"""Whether a class has rules of its own, which nothing without its code can apply."""

import dataclasses
import inspect
from collections.abc import Iterator
from types import FunctionType, MemberDescriptorType
from typing import Any

import attrs

from . import models
from .classes import declared_fields, is_named_tuple

_MAKING = (
    *("__new__", "__init__", "__setattr__", "__post_init__", "model_post_init"),
    *("__attrs_pre_init__", "__attrs_post_init__"),
)
_LIBRARIES = "attr.", "pydantic.", "namedtuple_"
_CONTAINERS = None, tuple, list, set, frozenset, dict
_VALIDATORS = "validators", "field_validators", "root_validators", "model_validators"


def checks_itself(cls: Any) -> bool:
    """Whether the application's code may refuse or change what an instance is made from."""
    if _written_by_hand(cls, _MAKING) or _written_by_hand(type(cls), ("__call__",)):
        return True
    if attrs.has(cls):
        return any(f.validator or f.converter not in _CONTAINERS for f in attrs.fields(cls))
    if models.is_model(cls) or models.is_validated_dataclass(cls):
        validators = (getattr(cls.__pydantic_decorators__, kind) for kind in _VALIDATORS)
        return any(validators) or any(info.metadata for info in models.field_infos(cls).values())
    return dataclasses.is_dataclass(cls) and any(
        hasattr(item, "__set__") and not isinstance(item, MemberDescriptorType)
        for item in _attributes(cls, tuple(field.name for field in declared_fields(cls)))
    )


def compares_itself(cls: Any) -> bool:
    """Whether two instances may be the same item of a set, although a field differs."""
    if _written_by_hand(cls, ("__eq__", "__hash__")) or models.is_model(cls):
        return True
    if attrs.has(cls):
        return any(not field.eq or field.eq_key for field in attrs.fields(cls))
    if dataclasses.is_dataclass(cls):
        return not all(field.compare for field in dataclasses.fields(cls))
    return not is_named_tuple(cls) and issubclass(cls, tuple)


def _attributes(cls: Any, names: tuple[str, ...]) -> Iterator[object]:
    return (vars(base)[name] for base in cls.__mro__ for name in names if name in vars(base))


def _written_by_hand(cls: type, names: tuple[str, ...]) -> bool:
    found = (getattr(item, "__func__", item) for item in _attributes(cls, names))
    return any(isinstance(item, FunctionType) and not _is_generated(item) for item in found)


def _is_generated(function: FunctionType) -> bool:
    code, module = function.__code__, str(function.__globals__.get("__name__"))
    if code.co_qualname.startswith("__create_fn__") or code.co_filename.startswith("<attrs"):
        return True
    inner = inspect.unwrap(function)  # pydantic wraps a model's own `model_post_init`
    return module.startswith(_LIBRARIES) and (inner is function or _is_generated(inner))
