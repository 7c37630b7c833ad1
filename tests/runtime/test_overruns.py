"""Loaders that outlast their timeout, and outages that outlast what a root remembers of them."""

import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from tests.runtime.sources import Source, begin, opened, seen, stored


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
