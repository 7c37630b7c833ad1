"""One load at a time: who shares it, who takes a turn, and who waits behind it."""

from datetime import timedelta

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.runtime.sources import Source, begin, opened, seen, stored

FRESHNESS = sa.Freshness(fresh_for=10, stale_while_revalidate=10)


@attrs.frozen
class Shout:
    pass


@pytest.fixture
def source():
    source = Source()
    source.holding = True
    return source


async def test_a_thousand_requests_share_one_load(provider, source, nursery, autojump_clock):
    results = []

    async def ask(call, *args):
        results.append(await call(*args))

    state = source.state()
    async with sa.open_root("app", [state], provider) as root:
        for _ in range(250):
            nursery.start_soon(ask, root.handle(state).refresh)
            for mode in (sa.Read.CURRENT, sa.Read.REFRESH_IF_STALE, sa.Read.FRESH):
                nursery.start_soon(ask, root.handle(state).get, mode)
        await trio.testing.wait_all_tasks_blocked()
        await source.finish()
    assert [(s.revision, s.value) for s in results] == [(1, "load 1")] * 1000
    assert source.loads == 1


async def test_stale_reads_return_at_once_and_queue_one_load(provider, source, autojump_clock):
    async with opened(source.state(freshness=FRESHNESS), provider) as (_, handle):
        await handle.set("old")
        await trio.sleep(11)
        for _ in range(20):
            assert seen(await handle.get()) == ("STALE", "old")
        await trio.testing.wait_all_tasks_blocked()
        await source.finish()
        assert (seen(handle.cached), source.loads) == (("READY", "load 1"), 1)


async def test_refresh_loads_over_a_fresh_value_and_holds_up_no_reader(
    provider, source, nursery, autojump_clock
):
    async with opened(source.state(), provider) as (_, handle):
        await handle.set("old")
        refresh = await begin(nursery, handle.refresh, metadata={"by": "me"})
        assert seen(await handle.get(sa.Read.FRESH)) == ("READY", "old")
        await source.finish()
        assert refresh.result == handle.cached
        assert (refresh.result.value, refresh.result.metadata) == ("load 1", {"by": "me"})


@pytest.mark.parametrize("repeatable", [True, False])
async def test_a_shared_load_stores_the_first_metadata(
    provider, source, nursery, autojump_clock, repeatable
):
    state = source.state(refresh=sa.Refresh(repeatable=repeatable))
    async with opened(state, provider) as (_, handle):
        calls = [await begin(nursery, handle.get)]
        calls += [await begin(nursery, handle.refresh, metadata={"by": by}) for by in "ab"]
        await source.finish()
        assert [(c.result.value, c.result.metadata) for c in calls] == [("load 1", {"by": "a"})] * 3


@pytest.mark.parametrize("repeatable", [True, False])
async def test_metadata_that_is_too_late_for_a_load_goes_with_the_next(
    provider, source, nursery, autojump_clock, repeatable
):
    state = source.state(refresh=sa.Refresh(repeatable=repeatable))
    async with opened(state, faulty := FaultyProvider(provider)) as (_, handle):
        read = await begin(nursery, handle.get)
        commit, source.holding = faulty.pause("write"), False
        await source.finish()
        plain = await begin(nursery, handle.refresh)
        late = [await begin(nursery, handle.refresh, metadata={"by": by}) for by in "ab"]
        commit.resume()
        await trio.testing.wait_all_tasks_blocked()
        assert read.result.value == plain.result.value == "load 1"
        assert [(c.result.value, c.result.metadata) for c in late] == [("load 2", {"by": "a"})] * 2


async def test_refresh_needs_a_loader(provider):
    async with opened(sa.State("value", str), provider) as (_, handle):
        with pytest.raises(TypeError, match="value has no loader"):
            await handle.refresh()


@pytest.mark.parametrize("method", ["get", "refresh"])
@pytest.mark.parametrize("others", [0, 1])
async def test_cancelling_a_waiter_does_not_touch_the_load(
    provider, source, nursery, autojump_clock, method, others
):
    async with opened(source.state(), provider) as (_, handle):
        first = await begin(nursery, getattr(handle, method))
        rest = [await begin(nursery, handle.get) for _ in range(others)]
        first.scope.cancel()
        await trio.testing.wait_all_tasks_blocked()
        assert first.scope.cancelled_caught
        await source.finish()
        assert [call.result.value for call in rest] == ["load 1"] * others
        assert await stored(handle) == [("REFRESHED", "load 1")]


