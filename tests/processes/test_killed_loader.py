"""A load that cannot be repeated, in a process that lives or is killed."""

import contextlib
import sys

import pytest
import trio

import statesman_actors as sa
from tests.living.child import hear, say
from tests.living.domain import Source, opened
from tests.processes.forked import forked
from tests.processes.test_living import Child
from tests.storages import SharedStorage


async def hold(location):
    async def rotate(load):
        say("loading")
        return await hear()

    state = sa.State("login", int, partitioned=True, loader=rotate, sensitive=True)
    async with opened(SharedStorage(location).provider(), state) as root:
        await root.handle(state, "ada").set(100)
        await root.handle(state, "ada").refresh()


@contextlib.asynccontextmanager
async def holder(shared):
    with forked("tests.processes.test_killed_loader", shared.location) as process:
        assert await Child(process).hear() == "loading"
        yield Child(process)


async def test_an_update_waits_for_a_living_process(shared):
    source = Source()
    state = source.state("login", sensitive=True)
    async with holder(shared) as child, opened(shared.provider(), state) as root:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.handle(state, "ada").update, lambda n: n + 1)
            await trio.sleep(0.1)
            child.say(200)
        assert ((await root.handle(state, "ada").get()).value, source.calls) == (201, {})


@pytest.mark.parametrize(("call", "value"), [("update", 101), ("refresh", 900)])
async def test_a_killed_process_is_waited_for_only_as_long_as_its_lease(
    shared, autojump_clock, call, value
):
    state = Source(900).state("login", sensitive=True)
    async with holder(shared):
        pass
    async with opened(shared.provider(), state) as root:
        ada, began = root.handle(state, "ada"), trio.current_time()
        done = await (ada.update(lambda n: n + 1) if call == "update" else ada.refresh())
        assert done.value == value
        assert 5 <= trio.current_time() - began < 6


if __name__ == "__main__":
    trio.run(hold, sys.argv[1])
