"""Checking JSON against an outline: the real codec reads it, into classes made for the purpose."""

import builtins
import collections
import enum
from collections.abc import Callable
from typing import Any

import attrs
import msgspec

from .build import decoder, wrapped_hooks
from .evolution import Lenient
from .hooks import Hooks, Mismatch
from .models import EXTRA, UNSET
from .nodes import (
    ANY,
    Alias,
    Array,
    Choice,
    Coded,
    Field,
    Member,
    Node,
    Record,
    Row,
    Scalar,
    Table,
    Union,
    Unsupported,
    Wrapper,
    label,
)
from .outline import Outline
from .scalars import SCALARS, scalar_hooks, stored_forms

_CONTAINERS = list, tuple, set, frozenset, dict
_COLLECTIONS = collections.deque, collections.OrderedDict, collections.Counter
_CLASSES = {cls.__name__: cls for cls in (*SCALARS, *_CONTAINERS, *_COLLECTIONS)}
_BESIDE_FIELDS: list[tuple[str, str, Node]] = [
    ("model", UNSET, Array(tuple, Scalar(str))),
    ("extra", EXTRA, Table(dict, Scalar(str), ANY)),
]
_LISTED = 20
_named_tuple: Callable[[str, list[str]], type] = collections.namedtuple


class StandIn:
    """It is stricter than the real type in one way: a field with a default must be given too."""

    def __init__(self, outline: Outline) -> None:
        self._numbered: list[Any] = []
        self._with_own_code: set[type] = set()
        self._met: dict[str, None] = {}
        self._node = self._build(outline)

    def check(self, text: str) -> list[str]:
        """Raises `CodecError` if it does not fit. Returns the types whose own code has a say."""
        self._met = {}
        decoder(wrapped_hooks(self._node, self._wrap))(text)
        return list(self._met)

    def check_past_added_fields(self, text: str) -> None:
        Lenient(self._node, ()).decode(text)

    def _wrap(self, member: Member, hooks: Hooks) -> Hooks:
        if isinstance(member, Scalar) and issubclass(member.cls, enum.Enum):
            return attrs.evolve(hooks, decode=_naming_members(member.cls, hooks.decode))
        if not isinstance(member, Coded) and getattr(member, "cls", 0) not in self._with_own_code:
            return hooks

        def decode(data: object) -> object:
            self._met[label(member)] = None
            return hooks.decode(data)

        return attrs.evolve(hooks, decode=decode)

    def _build(self, outline: Outline) -> Node:
        build = self._build
        match outline:
            case ["scalar", cls]:
                return Scalar(self._class(cls))
            case ["choice", cls, forms]:
                cls = self._class(cls)
                return Choice(cls, frozenset(map(scalar_hooks(cls).decode, forms)))
            case ["array", cls, item]:
                return Array(self._class(cls), build(item))
            case ["row", *items]:
                return Row(tuple(map(build, items)))
            case ["table", cls, key, value]:
                return Table(self._class(cls), build(key), build(value))
            case ["union", *options]:
                return Union(tuple(map(build, options)))
            case ["wrapper", name, base, own, content]:
                return Wrapper(self._wrapper(name, base, own), build(content), lambda value: value)
            case ["coded", name, built_in, declared]:
                cls = getattr(builtins, name, None) if built_in else None
                return Coded(cls or type(name, (), {}), build(declared), bytes, bytes)
            case ["alias", name, target]:
                self._numbered.append(alias := Alias(name))
                alias.define(build(target))
                return alias
            case ["record", name, traits, arguments, fields]:
                return self._record(name, traits, arguments, fields)
            case ["again", number]:
                return self._numbered[number]  # type: ignore[no-any-return]
            case ["unsupported", name]:
                return Unsupported(name, f"{name} cannot be stored")
        raise ValueError("not an outline")

    def _class(self, described: Any) -> Any:
        if isinstance(described, str | int):
            return _CLASSES[described] if isinstance(described, str) else self._numbered[described]
        name, base, forms = described
        make: Any = enum.Flag if base == "Flag" else enum.Enum
        mixin = _CLASSES.get(base)
        fits = all(type(form) is mixin for form in forms.values())
        self._numbered.append(cls := make(name, forms, type=mixin if fits else None))
        return cls

    def _wrapper(self, name: str, base: str | None, own: bool) -> type:
        cls = _struct(name, ["content"]) if base is None else type(name, (_CLASSES[base],), {})
        if own:
            self._with_own_code.add(cls)
        return cls

    def _record(self, name: str, traits: list[str], arguments: Outline, fields: Outline) -> Record:
        style: Any = next((each for each in ("typeddict", "opaque") if each in traits), "class")
        beside = [(key, node) for trait, key, node in _BESIDE_FIELDS if trait in traits]
        slots = [f"f{index}" for index in range(len(fields) + len(beside))]  # names may be any text
        cls = self._record_class(name, traits, slots[: len(fields)], slots[len(fields) :])
        self._numbered.append(record := Record(cls, (), style, frozen=True))
        record.specialise(map(self._build, arguments))
        parts = [(key, self._build(node), d and style == "typeddict") for key, d, node in fields]
        parts += [(key, node, True) for key, node in beside]
        record.define(Field(*part, slot) for part, slot in zip(parts, slots, strict=True))
        return record

    def _record_class(
        self, name: str, traits: list[str], required: list[str], optional: list[str]
    ) -> type:
        cls = _struct(name, [*required, *((slot, Any, None) for slot in optional)])
        if "compares" in traits:
            cls = type(name, (cls,), {"__hash__": self._noting_comparison(name)})
        elif "tuple" in traits:
            cls = _named_tuple(name, required)
        if "checks" in traits:
            self._with_own_code.add(cls)
        return cls

    def _noting_comparison(self, name: str) -> Callable[[object], int]:
        def as_hash(value: object) -> int:
            self._met[name] = None
            return id(value)

        return as_hash


def _struct(name: str, fields: list[Any]) -> type:
    return msgspec.defstruct(name, fields, frozen=True)


def _naming_members(cls: type[enum.Enum], decode: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """An operator cannot look the members up in the code."""
    forms = [msgspec.json.encode(form).decode() for form in stored_forms(cls).values()]
    listed = ", ".join(forms[:_LISTED]) + ", …" * (len(forms) > _LISTED)

    def checked(data: object) -> object:
        try:
            return decode(data)
        except (Mismatch, ValueError):
            raise Mismatch(f"not a member of {cls.__name__}, which has {listed}") from None

    return checked
