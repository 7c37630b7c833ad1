"""An idempotency key compares what two calls mean."""

import enum
from collections import OrderedDict
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any
from zoneinfo import ZoneInfo

import attrs
import numpy as np
import pytest

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.deploys.versions import FAMILIES, frozen, running
from tests.ledger import old_release as released
from tests.storages import SharedStorage

old_release = released.old_release

Pay = frozen("Pay", what=Any)
Mode = enum.StrEnum("Mode", "fast")
NINE = datetime(2030, 1, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))
KEY = {"idempotency_key": "k"}


def counting(*commands):
    reducers = dict.fromkeys(commands, lambda n, command: n + 1)
    return sa.State("s", int, partitioned=True, initial=0, reducers=reducers)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (10, 10.0),
        (10, Decimal("10.00")),
        (10.5, Decimal("10.50")),
        (Fraction(1, 2), np.float32(0.5)),
        (3, np.int8(3)),
        (Mode.fast, "fast"),
        (NINE, NINE.astimezone(UTC)),
        ({1: [2], 3: {4}}, OrderedDict({3.0: frozenset([4.0]), 1: [2.0]})),
        (Path("a/b"), PurePath("a//b")),
    ],
)
async def test_commands_with_equal_values_match(first, second):
    async with running(counting(Pay)) as (process,):
        await process().dispatch(Pay(first), **KEY)
        again = await process().dispatch(Pay(second), **KEY)
        assert (again.value, again.replayed) == (1, True)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (10, 10.5),
        (1, True),
        (1, "1"),
        (0.1, Decimal("0.1")),
        (2**53 + 1, float(2**53)),
        (Fraction(1, 3), 1 / 3),
        (Decimal("1e999999999"), Decimal("1e999999998")),
        ([1], (1,)),
        (Path("a"), "a"),
        (NINE, NINE.replace(tzinfo=UTC)),
        (frozen("A", n=(int, 0))(), frozen("B", n=(int, 0))()),
    ],
)
async def test_other_commands_mismatch_and_the_first_write_stands(first, second):
    async with running(counting(Pay)) as (process,):
        await process().dispatch(Pay(first), **KEY)
        with pytest.raises(sa.IdempotencyMismatchError, match="first write stands"):
            await process().dispatch(Pay(second), **KEY)
        assert await process.value() == 1


@pytest.mark.parametrize("sensitive", [False, True])
@pytest.mark.parametrize(
    ("tp", "first", "same", "other"),
    [
        (Decimal, Decimal("10.5"), Decimal("10.50"), Decimal("10.51")),
        (int | float, 10, 10.0, 11),
        (datetime, NINE, NINE.astimezone(UTC), NINE.replace(tzinfo=UTC)),
    ],
)
async def test_a_set_of_an_equal_value_matches(tp, first, same, other, sensitive):
    async with running(tp, sensitive=sensitive) as (process,):
        await process().set(first, **KEY)
        await process().set(other)
        assert (await process().set(same, **KEY)).replayed
        with pytest.raises(sa.IdempotencyMismatchError):
            await process().set(other, **KEY)


async def test_ask_and_send_compare_meaning_too():
    pay = frozen("Pay", amount=Decimal | int)
    async with running(counting(pay)) as (process,):
        for amount in (10, Decimal("10.0")):
            await process("a").ask(pay(amount), **KEY)
            await process("b").send(pay(amount), **KEY)
        await settle(process.root)
        assert (await process.value("a"), await process.value("b")) == (1, 1)


async def test_a_set_is_not_taken_for_another_kind_of_write_with_the_same_result():
    async with running(int, skip_unchanged=True) as (process,):
        a, b = process("a"), process("b")
        await a.set(1)
        await a.update(abs, **KEY)
        await process.root.transact([b], lambda tx: tx.set(b, 1), **KEY)
        for handle in (a, b):
            with pytest.raises(sa.IdempotencyMismatchError):
                await handle.set(1, **KEY)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("order", [1, -1], ids=["deploy", "rollback"])