async def test_a_refresh_with_the_wrong_revision_loads_nothing(provider):
    source = Source()
    async with opened(source.state(), provider) as (_, handle):
        assert (await handle.refresh(expected_revision=0)).revision == 1
        for wrong in (0, 2):
            with pytest.raises(sa.ConcurrencyError) as caught:
                await handle.refresh(expected_revision=wrong)
            assert (caught.value.expected_revision, caught.value.actual_revision) == (wrong, 1)
        assert source.loads == 1


async def test_a_refresh_checks_its_revision_against_the_true_head(shared):
    state = Source().state()
    async with (
        opened(state, shared.provider()) as (_, handle),
        opened(state, shared.provider()) as (_, other),
    ):
        await handle.set("one")
        await other.set("two")
        assert (await handle.refresh(expected_revision=2)).revision == 3


@pytest.mark.parametrize("terms", [{}, {"expected_revision": 1}], ids=["plain", "expecting"])
async def test_a_refresh_with_a_revision_takes_its_turn_and_then_checks(
    provider, source, nursery, autojump_clock, terms
):
    async with opened(source.state(), provider) as (_, handle):
        await handle.set("old")
        first = await begin(nursery, handle.refresh, **terms)
        outdated = await begin(nursery, handle.refresh, expected_revision=1)
        next_in_line = await begin(nursery, handle.refresh, expected_revision=2)
        assert not outdated.done and not next_in_line.done
        await source.finish()
        assert first.result.value == "load 1"
        assert (outdated.error.expected_revision, outdated.error.actual_revision) == (1, 2)
        await source.finish()
        assert (next_in_line.result.revision, next_in_line.result.value) == (3, "load 2")
    assert (source.loads, source.most_running) == (2, 1)


async def test_a_refresh_with_a_revision_does_not_lend_its_load(
    provider, source, nursery, autojump_clock
):
    async with opened(source.state(), provider) as (_, handle):
        expecting = await begin(nursery, handle.refresh, expected_revision=0)
        plain = await begin(nursery, handle.refresh)
        await source.finish()
        await source.finish()
        assert (expecting.result.value, plain.result.value) == ("load 1", "load 2")
    assert source.most_running == 1


async def test_an_overtaken_refresh_with_a_revision_fails_alone(
    provider, source, nursery, autojump_clock
):
    async with opened(source.state(), provider) as (_, handle):
        expecting = await begin(nursery, handle.refresh, expected_revision=0)
        reader = await begin(nursery, handle.get, sa.Read.FRESH)
        await handle.invalidate()
        await source.finish()
        assert (expecting.error.expected_revision, expecting.error.actual_revision) == (0, 1)
        await source.finish()
        assert reader.result.value == "load 2"


async def test_a_refresh_with_a_revision_that_is_cancelled_before_its_turn_loads_nothing(
    provider, source, nursery, autojump_clock
):
    async with opened(source.state(), provider) as (_, handle):
        await begin(nursery, handle.refresh)
        queued = await begin(nursery, handle.refresh, expected_revision=1)
        queued.scope.cancel()
        await source.finish()
        assert (queued.scope.cancelled_caught, source.loads) == (True, 1)


def shouting(source, **options):
    return source.state(reducers={Shout: lambda value, _: value.upper()}, **options)


DERIVED = pytest.mark.parametrize(
    "change",
    [lambda handle: handle.update(str.upper), lambda handle: handle.dispatch(Shout())],
    ids=["update", "dispatch"],
)


@DERIVED
@pytest.mark.parametrize("situation", ["absent", "cleared", "stale", "invalidated", "faulted"])
async def test_a_change_first_acquires_a_fresh_value(provider, autojump_clock, change, situation):
    source = Source()
    state = shouting(source, freshness=FRESHNESS, refresh=sa.Refresh(False, False))
    async with opened(state, provider) as (_, handle):
        source.error = OSError("down")
        if situation != "absent":
            await handle.set("old")
            await {
                "cleared": handle.clear,
                "stale": lambda: trio.sleep(11),
                "invalidated": handle.invalidate,
                "faulted": handle.refresh,
            }[situation]()
        source.error, value = None, f"load {source.loads + 1}"
        assert seen(await change(handle)) == ("READY", value.upper())
        assert (await stored(handle))[-2:] == [("REFRESHED", value), ("UPDATED", value.upper())]


