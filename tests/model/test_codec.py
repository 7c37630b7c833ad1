import collections
import dataclasses
import enum
import functools
import json
import math
import typing
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import (
    Annotated,
    Any,
    ClassVar,
    Final,
    Generic,
    Literal,
    NamedTuple,
    NewType,
    NotRequired,
    Self,
    TypedDict,
    TypeVar,
)
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import pydantic
import pytest
from typing_extensions import TypeAliasType

from statesman_actors._codec import CodecError, default_codec, is_immutable, shape

T = TypeVar("T")
UserId = NewType("UserId", int)
Pair = TypeAliasType("Pair", tuple[T, T], type_params=(T,))
Nested = TypeAliasType("Nested", "int | tuple[Nested, ...]")
OldNested = int | list["OldNested"]


class Color(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1


class Corner(enum.Enum):
    ORIGIN = (0, 0)


class Access(enum.Flag):
    READ = 1
    WRITE = 2


@attrs.frozen
class Item:
    price: int
    note: str = ""


@attrs.frozen
class SaleItem(Item):
    pass


@dataclasses.dataclass
class Order:
    items: list[Item]


@attrs.frozen
class Empty:
    pass


@attrs.frozen
class Fancy:
    _secret: int
    renamed: str = attrs.field(alias="other")
    tags: tuple[str, ...] = attrs.field(converter=tuple, kw_only=True)
    attrs_: int = attrs.field(init=False, default=7)


@dataclasses.dataclass(frozen=True)
class Derived:
    base: int = dataclasses.field(kw_only=True)
    double: int = dataclasses.field(init=False)
    unused: ClassVar["Missing"]  # noqa: F821

    def __post_init__(self):
        if self.base < 0:
            raise RuntimeError(f"hunter2 {self.base}")
        object.__setattr__(self, "double", self.base * 2)


@attrs.frozen
class Positive:
    n: int = attrs.field(validator=attrs.validators.gt(0))


@attrs.frozen
class Box(Generic[T]):
    content: "T"


@attrs.frozen
class Crate(Box[list[T]], Generic[T]):
    spare: Final[T]


@attrs.frozen
class Tree:
    children: "tuple[Tree, ...]" = ()
    twin: Self | None = None


@dataclasses.dataclass
class Shadowing:
    date: "date | None" = None


@attrs.frozen
class Outline:
    parts: OldNested


class Point(NamedTuple):
    x: int
    y: float = 0.0


class Movie(TypedDict):
    title: str
    year: "NotRequired[int]"


class Remake(Movie, total=False):
    of: "Remake"


class Model(pydantic.BaseModel):
    n: int


MOMENT = datetime(2024, 5, 6, 7, 8, 9, 10, UTC)
ITEM = {"price": 1, "note": ""}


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
        (Empty, "[]", "$: expected Empty, found list"),
        (Derived, "[]", "$: expected Derived, found list"),
        (Point, "[1, 2]", "$: expected Point, found list"),
        (Movie, '{"year": 1}', "$.title: missing field of Movie"),
        (list[str], '"hunter2"', "$: expected list, found str"),
        (list[list[int]], "[[], [1, true]]", "$[1][1]: expected int, found bool"),
        (list[float], "[true]", "$[0]: expected float, found bool"),
        (float, "9" * 400, "$: too large for a float"),
        (dict[str, int], '{"hunter2": 1.0}', "$[...]: expected int, found float"),
        (dict[int, int], '{"hunter2": 1}', "$[key]: not a key of the declared type"),
        (dict[Decimal, int], '{"1": 1, "1.0": 2}', "$: two keys mean the same"),
        (set[int], "[1, 1]", "$: a set holds the same item twice"),
        (tuple[int, int], "[1]", "$: expected 2 items, found 1"),
        (deque[int], '{"maxlen": 1, "items": [1, 2]}', "$: maxlen must be"),
        (Decimal, "1.5", "$: expected Decimal as a string, found float"),
        (Decimal, '"NaN"', "$: the string is not a valid Decimal"),
        (datetime, '"2024-01-01"', "$: the string is not a valid datetime"),
        (bytes, '"hunter2"', "$: the string is not a valid bytes"),
        (Level, "true", "$: not a member of Level"),
        (Access, "-1", "$: not a combination of Access"),
        (Literal["a", "b"], '"hunter2"', "$: expected Literal['a', 'b']"),
        (Item | None, "1", "$: expected Item | None, found int"),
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
        (Order, Order([SaleItem(1)]), "$.items[0]: expected Item, found SaleItem"),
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
        (list[str], "hunter2", "$: expected list, found str"),
        (set[int], {"hunter2"}, "$[...]: expected int, found str"),
        (date, MOMENT, "$: expected date, found datetime"),
        (time, time(tzinfo=ZoneInfo("Europe/Paris")), "$: a time's zone"),
        (Color, "red", "$: expected Color, found str"),
        (Movie, {"title": "a", "extra": 1}, "$.extra: unknown field of Movie"),
        (Item | Empty, Tree(), "$: expected Empty | Item, found Tree"),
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


def holder(tp):
    return dataclasses.make_dataclass("Holder", [("field", tp)])


@pytest.mark.parametrize(
    ("tp", "message"),
    [
        (Path, "$.field: the default codec cannot store Path"),
        (list[Model], "$.field[...]: the default codec cannot store Model"),
        (Callable[[int], int], "$.field: the default codec cannot store Callable"),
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
    assert not any(__name__ in text or "0x" in text for text in shapes)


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


def nest(wrap, levels, value):
    return functools.reduce(lambda inner, _: wrap(inner), range(levels), value)


@pytest.mark.parametrize(
    ("tp", "wrap", "core"),
    [
        (Any, lambda inner: [inner], '[{\\"[\\'),
        (dict[str, Any], lambda inner: {"]}": inner}, 1),
        (Nested, lambda inner: (inner,), 1),
    ],
)
def test_nesting_is_limited_so_that_a_reader_deep_in_its_stack_can_decode(tp, wrap, core):
    encode, decode = default_codec(tp)
    deepest = nest(wrap, 100, core)
    read = nest(lambda call: lambda: call(), 300, lambda: decode(encode(deepest)))
    assert read() == deepest
    with pytest.raises(CodecError, match="more than 100 levels"):
        encode(wrap(deepest))


def test_width_is_not_depth():
    encode, decode = default_codec(Any)
    wide = [{"a": ["[" * 200]}] * 200
    assert decode(encode(wide)) == wide


class Negate(TypedDict):
    of: "Negate | Double | int"
    kind: Literal["negate"]


class Double(TypedDict):
    of: "Negate | Double | int"
    kind: Literal["double"]


def test_choosing_among_nested_unions_does_not_double_the_work_at_each_level():
    encode, decode = default_codec(Negate | Double)
    good, bad = (nest(lambda of: {"of": of, "kind": "double"}, 50, core) for core in (1, None))
    assert decode(encode(good)) == good
    with pytest.raises(CodecError, match="fits no member"):
        encode(bad)
    good["of"]["of"] = 2  # nothing is remembered from one call to the next
    assert decode(encode(good)) == good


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
