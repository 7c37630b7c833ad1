"""The gauges of waiting and stuck work."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors._ledger import backlog
from statesman_actors.testing import FaultyProvider, settle
from tests.tracing.traced import Charge, Observed, Paid, Place, Reserve

WAITING = "waiting", "effect", "job"


def jobs(handler=None):
    def place(count, command):
        return sa.Step(count, effects=[Charge()] * int(command.note))

    reducers = {Reserve: place, Place: lambda n, _: 1 // 0, Paid: lambda n, _: n}
    effects = {Charge: handler}
    return sa.State("job", int, partitioned=True, initial=0, reducers=reducers, effects=effects)


async def test_each_status_is_counted_and_goes_back_to_zero(provider):
    async def charge(effect, ctx):
        if ctx.partition == "parked":
            return "no command"
        raise OSError

    seen, job = Observed(), jobs(charge)
    async with seen.open([job], provider) as root:
        await root.handle(job, "failing").dispatch(Reserve("3"))
        await root.handle(job, "parked").dispatch(Reserve("2"))
        await root.handle(job, "poisoned").send(Place())
        for _ in range(4):
            await root.handle(job, "later").send(Paid(), after=3600)
        await settle(root)
        assert seen.work() == {
            WAITING: 3,
            ("failing", "effect", "job"): 1,
            ("parked", "effect", "job"): 2,
            ("parked", "message", "job"): 1,
            ("waiting", "message", "job"): 0,
            ("delayed", "message", None): 4,
        }
        assert set(seen.work("capped").values()) == {0}
        for name in ("failing", "parked", "poisoned", "later"):
            await root.handle(job, name).erase()
        await settle(root)
        assert list(seen.work().values()) == list(seen.work("age").values()) == [0] * 6
    assert seen.work() == {}


async def test_the_oldest_ages_without_a_call_and_nothing_is_reported_in_an_outage(autojump_clock):
    seen, job, provider = Observed(), jobs(), FaultyProvider(sa.MemoryProvider())
    async with seen.open([job], provider) as root:
        await root.handle(job, "poisoned").send(Place())
        await root.handle(job, "later").send(Paid(), after=3600)
        for name in "abcd":
            await root.handle(job, name).dispatch(Reserve("1"))
            await trio.sleep(26)
        ages = seen.work("age")
        assert ages[WAITING] == ages["parked", "message", "job"] == pytest.approx(100, abs=1)
        assert ages["delayed", "message", None] == 0
        provider.fail("read", times=None)
        await trio.sleep(10)
        assert seen.work() == {}
        provider.heal()
        await trio.sleep(10)
        assert seen.work()[WAITING] == 4


async def test_a_look_is_bounded_and_a_long_lane_hides_no_other(provider, monkeypatch):
    monkeypatch.setattr(backlog, "PAGE", 10)
    seen, job = Observed(), jobs()
    async with seen.open([job], provider) as root:
        await root.handle(job, "a").dispatch(Reserve("49"))
        await settle(root)
        assert (seen.work()[WAITING], seen.work("capped")[WAITING]) == (49, 0)
        for name in "ab":
            await root.handle(job, name).dispatch(Reserve("200"))
        await settle(root)
        assert (seen.work()[WAITING], seen.work("capped")[WAITING]) == (50 + 10, 1)
        for name in "cdefghij":
            await root.handle(job, name).dispatch(Reserve("60"))
        await settle(root)
        assert (seen.work()[WAITING], seen.work("capped")[WAITING]) == (100, 1)


async def test_two_instruments_on_one_meter_provider_both_report_and_another_gets_nothing():
    seen, unrelated, job = Observed(), Observed(), jobs()
    other = sa.State("other", int, initial=0, reducers={Paid: lambda n, _: n})
    second = sa.open_root("second", [other], sa.MemoryProvider(), instruments=[seen.instrument()])
    async with seen.open([job], sa.MemoryProvider()) as root, second as other_root:
        await settle(root)
        await settle(other_root)
        assert {path for _, _, path in seen.work()} == {"job", "other", None}
        assert unrelated.work() == {}


@pytest.mark.parametrize("traced", [False, True])
async def test_only_a_root_with_the_instrument_looks(traced, autojump_clock, monkeypatch):
    provider, reads = sa.MemoryProvider(), []
    instruments = [Observed().otel if traced else lambda event: None]
    async with sa.open_root("app", [jobs()], provider, instruments=instruments):
        await trio.sleep(1)
        read = sa.MemoryProvider.read
        monkeypatch.setattr(sa.MemoryProvider, "read", lambda *a: reads.append(1) or read(*a))
        await trio.sleep(30)
    assert len(reads) == 3 * traced
