"""What the codec refuses, and what it says then."""

import dataclasses
import json
import math
import re
from collections import deque
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import (
    Any,
    Literal,
)
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pytest

from statesman_actors._codec import CodecError, default_codec, is_immutable, shape
from tests.model.kinds import (
    MOMENT,
    Access,
    Box,
    Color,
    Derived,
    Empty,
    Item,
    Level,
    Movie,
    Nested,
    Order,
    Point,
    Positive,
    SaleItem,
    Tree,
    holder,
)

K = Item.__module__


@pytest.mark.parametrize(
    ("tp", "text", "message"),
    [
        (
            Order,
            '{"items": [{"price": 1}, {"price": 1}, {"price": "hunter2"}]}',
            "$.items[2].price: expected int, found str",
        ),
        (Item, '{"price": 1, "extra": "hunter2"}', "$.extra: unknown field of Item"),
        (Item, "{}", "$.price: missing field of Item"),
        (Item, '{"price": 1, "note": null}', "$.note: expected str, found None"),
        (Item, '{"price": 1.9}', "$.price: expected int, found float"),
        (Item, '{"price": true}', "$.price: expected int, found bool"),
        (Empty, "[]", f"$: expected {K}.Empty, found list"),
        (Derived, "[]", f"$: expected {K}.Derived, found list"),
        (Point, "[1, 2]", f"$: expected {K}.Point, found list"),
        (Movie, '{"year": 1}', "$.title: missing field of Movie"),
        (list[str], '"hunter2"', "$: expected list[str], found str"),
        (list[list[int]], "[[], [1, true]]", "$[1][1]: expected int, found bool"),
        (list[float], "[true]", "$[0]: expected float, found bool"),
        (float, "9" * 400, "$: too large for a float"),
        (dict[str, int], '{"hunter2": 1.0}', "$[...]: expected int, found float"),
        (dict[int, int], '{"hunter2": 1}', "$[key]: not a key of the declared type"),
        (dict[Decimal, int], '{"1": 1, "1.0": 2}', "$: two keys mean the same"),
        (set[int], "[1, 1]", "$: a set holds the same item twice"),
        (tuple[int, int], "[1]", "$: expected 2 items, found 1"),
        (deque[int], '{"maxlen": 1, "items": [1, 2]}', "$: maxlen must be"),
        (Decimal, "1.5", "$: expected decimal.Decimal as a string, found float"),
        (Decimal, '"NaN"', "$: the string is not a valid Decimal"),
        (datetime, '"2024-01-01"', "$: the string is not a valid datetime"),
        (bytes, '"hunter2"', "$: the string is not a valid bytes"),
        (Level, "true", "$: not a member of Level"),
        (Access, "-1", "$: not a combination of Access"),
        (Literal["a", "b"], '"hunter2"', "$: expected Literal['a', 'b']"),
        (Item | None, "1", f"$: expected {K}.Item | None, found int"),
        (Item | Empty, '{"$type": "hunter2"}', '$: expected "$type" to be one of Empty, Item'),
        (Item | Empty, '{"$type": "Item", "price": ""}', "$.price: expected int, found str"),
        (str | Decimal, '{"$type": "Decimal"}', '$: expected only "$value"'),
        (list[Positive], '[{"n": 0}]', "$[0].n: refused with ValueError"),
        (Box[Derived], '{"content": {"base": -1}}', "$.content: refused with RuntimeError"),
        (float, "NaN", "$: cannot be read as JSON"),
        (Any, "1e999", "$: cannot be read as JSON"),
        (str, b'"\xff"', "$: cannot be read as JSON"),
        (str, '"\ud800"', "$: cannot be read as JSON"),
        (str, '"\\ud800"', "$: cannot be read as JSON"),
        (Any, "[" * 200_000, "$: cannot be read as JSON"),
        (Nested, "[" * 600 + "]" * 600, "$: nested too deeply"),
    ],
)
def test_decoding_is_strict_and_names_the_field_but_not_the_value(tp, text, message):
    with pytest.raises(CodecError) as caught:
        default_codec(tp)[1](text)
    assert str(caught.value).startswith(message)
    assert "hunter2" not in str(caught.value)