@DERIVED
async def test_a_change_does_not_restamp_the_value(storage, autojump_clock, change):
    source = Source()
    state = shouting(source, freshness=FRESHNESS)
    async with opened(state, storage.provider()) as (root, handle):
        until = root.now() + timedelta(seconds=10)
        await handle.get()
        await trio.sleep(9)
        assert (await change(handle)).fresh_until == until
    async with opened(state, storage.provider()) as (_, handle):
        assert ((await handle.get()).fresh_until, source.loads) == (until, 1)


@DERIVED
async def test_a_change_is_refused_when_no_fresh_value_can_be_had(provider, autojump_clock, change):
    source = Source()
    source.error = OSError("down")
    async with opened(shouting(source, freshness=FRESHNESS), provider) as (_, handle):
        await handle.set("old")
        await trio.sleep(11)
        with pytest.raises(sa.StateUnavailableError) as caught:
            await change(handle)
        assert caught.value.__cause__ is source.error
        assert await stored(handle) == [("SET", "old"), ("FAULTED", "old")]


@DERIVED
@pytest.mark.parametrize("terms", [{}, {"expected_revision": 1}], ids=["plain", "expecting"])
async def test_a_change_waits_behind_a_load_even_on_a_fresh_value(
    provider, source, nursery, autojump_clock, change, terms
):
    async with opened(shouting(source), provider) as (root, handle):
        await handle.set("old")
        await begin(nursery, handle.refresh, **terms)
        call = await begin(nursery, change, handle)
        assert not call.done
        await source.finish()
        await settle(root)
        assert (call.result.revision, call.result.value, source.loads) == (3, "LOAD 1", 1)


@DERIVED
async def test_a_change_cancelled_behind_a_load_did_not_happen(
    provider, source, nursery, autojump_clock, change
):
    async with opened(shouting(source), provider) as (_, handle):
        call = await begin(nursery, change, handle)
        call.scope.cancel()
        await source.finish()
        assert call.scope.cancelled_caught
        assert await stored(handle) == [("REFRESHED", "load 1")]


@DERIVED
async def test_a_retried_change_acquires_again(shared, change):
    state = shouting(Source())
    async with (
        opened(state, shared.provider()) as (_, handle),
        opened(state, shared.provider()) as (_, other),
    ):
        await handle.get()
        await other.invalidate()
        assert (await change(handle)).value == "LOAD 2"


async def test_changes_that_wait_for_one_load_all_count_though_it_is_never_fresh(provider):
    async def load(context):
        return context.previous.value if context.previous.has_value else 0

    state = sa.State("count", int, loader=load, freshness=sa.Freshness(fresh_for=0))
    async with opened(state, provider) as (_, handle):
        async with trio.open_nursery() as nursery:
            for _ in range(50):
                nursery.start_soon(handle.update, lambda count: count + 1)
        assert handle.cached.value == 50


async def test_a_stream_of_refreshes_does_not_starve_a_change(provider, autojump_clock):
    async def keep_refreshing():
        while True:
            await handle.refresh()

    async def load(context):
        await trio.sleep(1)
        return "loaded"

    state = sa.State("value", str, loader=load)
    async with opened(state, provider) as (_, handle), trio.open_nursery() as nursery:
        nursery.start_soon(keep_refreshing)
        for _ in range(10):
            with trio.fail_after(5):
                assert (await handle.update(str.upper)).value == "LOADED"
        nursery.cancel_scope.cancel()


async def test_a_stream_of_changes_does_not_overtake_a_refresh(provider):
    async def keep_changing():
        while True:
            await handle.update(str.upper)

    async def load(context):
        await trio.lowlevel.checkpoint()
        return "loaded"

    async with opened(sa.State("value", str, loader=load), provider) as (_, handle):
        await handle.set("old")
        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(keep_changing)
            operations = [(await handle.refresh()).operation for _ in range(30)]
            nursery.cancel_scope.cancel()
    assert operations == [sa.Operation.REFRESHED] * 30


@DERIVED
async def test_a_change_waits_behind_a_load_that_has_yet_to_call_its_loader(
    provider, nursery, autojump_clock, change
):
    faulty = FaultyProvider(provider)
    async with opened(shouting(Source()), faulty) as (_, handle):
        await handle.set("old")
        check, commit = faulty.pause("read"), faulty.pause("write")
        refresh = await begin(nursery, handle.refresh)
        call = await begin(nursery, change, handle)
        for pause in (check, commit):
            pause.resume()
            await trio.testing.wait_all_tasks_blocked()
        assert (refresh.result.value, call.result.value) == ("load 1", "LOAD 1")
