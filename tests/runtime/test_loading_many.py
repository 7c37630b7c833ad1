"""`get_many` over partitions that have to be loaded."""

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from tests.runtime.sources import Source, begin
from tests.runtime.test_batches import in_memory


async def test_a_slow_load_holds_up_no_other(nursery):
    gate, loaded = trio.Event(), []

    async def load(context):
        if int(context.partition) % 100 == 0:
            await gate.wait()
        loaded.append(context.partition)
        return context.partition

    state, names = sa.State("s", str, partitioned=True, loader=load), [*map(str, range(1500))]
    async with in_memory(state) as root:
        call = await begin(nursery, root.get_many, state, names)
        assert len(loaded) == 1485
        gate.set()
        await wait_all_tasks_blocked()
        assert [snapshot.value for snapshot in call.result.values()] == names


async def test_a_cancelled_call_drops_the_loads_that_have_not_started(nursery):
    source = Source()
    source.holding = True
    state = source.state(partitioned=True, refresh=sa.Refresh(max_concurrent=1))
    async with in_memory(state) as root:
        call = await begin(nursery, root.get_many, state, list("abcd"))
        call.scope.cancel()
        await wait_all_tasks_blocked()
        await source.finish()
        assert (source.loads, root.statistics().loads_in_flight) == (1, 0)
        assert root.handle(state, "a").cached.value == "load 1"


@pytest.mark.parametrize("fails", [False, True])
async def test_an_overtaken_load_runs_again_while_another_is_awaited(nursery, fails):
    source = Source()
    source.holding, state = True, source.state(partitioned=True)
    async with in_memory(state) as root:
        call = await begin(nursery, root.get_many, state, ["a", "b"], sa.Read.FRESH)
        overtaken = source.contexts[0].partition
        await root.handle(state, overtaken).invalidate()
        await source.finish()
        source.error = OSError() if fails else None
        source.held[1].set()
        await wait_all_tasks_blocked()
        if fails:
            assert isinstance(call.error, sa.StateUnavailableError)
        else:
            await source.finish()
            assert call.result[overtaken].value == "load 3"
