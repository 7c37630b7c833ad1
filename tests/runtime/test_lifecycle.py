"""Actors start on demand and end when idle or crowded out, and no message is lost to that."""

import gc
import logging
import math

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from tests.runtime.writers import (
    Add,
    Call,
    client,
    counter,
    hung,
    open_app,
    passes,
    quota,
    start,
    stored,
    task_names,
)


async def actors():
    """The partitions of `counter` that have a task, which is named after its address."""
    await wait_all_tasks_blocked()
    prefix = "app:counter['"
    return [name[len(prefix) : -2] for name in task_names() if name.startswith(prefix)]


async def test_a_handle_starts_nothing_and_its_first_use_starts_one_task(storage, mock_clock):
    async with open_app(faulty := client(storage)) as root:
        faulty.fail("read", times=None)
        handle = root.handle(counter, "a")
        assert not handle.cached.has_value
        assert (await actors(), root.statistics().head_checks) == ([], 0)
        faulty.heal()
        await handle.set(1)
        await root.handle(counter, "a").set(2)
        assert await actors() == ["a"]


@pytest.mark.parametrize("use", ["get", "clear"])
async def test_an_actor_ends_once_it_has_been_idle_for_the_timeout(provider, autojump_clock, use):
    async with open_app(provider, idle_timeout=10) as root:
        await root.handle(counter, "a").set(1)
        await root.handle(counter, "b").set(1)
        await trio.sleep(6)
        await getattr(root.handle(counter, "a"), use)()
        for seconds, left in [(3.9, ["a", "b"]), (0.2, ["a"]), (5.8, ["a"]), (0.2, [])]:
            await trio.sleep(seconds)
            assert await actors() == left
        assert root.statistics().active_partitions == 0


async def test_a_held_handle_keeps_its_observation_and_no_actor(provider, autojump_clock):
    async with open_app(provider, idle_timeout=10) as root:
        held = root.handle(counter, "a")
        await held.set(4)
        await trio.sleep(11)
        gc.collect()
        assert (await actors(), held.cached.value) == ([], 4)
        await root.handle(counter, "a").dispatch(Add())
        assert held.cached.value == 5


async def test_a_subscriber_keeps_no_actor_alive_and_misses_nothing(provider, mock_clock):
    async with (
        open_app(provider, idle_timeout=10) as root,
        root.handle(counter, "a").watch() as changes,
    ):
        await anext(changes)
        mock_clock.jump(11)
        assert await actors() == []
        await root.handle(counter, "a").set(4)
        assert (await anext(changes)).value == 4


async def test_a_message_that_races_the_idle_exit_is_not_lost(storage, nursery, mock_clock):
    async def deposit_after(count):
        await passes(count)
        return await root.handle(counter, "a").dispatch(Add())

    offsets = [*range(-4, 6)] * 4  # in loop passes, from before the deadline to after it
    async with open_app(storage.provider(), idle_timeout=10) as root:
        await root.handle(counter, "a").set(0)
        for offset in offsets:
            await wait_all_tasks_blocked()
            call = Call(nursery, deposit_after, 4 + offset)
            await passes(4)
            mock_clock.jump(10)
            await call.end()
        assert 0 < root.statistics().evictions < len(offsets), "each side won some races"
        assert await actors() in (["a"], [])
    assert await stored(storage) == list(range(len(offsets) + 1))


async def test_an_actor_with_work_outlives_the_timeout_and_the_limit(storage, nursery, mock_clock):
    async with open_app(faulty := client(storage), idle_timeout=1, max_active=1) as root:
        pause = faulty.pause("write")
        calls = [await start(nursery, root.handle(counter, p).dispatch, Add()) for p in "abc"]
        await start(nursery, root.handle(hung, "a").get)
        mock_clock.jump(5)
        assert await actors() == ["a", "b", "c"]
        pause.resume()
        assert [(await call.end()).value for call in calls] == [1, 1, 1]
        assert await actors() == []
        assert root.statistics().active_partitions == root.statistics().loads_in_flight == 1


@pytest.mark.parametrize("use", ["get", "clear"])
async def test_the_least_recently_used_actor_makes_room(provider, mock_clock, use):
    async with open_app(provider, max_active=3) as root:
        for partition in "abc":
            await root.handle(counter, partition).set(1)
        await getattr(root.handle(counter, "a"), use)()
        await root.handle(counter, "d").set(1)
        assert await actors() == ["a", "c", "d"]
        assert (await root.handle(counter, "b").dispatch(Add())).value == 2
        assert await actors() == ["a", "b", "d"]


@attrs.frozen
class Tracked:
    number: int


async def test_memory_follows_max_active_and_not_the_partitions_touched(provider, mock_clock):
    async def load(context):
        if context.partition.endswith("7"):
            raise LookupError
        return Tracked(0)

    async def touch(partition):
        handle = root.handle(state, partition)
        async with handle.watch():
            await handle.set(Tracked(1))

    async def objects_after(numbers):
        async with trio.open_nursery() as nursery:
            for number in numbers:
                nursery.start_soon(touch, str(number))
        await wait_all_tasks_blocked()
        gc.collect()
        modules = ("statesman_actors._runtime", "statesman_actors._model.heads", __name__)
        return sum(str(type(found).__module__).startswith(modules) for found in gc.get_objects())

    state = sa.State("tracked", Tracked, partitioned=True, loader=load)
    logger = logging.getLogger("statesman_actors")
    logger.disabled = True  # captured log records would hold on to their tracebacks
    try:
        async with sa.open_root("app", [state], provider, max_active=10) as root:
            few = await objects_after(range(50))
            await objects_after(range(50, 550))
            assert await objects_after(range(550, 600)) < few + 100
            assert root.statistics().active_partitions == 10
            assert sum(name.startswith("app:") for name in task_names()) == 10
    finally:
        logger.disabled = False


async def test_a_full_mailbox_makes_callers_wait_their_turn(storage, nursery, mock_clock):
    async with open_app(faulty := client(storage), mailbox_size=1) as root:
        handle, pause = root.handle(counter, "a"), faulty.pause("write")
        calls = [await start(nursery, handle.set, number) for number in range(8)]
        assert root.statistics().pending_writes == 1
        assert (await handle.get()).revision == 0
        pause.resume()
        await calls[0].end()
        await handle.set(8)  # a newcomer does not jump the queue
        assert root.statistics().pending_writes == 0
    assert await stored(storage) == list(range(9))


async def test_a_mailbox_full_of_writes_does_not_keep_out_their_load(provider, nursery):
    async with open_app(provider, mailbox_size=1) as root:
        calls = [Call(nursery, root.handle(quota, "a").dispatch, Add()) for _ in range(10)]
        assert sorted([(await call.end()).value for call in calls]) == list(range(101, 111))


class StepCounter(trio.abc.Instrument):
    def __init__(self):
        self.tasks = []

    def before_task_step(self, task):
        self.tasks.append(task.name)


async def test_an_idle_root_does_no_periodic_work(provider, autojump_clock):
    async with open_app(provider) as root:
        await root.handle(quota, "a").dispatch(Add())
        async with root.handle(counter, "a").watch(), root.feed():
            await root.handle(counter, "a").set(1)
        await trio.sleep(61)
        await wait_all_tasks_blocked()
        assert trio.lowlevel.current_statistics().seconds_to_next_deadline == math.inf
        trio.lowlevel.add_instrument(steps := StepCounter())
        await trio.sleep(86_400)
        assert steps.tasks == [trio.lowlevel.current_task().name]
