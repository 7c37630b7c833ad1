import collections
import dataclasses
import enum
import functools
import math
import os
import re
import socket
import subprocess
import sys
import threading
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import attrs
import msgspec
import pydantic
import pytest

from statesman_actors._codec import difference, digest


@attrs.frozen
class Frozen:
    _item: Any


@dataclasses.dataclass(eq=False)
class ByIdentity:
    item: Any


class Child(ByIdentity):
    pass


class Row(NamedTuple):
    item: Any


class Struct(msgspec.Struct):
    item: Any


class Model(pydantic.BaseModel):
    item: Any
    _hidden: int = 0


class Plain:
    def __init__(self, item):
        self.item = item

    @functools.cached_property
    def cached(self):
        return object()


class Slotted:
    __slots__ = ("item", "unset")

    def __init__(self, item):
        self.item = item


def model(item):
    return Model(item=item)


Color = enum.Enum("Color", "RED BLUE")
HOLDERS = [ByIdentity, Row, Struct, model, Plain, Slotted]
FOLDED = datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))


def distinct_values():
    yield from (None, True, False, 0, 1, -1, 10**5000, 1.5, "", "1", "a", "\ud800", b"", b"1")
    yield from (Decimal(1), Decimal(10), Decimal(-1), Decimal(f"1.{'0' * 40}1"), *Color)
    yield from (UUID(int=1), UUID(int=2), date.min, date.max, datetime.min, datetime.max, FOLDED)
    yield from (FOLDED.replace(fold=0), time(1), time(2), time(1, tzinfo=UTC), timedelta(1))
    yield from ([], (), {}, set(), [1, 2], [2, 1], [[1], 2], ["a", "b"], ["ab"], {1: 2}, {2: 1})
    yield from ({1}, {2}, collections.deque([1]), Fraction(1, 3), Fraction(1, 4), 1j, 2j, int, str)
    yield from (PurePosixPath("a"), PurePosixPath("b"), re.compile("a"), re.compile("b"))
    yield from (ValueError(1), ValueError(2), range(1), range(2), Child(1), Frozen(1), Frozen(2))
    yield from (holder(n) for holder in HOLDERS for n in (1, 2))


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_difference_is_traced_to_its_field(holder):
    assert difference(holder([1, "a"]), holder([1, "b"])) == "$.item[1]"
    assert difference(holder({"secret": 1}), holder({"secret": 2})) == "$.item[...]"
    assert difference(holder(UUID(int=1)), holder(UUID(int=2))) == "$.item"
    assert difference(holder(float("nan")), holder(float("nan"))) == "$.item"
    assert difference(holder(Child(1)), holder(ByIdentity(1))) == "$.item"


@pytest.mark.parametrize("holder", HOLDERS)
def test_identity_and_time_zone_are_no_difference(holder):
    def value(moment):
        return holder([ByIdentity(1), {ByIdentity(2)}, {moment: moment}, {moment}])

    assert value(FOLDED) != value(FOLDED.astimezone(UTC))
    assert difference(value(FOLDED), value(FOLDED.astimezone(UTC))) is None


def test_distinct_values_differ_and_hash_apart():
    values = list(distinct_values())
    for index, left in enumerate(values):
        for right in values[:index]:
            if left != right:
                assert difference(ByIdentity(left), ByIdentity(right)).startswith("$.item")
    digests = [digest(value) for value in values]
    assert len(set(digests)) == len(values)
    assert digests == [digest(value) for value in distinct_values()]
    assert all(re.fullmatch(r"[\w-]{22}", text) for text in digests)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({0, 8}, frozenset([8, 0])),
        (Decimal("1.50"), Decimal("15e-1")),
        (Decimal("-0.0"), Decimal(0)),
        (0.0, -0.0),
        (FOLDED, FOLDED.astimezone(UTC)),
        (time(1, tzinfo=UTC), time(2, tzinfo=timezone(timedelta(hours=1)))),
    ],
)
def test_equal_content_hashes_equal(left, right):
    assert digest(Frozen(left)) == digest(Frozen(right))


def test_private_attributes_count_and_caches_do_not():
    changed, used = model(1), Plain(1)
    changed._hidden = 1
    assert used.cached
    assert digest(changed) != digest(model(1))
    assert digest(used) == digest(Plain(1))


def test_a_digest_is_the_same_under_any_hash_seed_and_module():
    code = (
        "import attrs; from statesman_actors._codec import digest\n"
        "print(digest(attrs.make_class('Frozen', ['_item'])({'a', 'b', 'c', 'd'})))"
    )
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        assert printed.strip() == digest(Frozen(set("abcd")))


@pytest.mark.parametrize("holder", HOLDERS)
def test_what_has_no_stable_content_is_refused_by_field(holder):
    with socket.socket() as unconnected:
        for item in (unconnected, lambda: 1, len, [].append, threading.Lock(), object(), math):
            with pytest.raises(TypeError, match=r"^\$\.item\[0\]: .* no stable content"):
                digest(holder([item]))


def test_a_value_that_contains_itself_has_no_digest():
    value = Plain(None)
    value.item = value
    with pytest.raises(TypeError, match="contains itself"):
        digest(value)
