"""A load that began before a write or an invalidation is never stored over it."""

import contextlib

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.runtime.sources import Source, begin, opened, seen, stored

FRESHNESS = sa.Freshness(fresh_for=10, stale_while_revalidate=10)
WRITES = {
    "set": lambda handle: handle.set("written"),
    "clear": lambda handle: handle.clear(),
    "invalidate": lambda handle: handle.invalidate(),
}
AGES = {"first": None, "foreground": 21, "background": 11}


@pytest.fixture
def source():
    source = Source()
    source.holding = True
    return source


async def overtake(handle, writer, source, write, load, ending):
    """Write during a load, then check the log and what the reader was given."""
    if AGES[load] is not None:
        await handle.set("old")
        await trio.sleep(AGES[load])
    async with trio.open_nursery() as nursery:
        reader = await begin(nursery, handle.get)
        assert (source.running, reader.done) == (1, load == "background")
        written = await WRITES[write](writer)
        source.error = OSError("down") if ending == "fails" else None
        await source.finish()
        assert await handle.history(1) == [written]
        source.error = None
        if load == "background":
            assert seen(reader.result) == ("STALE", "old")
            reader = await begin(nursery, handle.get)
        if write == "set":
            assert (reader.result, source.loads) == (written, 1)
        else:
            await source.finish()
            assert seen(reader.result) == ("READY", "load 2")
            assert await handle.history(2) == [reader.result, written]
    assert source.most_running == 1


EVERY_CASE = pytest.mark.parametrize(
    ("write", "load", "ending"),
    [(write, load, "succeeds") for write in WRITES for load in AGES]
    + [(write, "foreground", "fails") for write in WRITES],
)


@EVERY_CASE
async def test_a_local_write_overtakes_a_load(
    provider, source, autojump_clock, write, load, ending
):
    async with opened(source.state(freshness=FRESHNESS), provider) as (_, handle):
        await overtake(handle, handle, source, write, load, ending)


@EVERY_CASE
async def test_another_providers_write_overtakes_a_load(
    shared, source, autojump_clock, write, load, ending
):
    state = source.state(freshness=FRESHNESS)
    async with (
        opened(state, shared.provider()) as (_, handle),
        opened(state, shared.provider()) as (_, other),
    ):
        await overtake(handle, other, source, write, load, ending)


@pytest.mark.parametrize("write", WRITES)
async def test_a_write_overtakes_a_load_that_is_already_on_its_way_to_storage(
    shared, source, nursery, autojump_clock, write
):
    faulty, state = FaultyProvider(shared.provider()), source.state()
    async with opened(state, faulty) as (_, handle), opened(state, shared.provider()) as (_, other):
        reader = await begin(nursery, handle.get)
        commit = faulty.pause("write")
        await source.finish()
        await commit.reached.wait()
        await WRITES[write](other)
        source.holding = False
        commit.resume()
        await wait_all_tasks_blocked()
        assert reader.result.value == ("written" if write == "set" else "load 2")
        assert "load 1" not in [value for _, value in await stored(handle)]


async def test_a_set_frees_every_waiter_of_a_hung_load(provider, source, nursery, autojump_clock):
    async with opened(source.state(), provider) as (_, handle):
        calls = [await begin(nursery, handle.get, sa.Read.FRESH)]
        calls.append(await begin(nursery, handle.refresh))
        update = await begin(nursery, handle.update, str.upper)
        await handle.set("written")
        await wait_all_tasks_blocked()
        assert {call.result.value for call in calls} <= {"written", "WRITTEN"}
        assert (update.result.value, source.running) == ("WRITTEN", 1)


async def test_a_read_after_an_invalidation_does_not_take_the_load_from_before_it(
    shared, source, nursery, autojump_clock
):
    state = source.state()
    async with (
        opened(state, shared.provider()) as (_, handle),
        opened(state, shared.provider()) as (_, other),
    ):
        await begin(nursery, handle.get)
        await other.invalidate()
        late = await begin(nursery, handle.get)
        await source.finish()
        assert not late.done
        await source.finish()
        assert (late.result.value, source.loads) == ("load 2", 2)


async def test_a_read_after_a_clear_does_not_take_a_load_whose_answer_is_late(
    shared, nursery, autojump_clock
):
    faulty, state = FaultyProvider(shared.provider()), Source().state()
    async with opened(state, faulty) as (_, handle), opened(state, shared.provider()) as (_, other):
        answer = faulty.pause("write", after=True)
        await begin(nursery, handle.get)
        assert (await other.clear()).revision == 2
        late = await begin(nursery, handle.get)
        answer.resume()
        await wait_all_tasks_blocked()
        assert (late.result.revision, late.result.value) == (3, "load 2")


@contextlib.asynccontextmanager
async def invalidated_during_every_load(provider, **refresh):
    """Each load takes a second, and is invalidated while it runs."""
    loads = []

    async def load(context):
        loads.append(f"load {len(loads) + 1}")
        await context.root.handle(state).invalidate()
        await trio.sleep(1)
        return loads[-1]

    state = sa.State("value", str, loader=load, refresh=sa.Refresh(**refresh))
    async with opened(state, provider) as (root, handle):
        yield handle
        await trio.sleep(5)
        count = len(loads)
        await trio.sleep(5)
        assert len(loads) == count, "loads go on though nobody waits"
        assert {operation for operation, _ in await stored(handle)} == {"INVALIDATED"}
        assert root.statistics().faults == 0


@pytest.mark.parametrize("mode", [sa.Read.CURRENT, sa.Read.REFRESH_IF_STALE])
async def test_a_lenient_read_overtaken_twice_takes_the_second_value(
    provider, autojump_clock, mode
):
    async with invalidated_during_every_load(provider) as handle:
        assert seen(await handle.get(mode)) == ("STALE", "load 2")
        assert seen(handle.cached) == ("INVALIDATED", None)


@pytest.mark.parametrize(
    "call",
    [lambda h: h.get(sa.Read.FRESH), lambda h: h.refresh(), lambda h: h.update(str.upper)],
    ids=["fresh", "refresh", "update"],
)
async def test_other_waiters_give_up_at_the_timeout(provider, autojump_clock, call):
    async with invalidated_during_every_load(provider, timeout=7.5) as handle:
        started = trio.current_time()
        with pytest.raises(sa.StateUnavailableError, match=r"app:value.*timeout"):
            await call(handle)
        assert trio.current_time() - started == pytest.approx(7.5)


async def test_a_second_overtaken_load_that_failed_is_reported_and_not_stored(
    provider, source, nursery, autojump_clock
):
    source.error = OSError("down")
    async with opened(source.state(), provider) as (_, handle):
        await handle.set("old")
        await handle.invalidate()
        reader = await begin(nursery, handle.get)
        for _ in range(2):
            await handle.invalidate()
            await source.finish()
        assert (*seen(reader.result), reader.result.error.message) == ("FAULTED", None, "down")
        assert handle.cached.status is sa.Status.INVALIDATED
        assert reader.result.position == handle.cached.position > 0


async def test_a_cleared_value_does_not_come_back_through_an_overtaken_fault(
    provider, source, nursery, autojump_clock
):
    source.error = OSError("down")
    async with opened(source.state(), provider) as (_, handle):
        await handle.set("old")
        await handle.invalidate()
        reader = await begin(nursery, handle.get, allow_last_known_on_fault=True)
        await handle.clear()
        await source.finish()
        await source.finish()
        assert seen(reader.result) == ("FAULTED", None)
