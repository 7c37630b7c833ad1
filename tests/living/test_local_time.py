"""A datetime with a named zone behaves the same after it has been stored."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.domain import opened

BERLIN = ZoneInfo("Europe/Berlin")
STEP = timedelta(days=91)


async def test_a_timer_at_nine_in_berlin_stays_at_nine_when_the_clocks_change(mock_clock):
    state = sa.State("report", datetime, timer=sa.Timer(lambda at: at, lambda at: at + STEP))
    provider = sa.MemoryProvider()
    mock_clock.autojump_threshold = 0
    async with opened(provider, state) as root:
        tomorrow = root.now().astimezone(BERLIN) + timedelta(days=1)
        await root.handle(state).set(tomorrow.replace(hour=9, minute=0, second=0, microsecond=0))
        for _ in range(4):
            due = (await root.handle(state).get()).value
            mock_clock.jump((due - root.now()).total_seconds())
            await trio.sleep(61)
            await settle(root)
        fired = [snapshot.committed_at for snapshot in await root.handle(state).history(4)]
    assert [moment.astimezone(BERLIN).hour for moment in fired] == [9] * 4
    assert {moment.astimezone(UTC).hour for moment in fired} == {7, 8}


async def test_skip_unchanged_tells_the_two_half_past_twos_of_one_night_apart():
    state = sa.State("at", datetime, skip_unchanged=True)
    first = datetime(2030, 10, 27, 2, 30, tzinfo=BERLIN)
    async with opened(sa.MemoryProvider(), state) as root:
        moments = [first, first, first.replace(fold=1)]
        assert [(await root.handle(state).set(at)).revision for at in moments] == [1, 1, 2]
