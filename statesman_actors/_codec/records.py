"""Hooks for classes with named fields, each stored as a JSON object."""

import keyword
from collections.abc import Iterator
from itertools import takewhile
from types import FunctionType
from typing import Any, cast

from .hooks import Convert, Hooks, Mismatch, Part, expected
from .nodes import Record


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

    def value_parts(value: object) -> Iterator[Part]:
        if type(value) is record.cls:
            for key, hooks in fields.items():
                if not hasattr(value, key):
                    raise Mismatch("was never assigned", f".{key}")
                yield f".{key}", hooks, getattr(value, key)

    if record.style == "class":
        return Hooks(_encoder(record, fields), _decoder(record, fields), value_parts, data_parts)
    return Hooks(
        lambda value: {step[1:]: hooks.encode(item) for step, hooks, item in data_parts(value)},
        lambda data: {step[1:]: hooks.decode(item) for step, hooks, item in data_parts(data)},
        data_parts,
        data_parts,
    )


def _printable(key: object) -> str:
    return ascii(key[:100])[1:-1] if isinstance(key, str) else f"<{type(key).__name__}>"


def _encoder(record: Record, fields: dict[str, Hooks]) -> Convert:
    lines = ["if type(value) is not cls: raise expected(cls.__name__, value)"]
    for i, name in enumerate(fields):
        simple = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        read = f"value.{name}" if simple else f"getattr(value, name{i})"
        lines += [f"v{i} = {read}", f"if type(v{i}) not in unchanged{i}: v{i} = encode{i}(v{i})"]
    items = ", ".join(f"name{i}: v{i}" for i in range(len(fields)))
    return _compile([*lines, f"return {{{items}}}"], record, fields)


def _decoder(record: Record, fields: dict[str, Hooks]) -> Convert:
    """A missing or unknown field raises `KeyError`, and `data_parts` then says which."""
    taken = {i: f for i, f in enumerate(record.fields) if f.parameter}
    convert = "v{0} if type(v{0} := value[name{0}]) in unchanged{0} else decode{0}(v{0})".format
    left = {f.parameter: i for i, f in taken.items()}
    leading = takewhile(left.__contains__, _positional_parameters(record.cls))
    arguments = [convert(left.pop(parameter)) for parameter in leading]
    if left:
        arguments.append(f"**{{{', '.join(f'parameter{i}: {convert(i)}' for i in left.values())}}}")
    lines = [
        "if type(value) is not dict: raise expected(cls.__name__, value)",
        f"if len(value) == {len(taken)}: return cls({', '.join(arguments)})",
        "found = {}",
    ]
    for i, f in taken.items():
        condition = f"if name{i} in value: " if f.has_default else ""
        lines.append(f"{condition}found[parameter{i}] = {convert(i)}")
    lines += ["if len(found) != len(value): raise KeyError", "return cls(**found)"]
    decode = _compile(lines, record, fields)
    assigned = {f.name: fields[f.name] for f in record.fields if not f.parameter}
    return _then_assign(decode, assigned) if assigned else decode


def _positional_parameters(cls: Any) -> tuple[str, ...]:
    """Read from the constructor's code, since a wrapper may claim another signature."""
    match [*{cls.__new__, cls.__init__} - {object.__new__, object.__init__}]:
        case [FunctionType(__code__=code)] if type(cls).__call__ is type.__call__:
            return code.co_varnames[1 : code.co_argcount] if code.co_posonlyargcount < 2 else ()
    return ()


def _compile(lines: list[str], record: Record, fields: dict[str, Hooks]) -> Convert:
    """Generated code beats a loop. It finds the first field in the globals `name0` and so on."""
    scope: dict[str, Any] = {"cls": record.cls, "expected": expected}
    for i, f in enumerate(record.fields):
        hooks = fields[f.name]
        scope |= {f"name{i}": f.name, f"parameter{i}": f.parameter, f"encode{i}": hooks.encode}
        scope |= {f"decode{i}": hooks.decode, f"unchanged{i}": hooks.unchanged}
    exec("\n    ".join(["def convert(value):", *lines]), scope)
    return cast(Convert, scope["convert"])


def _then_assign(construct: Convert, assigned: dict[str, Hooks]) -> Convert:
    """Restore the fields that the constructor does not take, on frozen classes too."""

    def decode(data: Any) -> object:
        value = construct({name: item for name, item in data.items() if name not in assigned})
        for name, hooks in assigned.items():
            if name in data:
                object.__setattr__(value, name, hooks.decode(data[name]))
            elif not hasattr(value, name):
                raise Mismatch(f"missing field of {type(value).__name__}", f".{name}")
        return value

    return decode
