import time
from datetime import datetime, timedelta

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Alarm, after, alarm, alarms, background, opened, ring


async def rang(root, name="a", state=alarm):
    return (await root.handle(state, name).get()).value.rang


async def test_a_timer_fires_once_at_its_deadline_on_an_inactive_partition(
    provider, autojump_clock
):
    async with opened(provider, alarm, idle_timeout=1) as root:
        deadline = after(root, 5)
        await root.handle(alarm, "a").set(Alarm(deadline))
        await trio.sleep(4.9)
        assert (root.statistics().active_partitions, root.statistics().timers_fired) == (0, 0)
        await trio.sleep(5)
        fired, _ = await root.handle(alarm, "a").history()
        assert (fired.value.rang, fired.operation) == (1, sa.Operation.UPDATED)
        assert timedelta(0) <= fired.committed_at - deadline < timedelta(milliseconds=1)
        assert root.statistics().timers_fired == 1


async def test_ten_thousand_timers_each_fire_once_half_of_them_after_a_restart(storage, mock_clock):
    names = [f"p{n:05}" for n in range(10_000)]
    async with opened(storage.provider(), alarm, max_active=100) as root:
        deadlines = after(root, 100), after(root, 200)
        await root.dispatch_many(alarm, [(p, Alarm(deadlines[n % 2])) for n, p in enumerate(names)])
        mock_clock.jump(100)
        await settle(root)
        assert root.statistics().timers_fired == 5000
    mock_clock.jump(100)
    async with opened(storage.provider(), alarm, max_active=100) as root:
        await wait_all_tasks_blocked()
        found = await root.get_many(alarm, names)
        assert {(s.value.rang, s.revision) for s in found.values()} == {(1, 2)}


@pytest.mark.parametrize("how", ["move", "withdraw", "clear", "erase", "revert"])
async def test_a_moved_or_withdrawn_deadline_does_not_fire(provider, autojump_clock, how):
    async with opened(provider, alarm) as root:
        a = root.handle(alarm, "a")
        await a.set(Alarm(after(root, 2)))
        await {
            "move": lambda: a.set(Alarm(after(root, 5))),
            "withdraw": lambda: a.set(Alarm()),
            "clear": a.clear,
            "erase": a.erase,
            "revert": lambda: root.revert(alarm, to=0),
        }[how]()
        await trio.sleep(4)
        assert (await a.get()).revision == 2
        await trio.sleep(2)
        assert await rang(root) == (how == "move")


@pytest.mark.parametrize("how", ["earlier", "transact", "revert", "invalidate", "past"])
async def test_a_deadline_fires_however_it_was_stored(provider, autojump_clock, how):
    async with opened(provider, alarm) as root:
        a, soon = root.handle(alarm, "a"), Alarm(after(root, -5 if how == "past" else 2))
        await a.set(Alarm(after(root, 1000)))
        await trio.sleep(1)
        if how == "transact":
            await root.transact([a], lambda tx: tx.set(a, soon))
        else:
            position = (await a.set(soon)).position
        if how == "revert":
            await a.set(Alarm())
            await root.revert(alarm, to=position)
        if how == "invalidate":
            await root.invalidate(alarm)
        await trio.sleep(1.1)
        assert await rang(root) == 1


async def test_a_served_deadline_stays_served_through_later_writes(provider, autojump_clock):
    async with opened(provider, alarm) as root:
        a = root.handle(alarm, "a")
        await a.set(Alarm(root.now()))
        await settle(root)
        await a.update(lambda value: Alarm(value.at, value.rang + 10))
        await root.invalidate(alarm)
        await settle(root)
        assert await rang(root) == 11


async def test_firing_may_set_the_next_deadline(provider, autojump_clock):
    ticker = alarms(lambda value: Alarm(value.at + timedelta(seconds=1), value.rang + 1))
    async with opened(provider, ticker) as root:
        await root.handle(ticker, "a").set(Alarm(after(root, -2)))
        await trio.sleep(3.5)
        assert await rang(root, state=ticker) == 6


async def test_firing_that_changes_nothing_still_happens_once(provider, autojump_clock):
    calls = []
    quiet = alarms(lambda value: calls.append(1) or value, skip_unchanged=True)
    async with opened(provider, quiet) as root:
        await root.handle(quiet, "a").set(Alarm(root.now()))
        await trio.sleep(3)
        await settle(root)
        assert calls == [1]


