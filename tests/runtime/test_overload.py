"""Past capacity, callers wait or time out, useful work goes on, and the root recovers."""

import contextlib
import itertools
from operator import methodcaller

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.living.domain import Alarm, after, alarm, opened

counter = sa.State("counter", int, partitioned=True, initial=0)


def slow_source(seconds, started=None, **refresh):
    async def load(context):
        if started is not None:
            started.append(context.partition)
        await trio.sleep(seconds)
        return 1

    return sa.State("slow", int, partitioned=True, loader=load, refresh=sa.Refresh(**refresh))


def count_tasks():
    def below(task):
        children = (child for nursery in task.child_nurseries for child in nursery.child_tasks)
        return 1 + sum(map(below, children))

    return below(trio.lowlevel.current_root_task())


async def test_a_read_starts_no_task(provider):
    async with sa.open_root("app", [counter], provider) as root:
        await root.handle(counter, "first").get()
        before = count_tasks()
        for index in range(50):
            await root.handle(counter, str(index)).get()
        assert (count_tasks(), root.statistics().active_partitions) == (before, 51)


async def test_a_waiting_load_that_nobody_wants_is_dropped(provider, nursery, autojump_clock):
    started = []
    state = slow_source(10, started, max_concurrent=1)
    async with sa.open_root("app", [state], provider) as root:
        for name in "abc":
            with trio.move_on_after(1):
                await root.handle(state, name).get()
        with trio.move_on_after(1):
            await root.handle(state, "refreshed").refresh()
        await trio.sleep(60)
    assert started == ["a", "refreshed"]


async def test_an_unwanted_load_behind_an_overtaken_one_is_dropped(provider, autojump_clock):
    started = []
    state = slow_source(10, started)
    async with sa.open_root("app", [state], provider) as root:
        handle = root.handle(state, "a")
        for _ in range(2):
            with trio.move_on_after(1):
                await handle.get()
            await handle.invalidate()
        await trio.sleep(60)
    assert started == ["a"]


async def test_an_overloaded_source_stays_useful_and_recovers(autojump_clock):
    """It serves 40 loads a second, and 200 arrive with a second to wait."""
    state, names = slow_source(0.1, max_concurrent=4), map(str, itertools.count())

    async def ask(answered):
        with trio.move_on_after(1):
            await root.handle(state, next(names)).get()
            answered.append(trio.current_time() - start)

    async def arrive(rate, seconds):
        answered = []
        for _ in range(rate * seconds):
            nursery.start_soon(ask, answered)
            await trio.sleep(1 / rate)
        return answered

    async with (
        sa.open_root("app", [state], sa.MemoryProvider()) as root,
        trio.open_nursery() as nursery,
    ):
        start = trio.current_time()
        during = await arrive(200, 10)
        await arrive(10, 2)
        later = await arrive(10, 5)
    assert min(sum(int(at) == second for at in during) for second in range(10)) >= 20
    assert len(later) == 50


@pytest.mark.parametrize("verb", ["set", "get"])
@pytest.mark.trio_only
async def test_callers_wait_while_storage_is_behind(provider, nursery, autojump_clock, verb):
    state, faulty, done = slow_source(0), FaultyProvider(provider), []

    async def call(handle):
        done.append(await (handle.set(1) if verb == "set" else handle.get()))

    async with sa.open_root("app", [state], faulty, max_active=20) as root:
        before = count_tasks()
        faulty.pause("write")
        for index in range(500):
            nursery.start_soon(call, root.handle(state, str(index)))
        await trio.sleep(1)
        assert root.statistics().active_partitions <= 40
        assert count_tasks() - before - 500 <= 40
        faulty.heal()
        await trio.sleep(1)
        assert [snapshot.value for snapshot in done] == [1] * 500


async def test_a_writer_that_gives_up_waiting_for_room_writes_nothing(provider, autojump_clock):
    faulty = FaultyProvider(provider)
    async with sa.open_root("app", [counter], faulty, max_active=16) as root:
        faulty.pause("write")
        async with trio.open_nursery() as nursery:
            for index in range(16):
                nursery.start_soon(root.handle(counter, str(index)).set, 1)
            await trio.sleep(1)
            with trio.move_on_after(1) as waiting:
                await root.handle(counter, "late").set(1)
            faulty.heal()
        assert waiting.cancelled_caught
        assert (await root.handle(counter, "late").update(lambda n: n + 5)).value == 5


class SlowCommits(FaultyProvider):
    commits = 0

    async def write(self, work):
        self.commits += 1
        await trio.sleep(0.1)
        return await super().write(work)


