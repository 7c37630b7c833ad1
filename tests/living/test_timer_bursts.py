"""Many more named deadlines at once than one page of the catch-up holds."""

from datetime import datetime

import pytest
import trio

import statesman_actors as sa
from statesman_actors._ledger import entries
from statesman_actors._model import writes
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import after, opened

MANY = 120


@pytest.fixture
def tries(monkeypatch):
    """Every try at firing. Pages are small, so that few partitions make a long catch-up."""
    fire, made = writes.fire, []
    monkeypatch.setattr(entries, "PAGE", 8)
    monkeypatch.setattr(writes, "fire", lambda *given: made.append(given) or fire(*given))
    return made


def alarms(*names):
    def timer(name):
        return sa.Timer(lambda dues: dues.get(name), lambda dues: {**dues, name: None})

    timers = {name: timer(name) for name in names}
    return sa.State("alarm", dict[str, datetime | None], partitioned=True, timer=timers)


async def arm(root, state, dues):
    for n in range(MANY):
        await root.handle(state, f"{n:03}").set(dues(n))
    await settle(root)


async def test_a_burst_tries_each_deadline_once(tries, autojump_clock):
    async with opened(sa.MemoryProvider(), state := alarms("a")) as root:
        due = after(root, 5)
        await arm(root, state, lambda _: {"a": due})
        await trio.sleep(10)
        assert (root.statistics().timers_fired, len(tries)) == (MANY, MANY)


async def test_an_added_timer_fires_all_that_have_passed_in_few_tries(tries, autojump_clock):
    provider = sa.MemoryProvider()
    async with opened(provider, state := alarms("a")) as root:
        await arm(root, state, lambda n: {"b": after(root, -1 - n * 37 % MANY)})
    async with opened(provider, alarms("a", "b")) as root:
        await trio.sleep(1)
        assert root.statistics().timers_fired == MANY
        assert len(tries) < 2 * MANY


async def test_a_long_catch_up_does_not_hold_up_a_deadline_before_those_fired(
    tries, autojump_clock
):
    provider = FaultyProvider(sa.MemoryProvider())
    async with opened(provider, state := alarms("a")) as root:
        later = after(root, 1000)
        await arm(root, state, lambda n: {"a": later if n else after(root, 0.01), "b": later})
    await trio.sleep(1)
    provider.delay("read", 0.1, times=None)
    async with opened(provider, state := alarms("a", "b")) as root:
        await root.handle(state, "000").wait_for(lambda seen: seen.value["a"] is None)
        early = root.handle(state, "early")
        await early.set({"a": after(root, -500)})
        with trio.fail_after(2):  # the list of "b" takes over five seconds
            await early.wait_for(lambda seen: seen.value["a"] is None)


@pytest.mark.parametrize(("failures", "shown"), [(1, False), (None, True)])
async def test_a_timer_is_a_problem_only_if_storage_fails_it_again(autojump_clock, failures, shown):
    provider = FaultyProvider(sa.MemoryProvider())
    async with opened(provider, state := alarms("a")) as root:
        await root.handle(state, "x").set({"a": after(root, 5)})
        await trio.sleep(4)
        provider.fail("write", times=failures)
        await trio.sleep(10 if shown else 1.1)
        assert root.statistics().timers_fired == 0
        assert ("timer" in [problem.kind for problem in (await root.health()).problems]) == shown
        provider.heal()
        await trio.sleep(40)
        assert root.statistics().timers_fired == 1
