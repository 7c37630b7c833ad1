"""Hooks for classes with named fields, each stored as a JSON object."""

import functools
import keyword
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from types import FunctionType
from typing import Any, cast

import attrs
import msgspec

from . import converters, models
from .defaults import Defaults
from .hooks import Convert, Hooks, Mismatch, Part, expected, printable
from .nodes import Field, Record, full_label
from .scalars import SCALARS


def record_hooks(record: Record, fields: dict[str, Hooks]) -> Hooks:
    name = record.cls.__name__
    required = [f.name for f in record.fields if f.parameter is not None and not f.has_default]

    def data_parts(data: Any) -> Iterator[Part]:
        if type(data) is not dict:
            raise expected(full_label(record), data)
        for key, item in data.items():
            if key not in fields:
                raise Mismatch(f"unknown field of {name}", f".{printable(key)}")
            yield f".{key}", fields[key], item
        for key in required:
            if key not in data:
                raise Mismatch(f"missing field of {name}", f".{key}")

    def value_parts(value: object) -> Iterator[Part]:
        if type(value) is record.cls:
            for key, hooks in fields.items():
                if not hasattr(value, key):
                    raise Mismatch("was never assigned", f".{key}")
                yield f".{key}", hooks, getattr(value, key)

    if record.style == "class":
        hooks = Hooks(_encoder(record, fields), _decoder(record, fields), value_parts, data_parts)
        is_model = models.is_model(record.cls)
        return models.model_hooks(record.cls, hooks, SCALARS[object]) if is_model else hooks
    return Hooks(
        lambda value: {step[1:]: hooks.encode(item) for step, hooks, item in data_parts(value)},
        lambda data: {step[1:]: hooks.decode(item) for step, hooks, item in data_parts(data)},
        data_parts,
        data_parts,
    )


def _encoder(record: Record, fields: dict[str, Hooks]) -> Convert:
    lines = ["if type(value) is not cls: raise wrong_class(value)"]
    for i, name in enumerate(fields):
        simple = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        read = f"value.{name}" if simple else f"getattr(value, name{i})"
        lines += [f"v{i} = {read}", f"if type(v{i}) not in unchanged{i}: v{i} = encode{i}(v{i})"]
    items = ", ".join(f"name{i}: v{i}" for i in range(len(fields)))
    return _compile([*lines, f"return {{{items}}}"], record, fields, {})


def _wrong_class(record: Record, value: object) -> Mismatch:
    refusal = expected(full_label(record), value)
    if record.cls in type(value).__mro__:
        return Mismatch(f"{refusal.reason}, a subclass; declare a union of the classes")
    return refusal


def _decoder(record: Record, fields: dict[str, Hooks]) -> Convert:
    """A missing or unknown field raises `KeyError`, and `data_parts` then says which."""
    cls, defaults = record.cls, Defaults(record)
    taken = {i: f for i, f in enumerate(record.fields) if f.parameter}
    build: Callable[[dict[str, Any]], object] = lambda found: cls(**found)  # noqa: E731
    scope: dict[str, Any] = {"unproven": defaults.unproven}
    if converters.has_converters(cls):
        build = rebuilder = converters.Rebuilder(cls)
        scope |= {"new": cls.__new__, "assign": object.__setattr__, "finish": rebuilder.finish}
        fields = fields | _in_their_containers(cls, fields)
        complete = _by_assignment(taken, rebuilder) if rebuilder.only_assigns else _by_name(taken)
    elif models.is_model(cls) or models.is_validated_dataclass(cls):
        build, complete = models.rebuilder(cls), _by_name(taken)
    else:
        complete = _by_constructor(taken, cls)
    lines = [
        "if type(value) is not dict: raise wrong_class(value)",
        f"if len(value) == {len(taken)}: {complete}",
        "found, doubt = {}, False",
    ]
    for i, f in taken.items():
        take = f"found[parameter{i}] = {_convert(i)}"
        optional = [f"if name{i} in value: {take}", f"elif name{i} in unproven: doubt = True"]
        lines += optional if f.has_default else [take]
    lines += [
        "if len(found) != len(value): raise KeyError",
        "if doubt: return prove([*value, *assigned], found)",
        "return cls(**found)" if complete.startswith("return cls") else "return build(found)",
    ]
    assigned = {f.name: fields[f.name] for f in record.fields if not f.parameter}
    scope |= {"build": build, "assigned": assigned}
    scope["prove"] = lambda stored, found: defaults.prove(stored, lambda: build(found.copy()))
    decode = _compile(lines, record, fields, scope)
    return _then_assign(decode, assigned, defaults) if assigned else decode


