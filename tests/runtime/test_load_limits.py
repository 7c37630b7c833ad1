"""Loads at their limits: past their timeout, through long outages, and in long lines."""

import gc
import itertools
import weakref

import attrs
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from tests.runtime.sources import Call, Source, begin, opened, seen, stored


@attrs.frozen
class Labelled:
    number: int
    label: str = ""


class Stubborn(Source):
    """It cannot be cancelled, like a thread."""

    async def load(self, context):
        with trio.CancelScope(shield=True):
            return await super().load(context)


async def test_a_loader_that_will_not_stop_times_out_and_its_late_value_is_dropped(
    provider, mock_clock, nursery
):
    source = Stubborn()
    source.holding = True
    async with opened(source.state(), provider) as (_, handle):
        calls = []
        for _ in range(2):
            call = await begin(nursery, handle.refresh)
            mock_clock.jump(30)
            await wait_all_tasks_blocked()
            calls.append(call.done and call.result.error.type)
        last = await begin(nursery, handle.refresh)
        source.holding = False
        await source.finish()
        assert calls == ["TooSlowError"] * 2
        assert seen(last.result) == ("READY", "load 2")
        assert await stored(handle) == [("FAULTED", None), ("REFRESHED", "load 2")]
        assert source.most_running == 1


async def test_a_loader_that_will_not_stop_counts_towards_max_concurrent(
    provider, mock_clock, nursery
):
    source = Stubborn()
    source.holding = True
    state = source.state(partitioned=True, refresh=sa.Refresh(max_concurrent=1))
    async with opened(state, provider, "a") as (root, a):
        first = await begin(nursery, a.get)
        mock_clock.jump(30)
        second = await begin(nursery, root.handle(state, "b").get)
        waiting = not first.done, not second.done
        source.holding = False
        await source.finish()
        assert waiting == (False, True)
        assert (seen(second.result), source.most_running) == (("READY", "load 2"), 1)


async def test_the_backoff_of_a_long_outage_does_not_start_over_once_it_is_forgotten(
    storage, mock_clock
):
    source = Source()
    source.error = OSError("down")
    state = source.state()
    async with opened(state, storage.provider()) as (_, handle):
        await handle.get()
    mock_clock.jump(600)
    async with opened(state, storage.provider()) as (_, handle):
        loads = []
        for seconds in (0, 22, 9, 22):
            mock_clock.jump(seconds)
            await handle.get()
            loads.append(source.loads)
    assert loads == [2, 2, 3, 3]


async def test_a_long_outage_of_an_optional_field_keeps_no_chain_of_old_errors(caplog):
    class Down(Exception):
        pass

    errors, numbers = weakref.WeakSet(), itertools.count()

    async def number(_):
        return next(numbers)

    async def label(_):
        errors.add(error := Down())
        raise error

    caplog.set_level("ERROR", "statesman_actors")
    loader = sa.fan_in(Labelled, number=number, label=sa.optional(label))
    state = sa.State("labelled", Labelled, loader=loader)
    async with opened(state, sa.MemoryProvider()) as (_, handle):
        for _ in range(50):
            await handle.refresh()
        gc.collect()
        assert (handle.cached.value.number, len(errors)) == (49, 1)


async def test_closing_a_root_ends_a_long_line_of_refreshes(provider, nursery):
    source, calls = Source(), [Call() for _ in range(1000)]
    source.holding = True
    async with opened(source.state(), provider) as (_, handle):
        for call in calls:
            nursery.start_soon(call.run, lambda: handle.refresh(expected_revision=0))
        await wait_all_tasks_blocked()
    await wait_all_tasks_blocked()
    assert {type(call.error) for call in calls} == {trio.ClosedResourceError}


async def test_a_loader_may_wait_for_a_very_long_chain_of_loaders(nursery):
    gate = trio.Event()

    async def depth(context):
        if context.partition == "0":
            await gate.wait()
            return 0
        below = context.root.handle(state, str(int(context.partition) - 1))
        return 1 + (await below.get(sa.Read.FRESH)).value

    state = sa.State("depth", int, partitioned=True, loader=depth)
    async with opened(state, sa.MemoryProvider(), "1200") as (root, handle):
        await begin(nursery, handle.get)
        top = await begin(nursery, root.handle(state, "1201").get)
        gate.set()
        await wait_all_tasks_blocked()
        assert top.result.value == 1201
