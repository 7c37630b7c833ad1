"""The types that real programs declare: each reads back behaving the same, or is refused."""

import collections
import dataclasses
import enum
import ipaddress
import json
import re
import subprocess
import sys
import types
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath, PureWindowsPath
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import attrs
import msgspec
import numpy as np
import pytest

import statesman_actors as sa
from statesman_actors._codec import CodecError, cached_codec, default_codec, is_immutable
from tests.model.kinds import holder
from tests.model.trips import restarted

BERLIN = ZoneInfo("Europe/Berlin")
PATTERN = sa.Codec(lambda p: json.dumps(p.pattern).encode(), lambda b: re.compile(json.loads(b)))
ARRAY = sa.Codec(lambda a: json.dumps(a.tolist()).encode(), lambda b: np.array(json.loads(b)))


class Mode(str, enum.Enum):  # noqa: UP042
    FAST = "fast"


class Level(enum.IntEnum):
    LOW = 1


class Slug(str):
    pass


class Reading(msgspec.Struct, rename="camel", tag=True, omit_defaults=True):
    sensor_id: int
    values: list[float] = []
    tags: set[str] = msgspec.field(default_factory=set)
    note: str | msgspec.UnsetType | None = msgspec.UNSET


class Keyed(msgspec.Struct, frozen=True, kw_only=True, array_like=True):
    first: int = 1
    second: str


@pytest.mark.parametrize(
    ("tp", "value", "stored"),
    [
        (Path, Path("/srv/a b"), "/srv/a b"),
        (Path | None, Path("a"), "a"),
        (Path | str, Path("a"), {"$type": "Path", "$value": "a"}),
        (PurePath, PurePath("a"), "a"),
        (PureWindowsPath, PureWindowsPath("C:/a"), "C:\\a"),
        (dict[Path, int], {Path("a"): 1}, {"a": 1}),
        (ipaddress.IPv4Address, ipaddress.ip_address("192.0.2.1"), "192.0.2.1"),
        (ipaddress.IPv6Address, ipaddress.ip_address("2001:db8::1%eth0"), "2001:db8::1%eth0"),
        (ipaddress.IPv4Network, ipaddress.ip_network("192.0.2.0/24"), "192.0.2.0/24"),
        (ipaddress.IPv6Network, ipaddress.ip_network("2001:db8::/32"), "2001:db8::/32"),
        (ipaddress.IPv4Interface, ipaddress.ip_interface("192.0.2.1/24"), "192.0.2.1/24"),
        (ipaddress.IPv6Interface, ipaddress.ip_interface("2001:db8::1/32"), "2001:db8::1/32"),
        (ZoneInfo, BERLIN, "Europe/Berlin"),
        (datetime, datetime(2030, 1, 1, tzinfo=BERLIN), "2030-01-01T00:00:00+01:00[Europe/Berlin]"),
        (Slug, Slug("a"), "a"),
        (Annotated[re.Pattern, PATTERN], re.compile("a+"), "a+"),
        (list[Annotated[re.Pattern, PATTERN] | None], [re.compile("a"), None], ["a", None]),
        (dict[Annotated[re.Pattern, PATTERN], int], {re.compile("a"): 1}, {'"a"': 1}),
        (Keyed, Keyed(second="a"), {"first": 1, "second": "a"}),
        (
            Reading,
            Reading(1, [2.0]),
            {
                "sensor_id": 1,
                "values": [2.0],
                "tags": [],
                "note": {"$type": "UnsetType", "$value": None},
            },
        ),
    ],
)
async def test_a_value_has_its_stored_form_and_survives_a_restart(tp, value, stored):
    assert json.loads(default_codec(tp)[0](value)) == stored
    cls = holder(tp)
    read = (await restarted(cls, cls(value))).field
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("declared", "given", "read"),
    [
        (str, Mode.FAST, "fast"),
        (str, Slug("a"), "a"),
        (str, np.str_("a"), "a"),
        (Literal["fast"], Mode.FAST, "fast"),
        (int, Level.LOW, 1),
        (int, np.int64(2**62), 2**62),
        (int, np.uint8(7), 7),
        (float, np.float64(0.1), 0.1),
        (float, np.float32(0.5), 0.5),
        (float, np.int32(3), 3.0),
        (float, Fraction(1, 4), 0.25),
    ],
)
async def test_a_subclass_or_a_number_is_stored_as_the_declared_type(declared, given, read):
    tp = tuple[declared, declared | None, list[declared], dict[str, declared], set[declared]]
    keys = dict[declared, list[list[declared]]]
    found = await restarted(
        tuple[tp, keys], ((given, given, [given], {"k": given}, {given}), {given: [[given]]})
    )
    assert repr(found) == repr(((read, read, [read], {"k": read}, {read}), {read: [[read]]}))


