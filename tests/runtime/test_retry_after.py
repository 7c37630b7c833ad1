"""A source that asks to be left alone."""

import math
import pickle
from datetime import timedelta

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.runtime.sources import Source, begin, seen
from tests.runtime.test_batches import Endpoint, Pair, in_memory


def test_it_checks_its_argument_and_pickles():
    copy = pickle.loads(pickle.dumps(sa.RetryAfter(timedelta(minutes=2))))
    assert (copy.seconds, str(copy)) == (120, "the source asked to be left alone for 120 s")
    for bad in (-1, math.inf, math.nan):
        with pytest.raises(ValueError, match="RetryAfter"):
            sa.RetryAfter(bad)
    for bad in ("120", None, True):
        with pytest.raises(TypeError, match="RetryAfter"):
            sa.RetryAfter(bad)


@pytest.mark.parametrize("repeatable", [True, False])
async def test_no_call_reaches_the_source_and_nothing_is_stored(provider, mock_clock, repeatable):
    source = Source()
    state = source.state(partitioned=True, refresh=sa.Refresh(repeatable=repeatable))
    async with sa.open_root("app", [state], provider) as root:
        fresh, first, other = (root.handle(state, name) for name in "abc")
        await fresh.get()
        source.error = sa.RetryAfter(100)
        assert (await first.get()).error.type == "RetryAfter"
        source.error, commits = None, root.statistics().commits
        mock_clock.jump(99)
        for handle in (first, other):
            assert (await handle.get()).error.type == "RetryAfter"
            assert (await handle.get(sa.Read.REFRESH_IF_STALE)).error.type == "RetryAfter"
            assert (await handle.refresh()).error.type == "RetryAfter"
            with pytest.raises(sa.StateUnavailableError, match="RetryAfter"):
                await handle.get(sa.Read.FRESH)
            with pytest.raises(sa.StateUnavailableError, match="RetryAfter"):
                await handle.update(str.upper)
        assert (await fresh.refresh()).error.type == "RetryAfter"
        assert seen(await fresh.get()) == ("READY", "load 1")
        assert (source.loads, root.statistics().commits) == (2, commits)
        assert (await root.health()).failing_loads[0].error_type == "RetryAfter"
        assert (await root.get_many(state, ["d"]))["d"].error.type == "RetryAfter"
        await first.set("written")  # which leaves no failing load
        await first.invalidate()
        await settle(root)
        (problem,) = (await root.health()).problems
        assert (problem.kind, problem.subject) == ("paused", "app:source/value")
        assert round((root.now() - problem.since).total_seconds()) == 99
        mock_clock.jump(1)
        assert (await root.health()).ok
        assert [(await handle.get()).value for handle in (first, other)] == ["load 3", "load 4"]


async def test_a_pause_keeps_the_windows_of_a_value_and_holds_periodic_loads(autojump_clock):
    source = Source()
    state = source.state(
        partitioned=True, freshness=sa.Freshness(1, 10, 50), refresh=sa.Refresh(every=5)
    )
    async with in_memory(state) as root:
        old = root.handle(state, "old")
        await old.get()
        source.error = sa.RetryAfter(100)
        await root.handle(state, "new").get()
        await trio.sleep(2)
        assert seen(await old.get()) == ("STALE", "load 1")
        await trio.sleep(20)
        assert seen(await old.get()) == ("FAULTED", None)
        assert seen(await old.get(allow_last_known_on_fault=True)) == ("FAULTED", "load 1")
        await trio.sleep(40)
        assert seen(await old.get(allow_last_known_on_fault=True)) == ("FAULTED", None)
        assert source.loads == 2


async def test_a_pause_does_not_bring_back_what_has_expired(mock_clock):
    source = Source()
    state = source.state(partitioned=True, expire_after=10)
    async with in_memory(state) as root:
        await root.handle(state, "old").get()
        source.error = sa.RetryAfter(100)
        await root.handle(state, "new").get()
        mock_clock.jump(11)
        snapshot = await root.handle(state, "old").get(allow_last_known_on_fault=True)
        assert (seen(snapshot), snapshot.revision, source.loads) == (("FAULTED", None), 0, 2)


async def test_loads_that_wait_for_a_place_are_answered_at_once(mock_clock, nursery):
    source = Source()
    source.holding, source.error = True, sa.RetryAfter(100)
    state = source.state(partitioned=True, refresh=sa.Refresh(max_concurrent=2))
    async with in_memory(state) as root:
        calls = [await begin(nursery, root.handle(state, name).get) for name in "abcde"]
        await source.finish()
        assert [call.done for call in calls] == [True, False, True, True, True]
        source.error = sa.RetryAfter(1)  # which does not shorten the pause
        await source.finish()
        mock_clock.jump(50)
        assert (await root.handle(state, "f").get()).error.type == "RetryAfter"
        assert source.loads == 2


