"""Whether a class has rules of its own, which nothing without its code can apply."""

import dataclasses
import inspect
from collections.abc import Iterator
from types import FunctionType, MemberDescriptorType
from typing import Any

import attrs

from . import models
from .classes import declared_fields, is_named_tuple
from .reading_only import only_reads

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
    return _has_descriptors(cls)


def may_change_itself(cls: Any) -> bool:
    """Whether reading an instance runs code of the application's that may change what it holds."""
    code = [*_by_hand(cls, _MAKING), *_by_hand(type(cls), ("__call__",))]
    if attrs.has(cls):
        code += [each for field in attrs.fields(cls) for each in _own_validators(field.validator)]
    names = [field.name for field in declared_fields(cls)]
    return _has_descriptors(cls) or not all(only_reads(function, names) for function in code)


def _own_validators(validator: Any) -> Iterator[object]:
    """Those of attrs change nothing, but may hold others."""
    if isinstance(validator, tuple | list):
        for each in validator:
            yield from _own_validators(each)
    elif (cls := type(validator)).__module__.startswith("attr.") and attrs.has(cls):
        for field in attrs.fields(cls):
            if "validator" in field.name:
                yield from _own_validators(getattr(validator, field.name))
    elif validator is not None:
        yield validator


def unseen_fields(cls: Any) -> list[str] | None:
    """The fields that `==` leaves out or compares in its own way. `None` if that may be any."""
    if _written_by_hand(cls, ("__eq__",)):
        return None
    # A class that inherits its `__eq__` is compared by its parent's fields.
    owner = next(base for base in cls.__mro__ if "__eq__" in vars(base))
    if attrs.has(owner):
        seen = {field.name for field in attrs.fields(owner) if field.eq and not field.eq_key}
    elif dataclasses.is_dataclass(owner):
        seen = {field.name for field in dataclasses.fields(owner) if field.compare}
    else:
        return []
    return [field.name for field in declared_fields(cls) if field.name not in seen]


def _has_descriptors(cls: Any) -> bool:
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
    return bool(_by_hand(cls, names))


def _by_hand(cls: type, names: tuple[str, ...]) -> list[object]:
    found = (getattr(item, "__func__", item) for item in _attributes(cls, names))
    return [item for item in found if isinstance(item, FunctionType) and not _is_generated(item)]


def _is_generated(function: FunctionType) -> bool:
    code, module = function.__code__, str(function.__globals__.get("__name__"))
    if code.co_qualname.startswith("__create_fn__") or code.co_filename.startswith("<attrs"):
        return True
    inner = inspect.unwrap(function)  # pydantic wraps a model's own `model_post_init`
    return module.startswith(_LIBRARIES) and (inner is function or _is_generated(inner))
