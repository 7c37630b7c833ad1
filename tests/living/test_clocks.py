"""One machine's wrong clock stays with what that machine wrote."""

from datetime import timedelta

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Alarm, Source, account, after, alarms, fill, opened, ring
from tests.living.machines import HOUR, Clock, client

AHEAD = pytest.mark.parametrize("ahead", [5, 2 * HOUR])


async def commit_from(storage, ahead, partition="other"):
    async with Clock(ahead).opened(client(storage), account) as root:
        await root.handle(account, partition).set(7)


@AHEAD
async def test_a_value_is_fresh_for_as_long_as_declared(storage, mock_clock, ahead):
    source = Source()
    state = source.state(freshness=sa.Freshness(fresh_for=2))
    await commit_from(storage, ahead)
    async with opened(client(storage), state) as root, opened(client(storage), state) as peer:
        for loads in (1, 2):
            for reader in (root, peer):
                fresh = await reader.handle(state, "a").get(sa.Read.FRESH)
                assert (fresh.fresh_until, source.calls["a"]) == (after(root, 2), loads)
            mock_clock.jump(2.1)


@AHEAD
async def test_a_tightened_policy_counts_from_the_writers_clock(storage, mock_clock, ahead):
    await commit_from(storage, ahead)
    await commit_from(storage, 0, "a")
    strict = sa.State("account", int, partitioned=True, freshness=sa.Freshness(fresh_for=2))
    async with opened(client(storage), strict) as root:
        mock_clock.jump(2.1)
        assert (await root.handle(strict, "a").get()).status is sa.Status.STALE


async def test_a_clock_that_is_behind_loads_fresh_values_too(storage, mock_clock):
    source = Source()
    state = source.state(freshness=sa.Freshness(fresh_for=60))
    await commit_from(storage, 0)
    async with Clock(-2 * HOUR).opened(client(storage), state) as slow:
        assert (await slow.handle(state, "a").get(sa.Read.FRESH)).value == 1
        assert (await slow.handle(state, "a").update(lambda n: n + 1)).value == 2
    assert source.calls["a"] == 1


@AHEAD
@pytest.mark.parametrize("failed_in", ["this process", "another"])
async def test_a_fault_is_retried_after_its_backoff(storage, mock_clock, ahead, failed_in):
    source = Source()
    state, source.error = source.state(), OSError("down")
    await commit_from(storage, ahead)
    async with opened(client(storage), state) as root, opened(client(storage), state) as peer:
        await (peer if failed_in == "another" else root).handle(state, "a").get()
        source.error = None
        assert (await root.handle(state, "a").get()).status is sa.Status.FAULTED
        mock_clock.jump(1.1)
        assert (await root.handle(state, "a").get()).value == 1


async def test_a_fault_is_retried_once_its_own_clock_is_set_back(storage, mock_clock):
    source, clock = Source(), Clock(2 * HOUR)
    state, source.error = source.state(), OSError("down")
    async with clock.opened(client(storage), state) as root:
        await root.handle(state, "a").get()
        source.error, clock.ahead = None, 0
        mock_clock.jump(1.1)
        assert (await root.handle(state, "a").get()).value == 1


async def test_a_failing_timer_is_retried_once_its_clock_is_set_back(provider, autojump_clock):
    broken, clock = [True], Clock(2 * HOUR)
    state = alarms(lambda value: 1 / 0 if broken else Alarm(None, 1))
    async with clock.opened(provider, state) as root:
        await root.handle(state, "a").set(Alarm(after(root, -3 * HOUR)))
        await settle(root)
        await trio.sleep(0.1)
        broken.clear()
        clock.ahead = 0
        await trio.sleep(31)
        assert (await root.handle(state, "a").get()).value.rang == 1


@pytest.mark.parametrize("named", [False, True])
async def test_a_timer_still_fires_if_the_clock_is_set_back_as_it_is_found_due(
    provider, autojump_clock, named
):
    timer = sa.Timer(lambda value: value.at, ring)
    state = sa.State("alarm", Alarm, timer={"ring": timer} if named else timer)
    clock, faulty = Clock(0), FaultyProvider(provider)
    faulty.shared = False  # so that it does not poll
    async with clock.opened(faulty, state) as root:
        await root.handle(state).set(Alarm(after(root, 10)))
        await trio.sleep(9.9)
        faulty.delay("read", 1, times=None)
        await trio.sleep(1.6)  # it has caught up with the log, and reads the deadlines
        clock.ahead = -60
        faulty.heal()
        await trio.sleep(50)
        assert root.handle(state).cached.value.rang == 0
        await trio.sleep(20)
        assert root.handle(state).cached.value.rang == 1


