"""The JSON that each type is stored as."""

import collections
import dataclasses
import functools
import json
import typing
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import (
    Annotated,
    Any,
    Literal,
)
from uuid import UUID

import pytest

from statesman_actors._codec import CodecError, default_codec
from tests.model.kinds import (
    ITEM,
    MOMENT,
    Access,
    Box,
    Color,
    Corner,
    Crate,
    Derived,
    Empty,
    Fancy,
    Item,
    Level,
    Movie,
    Nested,
    Order,
    Outline,
    Pair,
    Point,
    Remake,
    SaleItem,
    Shadowing,
    Tree,
    UserId,
)


def tagged(name, value):
    return {"$type": name, "$value": value}


@pytest.mark.parametrize(
    ("tp", "value", "stored"),
    [
        (None, None, None),
        (bool, True, True),
        (int, -(10**400), -(10**400)),
        (list[int], [2**64, -(2**70)], [2**64, -(2**70)]),
        (list[int | float | None], [10**400, 1.0, None], [10**400, 1.0, None]),
        (float, 1e300, 1e300),
        (str, "\0é😀", "\0é😀"),
        (bytes, b"\xff\0", "/wA="),
        (Decimal, Decimal("1.50"), "1.50"),
        (UUID, UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (date, date(1, 2, 3), "0001-02-03"),
        (datetime, MOMENT, "2024-05-06T07:08:09.000010+00:00"),
        (datetime, datetime(2024, 5, 6), "2024-05-06T00:00:00"),
        (time, time(1, 2), "01:02:00"),
        (timedelta, timedelta(days=1, seconds=30), "P1DT30S"),
        (Color, Color.RED, "red"),
        (Corner, Corner.ORIGIN, "ORIGIN"),
        (Access, Access.READ | Access.WRITE, 3),
        (Literal[1, True, "a", Color.RED, None], True, True),
        (Literal["red", Color.RED], Color.RED, tagged("Color", "red")),
        (Annotated[UserId, "note"], 3, 3),
        (Pair[Decimal], (Decimal(1), Decimal(2)), ["1", "2"]),
        (Nested, (1, (2, ())), [1, [2, []]]),
        (Outline, Outline([1, [2]]), {"parts": [1, [2]]}),
        (Any, {"a": [1, None, 2.5]}, {"a": [1, None, 2.5]}),
        (list, [1, "a"], [1, "a"]),
        (typing.Tuple, (1, "a"), [1, "a"]),  # noqa: UP006
        (tuple[()], (), []),
        (dict, {"b": 1, "a": 2}, {"b": 1, "a": 2}),
        (set[int], {100, 9, -1}, [-1, 9, 100]),
        (frozenset[Color], frozenset(Color), ["blue", "red"]),
        (set[tuple[str, int]], {("b", 1), ("a", 2)}, [["a", 2], ["b", 1]]),
        (deque[int], deque([1]), [1]),
        (deque[int], deque([1], 3), {"maxlen": 3, "items": [1]}),
        (Sequence[int], [1], [1]),
        (Sequence[int], (1,), tagged("tuple", [1])),
        (Mapping[int, str], {2: "a", 1: "b"}, {"2": "a", "1": "b"}),
        (dict[Color, date], {Color.RED: date.min}, {"red": "0001-01-01"}),
        (dict[Level, int], {Level.LOW: 1}, {"1": 1}),
        (dict[Decimal, int], {Decimal("1.0"): 1}, {"1.0": 1}),
        (dict[int | str, int], {1: 1, "1": 2}, {"1": 1, '"1"': 2}),
        (dict[tuple[int, int], int], {(1, 2): 3}, {"[1,2]": 3}),
        (collections.Counter[str], collections.Counter(a=2), {"a": 2}),
        (Empty, Empty(), {}),
        (Order, Order([Item(1)]), {"items": [ITEM]}),
        (
            Fancy,
            Fancy(1, "a", tags="b"),
            {"_secret": 1, "renamed": "a", "tags": ["b"], "attrs_": 7},
        ),
        (Derived, Derived(base=2), {"base": 2, "double": 4}),
        (Box[Decimal], Box(Decimal(1)), {"content": "1"}),
        (Box, Box([1]), {"content": [1]}),
        (Crate[Color], Crate([Color.RED], Color.BLUE), {"content": ["red"], "spare": "blue"}),
        (Tree, Tree((Tree(),)), {"children": [{"children": [], "twin": None}], "twin": None}),
        (Shadowing, Shadowing(date.min), {"date": "0001-01-01"}),
        (Point, Point(1, 2.0), {"x": 1, "y": 2.0}),
        (Remake, {"title": "a", "of": {"title": "b"}}, {"title": "a", "of": {"title": "b"}}),
        (Item | None, Item(1), ITEM),
        (Item | int, Item(1), ITEM),
        (Item | SaleItem | None, SaleItem(1), {"$type": "SaleItem", **ITEM}),
        (Item | Movie, {"title": "a"}, {"$type": "Movie", "title": "a"}),
        (str | Decimal, "1", "1"),
        (str | Decimal, Decimal(1), tagged("Decimal", "1")),
        (date | datetime, date.min, tagged("date", "0001-01-01")),
        (int | Level, Level.LOW, tagged("Level", 1)),
        (dict | Item, {"$type": "Item"}, tagged("dict", {"$type": "Item"})),
        (list | tuple, (1,), tagged("tuple", [1])),
        (list[float] | list[int], [1], tagged("list[int]", [1])),
        (Box[int] | Box[str], Box("a"), {"$type": "Box[str]", "content": "a"}),
        (Any | Decimal, {"a": 1}, tagged("dict", {"a": 1})),
    ],
)
def test_a_value_is_stored_as_plain_json_and_comes_back_the_same(tp, value, stored):
    encode, decode = default_codec(tp)
    text = encode(value)
    assert repr(json.loads(text)) == repr(stored)
    for decoded in (decode(text), decode(text.decode())):
        assert decoded == value
        assert type(decoded) is type(value)
        assert encode(decoded) == text


def test_decoding_fills_defaults_and_takes_an_integer_for_a_float():
    assert default_codec(Item)[1](b'{"price": 1}') == Item(1, "")
    assert default_codec(Derived)[1](b'{"base": 1}').double == 2
    assert default_codec(Derived)[1](b'{"base": 1, "double": 9}').double == 9
    decode = default_codec(tuple[float, float | None, list[float]])[1]
    assert repr(decode(b"[1, 2, [3]]")) == "(1.0, 2.0, [3.0])"


@pytest.mark.parametrize("name", ["value", "cls", "v0", "class", "a.b", "it's\n{0}", "\u00b5"])
def test_names_of_fields_and_classes_may_hold_any_characters(name):
    def init(self, **fields):
        vars(self).update(fields)

    body = {"__annotations__": {name: int}, "__init__": init, "__doc__": "Odd names."}
    cls = dataclasses.dataclass(init=False, repr=False, eq=False)(type(name, (), body))
    encode, decode = default_codec(cls)
    text = encode(cls(**{name: 1}))
    assert json.loads(text) == vars(decode(text)) == {name: 1}


def keywords_only(function):
    return functools.wraps(function)(lambda self, **fields: function(self, **fields))


@pytest.mark.parametrize("wrap", [lambda function: function, keywords_only])
def test_a_constructor_gets_each_field_under_its_own_name(wrap):
    @dataclasses.dataclass
    class Transfer:
        source: int
        target: int

        @wrap
        def __init__(self, target, fee=0, source=0):
            self.source, self.target = source + fee, target

    decode = default_codec(Transfer)[1]
    assert decode(b'{"source": 1, "target": 2}') == Transfer(source=1, target=2)
    with pytest.raises(CodecError, match=r"\$\.source: missing field"):
        decode(b'{"target": 2}')
    with pytest.raises(CodecError, match=r"\$\.fee: unknown field"):
        decode(b'{"target": 2, "fee": 1}')


@pytest.mark.parametrize("offset", ["+01:00", "+02:00"])
def test_a_zoned_time_that_was_stored_with_only_its_offset_keeps_that(offset):
    """Release 0.1.0 stored no zone."""
    text = f"2030-10-27T02:30:00{offset}"
    assert default_codec(datetime)[1](json.dumps(text)).isoformat() == text