class Summer(tzinfo):
    def utcoffset(self, moment):
        return None if moment is None else timedelta(hours=1 + (moment.month == 7))


@pytest.mark.parametrize(
    ("tp", "value", "words"),
    [
        (bool, np.True_, r"expected bool, found numpy\.bool"),
        (int, np.float64(1), r"expected int, found numpy\.float64"),
        (int, True, "expected int, found bool"),
        (float, Decimal(1), r"expected float, found decimal\.Decimal"),
        (float, np.float32("nan"), "NaN"),
        (float, np.int64(2**53 + 1), "cannot hold this integer"),
        (float, Fraction(1, 3), "cannot hold this number"),
        (list[int], np.array([1]), r"expected list\[int\], found numpy\.ndarray"),
        (dict[str, Decimal], [], r"expected dict\[str, decimal\.Decimal\], found list"),
        (Path, "a", r"expected pathlib\.(_local\.)?Path, found str"),
        (ipaddress.IPv4Address, ipaddress.ip_interface("192.0.2.1/24"), "found ipaddress.IPv4Int"),
        (datetime, datetime(2030, 1, 1, tzinfo=Summer()), r"Summer would be lost.*astimezone"),
        (Annotated[str, sa.Codec(str.encode, bytes.decode)], "a", "must return UTF-8 JSON"),
        (Annotated[int, sa.Codec(lambda n: b"0", int)], 1, "does not read back equal"),
    ],
)
async def test_a_refusal_names_the_field_both_types_and_the_fix(tp, value, words):
    cls = holder(tp)
    with pytest.raises(sa.InvalidValueError, match=rf"\$\.field: .*{words}.*Annotated\[T, Codec"):
        await restarted(cls, cls(value))


@pytest.mark.parametrize(
    "tp", [re.Pattern, Fraction, complex, np.ndarray, bytearray, collections.defaultdict[str, int]]
)
def test_a_type_with_no_stored_form_is_refused_with_its_field_and_the_fix(tp):
    with pytest.raises(sa.DeclarationError, match=r"\$\.field: .*cannot store.*Annotated\["):
        sa.State("value", holder(tp))


async def test_a_field_with_a_codec_may_hold_an_array():
    cls = holder(Annotated[np.ndarray, ARRAY])
    assert (await restarted(cls, cls(np.array([[1, 2], [3, 4]])))).field.tolist() == [
        [1, 2],
        [3, 4],
    ]
    assert (await restarted(Annotated[np.ndarray, ARRAY], np.array([1, 2]))).tolist() == [1, 2]


async def test_a_text_subclass_with_attributes_is_refused():
    slug = Slug("a")
    slug.language = "en"
    with pytest.raises(sa.InvalidValueError, match="attributes would be lost"):
        await restarted(Slug, slug)


