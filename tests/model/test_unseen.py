"""What a class's `==` does not see reads back the same too, or is refused."""

import dataclasses
import functools
import itertools
import json
import threading
from collections import deque
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from typing import Annotated
from zoneinfo import ZoneInfo

import attrs
import msgspec
import pydantic
import pytest

import statesman_actors as sa
from statesman_actors._codec import unseen_proof
from tests.model.trips import restarted

serial = itertools.count(1)
NINE = datetime(2030, 3, 30, 9, tzinfo=ZoneInfo("Europe/Berlin"))
SALTED = sa.Codec(lambda n: json.dumps([n, next(serial)]).encode(), lambda b: json.loads(b)[0])


def hidden(**options):
    return dataclasses.field(compare=False, **options)


def stamp(self, *_):
    object.__setattr__(self, "mark", next(serial))


def always_equal(self, other):
    return type(self) is type(other)


@dataclasses.dataclass(frozen=True)
class Data:
    mark: int = hidden(default=0)
    __post_init__ = stamp


@attrs.frozen
class Attrs:
    mark: int = attrs.field(default=0, eq=False)
    __attrs_post_init__ = stamp


@attrs.frozen
class Validated:
    mark: int = attrs.field(default=0, eq=False, validator=attrs.validators.optional([stamp]))


@attrs.frozen
class Keyed:
    mark: int = attrs.field(default=0, eq=bool, converter=int)
    __attrs_post_init__ = stamp


@attrs.define
class InPlace:
    mark: list[int] = attrs.field(factory=list, eq=False)

    @mark.validator
    def _grow(self, _, value):
        value += [1]


class Struct(msgspec.Struct):
    mark: int = 0
    __eq__ = always_equal

    def __post_init__(self):
        self.mark += 1


class Model(pydantic.BaseModel):
    mark: int = 0
    __eq__ = always_equal
    model_post_init = stamp


@dataclasses.dataclass
class Parent:
    name: str = ""


@dataclasses.dataclass(eq=False)
class Heir(Parent):
    mark: int = 0
    __post_init__ = stamp


@dataclasses.dataclass
class Undeclared:
    __post_init__ = stamp


@dataclasses.dataclass
class UndeclaredBeside(Parent):
    __post_init__ = stamp


STAMPED = Data, Attrs, Validated, Keyed, InPlace, Struct, Model, Heir, Undeclared, UndeclaredBeside


@pytest.mark.parametrize("cls", STAMPED)
async def test_a_change_on_reading_is_refused_with_its_field_and_the_fix(cls):
    with pytest.raises(sa.InvalidValueError, match=r"\$\.mark: .*init=False"):
        await restarted(cls, cls())
    with pytest.raises(sa.InvalidValueError, match=r"\$\[\.\.\.\]\[1\]\.mark: "):
        await restarted(dict[str, list[cls | None]], {"key": [None, cls()]})


async def test_so_is_one_in_a_set_or_below_a_hidden_field():
    @attrs.frozen
    class Seen:
        mark: int = 0
        __attrs_post_init__ = stamp

    outer = dataclasses.make_dataclass("Outer", [("inner", Seen, hidden())])
    with pytest.raises(sa.InvalidValueError, match=r"\$\.inner\.mark: "):
        await restarted(outer, outer(Seen()))
    with pytest.raises(sa.InvalidValueError, match=r"\$\[\.\.\.\]\.mark: "):
        await restarted(frozenset[Data], frozenset([Data()]))


async def test_so_is_one_in_a_union_of_lists():
    with pytest.raises(sa.InvalidValueError, match="does not read back the same"):
        await restarted(list[Struct] | list[int], [Struct()])


async def test_so_is_one_in_a_message():
    state = sa.State("state", int, initial=0, reducers={Attrs: lambda value, _: value})
    async with sa.open_root("app", [state], sa.MemoryProvider()) as root:
        with pytest.raises(sa.InvalidValueError, match=r"\$\.mark: "):
            await root.handle(state).send(Attrs())


@pytest.mark.parametrize(
    ("tp", "item", "tidy"),
    [
        (datetime, NINE, lambda moment: moment.astimezone(UTC)),
        (dict[str, int], {"b": 1, "a": 2}, lambda table: dict(sorted(table.items()))),
        (dict[str, Parent], {"b": Parent(), "a": Parent()}, lambda t: dict(sorted(t.items()))),
        (deque[int], deque([1], 5), lambda items: deque(items, 9)),
    ],
)
async def test_so_is_an_equal_value_that_behaves_differently(tp, item, tidy):
    @attrs.define
    class Tidy:
        item: tp

        def __attrs_post_init__(self):
            self.item = tidy(self.item)

    value = Tidy(item)
    assert await restarted(Tidy, value) == value
    value.item = item
    with pytest.raises(sa.InvalidValueError, match=r"\$\.item"):
        await restarted(Tidy, value)


class Private(pydantic.BaseModel):
    _mark: int = pydantic.PrivateAttr(default_factory=lambda: next(serial))


@pytest.mark.parametrize(
    ("tp", "item"),
    [(float, Fraction(1, 3)), (float, 2**53 + 1), (list[float], [2**53 + 1]), (Private, Private())],
)
async def test_a_hidden_field_loses_nothing_to_the_codec(tp, item):
    cls = dataclasses.make_dataclass("Outer", [("item", tp, hidden())])
    with pytest.raises(sa.InvalidValueError, match=r"\$\.item"):
        await restarted(cls, cls(item))


@dataclasses.dataclass
class Leaf:
    name: str

    def __post_init__(self):
        self.tree = None


@dataclasses.dataclass
class Tree:
    leaves: list[Leaf]
    tags: set[frozenset[int]]
    price: Decimal
    weights: list[float] = dataclasses.field(compare=False)
    salted: Annotated[int, SALTED] = hidden()
    mark: int = hidden(init=False)

    def __post_init__(self):
        self.mark, self.price = next(serial), round(self.price, 2)
        self.by_name, self.lock = {leaf.name: leaf for leaf in self.leaves}, threading.Lock()
        for leaf in self.leaves:
            leaf.tree = self

    @functools.cached_property
    def cached(self):
        return next(serial)


async def test_what_comes_out_the_same_again_is_kept():
    tree = Tree([Leaf("a")], {frozenset([n, 8]) for n in range(20)}, Decimal(1), [1, 0.5], 7)
    tree.price = Decimal(tree.cached)
    found = await restarted(Tree, tree)
    assert (found, found.mark, found.salted, found.weights) == (tree, tree.mark, 7, [1.0, 0.5])
    assert found.by_name["a"].tree is found


def test_a_class_that_only_checks_itself_pays_nothing():
    @attrs.frozen
    class Checked:
        at: datetime
        tags: dict[str, int] = attrs.field(validator=attrs.validators.max_len(3), converter=dict)
        note: float = attrs.field(eq=False)

        @note.validator
        def _positive(self, attribute, value):
            if value < 0:
                raise ValueError(f"{attribute.name} is negative")

        def __attrs_post_init__(self):
            if self.at.tzinfo is None or any(len(tag) > 9 for tag in self.tags):
                raise ValueError("refused")

    @attrs.define
    class Compared:
        price: Decimal

        def __attrs_post_init__(self):
            self.price = round(self.price, 2)

    assert unseen_proof(tuple[Checked, Compared]) is None