async def test_a_retry_matches_across_a_field_added_with_a_default(family, order):
    calls = []
    for added in ({}, {"note": (str, "")}):
        line = family("Line", n=int, unit=(str, "kg"), **added)
        cls = family("Order", lines=list[line], **added)
        calls.append((cls, cls(lines=[line(n=5)])))
    different = cls(lines=[line(n=5, note="rush")])
    async with running(*(counting(cls) for cls, _ in calls)) as processes:
        pairs = list(zip(processes, calls, strict=True))[::order]
        done = [await process().dispatch(call[1], **KEY) for process, call in pairs]
        assert [(each.value, each.replayed) for each in done] == [(1, False), (1, True)]
        with pytest.raises(sa.IdempotencyMismatchError):
            await processes[1]().dispatch(different, **KEY)
    for sensitive in (False, True):
        async with running(*(cls for cls, _ in calls), sensitive=sensitive) as processes:
            pairs = list(zip(processes, calls, strict=True))[::order]
            done = [await process().set(call[1], **KEY) for process, call in pairs]
            assert [each.replayed for each in done] == [False, True]


@pytest.mark.parametrize(
    "field",
    [
        attrs.field(factory=list),
        attrs.field(default=[1], converter=tuple),
        attrs.field(default=attrs.Factory(lambda self: self.n * 2, takes_self=True)),
    ],
)
async def test_the_added_default_may_be_made_by_a_factory_or_a_converter(field):
    before, after = frozen("Pay", n=int), attrs.make_class("Pay", {"n": attrs.field(), "x": field})
    async with running(counting(before), counting(after)) as (old, new):
        await old().dispatch(before(5), **KEY)
        assert (await new().dispatch(after(5), **KEY)).replayed


async def test_a_retry_matches_after_a_field_has_been_given_a_default():
    before, after = frozen("Pay", n=int), frozen("Pay", n=(int, 5))
    async with running(counting(before), counting(after)) as (old, new):
        await old().dispatch(before(5), **KEY)
        assert (await new().dispatch(after(5), **KEY)).replayed


WRITTEN_BY_THE_FIRST_RELEASE = """
import sys, attrs, trio, statesman_actors as sa
from datetime import datetime
from zoneinfo import ZoneInfo

Pay = attrs.make_class("Pay", {"what": attrs.field(), "note": attrs.field(default="")})
User = attrs.make_class("User", {"name": attrs.field(type=str), "age": attrs.field(type=int)})
count = sa.State("s", int, partitioned=True, initial=0, reducers={Pay: lambda n, _: n + 1})
at = sa.State("at", datetime, sensitive=True)
user, other = sa.State("user", User), sa.State("other", User)

async def main():
    provider = sa.SQLiteProvider(sys.argv[1])
    async with sa.open_root("app", [other], provider) as root:
        await root.handle(other).set(User("ada", 36))
    async with sa.open_root("app", [count, at, user], provider) as root:
        await root.handle(count, "a").dispatch(Pay(10.0), idempotency_key="k")
        nine = datetime(2030, 1, 1, 9, tzinfo=ZoneInfo("Europe/Berlin"))
        await root.handle(at).set(nine, idempotency_key="k")
        await root.handle(user).set(User("ada", 36))

trio.run(main)
"""


async def test_what_the_first_release_stored_replays_and_stays_strict(
    old_release, tmp_path, caplog
):
    storage = SharedStorage(tmp_path / "ledger.db")
    old_release.run("-c", WRITTEN_BY_THE_FIRST_RELEASE, storage.location)
    pay, short = frozen("Pay", what=Any, note=(str, "")), frozen("User", name=str)
    count, at = counting(pay), sa.State("at", datetime, sensitive=True)
    dropped = sa.State("user", short), sa.State("other", short)
    async with sa.open_root("app", [count, at, *dropped], storage.provider()) as root:
        assert (await root.handle(count, "a").dispatch(pay(10.0), **KEY)).replayed
        again = await root.handle(at).set(NINE, **KEY)
        assert (again.replayed, again.value) == (True, NINE)
        assert "app:user no longer declares $.age" in caplog.text
        for state in dropped:  # its manifest had forgotten the second
            with pytest.raises(sa.SchemaError, match=r"\$\.age: unknown field"):
                await root.handle(state).get()