@AHEAD
@pytest.mark.parametrize("asked", ["at once", "long after"])
async def test_as_of_a_time_is_exact_or_refused(storage, mock_clock, ahead, asked):
    async with opened(client(storage), account) as root:
        a, moments = root.handle(account, "a"), {}
        for value in (1, 2, 7, 3, 4):
            await (commit_from(storage, ahead, "a") if value == 7 else a.set(value))
            mock_clock.jump(0.25)
            moments[value] = root.now()
            mock_clock.jump(0.25)
        if asked == "long after":
            mock_clock.jump(3 * HOUR)
            await a.set(5)
            assert (await a.as_of(time=root.now())).value == 5
            assert (await a.as_of(time=after(root, -60))).value == 4
        assert (await a.as_of(time=moments[1])).value == 1
        for value in (7, 3, 4):
            with pytest.raises(sa.HistoryNotRetainedError, match="clocks disagreed"):
                await a.as_of(time=moments[value])
        assert [(await a.as_of(position=n)).value for n in range(1, 6)] == [1, 2, 7, 3, 4]
        assert (await root.handle(account, "b").as_of(time=moments[4])).revision == 0


async def test_as_of_a_time_does_not_miss_a_write_behind_a_peer_that_is_barely_ahead(
    storage, mock_clock
):
    async with opened(client(storage), account) as root:
        a = root.handle(account, "a")
        await a.set(1)
        mock_clock.jump(5)
        await commit_from(storage, 0.02, "a")
        mock_clock.jump(0.005)
        await a.set(3)  # it gets the peer's commit time, which is still to come
        moment = after(root, 0.005)
        mock_clock.jump(5)
        with pytest.raises(sa.HistoryNotRetainedError, match="clocks disagreed"):
            await a.as_of(time=moment)
        assert (await a.as_of(time=moment - timedelta(seconds=1))).value == 1
        assert (await a.as_of(time=moment + timedelta(seconds=1))).value == 3


@pytest.mark.parametrize("ahead", [0.5, 2 * HOUR])
async def test_a_write_counts_from_a_clock_that_is_set_back_on_its_way_to_storage(
    storage, mock_clock, ahead
):
    clock, provider = Clock(ahead), FaultyProvider(client(storage))
    async with clock.opened(provider, account) as root:
        a, pause = root.handle(account, "a"), provider.pause("write")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(a.set, 7)
            await pause.reached.wait()
            clock.ahead = 0
            pause.resume()
        with pytest.raises(sa.HistoryNotRetainedError, match="clocks disagreed"):
            await a.as_of(time=root.now())
    strict = sa.State("account", int, partitioned=True, freshness=sa.Freshness(fresh_for=2))
    async with opened(client(storage), strict) as root:
        assert (await root.handle(strict, "a").get()).fresh_until == after(root, 2)


@pytest.mark.parametrize("others", [0, 20], ids=["one clock ahead", "two clocks ahead"])
async def test_old_records_are_pruned_by_their_writers_clock(storage, mock_clock, others):
    state = sa.State("aged", int, retention=sa.Retention(seconds=60))
    await commit_from(storage, 2 * HOUR)
    async with Clock(HOUR).opened(client(storage), account) as less_ahead:
        await fill(less_ahead, others)
    async with opened(client(storage), state) as root:
        for value in range(6):
            await root.handle(state).set(value)
            mock_clock.jump(25)
        await root.prune()
        assert [s.value for s in await root.handle(state).history()] == [5, 4, 3]


async def test_a_clock_that_is_behind_makes_nobody_prune_early(storage, mock_clock):
    state = sa.State("aged", int, retention=sa.Retention(seconds=60))
    async with (
        opened(client(storage), state) as root,
        Clock(-2 * HOUR).opened(client(storage), state) as slow,
    ):
        for value, writer in enumerate((root, slow, slow, root, slow)):
            await writer.handle(state).set(value)
            mock_clock.jump(1)
        for pruner in (root, slow):
            await pruner.prune()
        assert len(await root.handle(state).history()) == 5


async def test_a_receipt_lasts_for_its_window_by_its_writers_clock(storage, mock_clock):
    await commit_from(storage, 2 * HOUR)
    async with opened(client(storage), account, idempotency_window=60) as root:
        replayed = []
        for _ in range(3):
            done = await root.handle(account, "a").update(lambda n: n + 1, idempotency_key="k")
            replayed.append(done.replayed)
            await root.prune()
            mock_clock.jump(40)
        assert replayed == [False, True, False]


@pytest.mark.parametrize(("ahead", "warnings"), [(0.5, 0), (5, 1), (2 * HOUR, 1)])
async def test_skew_is_logged_once_and_commit_times_never_fall(
    storage, mock_clock, caplog, ahead, warnings
):
    await commit_from(storage, ahead)
    async with opened(client(storage), account) as root:
        for value in range(3):
            done = await root.handle(account, "a").set(value)
            assert done.committed_at == root.now() + timedelta(seconds=ahead)
    assert [f"{ahead:.1f} s ahead" in r.message for r in caplog.records] == [True] * warnings