_convert = "v{0} if type(v{0} := value[name{0}]) in unchanged{0} else decode{0}(v{0})".format


def _by_constructor(taken: dict[int, Field], cls: type) -> str:
    left = {f.parameter: i for i, f in taken.items()}
    leading = takewhile(left.__contains__, _positional_parameters(cls))
    arguments = [_convert(left.pop(parameter)) for parameter in leading]
    if left:
        arguments.append(f"**{_by_parameter(left.values())}")
    return f"return cls({', '.join(arguments)})"


def _by_name(taken: dict[int, Field]) -> str:
    return f"return build({_by_parameter(taken)})"


def _by_parameter(indexes: Iterable[int]) -> str:
    return f"{{{', '.join(f'parameter{i}: {_convert(i)}' for i in indexes)}}}"


def _by_assignment(taken: dict[int, Field], rebuilder: converters.Rebuilder) -> str:
    steps = ["made = new(cls)", *(f"assign(made, name{i}, {_convert(i)})" for i in taken)]
    return "; ".join([*steps, *["finish(made)"] * rebuilder.needs_finish, "return made"])


def _in_their_containers(cls: type, fields: dict[str, Hooks]) -> dict[str, Hooks]:
    def restoring(hooks: Hooks, container: Convert) -> Hooks:
        def decode(data: object) -> object:
            value = hooks.decode(data)
            other = type(value) in (dict, set, frozenset) and type(value) is not container
            return container(value) if other else value

        return attrs.evolve(hooks, decode=decode)

    classes = converters.container_classes(cls)
    return {name: restoring(fields[name], container) for name, container in classes.items()}


def _positional_parameters(cls: Any) -> tuple[str, ...]:
    """Read from the constructor's code, since a wrapper may claim another signature."""
    if issubclass(cls, msgspec.Struct):
        positional = cls.__struct_fields__[: len(cls.__match_args__)]
        return positional if positional == cls.__match_args__ else ()
    match [*{cls.__new__, cls.__init__} - {object.__new__, object.__init__}]:
        case [FunctionType(__code__=code)] if type(cls).__call__ is type.__call__:
            return code.co_varnames[1 : code.co_argcount] if code.co_posonlyargcount < 2 else ()
    return ()


def _compile(
    lines: list[str], record: Record, fields: dict[str, Hooks], scope: dict[str, Any]
) -> Convert:
    """Generated code beats a loop. It finds the first field in the globals `name0` and so on."""
    scope |= {"cls": record.cls, "wrong_class": functools.partial(_wrong_class, record)}
    for i, f in enumerate(record.fields):
        hooks = fields[f.name]
        scope |= {f"name{i}": f.name, f"parameter{i}": f.parameter, f"encode{i}": hooks.encode}
        scope |= {f"decode{i}": hooks.decode, f"unchanged{i}": hooks.unchanged}
    exec("\n    ".join(["def convert(value):", *lines]), scope)
    return cast(Convert, scope["convert"])


def _then_assign(construct: Convert, assigned: dict[str, Hooks], defaults: Defaults) -> Convert:
    """Restore the fields that the constructor does not take, on frozen classes too."""

    def decode(data: Any) -> object:
        given = {name: item for name, item in data.items() if name not in assigned}
        value = construct(given)
        for name, hooks in assigned.items():
            if name in data:
                object.__setattr__(value, name, hooks.decode(data[name]))
            elif not hasattr(value, name):
                raise Mismatch(f"missing field of {type(value).__name__}", f".{name}")
            elif name in defaults.unproven:
                defaults.prove(data, lambda: construct(given))
        return value

    return decode
