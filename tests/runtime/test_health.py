"""root.health()."""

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


async def test_a_displaced_writer_is_unhealthy_and_a_follower_is_not(shared):
    async with (
        open_shop(shared.provider(single_writer=True)) as old,
        open_shop(shared.provider(single_writer=True)) as new,
        open_shop(shared.provider(read_only=True)) as follower,
    ):
        assert [(await root.health()).ok for root in (old, new, follower)] == [False, True, True]
