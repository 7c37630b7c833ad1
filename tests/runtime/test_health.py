"""root.health()."""

import trio

import statesman_actors as sa
from statesman_actors._ledger import lags
from statesman_actors.testing import FaultyProvider
from tests.ledger.shop import open_shop, price, stock


async def test_lag_failing_loads_and_silent_storage_are_reported(provider, autojump_clock):
    await stock(provider)
    faulty = FaultyProvider(provider)
    async with open_shop(faulty) as root:
        assert (await root.health()).ok
        bad, since = root.handle(price, "bad again"), root.now()
        await bad.refresh()
        autojump_clock.jump(10)
        await bad.refresh()
        health = await root.health()
        assert [(f.path, f.since) for f in health.failing_loads] == [("shop/price", since)]
        assert [(c.name, c.lag, c.seconds) for c in health.consumers] == [("mailer", 19, 10)]
        await bad.set(1.0)
        assert (await root.health()).ok
        faulty.delay("read", 60, times=None)
        assert "no answer" in (await root.health()).storage_error


async def test_a_long_search_for_a_lag_is_no_outage_and_the_next_call_goes_on(
    autojump_clock, monkeypatch
):
    monkeypatch.setattr(lags, "STEP", 2)
    rare, busy = sa.State("rare", int), sa.State("busy", int)
    faulty = FaultyProvider(sa.MemoryProvider())
    async with sa.open_root("r", [rare, busy], faulty) as root:
        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "stopped", lambda change: None, rare)
            nursery.cancel_scope.cancel()
        for number in range(60):
            await root.handle(busy).set(number)
        await root.handle(rare).set(1)
        faulty.delay("read", 0.25, times=None)
        reports = [await root.health() for _ in range(4)]
        faulty.heal()
    assert all(report.ok for report in reports)
    found = [report.consumers[0].lag for report in reports]
    assert 61 > found[0] > found[1] > found[2] > found[3] == 1


async def test_a_displaced_writer_is_unhealthy_and_a_follower_is_not(shared):
    async with (
        open_shop(shared.provider(single_writer=True)) as old,
        open_shop(shared.provider(single_writer=True)) as new,
        open_shop(shared.provider(read_only=True)) as follower,
    ):
        assert [(await root.health()).ok for root in (old, new, follower)] == [False, True, True]
