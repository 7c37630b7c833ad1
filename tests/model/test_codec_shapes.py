"""What is known of a type without a value: its shape, and whether it is immutable."""

import dataclasses
import enum
import functools
import json
from collections.abc import Sequence
from datetime import date
from typing import (
    Any,
    ClassVar,
    Generic,
    Literal,
)

import attrs
import pydantic
import pytest

from statesman_actors._codec import is_immutable, shape
from tests.model.kinds import (
    Box,
    Color,
    Derived,
    Fancy,
    Item,
    Model,
    Movie,
    Nested,
    Order,
    Point,
    SaleItem,
    Shadowing,
    T,
    Tree,
    UserId,
    holder,
)


@pytest.mark.parametrize(
    "tp",
    [int, None, Color, Item, Tree, Point, Derived, Nested, Box[bytes], frozenset[date] | str],
)
def test_deeply_immutable_types_are_recognised(tp):
    assert is_immutable(tp)


@pytest.mark.parametrize(
    "tp",
    [Any, tuple, Box, Box[list[int]], Shadowing, Movie, Model, Sequence[int], int | set[int], "?"],
)
def test_any_other_type_counts_as_mutable(tp):
    assert not is_immutable(tp)


def test_a_shape_lists_fields_types_and_defaults():
    assert shape(Tree) == {
        "class": "Tree",
        "fields": {
            "children": {"type": {"tuple": "Tree"}, "default": True},
            "twin": {"type": {"union": ["None", "Tree"]}, "default": True},
        },
    }
    assert shape(Model) == {"class": "Model", "fields": {"n": {"type": "int", "default": False}}}


def test_a_shape_ignores_how_a_type_is_spelled():
    assert shape(Item | Order | None) == shape(None | Order | Item)
    assert shape(Literal[1, 2]) == shape(Literal[2] | Literal[1])
    assert shape(holder("list[int]")) == shape(holder(list[UserId]))


def test_different_types_have_different_shapes():
    types = [int, str, list[int], set[int], Box[int], Box[str], Item, SaleItem, Nested, Color]
    types += [holder(int), holder(str), Literal[1], Literal[True], enum.Enum("Color", "RED")]
    shapes = {json.dumps(shape(tp)) for tp in types}
    assert len(shapes) == len(types)
    assert not any(Item.__module__ in text or "0x" in text for text in shapes)


class Wrapper(pydantic.BaseModel, Generic[T]):
    content: T
    note: str = ""
    _cache: int = 0
    limit: ClassVar[int] = 1


def test_a_pydantic_models_shape_is_that_of_its_fields():
    assert shape(Wrapper[Model])["fields"] == {
        "content": {"type": shape(Model), "default": False},
        "note": {"type": "str", "default": True},
    }
    assert shape(pydantic.RootModel[list[int]])["fields"]["root"]["type"] == {"list": "int"}


class OpenDerived(Derived):
    """A frozen dataclass lets its undecorated subclass take new attributes."""


class OpenPoint(Point):
    pass


def caching(decorate):
    @decorate
    class Caching:
        text: str

        @functools.cached_property
        def words(self):
            return self.text.split()

    return Caching


@pytest.mark.parametrize(
    "tp",
    [OpenDerived, OpenPoint, caching(attrs.frozen), caching(dataclasses.dataclass(frozen=True))],
)
def test_a_frozen_class_that_can_hold_more_than_its_fields_counts_as_mutable(tp):
    assert not is_immutable(tp)


def test_slots_for_fields_and_a_cached_hash_leave_a_class_immutable():
    assert is_immutable(
        attrs.make_class("A", {}, frozen=True, slots=True, unsafe_hash=True, cache_hash=True)
    )
    assert is_immutable(dataclasses.make_dataclass("D", [("n", int)], frozen=True, slots=True))
    assert is_immutable(Fancy)
