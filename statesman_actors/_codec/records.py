"""Hooks for classes with named fields, each stored as a JSON object."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import cattrs
from cattrs.gen import make_dict_structure_fn_from_attrs, make_dict_unstructure_fn_from_attrs

from .hooks import Hooks, Mismatch, Part, expected
from .nodes import Field, Record

_TEMPLATE = attrs.fields(attrs.make_class("Template", ["field"]))[0]


def record_hooks(record: Record, fields: dict[str, Hooks]) -> Hooks:
    name = record.cls.__name__
    required = [f.name for f in record.fields if f.parameter is not None and not f.has_default]

    def data_parts(data: Any) -> Iterator[Part]:
        if type(data) is not dict:
            raise expected(name, data)
        for key, item in data.items():
            if key not in fields:
                raise Mismatch(f"unknown field of {name}", f".{_printable(key)}")
            yield f".{key}", fields[key], item
        for key in required:
            if key not in data:
                raise Mismatch(f"missing field of {name}", f".{key}")

    if record.style == "class":
        return _class_hooks(record, fields, data_parts)
    return Hooks(
        lambda value: {step[1:]: hooks.encode(item) for step, hooks, item in data_parts(value)},
        lambda data, _=None: {
            step[1:]: hooks.decode(item) for step, hooks, item in data_parts(data)
        },
        data_parts,
        data_parts,
    )


def _printable(key: object) -> str:
    return ascii(key[:100])[1:-1] if isinstance(key, str) else f"<{type(key).__name__}>"


def _class_hooks(
    record: Record, fields: dict[str, Hooks], data_parts: Callable[[Any], Iterator[Part]]
) -> Hooks:
    cls = record.cls
    converter = cattrs.BaseConverter(detailed_validation=False)
    attributes = {f: _attribute(f, fields[f.name], converter) for f in record.fields}
    unstructure: Callable[[Any], object] = make_dict_unstructure_fn_from_attrs(
        list(attributes.values()), cls, converter, _cattrs_use_linecache=False
    )
    # Listing the keys for the check of unknown fields also refuses whatever is not an object.
    structure: Callable[..., Any] = make_dict_structure_fn_from_attrs(
        [attribute for f, attribute in attributes.items() if f.parameter],
        cls,
        converter,
        # The hooks already account for type arguments, but cattrs insists on being given some.
        {variable.__name__: object for variable in getattr(cls, "__parameters__", ())},
        _cattrs_forbid_extra_keys=True,
        _cattrs_use_linecache=False,
    )
    if late := {f.name: fields[f.name] for f in record.fields if not f.parameter}:
        structure = _then_assign(structure, late)

    def encode(value: object) -> object:
        if type(value) is cls:
            return unstructure(value)
        raise expected(cls.__name__, value)

    def value_parts(value: object) -> Iterator[Part]:
        if type(value) is cls:
            for name, hooks in fields.items():
                if not hasattr(value, name):
                    raise Mismatch("was never assigned", f".{name}")
                yield f".{name}", hooks, getattr(value, name)

    return Hooks(encode, structure, value_parts, data_parts)


def _attribute(field: Field, hooks: Hooks, converter: cattrs.BaseConverter) -> Any:
    """Describe a field to cattrs, under a type of its own that selects its hooks."""
    marker = type("Marker", (), {})
    converter.register_unstructure_hook(marker, hooks.encode)
    converter.register_structure_hook(marker, hooks.decode)
    return _TEMPLATE.evolve(
        name=field.name,
        alias=field.parameter,
        type=marker,
        kw_only=True,
        default=None if field.has_default else attrs.NOTHING,
    )


def _then_assign(construct: Callable[..., Any], late: dict[str, Hooks]) -> Callable[..., Any]:
    """Restore the fields that the constructor does not take, on frozen classes too."""

    def decode(data: Any, _: object = None) -> object:
        value = construct({name: item for name, item in data.items() if name not in late})
        for name, hooks in late.items():
            if name in data:
                object.__setattr__(value, name, hooks.decode(data[name]))
            elif not hasattr(value, name):
                raise Mismatch(f"missing field of {type(value).__name__}", f".{name}")
        return value

    return decode