@pytest.mark.parametrize(
    "moment",
    [
        datetime(2030, 10, 27, 2, 30, tzinfo=BERLIN),
        datetime(2030, 10, 27, 2, 30, tzinfo=BERLIN, fold=1),
        datetime(2030, 3, 31, 2, 30, tzinfo=BERLIN),
        datetime(2030, 3, 31, 2, 30, tzinfo=BERLIN, fold=1),
        datetime(1880, 1, 1, 0, 0, 0, 1, tzinfo=BERLIN),
        datetime(2030, 1, 1, tzinfo=ZoneInfo("Etc/GMT+5")),
    ],
)
async def test_a_datetime_keeps_its_zone_its_wall_time_and_its_instant(moment):
    read = await restarted(datetime, moment)
    assert (repr(read), read.timestamp()) == (repr(moment), moment.timestamp())


def test_a_datetime_keeps_its_instant_when_its_zones_rules_have_changed():
    read = default_codec(datetime)[1]('"2030-07-01T09:00:00+01:00[Europe/Berlin]"')
    assert (read, read.tzinfo) == (datetime(2030, 7, 1, 8, tzinfo=UTC), BERLIN)


@pytest.mark.parametrize("zone", ["Mars/Olympus", "../Europe/Berlin", "Europe", ""])
def test_an_unknown_zone_is_refused(zone):
    with pytest.raises(CodecError, match=r"time zone|not a valid"):
        default_codec(datetime)[1](f'"2030-07-01T09:00:00+01:00[{zone}]"')


@pytest.mark.parametrize("decorate", [attrs.frozen, attrs.define, attrs.define(slots=False)])
async def test_a_converter_runs_on_a_default_and_never_on_stored_data(decorate):
    @decorate
    class Price:
        _cents: int = attrs.field(converter=lambda euros: euros * 100)
        tax: int = attrs.field(default=1, converter=lambda euros: euros * 100)
        label: str = attrs.field(
            default=attrs.Factory(lambda self: self._cents, takes_self=True),
            converter=attrs.Converter(
                lambda n, self, field: f"{field.name} {n}", takes_self=True, takes_field=True
            ),
        )

    assert await restarted(Price, Price(2, 3)) == Price(2, 3)
    assert default_codec(Price)[1]('{"_cents": 200}') == Price(2)


async def test_a_class_with_converters_still_validates_and_finishes_itself():
    @attrs.frozen(cache_hash=True)
    class Tags:
        names: set[str] = attrs.field(converter=frozenset, validator=attrs.validators.min_len(1))
        count: int = attrs.field(init=False)

        def __attrs_post_init__(self):
            object.__setattr__(self, "count", len(self.names))

    @attrs.frozen
    class Table:
        rows: Mapping[str, int] = attrs.field(converter=types.MappingProxyType)

    assert hash(await restarted(Tags, Tags("ab"))) == hash(Tags("ab"))
    assert default_codec(Tags)[1]('{"names": ["a"]}').count == 1
    with pytest.raises(CodecError, match=r"\$\.names: refused with ValueError"):
        default_codec(Tags)[1]('{"names": []}')
    assert type((await restarted(Table, Table({"a": 1}))).rows) is types.MappingProxyType


async def test_a_constructor_that_changes_a_field_each_time_is_refused_by_that_field():
    @dataclasses.dataclass
    class Price:
        cents: int

        def __post_init__(self):
            self.cents *= 100

    with pytest.raises(sa.InvalidValueError, match=r"\$\.cents: it does not read back equal"):
        await restarted(Price, Price(1))


def test_a_struct_fills_defaults_and_is_shared_only_if_frozen():
    assert default_codec(Reading)[1]('{"sensor_id": 1}') == Reading(1)
    assert (is_immutable(Keyed), is_immutable(Reading)) == (True, False)


def test_a_cached_codec_is_built_once_for_any_annotation():
    assert cached_codec(list[Keyed]) is cached_codec(list[Keyed])
    assert cached_codec(Annotated[int, []])[0](1) == b"1"


def test_pydantic_and_numpy_are_never_imported_for_other_types():
    code = (
        "import sys, attrs, statesman_actors as sa\n"
        "cls = attrs.make_class('A', {'n': attrs.field(type=float | None)})\n"
        "sa.State('a', cls, initial=cls(1))\n"
        "print(sorted({'pydantic', 'pydantic_core', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
