"""A type as JSON data that is exact enough to check values without its classes.

A shape is for comparing declarations, and leaves out what does not matter there. An outline has
the whole tree of nodes, so `stand_in` can make a type that reads just the same JSON.
"""

import enum
from typing import Any

from . import models
from .classes import is_named_tuple
from .nodes import (
    Alias,
    Array,
    Choice,
    Coded,
    Node,
    Record,
    Row,
    Scalar,
    Table,
    Union,
    Wrapper,
    class_name,
)
from .own_code import checks_itself, compares_itself
from .parse import parse
from .scalars import scalar_hooks, stored_forms

Outline = list[Any]
"""A kind of node and then its parts. An int among those refers to an earlier class or alias."""


def outline(tp: object) -> Outline | None:
    """`None` if it cannot be made. Only a tool needs it, so that must not stop a root."""
    try:
        return _Outliner().node(parse(tp))
    except Exception:
        return None


class _Outliner:
    def __init__(self) -> None:
        self._numbers: dict[object, int] = {}

    def node(self, node: Node) -> Outline:
        match node:
            case Scalar(cls):
                return ["scalar", self._class(cls)]
            case Choice(cls, values):
                forms = sorted(map(scalar_hooks(cls).encode, values), key=repr)
                return ["choice", self._class(cls), forms]
            case Array(cls, item):
                return ["array", self._class(cls), self.node(item)]
            case Row(items):
                return ["row", *map(self.node, items)]
            case Table(cls, key, value):
                return ["table", self._class(cls), self.node(key), self.node(value)]
            case Union(options):
                return ["union", *map(self.node, options)]
            case Wrapper(cls, content, unwrap):
                own = unwrap is str or checks_itself(cls) or compares_itself(cls)  # `str`: a URL
                return ["wrapper", cls.__name__, _base(cls), own, self.node(content)]
            case Coded(cls, declared):
                return ["coded", class_name(cls), cls.__module__ == "builtins", self.node(declared)]
            case Record() | Alias():
                return self._once(node)
        return ["unsupported", node.name]

    def _once(self, node: Record | Alias) -> Outline:
        if node in self._numbers:
            return ["again", self._numbers[node]]
        self._numbers[node] = len(self._numbers)
        if isinstance(node, Alias):
            return ["alias", node.name, self.node(node.target)]
        arguments = list(map(self.node, node.arguments))
        fields = [[f.name, f.has_default, self.node(f.node)] for f in node.fields]
        return ["record", node.cls.__name__, _traits(node), arguments, fields]

    def _class(self, cls: type) -> object:
        if not issubclass(cls, enum.Enum):
            return cls.__name__
        if cls in self._numbers:
            return self._numbers[cls]
        self._numbers[cls] = len(self._numbers)
        return [
            cls.__name__,
            "Flag" if issubclass(cls, enum.Flag) else _base(cls),
            stored_forms(cls),
        ]


def _base(cls: type) -> str | None:
    """The built-in class whose instances its own are equal to."""
    return next((base.__name__ for base in (int, float, str) if issubclass(cls, base)), None)


def _traits(record: Record) -> list[str]:
    cls = record.cls
    if record.style != "class":
        return [record.style]
    traits = {
        "tuple": is_named_tuple(cls),
        "model": models.is_model(cls),
        "extra": models.is_model(cls) and models.setting(cls, "extra") == "allow",
        "checks": checks_itself(cls),
        "compares": compares_itself(cls),
    }
    return [name for name, applies in traits.items() if applies]
