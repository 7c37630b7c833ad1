"""What a loader is given, how long it may take, and what it may ask for."""

from datetime import timedelta

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.runtime.sources import TICK, Source, begin, opened, seen, stored


async def test_a_loader_is_given_partition_previous_deps_and_root(provider, autojump_clock):
    source, deps = Source(), object()
    state = source.state(partitioned=True, freshness=sa.Freshness(fresh_for=1))
    async with opened(state, provider, "EUR", deps=deps) as (root, handle):
        await handle.get()
        await trio.sleep(2)
        await handle.get()
    first, second = source.contexts
    assert (first.partition, first.deps, first.root) == ("EUR", deps, root)
    assert (seen(first.previous), seen(second.previous)) == (("ABSENT", None), ("STALE", "load 1"))


async def test_not_found_is_a_value_that_is_kept(provider):
    async def load(context):
        context.deps.append(context.partition)

    loads = []
    async with opened(sa.State("user", str | None, loader=load), provider, deps=loads) as (_, user):
        for _ in range(2):
            assert (await user.get(sa.Read.FRESH)).value is None
    assert loads == [""]


@pytest.mark.parametrize("lifetime", [2, timedelta(seconds=100)], ids=["shorter", "longer"])
async def test_loaded_sets_the_lifetime_of_one_value(storage, autojump_clock, lifetime):
    results = ["plain", sa.Loaded("token", fresh_for=lifetime)]
    seconds = 2 if lifetime == 2 else 100

    async def load(context):
        return results.pop()

    state = sa.State("token", str, loader=load, freshness=sa.Freshness(fresh_for=10))
    async with opened(state, storage.provider()) as (root, handle):
        until = root.now() + timedelta(seconds=seconds)
        assert (await handle.get()).fresh_until == until
        assert (await handle.update(str.upper)).fresh_until == until
    async with opened(state, storage.provider()) as (root, handle):
        await trio.sleep(seconds)
        assert seen(await handle.get()) == ("READY", "TOKEN")
        await trio.sleep(TICK)
        assert (await handle.get()).fresh_until == root.now() + timedelta(seconds=10)


async def test_waiters_observe_a_load_that_is_fresh_for_no_time(provider):
    state = Source().state(freshness=sa.Freshness(fresh_for=0))
    async with opened(state, provider) as (_, handle):
        assert seen(await handle.get(sa.Read.FRESH)) == ("READY", "load 1")
        assert seen(await handle.get(sa.Read.FRESH)) == ("READY", "load 2")


@pytest.mark.parametrize("after", [False, True], ids=["before the commit", "after it"])
async def test_waiters_observe_at_the_commit_however_slow_storage_is(
    provider, nursery, autojump_clock, after
):
    faulty, state = FaultyProvider(provider), Source().state(freshness=sa.Freshness(fresh_for=0))
    async with opened(state, faulty) as (_, handle):
        commit = faulty.pause("write", after=after)
        reader = await begin(nursery, handle.get, sa.Read.FRESH)
        await trio.sleep(5)
        commit.resume()
        await trio.testing.wait_all_tasks_blocked()
        assert seen(reader.result) == ("READY", "load 1")


async def test_the_timeout_ends_a_hung_loader_as_a_fault(provider, nursery, autojump_clock):
    source = Source()
    source.holding = True
    state = source.state(partitioned=True, refresh=sa.Refresh(timeout=5))
    async with opened(state, provider, "hung") as (root, handle):
        started = trio.current_time()
        strict = await begin(nursery, handle.get, sa.Read.FRESH)
        source.holding = False
        assert (await root.handle(state, "other").get()).status is sa.Status.READY
        fault = await handle.get()
        assert (trio.current_time() - started, source.running) == (5, 0)
        assert (fault.status, fault.error.type) == (sa.Status.FAULTED, "TooSlowError")
        assert (await handle.refresh()).status is sa.Status.READY
        assert isinstance(strict.error.__cause__, trio.TooSlowError)


async def test_a_loader_outlives_the_idle_timeout(provider, autojump_clock):
    async def load(context):
        await trio.sleep(20)
        return 1

    async with opened(sa.State("slow", int, loader=load), provider, idle_timeout=1) as (_, handle):
        with trio.move_on_after(0.5):
            await handle.get()
        await trio.sleep(25)
        assert await stored(handle) == [("REFRESHED", 1)]


def following(links, ask=lambda handle: handle.get(sa.Read.FRESH), **refresh):
    """Each partition's loader asks for the partitions that it links to, and counts them."""

    async def load(context):
        await trio.sleep(1)
        onward = [context.root.handle(state, name) for name in links.get(context.partition, "")]
        return 1 + sum([(await ask(handle)).value for handle in onward])

    state = sa.State("node", int, partitioned=True, loader=load, refresh=sa.Refresh(**refresh))
    return state


def root_cause(error):
    return error if error.__cause__ is None else root_cause(error.__cause__)


