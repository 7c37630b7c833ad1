"""Faults that showed only where features meet."""

import gc

import pytest
import trio

import statesman_actors as sa
from statesman_actors._runtime.writes.lease import Holder
from statesman_actors.testing import FaultyProvider
from tests.living.domain import Add, add, opened
from tests.living.machines import HOUR, Clock, client
from tests.storages import MemoryStorage

LIFE = 60
login = sa.State("login", int, partitioned=True, expire_after=LIFE)


async def test_a_root_closes_quietly_while_a_message_waits_for_a_load(storage):
    """The close waits for a load that cannot be repeated, and must not lose its value."""
    started, proceed = {"token": trio.Event(), "quote": trio.Event()}, trio.Event()
    loads = []

    def loaded(path, **options):
        async def load(_):
            loads.append(path)
            started[path].set()
            await proceed.wait()
            return 1

        return sa.State(path, int, loader=load, reducers={Add: add}, **options)

    token, quote = loaded("token", sensitive=True), loaded("quote")

    async def proceed_while_closing():
        await trio.testing.wait_all_tasks_blocked()
        proceed.set()

    async with trio.open_nursery() as nursery, opened(storage.provider(), token, quote) as root:
        for state in (token, quote):
            await root.handle(state).send(Add(10))
            await started[state.path].wait()
        nursery.start_soon(proceed_while_closing)
    async with opened(storage.provider(), token, quote) as root:
        for state in (token, quote):
            await root.handle(state).wait_for(lambda seen: seen.value == 11)
    assert loads.count("token") == 1


@pytest.mark.parametrize("set_back", [0, HOUR])
async def test_a_writer_goes_by_the_expiry_that_its_commit_got(storage, mock_clock, set_back):
    """A commit's time moves up to that of the last one, which may have come in between."""
    slow, clock = FaultyProvider(client(storage)), Clock(0)
    other = sa.State("other", int)
    async with clock.opened(slow, login) as root, opened(client(storage), other) as peer:
        handle = root.handle(login, "a")
        await handle.get()
        await root.prune()
        await trio.testing.wait_all_tasks_blocked(0.05)
        held = slow.pause("write")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(handle.set, 5)
            await held.reached.wait()
            mock_clock.jump(0.5)
            await peer.handle(other).set(1)
            clock.ahead = -set_back
            held.resume()
        for seconds, status in [(LIFE - 0.25, "ready"), (0.5, "absent")]:
            mock_clock.jump(seconds)
            assert handle.cached.status == status


async def test_a_root_forgets_the_effects_that_it_saw_another_run(autojump_clock):
    async def slowly(effect, context):
        await trio.sleep(2)

    def contenders():
        gc.collect()
        return sum(type(thing) is Holder for thing in gc.get_objects())

    job = sa.State("job", int, partitioned=True, initial=0, effects={Add: slowly})
    storage, before = MemoryStorage(), contenders()
    async with opened(client(storage), job) as root, opened(client(storage), job):
        for name in range(40):
            await root.handle(job, str(name)).update(lambda n: sa.Step(n + 1, effects=[Add(1)]))
            await trio.sleep(3)
        assert contenders() - before < 15