async def test_partitions_that_are_always_busy_starve_no_other(autojump_clock):
    async def keep_busy(handle):
        while True:
            await handle.update(lambda n: n + 1)
            await trio.sleep(0.01)

    async with (
        sa.open_root("app", [counter], SlowCommits(sa.MemoryProvider()), max_active=16) as root,
        trio.open_nursery() as nursery,
    ):
        for _ in range(3):  # out of step, so that each partition always has a write pending
            for index in range(16):
                nursery.start_soon(keep_busy, root.handle(counter, str(index)))
            await trio.sleep(0.04)
        with trio.move_on_after(5) as waiting:
            await root.handle(counter, "late").set(1)
        nursery.cancel_scope.cancel()
    assert not waiting.cancelled_caught


async def test_timers_share_commits_when_more_are_due_than_there_is_room_for(autojump_clock):
    provider = SlowCommits(sa.MemoryProvider())
    async with opened(provider, alarm, max_active=20) as root:
        deadline = after(root, 100)
        await root.dispatch_many(alarm, [(str(n), Alarm(deadline)) for n in range(200)])
        before = provider.commits
        await trio.sleep(200)
        assert root.statistics().timers_fired == 200
        assert provider.commits - before <= 30


async def test_loaders_and_transactions_need_no_room_that_their_callers_hold(
    provider, autojump_clock
):
    inner = slow_source(1)

    async def load(context):
        root, name = context.root, context.partition
        handles = [root.handle(counter, f"{name}/{index}") for index in range(20)]
        await root.transact(handles, lambda tx: [tx.set(handle, 1) for handle in handles])
        await root.handle(counter, name).set(1)
        return (await root.handle(inner, name).get()).value + 1

    outer = sa.State("outer", int, partitioned=True, loader=load)
    async with sa.open_root("app", [counter, inner, outer], provider, max_active=2) as root:
        with trio.fail_after(600):
            found = await root.get_many(outer, map(str, range(60)), sa.Read.FRESH)
        assert [snapshot.value for snapshot in found.values()] == [2] * 60


async def test_waiting_to_start_is_not_a_loaders_fault(autojump_clock):
    state = slow_source(0.6, timeout=1)
    async with sa.open_root("app", [state], sa.MemoryProvider(), max_active=100) as root:
        async with trio.open_nursery() as nursery:
            for index in range(3000):
                nursery.start_soon(root.handle(state, str(index)).get, sa.Read.FRESH)
        assert (root.statistics().loads, root.statistics().faults) == (3000, 0)


class CountingHeads(FaultyProvider):
    asked = 0

    async def read(self, work):
        def counted(tx):
            def heads(known, heads=tx.heads):
                self.asked += len(known)
                return heads(known)

            tx.heads = heads
            return work(tx)

        return await super().read(counted)


async def test_a_foreign_commit_costs_what_it_changed(tmp_path, autojump_clock):
    provider = CountingHeads(sa.SQLiteProvider(tmp_path / "app.db"))
    async with (
        sa.open_root("app", [counter], provider) as root,
        sa.open_root("app", [counter], sa.SQLiteProvider(tmp_path / "app.db")) as other,
        contextlib.AsyncExitStack() as stack,
    ):
        handles = [root.handle(counter, str(index)) for index in range(500)]
        watches = [await stack.enter_async_context(handle.watch()) for handle in handles]
        for watch in watches:
            await anext(watch)
        await wait_all_tasks_blocked()
        provider.asked = 0
        for value in (1, 2, 3):
            await other.handle(counter, "7").set(value)
            assert (await anext(watches[7])).value == value
        assert provider.asked <= 6


@pytest.mark.parametrize("passes", range(4))
async def test_a_load_that_gets_its_place_as_the_root_closes_hangs_no_reader(
    autojump_clock, passes
):
    """A transaction holds its partition, so the load would need an actor to wait behind that."""

    async def ignoring_the_close(function, *args):
        with contextlib.suppress(trio.ClosedResourceError):
            await function(*args)

    async def load(context):
        await answer.wait()
        return 1

    refresh = sa.Refresh(max_concurrent=1)
    state = sa.State("slow", int, partitioned=True, loader=load, refresh=refresh)
    for _ in range(20):  # Trio runs the tasks of a pass in random order
        answer, provider = trio.Event(), SlowCommits(sa.MemoryProvider())
        with trio.fail_after(60):
            async with (
                trio.open_nursery() as nursery,
                sa.open_root("app", [state], provider) as root,
            ):
                first, held = root.handle(state, "first"), root.handle(state, "held")
                for handle in (first, held):
                    nursery.start_soon(ignoring_the_close, handle.get)
                    await trio.sleep(1)
                write = methodcaller("set", held, 2)
                nursery.start_soon(ignoring_the_close, root.transact, [held], write)
                await trio.sleep(0.01)
                answer.set()
                for _ in range(passes):
                    await trio.lowlevel.checkpoint()
