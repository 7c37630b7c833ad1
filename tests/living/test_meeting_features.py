"""Faults that showed only where features meet."""

import gc
import itertools
from unittest import mock

import pytest
import trio

import statesman_actors as sa
from statesman_actors._model.times import FOREVER
from statesman_actors._runtime.upkeep.expiry import Expiry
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


async def test_age_retention_goes_on_after_a_removal_while_a_clock_is_ahead(storage, mock_clock):
    aged = sa.State("aged", int, partitioned=True, retention=sa.Retention(seconds=60))
    async with Clock(2 * HOUR).opened(client(storage), aged) as ahead:
        await ahead.handle(aged, "gone").set(1)
    async with opened(client(storage), aged) as root:
        for value in range(3):
            await root.handle(aged, "a").set(value)
        await root.handle(aged, "gone").delete()
        await root.prune()
        mock_clock.jump(120)
        await root.prune()
        assert [s.value for s in await root.handle(aged, "a").history()] == [2]


async def test_a_derived_result_drops_a_load_that_a_write_replaced_though_both_expired(
    autojump_clock,
):
    provider, loads = FaultyProvider(sa.MemoryProvider()), itertools.count(1)

    async def load_brief(_):
        return next(loads)

    async def load_slow(context):
        await context.root.handle(brief).set(-1)
        return 0

    async def compute(context):
        return await context.get(brief), await context.get(slow)

    brief = sa.State("brief", int, loader=load_brief, expire_after=0.001)
    slow = sa.State("slow", int, loader=load_slow)
    both = sa.Derived("both", tuple[int, int], compute)
    with mock.patch.object(Expiry, "delete_expired", mock.AsyncMock(return_value=FOREVER)):
        async with opened(provider, brief, slow, both) as root:
            provider.delay("read", 0.01, times=None)
            assert (await root.handle(both).get()).value == (2, 0)
