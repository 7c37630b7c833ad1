"""Group invalidation, signals, and periodic and warm refresh."""

from itertools import pairwise

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Source, account, fill, note, opened


async def invalidated(root, state, names):
    found = await root.capture(*(root.handle(state, name) for name in names))
    return [s.partition for s in found if s.status is sa.Status.INVALIDATED]


@pytest.mark.parametrize("prefix", ["", "a", "a/", "A", "a%", "a_", "é", "\U0010ffff", "none"])
async def test_group_invalidation_takes_exactly_the_matching_partitions(provider, prefix):
    names = ["a", "a/1", "a/2", "a0", "A/1", "a%", "a_", "b", "é1", "\U0010ffff", "\U0010ffffz"]
    async with opened(provider, account, note, max_active=2) as root:
        for name in names:
            await root.handle(account, name).set(1)
        held = root.handle(account, "a/1")
        await held.get()
        await root.handle(note, "a").set("other state")
        await root.invalidate(account, prefix)
        assert (held.cached.status == "invalidated") == "a/1".startswith(prefix)
        assert await invalidated(root, account, names) == [n for n in names if n.startswith(prefix)]
        assert await invalidated(root, note, "a") == []


async def test_group_invalidation_keeps_values_and_revives_none(provider):
    single = sa.State("single", int)
    async with opened(provider, account, single) as root:
        await root.handle(single).set(3)
        await root.handle(account, "gone").set(1)
        await root.handle(account, "gone").clear()
        for state in (single, single, account):
            await root.invalidate(state)
        kept, gone = await root.capture(root.handle(single), root.handle(account, "gone"))
        assert (kept.status, kept.value, kept.revision) == ("invalidated", 3, 2)
        assert (gone.status, gone.value) == ("cleared", 0)


@pytest.mark.parametrize("first", [True, False])
async def test_group_invalidation_beats_matching_loads_in_flight(provider, mock_clock, first):
    source = Source(1)
    loaded = source.state()
    async with opened(provider, loaded) as root:
        hit, spared = root.handle(loaded, "a/1"), root.handle(loaded, "b/1")
        if not first:
            await hit.invalidate()
        source.block()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(hit.get, sa.Read.FRESH)
            nursery.start_soon(spared.get, sa.Read.FRESH)
            await wait_all_tasks_blocked()
            source.value = 2
            await root.invalidate(loaded, "a/")
            for n in range(0 if first else 3):
                await root.invalidate(loaded, f"c/{n}")
            source.unblock()
        assert [s.value for s in await hit.history() if s.has_value] == [2]
        assert (spared.cached.value, source.calls) == (1, {"a/1": 2, "b/1": 1})


async def test_group_invalidation_that_has_begun_finishes_though_cancelled(provider):
    faulty = FaultyProvider(provider)
    async with opened(faulty, account) as root:
        await fill(root, 1200)
        with trio.move_on_after(0):
            await root.invalidate(account)
        assert (await root.capture()).position == 1200
        async with trio.open_nursery() as nursery:
            pause = faulty.pause("write", skip=1)
            nursery.start_soon(root.invalidate, account)
            await pause.reached.wait()
            nursery.cancel_scope.cancel()
            pause.resume()
        assert (
            len(await invalidated(root, account, await root.partitions(account, limit=2000)))
            == 1200
        )


async def test_a_signal_invalidates_its_states_and_reloads_active_partitions(
    provider, autojump_clock
):
    source = Source(1)
    listening = source.state(refresh=sa.Refresh(on_signals=["deploy"]))
    deaf = source.state("deaf", refresh=sa.Refresh(on_signals=["other"]))
    async with opened(provider, listening, deaf, idle_timeout=5) as root:
        idle, active = root.handle(listening, "idle"), root.handle(listening, "active")
        await idle.get()
        await trio.sleep(6)
        await active.get(), await root.handle(deaf, "d").get()
        source.value = 2
        await root.signal("deploy")
        await settle(root)
        assert (idle.cached.status, active.cached.status) == ("invalidated", "ready")
        assert (active.cached.value, source.calls) == (2, {"idle": 1, "active": 2, "d": 1})


async def test_a_signal_that_names_a_partition_reloads_it_and_spares_the_rest(provider):
    source = Source(1)
    listening = source.state(refresh=sa.Refresh(on_signals=["deploy"]))
    single = source.state("single", partitioned=False, refresh=listening.refresh)
    async with opened(provider, listening, single) as root:
        await root.handle(listening, "other").get()
        await root.signal("deploy", "named")
        await settle(root)
        assert source.calls == {"other": 1, "named": 1, "": 1}
        assert await invalidated(root, listening, ["other", "named"]) == []
        with pytest.raises(ValueError, match="'deplyo'"):
            await root.signal("deplyo")


@pytest.mark.parametrize("partition", [None, "x"])
async def test_a_signal_replaces_a_load_in_flight_that_nobody_waits_for(provider, partition):
    source = Source(1)
    listening = source.state(refresh=sa.Refresh(on_signals=["deploy"]))
    async with opened(provider, listening) as root:
        x = root.handle(listening, "x")
        source.block()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(x.get)
            await source.entered.wait()
            nursery.cancel_scope.cancel()
        source.value = 2
        await root.signal("deploy", partition)
        source.unblock()
        await settle(root)
        assert [s.value for s in await x.history() if s.has_value] == [2]


async def test_every_refreshes_with_jitter_while_a_partition_is_active(provider, autojump_clock):
    source = Source()
    loaded = source.state(refresh=sa.Refresh(every=10))
    async with opened(provider, loaded, idle_timeout=55) as root:
        x = root.handle(loaded, "x")
        await x.get()
        await trio.sleep(200)
        assert root.statistics().active_partitions == 0
        times = [snapshot.committed_at for snapshot in await x.history()]
    gaps = [(later - earlier).total_seconds() for later, earlier in pairwise(times)]
    assert len(gaps) in (5, 6)
    assert all(9 <= gap <= 10.001 for gap in gaps)
    assert len(set(gaps)) > 1


async def test_every_goes_on_after_a_fault(provider, autojump_clock):
    source = Source()
    loaded = source.state(refresh=sa.Refresh(every=10, warm=["x"]))
    async with opened(provider, loaded, idle_timeout=1) as root:
        x, source.error = root.handle(loaded, "x"), OSError("down")
        await trio.sleep(35)
        assert (x.cached.status, x.cached.revision) == ("faulted", 2)
        source.error, source.value = None, 2
        await trio.sleep(10)
        assert (x.cached.status, x.cached.value) == ("ready", 2)


async def test_warm_partitions_are_loaded_before_the_root_opens_and_stay_active(
    storage, autojump_clock
):
    source = Source()
    loaded = source.state(refresh=sa.Refresh(warm=["a", "b"]))
    single = source.state("single", partitioned=False, refresh=sa.Refresh(warm=[None]))
    for _ in range(2):
        async with opened(storage.provider(), loaded, single, max_active=1) as root:
            assert root.handle(loaded, "b").cached.value == root.handle(single).cached.value == 1
            await root.handle(loaded, "cold").get()
            await trio.sleep(100)
            assert root.statistics().active_partitions == 3
    assert source.calls == {"a": 1, "b": 1, "": 1, "cold": 1}


async def test_a_warm_load_that_fails_does_not_stop_the_root_from_opening(provider):
    source = Source()
    source.error, loaded = OSError("down"), source.state(refresh=sa.Refresh(warm=["a"]))
    async with opened(provider, loaded) as root:
        assert root.handle(loaded, "a").cached.status is sa.Status.FAULTED