async def test_batches_that_wait_for_a_place_are_answered_at_once(provider, mock_clock):
    source = Endpoint(lambda load: sa.RetryAfter(100))
    state = source.state(max_size=5, max_concurrent=1)
    async with sa.open_root("app", [state], provider) as root:
        found = await root.get_many(state, map(str, range(300)))
        assert {snapshot.error.type for snapshot in found.values()} == {"RetryAfter"}
        assert (source.sizes, root.statistics().commits) == ([5], 5)


async def test_another_root_and_another_state_go_on(shared):
    source = Source()
    one, two = source.state("one", partitioned=True), source.state("two")
    async with (
        sa.open_root("app", [one, two], shared.provider()) as paused,
        sa.open_root("app", [one, two], shared.provider()) as other,
    ):
        source.error = sa.RetryAfter(1000)
        await paused.handle(one, "a").get()
        source.error = None
        assert (await paused.handle(two).get()).value == "load 2"
        assert (await other.handle(one, "b").get()).value == "load 3"
        assert (await paused.handle(one, "b").get(sa.Read.FRESH)).value == "load 3"


async def test_a_watched_partition_is_reloaded_when_the_pause_ends(autojump_clock):
    source = Source()
    state = source.state(partitioned=True)
    async with in_memory(state) as root, root.handle(state, "a").watch():
        watched = root.handle(state, "a")
        await watched.get()
        source.error = sa.RetryAfter(100)
        await root.handle(state, "b").get()
        source.error = None
        await watched.invalidate()
        await trio.sleep(99)
        assert source.loads == 2
        await trio.sleep(2)
        assert seen(watched.cached) == ("READY", "load 3")


@pytest.mark.parametrize("through_derived", [False, True])
async def test_the_watched_partition_that_met_the_limit_is_reloaded_too(
    autojump_clock, through_derived
):
    source = Source()
    state = source.state(partitioned=True)

    async def compute(ctx):
        return await ctx.get(state, ctx.partition)

    derived = sa.Derived("derived", str, compute, partitioned=True)
    async with in_memory(state, derived) as root:
        watched = root.handle(derived if through_derived else state, "a")
        async with watched.watch() as changes:
            await anext(changes)
            source.error = sa.RetryAfter(100)
            await root.handle(state, "a").invalidate()
            await trio.sleep(150)
            assert source.loads == 3
            source.error = None
            await trio.sleep(100)
            assert seen(watched.cached) == ("READY", "load 4")


async def asks(_):
    raise sa.RetryAfter(100)


async def fails(_):
    await wait_all_tasks_blocked()
    raise OSError


async def works(_):
    return ""


async def in_a_nursery(_):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(asks, None)


@pytest.mark.parametrize(
    "loader",
    [
        in_a_nursery,
        sa.fan_in(Pair, left=asks),
        sa.fan_in(Pair, left=works, right=sa.optional(asks)),
        sa.fan_in(Pair, left=fails, right=sa.optional(asks)),
        sa.batched(asks),
        sa.batched(Endpoint(lambda load: sa.RetryAfter(100)).fetch),
    ],
)
async def test_any_part_of_a_loader_may_ask(loader, mock_clock):
    state = sa.State("s", Pair, partitioned=True, loader=loader)
    async with in_memory(state) as root:
        await root.handle(state, "a").get()
        assert (await root.handle(state, "b").get()).error.type == "RetryAfter"
        assert root.statistics().loads == 1


@attrs.frozen
class Mail:
    pass


@attrs.frozen
class Text:
    pass


async def test_effects_of_the_class_wait_and_lose_no_attempts(provider, mock_clock):
    calls = []

    async def handle(effect, context):
        calls.append((type(effect).__name__, context.partition, context.attempt))
        if len(calls) == 1:
            raise sa.RetryAfter(100)

    effects = {Mail: sa.Effect(handle, attempts=2), Text: sa.Effect(handle)}
    state = sa.State("s", int, partitioned=True, initial=0, effects=effects)
    async with sa.open_root("app", [state], provider) as root:
        for name, effect in (("a", Mail()), ("b", Mail()), ("c", Text())):
            await root.handle(state, name).update(lambda n, e=effect: sa.Step(n, effects=[e]))
            await settle(root)
        mock_clock.jump(99)
        await settle(root)
        assert calls == [("Mail", "a", 1), ("Text", "c", 1)]
        assert [p.error for p in (await root.health()).problems if p.kind == "paused"] == [
            "The handler of Mail raised RetryAfter, and is left alone for another 1 s."
        ]
        mock_clock.jump(1.1)
        await settle(root)
        assert sorted(calls[2:]) == [("Mail", "a", 2), ("Mail", "b", 1)]
        assert await root.stuck() == []
