import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.domain import Alarm, account, after, alarm, alarms, background, opened


async def test_settle_follows_a_chain_of_timers_consumers_and_loads(provider, autojump_clock):
    async def load(context):
        await trio.sleep(0.1)
        return 7

    loaded = sa.State("loaded", int, loader=load, refresh=sa.Refresh(on_signals=["rang"]))
    async with opened(provider, alarm, loaded, account) as root, background() as nursery:

        async def on_alarm(change):
            await trio.sleep(0.1)
            if change.current.value.rang:
                await root.signal("rang", "now")

        async def on_load(change):
            if change.current.has_value:
                await root.handle(account, "a").set(change.current.value)

        nursery.start_soon(root.consume, "alarms", on_alarm, alarm)
        nursery.start_soon(root.consume, "loads", on_load, loaded)
        await root.handle(alarm, "a").set(Alarm(root.now()))
        await settle(root)
        assert root.handle(account, "a").cached.value == 7


async def test_settle_waits_for_no_later_deadline_and_no_retry(provider, mock_clock):
    broken, attempts = alarms(lambda value: 1 / 0), []
    async with opened(provider, broken) as root, background() as nursery:
        await root.handle(broken, "now").set(Alarm(root.now()))
        await root.handle(broken, "later").set(Alarm(after(root, 10)))
        nursery.start_soon(root.consume, "broken", lambda change: attempts.append(1) / 0)
        await settle(root)
        assert attempts == [1]


async def test_settle_takes_in_the_commits_of_another_writer(shared, mock_clock):
    seen = []
    async with opened(shared.provider(), account) as root, background() as nursery:
        await nursery.start(root.consume, "all", seen.append)
        await settle(root)
        async with opened(shared.provider(), account) as far:
            await far.handle(account, "a").set(1)
        await settle(root)
        assert [change.current.value for change in seen] == [1]


async def test_settle_refuses_a_closed_root(provider):
    async with opened(provider, account) as root:
        await settle(root)
    with pytest.raises(trio.ClosedResourceError):
        await settle(root)
