"""Whatever `set` accepts the application can read, and whatever that writes `set` accepts."""

import dataclasses
import enum
import json
from collections import Counter, deque
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import attrs
import msgspec
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statesman_actors as sa
from statesman_actors._codec import CodecError, default_codec, outline
from statesman_actors._codec.stand_in import StandIn
from tests.model import kinds as k
from tests.model.test_codec_properties import CASES, QUICK, mutated


def stand_in(tp):
    return StandIn(json.loads(json.dumps(outline(tp))))


def agree(tp, value, draw, rounds):
    (encode, decode), checker = default_codec(tp), stand_in(tp)
    assert checker.check(encode(value).decode()) == []
    for _ in range(rounds):
        text = json.dumps(mutated(json.loads(encode(value)), draw))
        try:
            checker.check(text)
        except CodecError as error:
            assert str(error).startswith("$")
        else:
            decode(text)


@QUICK
@given(CASES, st.data())
def test_for_any_type(case, data):
    agree(case.tp, data.draw(case.values), data.draw, 3)


class Profile(pydantic.BaseModel, extra="allow"):
    name: str
    secret: pydantic.SecretStr | None = None


class Reading(msgspec.Struct):
    at: datetime
    level: k.Level


class Name(str):
    pass


Twin = attrs.make_class("Item", {"weight": attrs.field(type=float)})
ITEM = k.Item(1)
SAMPLES = [
    (k.Tree, k.Tree((k.Tree(),), k.Tree())),
    (k.Nested, (1, (2, ()))),
    (k.Outline, k.Outline([1, [2]])),
    (k.Crate[int] | k.Box[int] | k.Box[str], k.Box("a")),
    (k.Crate[int], k.Crate([1], 2)),
    (k.Remake | dict[str, int], {"title": "a", "of": {"title": "b", "year": 1}}),
    (k.Fancy, k.Fancy(1, "a", tags=["b"])),
    (tuple[k.Access, k.Corner, k.Point], (k.Access(3), k.Corner.ORIGIN, k.Point(1))),
    (list[Literal["a", 1, k.Color.RED]] | list[k.Color], [k.Color.BLUE]),
    (list[Literal["a", "b"]] | list[Sequence[int]] | list[k.Nested], ["a"]),
    (tuple[k.Item, Twin, k.Item, Twin], (ITEM, Twin(1.0), ITEM, Twin(2.0))),
    (list[Profile | Reading], [Profile(name="a", more=1), Reading(k.MOMENT, k.Level.LOW)]),
    (Profile, Profile(name="a", secret="b")),
    (dict[k.Item, Counter[str]], {ITEM: Counter("aab")}),
    (tuple[deque[Path], IPv4Address, Any], (deque([Path("a")], 2), IPv4Address(1), {"a": [1]})),
    (list[Name | str | Decimal], [Name("a"), "a", Decimal("1.10")]),
]


@pytest.mark.parametrize(("tp", "value"), SAMPLES)
def test_for_types_that_applications_write(tp, value):
    @settings(QUICK, max_examples=15)
    @given(st.data())
    def run(data):
        agree(tp, value, data.draw, 4)

    run()


@pytest.mark.parametrize(
    ("tp", "text"),
    [
        (set[k.Level | int], '[1, {"$type": "Level", "$value": 1}]'),
        (set[Name | str], '["a", {"$type": "Name", "$value": "a"}]'),
        (set[k.Point | tuple[int, float]], '[{"x": 1, "y": 2}, [1, 2]]'),
        (dict[Decimal, int], '{"1.0": 1, "1.00": 2}'),
        (k.Access, "4"),
        (datetime, '"2030-01-01T00:00:00+01:00[Europe/Atlantis]"'),
    ],
)
def test_both_refuse(tp, text):
    for read in (default_codec(tp)[1], stand_in(tp).check):
        with pytest.raises(CodecError):
            read(text)


class Bounded(pydantic.BaseModel):
    n: int = pydantic.Field(gt=0)


class Primed(pydantic.BaseModel):
    n: int
    _cache: int = 0

    def model_post_init(self, _):
        assert self.n


@dataclasses.dataclass
class Handmade:
    n: int

    def __init__(self, n):
        self.n = 1 // n


class Even(NamedTuple("Even", [("n", int)])):
    def __new__(cls, n):
        assert n % 2 == 0
        return super().__new__(cls, n)


@attrs.frozen
class Keyed:
    n: int = attrs.field(eq=False)


class Lower(str):
    def __new__(cls, text):
        return super().__new__(cls, text.lower())


@pytest.mark.parametrize(
    ("tp", "text"),
    [
        *((cls, '{"n": 1}') for cls in (k.Positive, Bounded, Primed, Handmade, Even)),
        (k.Derived, '{"base": 1, "double": 2}'),
        (set[Keyed], '[{"n": 1}, {"n": 2}]'),
        (Lower, '"A"'),
        (pydantic.HttpUrl, '"nowhere"'),
        (Annotated[enum.Enum, sa.Codec(bytes, bytes)], "1"),
    ],
)
def test_code_of_the_application_is_reported_where_the_value_reaches_it(tp, text):
    checker = stand_in(list[tp] | None)
    assert len(checker.check(f"[{text}]")) == 1
    assert checker.check("[]") == checker.check("null") == []
