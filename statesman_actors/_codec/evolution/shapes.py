"""Which fields a type lacks that the shapes of its earlier declarations had.

Classes are paired by where they are, since one that is in no union may be renamed freely.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..nodes import Member, Node, Record, label, members, parts_of

Shape = Any
_Class = dict[str, Any]  # the part of a shape that spells out one class


class Removed(NamedTuple):
    record: Record
    field: str
    path: str


def removed_fields(node: Node, shapes: Iterable[Shape]) -> list[Removed]:
    """`shapes` are in the order in which storage first saw them.

    The first that has the same fields as `node` marks its place. Those that follow are later code.
    """
    removed: dict[tuple[Record, str], Removed] = {}
    for shape in shapes:
        comparison = _Comparison(node, shape)
        if comparison.same:
            break
        removed |= {(each.record, each.field): each for each in comparison.removed}
    return list(removed.values())


def classes_in(shape: Shape) -> Iterator[_Class]:
    """Every class that the shape spells out."""
    for part in _outermost(shape):
        if isinstance(part, dict):
            yield part
            for field in part["fields"].values():
                yield from classes_in(field["type"])


def is_shape(stored: object) -> bool:
    """Whether this module can read it."""
    try:
        return all(type(cls["class"]) is str for cls in classes_in(stored))
    except (LookupError, TypeError, AttributeError, RecursionError):
        return False


class _Comparison:
    def __init__(self, node: Node, shape: Shape) -> None:
        self.same = True
        self.removed: list[Removed] = []
        self._spelled = sorted(classes_in(shape), key=lambda cls: -len(cls["class"]))
        self._seen: set[tuple[Record, int]] = set()
        self._compare(node, shape, "$")

    def _compare(self, node: Node, shape: Shape, path: str) -> None:
        ours, theirs = list(_records(node, set())), self._classes(shape)
        self.same &= len(ours) == len(theirs)
        for record in list(ours):
            for cls in [cls for cls in theirs if cls["class"] == label(record)][:1]:
                ours.remove(record)
                theirs.remove(cls)
                self._compare_fields(record, cls, path)
        if len(ours) == len(theirs):
            for record, cls in zip(ours, theirs, strict=True):
                self._compare_fields(record, cls, path)

    def _compare_fields(self, record: Record, cls: _Class, path: str) -> None:
        if (record, id(cls)) in self._seen:
            return
        self._seen.add((record, id(cls)))
        ours, theirs = {field.name: field.node for field in record.fields}, cls["fields"]
        self.same &= ours.keys() == theirs.keys()
        for name, field in theirs.items():
            if name in ours:
                self._compare(ours[name], field["type"], f"{path}.{name}")
            else:
                self.removed.append(Removed(record, name, f"{path}.{name}"))

    def _classes(self, shape: Shape) -> list[_Class]:
        found: dict[int, _Class] = {}
        for part in _outermost(shape):
            for cls in [part] if isinstance(part, dict) else self._named(part):
                found[id(cls)] = cls
        return list(found.values())

    def _named(self, text: str) -> Iterator[_Class]:
        """A shape spells a type out once. After that it gives its label, such as `list[Item]`."""
        for cls in () if text.startswith(("Literal[", "Annotated[")) else self._spelled:
            text, count = re.subn(rf"(?<!\w){re.escape(cls['class'])}(?!\w)", "", text)
            if count:
                yield cls


def _outermost(shape: Shape) -> Iterator[_Class | str]:
    """The classes and labels in a shape that are not inside a class."""
    if isinstance(shape, str) or (isinstance(shape, dict) and "class" in shape):
        yield shape
    elif isinstance(shape, list) or (isinstance(shape, dict) and "enum" not in shape):
        for part in shape.values() if isinstance(shape, dict) else shape:
            yield from _outermost(part)


def _records(node: Node, seen: set[Member]) -> Iterator[Record]:
    """The classes in a type that are not inside another class."""
    for member in members(node):
        if member in seen:
            continue
        seen.add(member)
        if isinstance(member, Record):
            yield member
        else:
            for part in parts_of(member):
                yield from _records(part, seen)
