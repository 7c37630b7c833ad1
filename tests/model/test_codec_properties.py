import copy
import dataclasses
import enum
import functools
import itertools
import json
import operator
from collections import deque
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from types import NoneType
from typing import NamedTuple
from uuid import UUID

import attrs
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from statesman_actors._codec import CodecError, default_codec, digest, is_immutable, shape

QUICK = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=200,
    suppress_health_check=list(HealthCheck),
)
NUMBERS = itertools.count()


class Case(NamedTuple):
    """A type, its values, and a check of membership that is independent of the codec."""

    tp: object
    values: st.SearchStrategy
    holds: Callable[[object], bool]


def scalar(cls, values=None):
    return Case(cls, st.from_type(cls) if values is None else values, lambda v: type(v) is cls)


def array(cls, item):
    return Case(
        cls[item.tp, ...] if cls is tuple else cls[item.tp],
        st.lists(item.values, max_size=3).map(cls),
        lambda value: type(value) is cls and all(map(item.holds, value)),
    )


def all_hold(cases, values):
    return len(cases) == len(values) and all(c.holds(v) for c, v in zip(cases, values, strict=True))


def row(items):
    return Case(
        tuple[*(item.tp for item in items)],
        st.tuples(*(item.values for item in items)),
        lambda value: type(value) is tuple and all_hold(items, value),
    )


def table(key, item):
    return Case(
        dict[key.tp, item.tp],
        st.dictionaries(key.values, item.values, max_size=3),
        lambda v: type(v) is dict and all(all_hold((key, item), pair) for pair in v.items()),
    )


def union(options):
    return Case(
        functools.reduce(operator.or_, (option.tp for option in options)),
        st.one_of(*(option.values for option in options)),
        lambda value: any(option.holds(value) for option in options),
    )


def make_attrs(name, fields):
    return attrs.make_class(name, {key: attrs.field(type=tp) for key, tp in fields}, frozen=True)


def record(make, items):
    fields = [(f"f{index}", item.tp) for index, item in enumerate(items)]
    cls = make(f"Class{next(NUMBERS)}", fields)
    return Case(
        cls,
        st.tuples(*(item.values for item in items)).map(lambda values: cls(*values)),
        lambda v: type(v) is cls and all_hold(items, [getattr(v, key) for key, _ in fields]),
    )


ZONES = st.sampled_from([None, UTC, timezone(timedelta(minutes=-90, seconds=7))])
SCALARS = st.sampled_from(
    [
        *map(scalar, (NoneType, bool, int, str, bytes, UUID, date, timedelta)),
        scalar(float, st.floats(allow_nan=False, allow_infinity=False)),
        scalar(Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
        scalar(datetime, st.datetimes(timezones=ZONES)),
        scalar(time, st.times(timezones=ZONES)),
        scalar(enum.Enum("Mixed", {"A": "a", "ONE": 1, "NOTHING": None})),
        scalar(enum.IntEnum("Level", "LOW HIGH")),
    ]
)
UNIONS = st.lists(SCALARS, min_size=2, max_size=3).map(union)
KEYS = SCALARS | UNIONS | st.lists(SCALARS, max_size=2).map(row)
CASES = st.recursive(
    SCALARS | UNIONS | st.builds(array, st.sampled_from([set, frozenset]), KEYS),
    lambda inner: st.one_of(
        st.builds(array, st.sampled_from([list, tuple, deque]), inner),
        st.builds(table, KEYS, inner),
        st.lists(inner, max_size=3).map(row),
        st.lists(inner, min_size=2, max_size=4).map(union),
        st.builds(
            record,
            st.sampled_from([make_attrs, dataclasses.make_dataclass, NamedTuple]),
            st.lists(inner, max_size=3),
        ),
    ),
    max_leaves=8,
)
JUNK = st.sampled_from([None, True, 1, 1.9, "", "1", "a", [], [1], {}, {"$type": "tuple"}])


def mutated(data, draw):
    if isinstance(data, list | dict) and data and draw(st.integers(0, 3)):
        data = copy.copy(data)
        key = draw(st.sampled_from(list(data) if isinstance(data, dict) else range(len(data))))
        action = draw(st.sampled_from(["change", "change", "remove", "add"]))
        if action == "change":
            data[key] = mutated(data[key], draw)
        elif action == "remove":
            del data[key]
        else:
            return data | {"extra": data[key]} if isinstance(data, dict) else [*data, data[key]]
        return data
    return draw(JUNK)


@QUICK
@given(CASES, st.data())
def test_any_value_of_any_type_comes_back_the_same(case, data):
    encode, decode = default_codec(case.tp)
    value = data.draw(case.values)
    decoded = decode(encode(value))
    assert decoded == value
    assert case.holds(decoded)
    assert digest(decoded) == digest(value)
    assert json.loads(json.dumps(shape(case.tp))) == shape(case.tp)
    if is_immutable(case.tp):
        assert hash(decoded) == hash(value)


@QUICK
@given(CASES, st.data())
def test_damaged_json_is_refused_or_decodes_to_the_declared_type(case, data):
    encode, decode = default_codec(case.tp)
    stored = json.loads(encode(data.draw(case.values)))
    try:
        decoded = decode(json.dumps(mutated(stored, data.draw)))
    except CodecError as error:
        assert str(error).startswith("$")
        assert "refused with" not in str(error)
    else:
        assert case.holds(decoded)