@pytest.mark.parametrize("error", [ValueError, trio.ClosedResourceError])
async def test_a_failing_timer_is_logged_backs_off_and_holds_up_no_other(
    provider, autojump_clock, caplog, error
):
    attempts = []

    def fire(value):
        if value.rang < 0 and len(attempts) < 4:
            attempts.append(trio.current_time())
            if len(attempts) < 4:
                raise error("jammed")
        return ring(value)

    state = alarms(fire)
    async with opened(provider, state) as root:
        await root.handle(state, "bad").set(Alarm(after(root, 1), -100))
        await root.handle(state, "good").set(Alarm(after(root, 1.5)))
        await trio.sleep(1.6)
        assert (await rang(root, "good", state), await rang(root, "bad", state)) == (1, -100)
        await trio.sleep(8)
        assert await rang(root, "bad", state) == -99
    for n in range(3):
        assert 0.75 * 2**n <= attempts[n + 1] - attempts[n] <= 2**n + 0.001
    first, rest = caplog.messages
    assert all("'bad'" in text and "jammed" in text for text in (first, rest))
    assert rest.endswith("since the last report: 2)")


@pytest.mark.parametrize("call", ["read", "write"])
async def test_a_timer_outlasts_an_outage(provider, autojump_clock, call):
    faulty = FaultyProvider(provider)
    async with opened(faulty, alarm) as root:
        await root.handle(alarm, "a").set(Alarm(after(root, 1)))
        faulty.fail(call, times=None)
        await trio.sleep(3)
        faulty.heal()
        await trio.sleep(6)
        assert await rang(root) == 1


async def test_a_deadline_whose_commit_went_unanswered_fires(provider, autojump_clock):
    faulty = FaultyProvider(provider)
    async with opened(faulty, alarm) as root:
        faulty.lose_answer()
        faulty.fail("write", times=None)
        with pytest.raises(sa.CommitUnknownError):
            await root.handle(alarm, "a").set(Alarm(after(root, 12)))
        faulty.heal()
        await trio.sleep(3)
        assert await rang(root) == 1


async def test_cancelling_settle_loses_no_deadline(provider, autojump_clock):
    faulty = FaultyProvider(provider)
    async with opened(faulty, alarm) as root:
        await root.handle(alarm, "a").set(Alarm(after(root, 2)))
        await wait_all_tasks_blocked()
        async with background() as nursery:
            pause = faulty.pause("read", skip=1)
            nursery.start_soon(settle, root)
            await pause.reached.wait()
        await trio.sleep(3)
        assert await rang(root) == 1


async def test_a_deadline_without_a_time_zone_is_refused(provider):
    async with opened(provider, alarm) as root:
        with pytest.raises((ValueError, sa.InvalidValueError), match="zone"):
            await root.handle(alarm, "a").set(Alarm(datetime(2030, 1, 1)))
        assert await root.partitions(alarm) == []


async def test_a_writer_fires_what_another_left_behind_and_a_follower_does_not(
    shared, autojump_clock
):
    async with opened(shared.provider(), alarm) as root:
        await root.handle(alarm, "early").set(Alarm(after(root, 1)))
    async with opened(shared.provider(read_only=True), alarm) as follower:
        await trio.sleep(2)
        await settle(follower)
        assert await rang(follower, "early") == 0
        async with opened(shared.provider(), alarm):
            async with opened(shared.provider(), alarm) as leaver:
                await leaver.handle(alarm, "late").set(Alarm(after(leaver, 2)))
            await trio.sleep(2.1)
        assert (await rang(follower, "early"), await rang(follower, "late")) == (1, 1)


async def test_timers_of_several_states_fire_with_or_without_partitions(provider, autojump_clock):
    single = sa.State("single", Alarm, timer=alarm.timer)
    async with opened(provider, alarm, single) as root:
        await root.handle(alarm, "a").set(Alarm(after(root, 2)))
        await root.handle(single).set(Alarm(after(root, 1)))
        await trio.sleep(1.1)
        assert (await rang(root, None, single), await rang(root)) == (1, 0)
        await trio.sleep(1)
        assert (await rang(root, None, single), await rang(root)) == (1, 1)


async def test_a_timer_fires_soon_after_the_wall_clock_jumps_past_it(monkeypatch):
    async with opened(sa.MemoryProvider(), alarm) as root:
        a = root.handle(alarm, "a")
        await a.set(Alarm(after(root, 3600)))
        await wait_all_tasks_blocked()
        monkeypatch.setattr(
            "statesman_actors._ledger.session.time_ns", lambda: time.time_ns() + 3600 * 10**9
        )
        with trio.fail_after(15):
            await a.wait_for(lambda snapshot: snapshot.value.rang == 1)


@pytest.mark.parametrize("skip_unchanged", [False, True])
async def test_writing_a_value_again_arms_a_timer_that_was_added_later(storage, skip_unchanged):
    untimed = sa.State("alarm", Alarm, partitioned=True)
    async with opened(storage.provider(), untimed) as root:
        await root.handle(untimed, "a").set(Alarm(root.now()))
    timed = alarms(skip_unchanged=skip_unchanged)
    async with opened(storage.provider(), timed) as root:
        await root.handle(timed, "a").update(lambda value: value)
        await settle(root)
        assert await rang(root, state=timed) == 1
