"""What a partition costs when it is used once among very many."""

import gc
import sys

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.living.domain import Add, account, opened


async def load(context):
    await trio.sleep(0.05)
    return 1


page = sa.State("page", int, partitioned=True, loader=load)

CALLS = {
    "read": lambda root, name: root.handle(account, name).get(),
    "set": lambda root, name: root.handle(account, name).set(1),
    "dispatch": lambda root, name: root.handle(account, name).dispatch(Add(1)),
    "load": lambda root, name: root.handle(page, name).get(),
}


async def crowd(root, call, numbers):
    async with trio.open_nursery() as nursery:
        for number in numbers:
            nursery.start_soon(CALLS[call], root, str(number))
    await wait_all_tasks_blocked()


class Counting(FaultyProvider):
    trips = 0

    async def _through(self, rule, call):
        self.trips += 1
        return await super()._through(rule, call)


@pytest.mark.parametrize(("call", "trips"), [("read", 1), ("set", 2), ("dispatch", 2), ("load", 2)])
async def test_a_new_partition_takes_one_read_and_at_most_one_commit(provider, call, trips):
    async with opened(provider := Counting(provider), account, page) as root:
        await CALLS[call](root, "first")
        await wait_all_tasks_blocked()
        before = provider.trips
        await CALLS[call](root, "cold")
        assert provider.trips - before == trips


@pytest.mark.parametrize("call", CALLS)
async def test_an_evicted_partition_is_freed_without_the_collector(autojump_clock, call):
    def partitions():
        return sum(type(found).__name__ == "Partition" for found in gc.get_objects())

    async with opened(sa.MemoryProvider(), account, page, max_active=10) as root:
        gc.collect()
        gc.disable()
        try:
            before = partitions()
            await crowd(root, call, range(300))
            assert 10 <= partitions() - before < 50
        finally:
            gc.enable()


async def test_the_collectors_settings_are_left_alone(provider):
    def settings():
        return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()

    program = "import gc; print(gc.isenabled(), gc.get_threshold(), gc.get_freeze_count())"
    command = [sys.executable, "-c", f"{program}; import statesman_actors; {program}"]
    plain, imported = (await trio.run_process(command, capture_stdout=True)).stdout.splitlines()
    before = settings()
    async with opened(provider, account, page) as root:
        for call in CALLS:
            await crowd(root, call, range(50))
        assert (imported, settings()) == (plain, before)
    assert settings() == before


async def test_the_work_for_a_crowd_of_first_loads_is_linear(autojump_clock):
    async def calls_for(size):
        calls = 0

        def called(*_):
            nonlocal calls
            calls += 1

        async with opened(sa.MemoryProvider(), page, max_active=100) as root:
            sys.setprofile(called)
            try:
                await crowd(root, "load", range(size))
            finally:
                sys.setprofile(None)
            assert (root.statistics().loads, root.statistics().faults) == (size, 0)
        return calls

    assert await calls_for(3000) < 12 * await calls_for(300)
