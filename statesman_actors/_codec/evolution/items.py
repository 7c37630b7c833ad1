"""The objects inside one value, as a tree that says where each of them is."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec

from ..hooks import write_json
from ..models import UNSET
from ..unions import TYPE_KEY, VALUE_KEY
from .lenient import MARK, Added, Objects, Unordered


class Step(NamedTuple):
    """From one object towards the next. `shown` is for messages, which leave keys out."""

    shown: str
    key: object = None


IN_LIST, IN_SET = Step("[...]", list), Step("[...]", set)
Place = tuple[Step, ...]


class Item:
    """One occurrence of an instance of a class. The top of a tree stands for the state itself."""

    def __init__(
        self,
        parent: Item | None,
        place: Place,
        index: tuple[int, ...],
        cls: type | None,
        value: Any,
        data: Any,
        fields: dict[str, Any],
    ) -> None:
        self.parent, self.cls, self.value, self.data = parent, cls, value, data
        self.place = place
        """The way from its parent, in which all items of one list or set look alike."""
        self.index = index
        """Its position in each list on that way."""
        self.fields = fields
        """What it held when the tree was made. An edit may change the object in place."""
        self.children: dict[Place, list[Item]] = {}
        self.added: Added | None = None

    def take_added(self, added: Added) -> None:
        self.added = added

    def __iter__(self) -> Iterator[Item]:
        """All that are below it, each before those below that."""
        for group in self.children.values():
            for child in group:
                yield child
                yield from child

    @property
    def in_collection(self) -> bool:
        """Whether it has no name or key to be known by."""
        return IN_LIST in self.place or IN_SET in self.place

    @functools.cached_property
    def route(self) -> tuple[object, ...]:
        return () if self.parent is None else (*self.parent.route, self.place, self.index)

    @property
    def path(self) -> str:
        above = "$" if self.parent is None else self.parent.path
        return above + "".join(step.shown for step in self.place)

    @functools.cached_property
    def content(self) -> bytes:
        return write_json(unmarked(self.data))

    @functools.cached_property
    def all_added(self) -> list[object]:
        """The added fields in it and below it."""
        holders = (item.added for item in (self, *self) if item.added)
        return [{name: added.stored[name] for name in added.names} for added in holders]

    @functools.cached_property
    def telling(self) -> dict[str, Any]:
        """The fields that may tell it from another, as a flag or a choice among a few cannot."""
        few = (bool, enum.Enum, type(None))
        return {name: item for name, item in self.fields.items() if not isinstance(item, few)}

    @property
    def has_id(self) -> bool:
        return "id" in self.telling

    @functools.cached_property
    def texts(self) -> list[str]:
        return [name for name, item in self.telling.items() if isinstance(item, str | UUID)]

    @functools.cached_property
    def name(self) -> bytes:
        """What it goes by: its `id`, or else its first field and all that are text."""
        names = ["id"] if self.has_id else [*list(self.telling)[:1], *self.texts]
        return write_json([unmarked(self.data[name]) for name in names])

    @functools.cached_property
    def traits(self) -> frozenset[tuple[str, bytes]]:
        """Each telling field, with its value as JSON."""
        return frozenset((name, write_json(unmarked(self.data[name]))) for name in self.telling)

    @functools.cached_property
    def all_but_id(self) -> frozenset[tuple[str, bytes]]:
        return frozenset(trait for trait in self.traits if trait[0] != "id")

    def own_objects(self) -> Iterator[tuple[str, int]]:
        """The field values that decoding makes anew, by id. Whoever has one got it from here."""
        for name, item in self.telling.items():
            if type(item) is int:
                own = not -5 <= item <= 256
            elif isinstance(item, str | bytes):
                own = len(item) > 1
            elif type(item) in (tuple, frozenset):
                own = len(item) > 0
            else:
                own = not isinstance(item, ZoneInfo | msgspec.UnsetType)
            if own:
                yield name, id(item)


def tree(data: Any, objects: Objects) -> tuple[Item, list[Item]]:
    """From what `Lenient.mark` returns: the top, and the rest in the order of `unmarked`."""
    top, found = Item(None, (), (), None, None, data, {}), []

    def visit(data: Any, parent: Item, place: Place, index: tuple[int, ...]) -> None:
        if isinstance(data, list | tuple):
            for n, each in enumerate(data):
                if isinstance(data, Unordered):
                    visit(each, parent, (*place, IN_SET), index)
                elif isinstance(data, list):
                    visit(each, parent, (*place, IN_LIST), (*index, n))
                else:
                    visit(each, parent, (*place, Step(f"[{n}]")), index)
        elif isinstance(data, dict) and MARK in data:
            record, value = objects[data[MARK]]
            names = [field.name for field in record.fields if field.name in data]
            fields = {
                n: value[n] if record.style == "typeddict" else getattr(value, n) for n in names
            }
            item = Item(parent, place, index, record.cls, value, data, fields)
            parent.children.setdefault(place, []).append(item)
            found.append(item)
            for name, each in data.items():
                visit(each, item, (Step(f".{name}"),), ())
        elif isinstance(data, dict) and data.keys() == {TYPE_KEY, VALUE_KEY}:
            for each in data.values():
                visit(each, parent, place, index)
        elif isinstance(data, dict):
            for key, each in data.items():
                if MARK in key:
                    visit(msgspec.json.decode(key), parent, (*place, Step("[key]"), IN_SET), index)
                visit(each, parent, (*place, Step("[...]", _key(key, _nothing))), index)

    visit(data, top, (), ())
    return top, found


def _nothing() -> Added | None:
    return None


def unmarked(data: Any, next_added: Callable[[], Added | None] = _nothing) -> Any:
    """Marked data as it is stored. `next_added` gives each object in turn its added fields."""
    if isinstance(data, list | tuple):
        return [unmarked(each, next_added) for each in data]
    if not isinstance(data, dict):
        return data
    added = next_added() if MARK in data else None
    entries = {
        _key(key, next_added): unmarked(each, next_added)
        for key, each in data.items()
        if key != MARK
    }
    return entries if added is None else _with_added(entries, added)


def _key(key: str, next_added: Callable[[], Added | None]) -> str:
    """An object that is a mapping's key is JSON inside that key."""
    if MARK not in key:
        return key
    return write_json(unmarked(msgspec.json.decode(key), next_added)).decode()


def _with_added(entries: dict[str, Any], added: Added) -> dict[str, Any]:
    """In the stored order, so that an edit which changes nothing gives the same text."""
    stored = added.stored
    entries |= {name: stored[name] for name in added.names}
    if unset := [name for name in stored.get(UNSET, ()) if name in added.names]:
        names = {*entries.get(UNSET, ()), *unset}
        entries[UNSET] = [name for name in stored if name in names]
    return {key: entries[key] for key in (TYPE_KEY, *stored) if key in entries} | entries
