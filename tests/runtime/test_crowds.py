"""What keeps many writers and many partitions cheap, and what it must not cost."""

import contextvars
import gc
import weakref
from collections import Counter
from itertools import pairwise

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.providers.memory import MemoryStore
from statesman_actors.testing import FaultyProvider
from tests.living.domain import Add, account, background, opened
from tests.storages import MemoryStorage

CROWD = 500


async def test_a_reused_task_has_the_new_address_and_nothing_of_the_old_partition(provider):
    variable, seen = contextvars.ContextVar("variable"), []

    def look(balance):
        task = trio.lowlevel.current_task()
        seen.append((task, task.name, variable.get(), balance))
        variable.set("left behind")
        return balance + 1

    variable.set("the root's")
    async with opened(provider, account, max_active=1) as root:
        variable.set("the caller's")
        for name in "aba":
            await root.handle(account, name).update(look)
            await wait_all_tasks_blocked()
    task = seen[0][0]
    assert seen == [
        (task, "app:account['a']", "the root's", 0),
        (task, "app:account['b']", "the root's", 0),
        (task, "app:account['a']", "the root's", 1),
    ]


async def test_a_reused_task_keeps_no_value_of_the_old_partition(provider):
    async with opened(provider, account, max_active=1) as root:
        await root.handle(account, "a").set(7)
        await wait_all_tasks_blocked()
        await root.handle(account, "b").get()
        await wait_all_tasks_blocked()
        gc.collect()
        assert not root.handle(account, "a").cached.has_value


async def keep_writing(handle):
    while True:
        await handle.dispatch(Add(1))


@pytest.mark.parametrize(("seconds", "split"), [(0.001, True), (0.006, True), (0.05, False)])
async def test_a_steady_crowd_is_split_on_fast_storage_only(seconds, split, autojump_clock):
    provider, sizes = FaultyProvider(sa.MemoryProvider()), Counter()

    def count(event):
        if isinstance(event, sa.CommitEvent):
            sizes[trio.current_time()] += 1

    async with opened(provider, account, instruments=[count]) as root, background() as nursery:
        provider.delay("write", seconds, times=None)
        for n in range(CROWD):
            nursery.start_soon(keep_writing, root.handle(account, f"p{n}"))
        await trio.sleep(seconds * 20)
        steady = list(sizes.values())[4:]
        written = await root.get_many(account, [f"p{n}" for n in range(CROWD)], sa.Read.CACHED)
    if split and seconds > 0.001:  # storage is too slow for more than two batches
        assert set(steady) == {CROWD / 2}
    elif split:
        assert 1 < min(steady) <= max(steady) < CROWD / 4
    else:  # each writer is in this batch or the next
        assert min(map(sum, pairwise(steady))) >= CROWD
    balances = [snapshot.value for snapshot in written.values()]
    assert max(balances) - min(balances) <= 2


async def test_a_write_that_lost_a_race_is_in_the_very_next_batch_despite_a_crowd(
    shared, mock_clock
):
    batches = {}

    def note(event):
        if getattr(event, "partition", None) == "hot":
            batches[type(event)] = root.statistics().batches

    async with (
        opened(shared.provider(), account, instruments=[note]) as root,
        opened(shared.provider(), account) as rival,
        background() as nursery,
    ):
        hot = root.handle(account, "hot")
        await hot.get()
        await rival.handle(account, "hot").set(10)
        for n in range(CROWD):
            nursery.start_soon(keep_writing, root.handle(account, f"p{n}"))
        while root.statistics().commits < 2 * CROWD:
            await root.handle(account, "other").dispatch(Add(1))
        assert (await hot.dispatch(Add(1))).value == 11
    assert batches[sa.CommitEvent] == batches[sa.ConflictEvent] + 1


async def test_a_write_is_not_starved_by_a_neighbour_that_loses_every_race(monkeypatch):
    """Storage says that it keeps its lock for the retry, but that lapses each time."""
    monkeypatch.setattr(MemoryStore, "keep_lock", lambda _: True)
    storage, write = MemoryStorage(), sa.MemoryProvider.write
    provider = storage.provider()

    async def after_the_rival(work):
        nonlocal writes_before_calm
        if racing:
            writes_before_calm += not root.handle(account, "calm").cached.value
            await rival.handle(account, "hot").dispatch(Add(1))
        return await write(provider, work)

    racing, writes_before_calm, provider.write = False, 0, after_the_rival
    async with opened(provider, account) as root, opened(storage.twin(), account) as rival:
        await root.get_many(account, ["hot", "calm"])
        racing = True
        async with background() as nursery:
            for name in ("hot", "calm"):
                nursery.start_soon(root.handle(account, name).dispatch, Add(1))
            await root.handle(account, "calm").wait_for(lambda seen: seen.value)
            racing = False
        assert writes_before_calm <= 2


@pytest.mark.parametrize("call", ["update", "transact"])
async def test_cancelled_calls_do_not_pile_up_while_storage_is_stuck(call, autojump_clock):
    provider, alive = FaultyProvider(sa.MemoryProvider()), weakref.WeakSet()
    async with opened(provider, account) as root, trio.open_nursery() as nursery:
        a = root.handle(account, "a")

        async def write():
            def function(given):
                return given + 1 if call == "update" else given.dispatch(a, Add(1))

            alive.add(function)
            await (a.update(function) if call == "update" else root.transact([a], function))

        stuck = provider.pause("write")
        nursery.start_soon(write)
        await stuck.reached.wait()
        for n in range(200):
            if n % 100 == 50:
                nursery.start_soon(write)
            with trio.move_on_after(1):
                await write()
        gc.collect()
        held = len(alive)
        stuck.resume()
        await wait_all_tasks_blocked()
        assert held < 10
        assert (await a.get()).value == 3


async def rounds_of_writes(handles, rounds, command=None):
    async def write(handle):
        for _ in range(rounds):
            await handle.dispatch(command or Add(1))

    async with trio.open_nursery() as nursery:
        for handle in handles:
            nursery.start_soon(write, handle)


async def test_a_reducer_and_its_caller_share_no_context_variables(provider):
    variable, seen = contextvars.ContextVar("variable", default="unset"), []

    def look(balance):
        seen.append(variable.get())
        variable.set("the reducer's")
        return balance

    async with opened(provider, account) as root:
        await root.handle(account, "ada").set(1)
        variable.set("the caller's")
        await root.handle(account, "ada").update(look)
    assert (seen, variable.get()) == (["unset"], "the caller's")


async def test_no_write_of_a_steady_crowd_on_one_partition_commits_alone():
    async with opened(sa.MemoryProvider(), account) as root:
        await rounds_of_writes([root.handle(account, "ada")] * 8, 20)
        assert root.statistics().batches <= 21


@pytest.mark.trio_only
async def test_a_steady_crowd_seldom_starts_the_collector():
    async with opened(sa.MemoryProvider(), account) as root:
        handles = [root.handle(account, str(n)) for n in range(200)]
        await rounds_of_writes(handles, 2)
        before = gc.get_stats()[0]["collections"]
        await rounds_of_writes(handles, 50)
        assert gc.get_stats()[0]["collections"] - before < 25


async def test_a_crowds_commands_are_freed_once_the_root_is_idle():
    command = Add(1)
    alive = weakref.ref(command)
    async with opened(sa.MemoryProvider(), account) as root:
        await rounds_of_writes([root.handle(account, str(n)) for n in range(50)], 2, command)
        del command
        with trio.fail_after(30):
            while alive() is not None:  # a mock clock is never moved for this
                await trio.sleep(0.1)