@pytest.mark.parametrize(
    "ask",
    [
        lambda handle: handle.get(),
        lambda handle: handle.get(sa.Read.FRESH),
        lambda handle: handle.refresh(),
        lambda handle: handle.refresh(expected_revision=0),
        lambda handle: handle.update(abs),
    ],
    ids=["current", "fresh", "refresh", "expecting", "update"],
)
@pytest.mark.parametrize("ring", ["a", "ab", "abc"])
async def test_a_cycle_fails_at_once_and_names_its_chain(provider, autojump_clock, ask, ring):
    state = following(dict(zip(ring, ring[1:] + "a", strict=True)), ask)
    async with opened(state, provider, "a") as (_, handle):
        started = trio.current_time()
        with pytest.raises(sa.StateUnavailableError) as caught:
            await handle.get(sa.Read.FRESH)
        assert trio.current_time() - started == len(ring)
    cycle = root_cause(caught.value)
    assert isinstance(cycle, sa.LoaderCycleError)
    assert " -> ".join(f"app:node[{name!r}]" for name in ring[-1] + ring) in str(cycle)


async def test_a_cycle_entered_from_both_ends_fails_at_once(provider, nursery, autojump_clock):
    state = following({"a": "b", "b": "a"})
    async with sa.open_root("app", [state], provider) as root:
        calls = [await begin(nursery, root.handle(state, n).get, sa.Read.FRESH) for n in "ab"]
        await trio.sleep(1.5)
        assert [type(root_cause(call.error)) for call in calls] == [sa.LoaderCycleError] * 2


async def test_a_cycle_through_a_loaders_child_task_is_found(provider, autojump_clock):
    async def load(context):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(context.root.handle(state).get)

    state = sa.State("value", None, loader=load)
    async with opened(state, provider) as (_, handle):
        with pytest.raises(sa.StateUnavailableError) as caught:
            await handle.get(sa.Read.FRESH)
    assert isinstance(caught.value.__cause__.exceptions[0], sa.LoaderCycleError)


async def test_a_diamond_is_no_cycle(provider, nursery, autojump_clock):
    state = following({"a": "bc", "b": "d", "c": "d"})
    async with sa.open_root("app", [state], provider) as root:
        calls = [await begin(nursery, root.handle(state, name).get) for name in "abc"]
        await trio.sleep(5)
        assert [call.result.value for call in calls] == [5, 2, 2]
        assert root.statistics().loads == 4


async def test_a_loader_may_read_itself_where_that_does_not_wait(provider, autojump_clock):
    async def load(context):
        handle = context.root.handle(state)
        return (await handle.get(sa.Read.CACHED)).value + (await handle.get()).value

    freshness = sa.Freshness(fresh_for=1, stale_while_revalidate=10)
    state = sa.State("value", int, loader=load, freshness=freshness)
    async with opened(state, provider) as (_, handle):
        await handle.set(1)
        await trio.sleep(2)
        assert (await handle.get(sa.Read.FRESH)).value == 2


async def test_max_concurrent_bounds_loads_and_queueing_is_not_timed(provider, autojump_clock):
    state = following({}, max_concurrent=3, timeout=2)
    async with sa.open_root("app", [state], provider) as root:
        started = trio.current_time()
        found = await root.get_many(state, map(str, range(30)), sa.Read.FRESH)
        assert (len(found), trio.current_time() - started) == (30, 10)


async def test_failed_hung_and_overtaken_loads_give_their_place_back(
    provider, nursery, autojump_clock
):
    source = Source()
    state = source.state(partitioned=True, refresh=sa.Refresh(max_concurrent=1, timeout=5))
    async with sa.open_root("app", [state], provider) as root:
        source.holding, source.error = True, OSError("down")
        names = "failed", "overtaken", "needless", "hung", "last"
        calls = [await begin(nursery, root.handle(state, name).get) for name in names]
        await source.finish()
        await root.handle(state, "overtaken").set("written")
        await root.handle(state, "needless").set("written")
        await source.finish()
        source.holding, source.error = False, None
        await trio.sleep(6)
    assert [seen(call.result)[1] for call in calls] == [None, "written", "written", None, "load 4"]
    assert source.most_running == 1


async def test_loads_that_a_loader_asks_for_bypass_max_concurrent(provider, autojump_clock):
    state = following({"a": "b", "b": "c"}, max_concurrent=1)
    async with opened(state, provider, "a") as (_, handle):
        assert (await handle.get(sa.Read.FRESH)).value == 3


async def test_a_loader_may_change_a_value_whose_refresh_is_queued_behind_it(
    provider, nursery, autojump_clock
):
    state = following({"a": "b"}, lambda handle: handle.update(lambda n: n * 10), max_concurrent=1)
    async with sa.open_root("app", [state], provider) as root:
        await root.handle(state, "b").set(5)
        a, b = [await begin(nursery, root.handle(state, name).refresh) for name in "ab"]
        await trio.sleep(2.5)
        assert (a.result.value, b.result.value) == (11, 1)


async def test_a_queued_load_moves_up_once_a_loader_asks_for_it(provider, nursery, autojump_clock):
    state = following({"a": "c"}, max_concurrent=1)
    async with sa.open_root("app", [state], provider) as root:
        a, b, c = [await begin(nursery, root.handle(state, name).get) for name in "abc"]
        await trio.sleep(2.5)
        assert (a.result.value, b.done, c.result.value) == (2, False, 1)
        started = trio.current_time()
        await root.get_many(state, ["d", "e"])
        assert trio.current_time() - started == 2.5, "the limit is still one"
