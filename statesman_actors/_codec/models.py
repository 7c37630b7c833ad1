"""Pydantic's models and types. Pydantic is only looked at once the application has imported it."""

import ipaddress
import sys
from collections.abc import Callable
from datetime import date, datetime
from typing import Any, get_args

import attrs

from .hooks import Hooks, Mismatch

UNSET, EXTRA = "$unset", "$extra"

_MARKERS: dict[str, object] = {
    "EmailStr": str,
    "PastDate": date,
    "FutureDate": date,
    **dict.fromkeys(("AwareDatetime", "NaiveDatetime", "PastDatetime", "FutureDatetime"), datetime),
    "IPvAnyAddress": ipaddress.IPv4Address | ipaddress.IPv6Address,
    "IPvAnyInterface": ipaddress.IPv4Interface | ipaddress.IPv6Interface,
    "IPvAnyNetwork": ipaddress.IPv4Network | ipaddress.IPv6Network,
    "JsonValue": Any,
    "Json": Any,
}
"""Annotations that have no instances, and the type of the values that they stand for."""


def is_model(cls: type) -> bool:
    return hasattr(cls, "__pydantic_fields_set__")


def is_validated_dataclass(cls: Any) -> bool:
    return "__pydantic_validator__" in vars(cls) and not is_model(cls)


def field_infos(cls: Any) -> dict[str, Any]:
    if not is_model(cls):
        return dict(cls.__pydantic_fields__)
    if not cls.__pydantic_complete__:  # it names a class that was defined after it
        cls.model_rebuild(raise_errors=False, _parent_namespace_depth=0)
    return dict(cls.model_fields)


def setting(cls: type, name: str) -> object:
    config = getattr(cls, "model_config" if is_model(cls) else "__pydantic_config__", None)
    return config.get(name) if config else None


def marked_type(tp: object) -> object | None:
    if str(getattr(tp, "__module__", "")).startswith("pydantic."):
        return _MARKERS.get(getattr(tp, "__name__", ""))
    return None


def _derives(cls: type, module: str, *names: str) -> bool:
    return any(issubclass(cls, getattr(sys.modules.get(module), name, ())) for name in names)


def is_secret(cls: type) -> bool:
    return _derives(cls, "pydantic.types", "SecretStr", "SecretBytes", "Secret")


def wrapped_type(cls: type, arguments: tuple[Any, ...]) -> tuple[Any, Callable[[Any], Any]] | None:
    """For a secret or a URL: the type of what it holds, and how to get that out."""
    reveal: Callable[[Any], Any] = lambda secret: secret.get_secret_value()  # noqa: E731
    if _derives(cls, "pydantic.types", "SecretStr"):
        return str, reveal
    if _derives(cls, "pydantic.types", "SecretBytes"):
        return bytes, reveal
    if _derives(cls, "pydantic.types", "Secret"):
        inherited = (arg for base in getattr(cls, "__orig_bases__", ()) for arg in get_args(base))
        return next(iter((*arguments, *inherited)), Any), reveal
    if _derives(cls, "pydantic.networks", "_BaseUrl", "_BaseMultiHostUrl") or _derives(
        cls, "pydantic_core", "Url", "MultiHostUrl"
    ):
        return str, str
    return None


def rebuilder(cls: Any) -> Callable[[dict[str, Any]], object]:
    """Makes an instance from its fields by name. Validators would convert them a second time."""
    infos, assign, model = field_infos(cls), object.__setattr__, is_model(cls)
    plain_model = model and not cls.__pydantic_root_model__
    allows_extra = setting(cls, "extra") == "allow"

    def with_defaults(found: dict[str, Any]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for name, info in infos.items():
            if name in found:
                fields[name] = found[name]
            elif getattr(info, "default_factory_takes_validated_data", False):
                fields[name] = info.default_factory(fields)
            elif not info.is_required():
                fields[name] = info.get_default(call_default_factory=True)
        return fields

    def validate_defaults(value: object, found: dict[str, Any]) -> None:
        for name, info in infos.items():
            if name not in found and (info.validate_default or setting(cls, "validate_default")):
                cls.__pydantic_validator__.validate_assignment(value, name, getattr(value, name))

    def rebuild_model(found: dict[str, Any]) -> object:
        value, complete = object.__new__(cls), len(found) == len(infos)
        assign(value, "__dict__", found if complete else with_defaults(found))
        assign(value, "__pydantic_fields_set__", set(found))
        if plain_model:
            assign(value, "__pydantic_extra__", {} if allows_extra else None)
            assign(value, "__pydantic_private__", None)
        if not complete:
            validate_defaults(value, found)
            value.__pydantic_fields_set__.intersection_update(found)
        if cls.__pydantic_post_init__:
            value.model_post_init(None)
        return value

    def rebuild_dataclass(found: dict[str, Any]) -> object:
        value = object.__new__(cls)
        for name, item in with_defaults(found).items():
            assign(value, name, item)
        if hasattr(value, "__post_init__"):
            value.__post_init__()
        return value

    return rebuild_model if model else rebuild_dataclass


def model_hooks(cls: type, fields: Hooks, plain_json: Hooks) -> Hooks:
    """Adds what a model holds beside its fields: which were never set, and any extra ones."""
    names = tuple(field_infos(cls))
    every, allows_extra = frozenset(names), setting(cls, "extra") == "allow"

    def encode(value: Any) -> object:
        data = fields.encode(value)
        if not every <= (given := value.__pydantic_fields_set__):
            data[UNSET] = [name for name in names if name not in given]
        if allows_extra and value.__pydantic_extra__:
            data[EXTRA] = plain_json.encode(value.__pydantic_extra__)
        return data

    def split(data: Any) -> tuple[Any, list[str], dict[str, Any]]:
        if type(data) is not dict:
            return data, [], {}
        rest = data.copy()
        unset, extra = rest.pop(UNSET, []), rest.pop(EXTRA, {}) if allows_extra else {}
        if type(unset) is not list or type(extra) is not dict:
            raise Mismatch(f'expected a list for "{UNSET}" and an object for "{EXTRA}"')
        return rest, unset, extra

    def decode(data: Any) -> Any:
        if type(data) is dict and UNSET not in data and EXTRA not in data:
            return fields.decode(data)
        rest, unset, extra = split(data)
        value: Any = fields.decode(rest)
        value.__pydantic_fields_set__.difference_update(unset)
        if extra:
            value.__pydantic_extra__.update(extra)
            value.__pydantic_fields_set__.update(extra)
        return value

    def value_parts(value: Any) -> list[Any]:
        parts = list(fields.value_parts(value))
        if extra := getattr(value, "__pydantic_extra__", None):
            parts.append((".model_extra", plain_json, extra))
        return parts

    return attrs.evolve(
        fields,
        encode=encode,
        decode=decode,
        value_parts=value_parts,
        data_parts=lambda data: fields.data_parts(split(data)[0]),
    )