def list_that_contains_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("tp", "value", "message"),
    [
        (Order, Order([Item("hunter2")]), "$.items[0].price: expected int, found str"),
        (
            Order,
            Order([SaleItem(1)]),
            f"$.items[0]: expected {K}.Item, found {K}.SaleItem, a subclass; declare a union",
        ),
        (Item, Item(True), "$.price: expected int, found bool"),
        (Item, Item(1, "hunter2\ud800"), "$.note: text with a lone surrogate"),
        (dict[str, int], {"\ud800": 1}, "$[key]: text with a lone surrogate"),
        (Item, Item(10**5000), "$.price: an int is longer than Python's limit"),
        (Point, Point(1, math.nan), "$.y: NaN and infinities"),
        (list[float], [1.0, math.nan], "$[1]: NaN and infinities"),
        (list[float | None], [math.inf], "$[0]: NaN and infinities"),
        (dict[str, list[float]], {"hunter2": [-math.inf]}, "$[...][0]: NaN and infinities"),
        (Box[Any], Box([{"a": math.nan}]), "$.content[0][...]: NaN and infinities"),
        (Decimal, Decimal("Infinity"), "$: NaN and infinities"),
        (Any, [Decimal(1)], "$[0]: expected plain JSON"),
        (Any, {1: 2}, "$: expected str keys, found int"),
        (Any, list_that_contains_itself(), "$: nested too deeply, or contains itself"),
        (list[str], "hunter2", "$: expected list[str], found str"),
        (set[int], {"hunter2"}, "$[...]: expected int, found str"),
        (date, MOMENT, "$: expected datetime.date, found datetime.datetime"),
        (time, time(tzinfo=ZoneInfo("Europe/Paris")), "$: a time's zone"),
        (Color, "red", f"$: expected {K}.Color, found str"),
        (Movie, {"title": "a", "extra": 1}, "$.extra: unknown field of Movie"),
        (Item | Empty, Tree(), f"$: expected {K}.Empty | {K}.Item, found {K}.Tree"),
        (list[int] | list[str], [None], "$: the list fits no member"),
    ],
    ids=lambda case: case if isinstance(case, str) and case.startswith("$") else "",
)
def test_encoding_refuses_a_wrong_value_and_names_the_field(tp, value, message):
    with pytest.raises(CodecError) as caught:
        default_codec(tp)[0](value)
    assert str(caught.value).startswith(message)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("tp", "value"),
    [
        (float, 2**53 + 1),
        (list[float], [2**53 + 1]),
        (list[float], [Decimal("0.1")]),
        (list[int], [True]),
        (list[int], [1.0]),
        (list[str], [b"a"]),
        (list[str], [UUID(int=1)]),
        (list[list[int]], [{1}]),
        (dict[str, int], {1: 1}),
    ],
)
def test_a_wrong_value_never_comes_back_equal(tp, value):
    encode, decode = default_codec(tp)
    try:
        decoded = decode(encode(value))
    except CodecError:
        return
    assert decoded != value


@pytest.mark.parametrize(
    ("tp", "message"),
    [
        (re.Pattern, "$.field: the default codec cannot store re.Pattern"),
        (list[complex], "$.field[...]: the default codec cannot store complex"),
        (Callable[[int], int], "$.field: the default codec cannot store collections.abc.Callable"),
        (type[int], "$.field: the default codec cannot store type"),
        (42, "$.field: int is not a type that can be stored"),
        (set[list[int]], "$.field: list[int] is not hashable"),
        (dict[Order, int], "$.field: Order is not hashable"),
        (Item | attrs.make_class("Item", []), "$.field: two members of the union are named Item"),
        (holder(dataclasses.InitVar[int]), "$.field: Holder cannot be rebuilt from its fields"),
    ],
)
def test_a_type_that_cannot_be_stored_is_refused_at_once(tp, message):
    with pytest.raises(CodecError) as caught:
        default_codec(holder(tp))
    assert str(caught.value).startswith(message)
    assert not is_immutable(holder(tp))
    assert json.dumps(shape(holder(tp)))


def test_a_local_class_may_name_itself_but_not_another_local_class():
    @attrs.frozen
    class Link:
        next: "Link | None"

    @attrs.frozen
    class Chain:
        first: "Link"

    assert default_codec(Link)[1](b'{"next": {"next": null}}') == Link(Link(None))
    with pytest.raises(CodecError, match=r"\$\.first: cannot resolve .*'Link'.*module level"):
        default_codec(Chain)
