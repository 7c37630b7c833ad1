import contextlib
import gc
import tracemalloc

import pytest
import trio
from trio.testing import assert_checkpoints, wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Add, Source, account, background, fill, note, opened, take

SUBSCRIPTIONS = {
    "watch": lambda root: root.handle(account, "a").watch(),
    "root.watch": lambda root: root.watch(account),
    "feed": lambda root: root.feed(account),
}


@pytest.fixture(params=SUBSCRIPTIONS)
def subscribe(request):
    return SUBSCRIPTIONS[request.param]


async def until_value(changes, value):
    async for change in changes:
        if getattr(change, "current", change).value == value:
            return True
    return False


async def test_a_watch_gives_what_get_returns_and_then_each_commit(provider):
    source = Source(1)
    loaded = source.state()
    async with opened(provider, loaded) as root:
        x = root.handle(loaded, "x")
        async with x.watch() as changes:
            written = [await x.get(), await x.set(2), await x.update(abs), await x.clear()]
            assert (await take(changes, 4), changes.skipped) == (written, 0)
        assert written[0].operation is sa.Operation.REFRESHED


@pytest.mark.parametrize("steps", range(8))
async def test_a_watch_has_no_gap_at_its_start(provider, steps):
    async with opened(provider, account) as root, trio.open_nursery() as nursery:
        a = root.handle(account, "a")

        async def write():
            for _ in range(20):
                await a.dispatch(Add(1))

        nursery.start_soon(write)
        for _ in range(steps):
            await trio.lowlevel.checkpoint()
        async with a.watch() as changes:
            first = (await anext(changes)).value
            assert [s.value for s in await take(changes, 20 - first)] == [*range(first + 1, 21)]


async def test_a_watch_gives_each_commit_of_another_writer(shared):
    async with (
        opened(shared.provider(), account) as root,
        opened(shared.provider(), account) as far,
    ):
        a = root.handle(account, "a")
        async with a.watch() as changes, root.watch() as everything:
            await far.dispatch_many(account, [("a", Add(1))] * 5)
            await a.dispatch(Add(1))
            await far.dispatch_many(account, [("a", Add(1))] * 5)
            assert [s.value for s in await take(changes, 12)] == [*range(12)]
            assert [s.value for s in await take(everything, 11)] == [*range(1, 12)]


@pytest.mark.parametrize("how", ["handle", "group"])
async def test_a_watched_partition_reloads_when_invalidated(storage, autojump_clock, how):
    source = Source(1)
    loaded = source.state()
    async with contextlib.AsyncExitStack() as stack:
        root = far = await stack.enter_async_context(
            opened(storage.provider(), loaded, idle_timeout=1)
        )
        if storage.kind != "memory":
            far = await stack.enter_async_context(opened(storage.provider(), loaded))
        changes = await stack.enter_async_context(root.handle(loaded, "x").watch())
        await trio.sleep(1.5)
        assert root.statistics().active_partitions == 0
        source.value = 2
        await (far.invalidate(loaded) if how == "group" else far.handle(loaded, "x").invalidate())
        seen = [(s.status, s.value) for s in await take(changes, 3)]
        assert seen == [("ready", 1), ("invalidated", 1), ("ready", 2)]


async def test_a_watch_shows_a_faults_value_only_where_a_read_would(provider, mock_clock):
    source = Source(1)
    loaded = source.state(freshness=sa.Freshness(10, stale_while_revalidate=10))
    async with opened(provider, loaded) as root:
        early, late = root.handle(loaded, "early"), root.handle(loaded, "late")
        async with early.watch() as first, late.watch() as second, root.watch() as both:
            source.error = OSError("down")
            for handle in (early, late):
                mock_clock.jump(15)
                await handle.refresh()
            faults = [(await take(changes, 2))[1] for changes in (first, second)]
            assert [(s.status, s.has_value) for s in faults] == [("faulted", v) for v in (1, 0)]
            assert await take(both, 2) == faults


async def test_a_slow_subscriber_skips_to_the_newest_and_counts(provider):
    async with opened(provider, account) as root, root.handle(account, "a").watch() as changes:
        await anext(changes)
        await root.dispatch_many(account, [("a", Add(1))] * 500)
        assert ((await anext(changes)).value, changes.skipped) == (500, 499)


async def test_a_slow_subscriber_to_many_reaches_every_head_and_counts(provider):
    async with opened(provider, account) as root, root.watch(account) as changes:
        await root.handle(account, "once").set(7)
        await root.dispatch_many(account, [(name, Add(1)) for name in "abc" * 1000])
        latest, positions = {}, []
        while latest != {"once": 7, "a": 1000, "b": 1000, "c": 1000}:
            snapshot = await anext(changes)
            latest[snapshot.partition] = snapshot.value
            positions.append(snapshot.position)
        assert positions == sorted(set(positions))
        assert changes.skipped == 3001 - len(positions) > 2000


async def test_root_watch_gives_only_later_commits_of_its_states(provider):
    async with opened(provider, account, note) as root:
        await root.handle(account, "before").set(1)
        async with root.watch(account) as some, root.watch() as everything:
            first = await root.handle(note, "n").set("text")
            second = await root.handle(account, "a").set(2)
            assert (await anext(some), await take(everything, 2)) == (second, [first, second])


async def test_a_stalled_subscriber_costs_bounded_memory_and_holds_up_no_writer(storage):
    text = "x" * 20_000
    keep = sa.Retention(revisions=1)
    async with opened(storage.provider(retention=keep), account, note) as root:
        n = root.handle(note, "n")
        async with n.watch(), root.watch(), root.feed():
            tracemalloc.start()
            try:
                for number in range(300):
                    await n.set(f"{number}{text}")
                await root.prune()
                gc.collect()
                kept, _ = tracemalloc.get_traced_memory()
            finally:
                tracemalloc.stop()
        assert kept < 300 * len(text) / 3


@pytest.mark.parametrize("how", ["break", "error", "cancel", "cancel entering"])
@pytest.mark.trio_only
async def test_leaving_a_subscription_leaves_nothing_behind(
    provider, autojump_clock, subscribe, how
):
    async with opened(provider, account, idle_timeout=1) as root:
        await wait_all_tasks_blocked()
        tasks = trio.lowlevel.current_statistics().tasks_living
        with (
            contextlib.suppress(KeyError),
            trio.move_on_after(0 if how == "cancel entering" else 1),
        ):
            async with subscribe(root) as changes:
                assert root.statistics().subscribers == 1
                await root.handle(account, "a").set(1)
                async for _ in changes:
                    if how == "break":
                        break
                    if how == "error":
                        raise KeyError
        await trio.sleep(2)
        before = root.statistics()
        await trio.sleep(5)
        assert (root.statistics(), before.subscribers, before.active_partitions) == (before, 0, 0)
        assert trio.lowlevel.current_statistics().tasks_living == tasks


async def test_a_generator_may_yield_inside_a_subscription(provider, subscribe):
    async def events(root):
        async with subscribe(root) as changes:
            yield None
            async for change in changes:
                yield change

    async with opened(provider, account) as root:
        stream = events(root)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(anext, stream)  # it enters in one task, and goes on in another
        with trio.CancelScope():
            await root.handle(account, "a").set(5)
            assert await until_value(stream, 5)
        await stream.aclose()
        assert root.statistics().subscribers == 0


async def test_a_cancelled_wait_loses_nothing_and_each_step_is_a_checkpoint(provider, subscribe):
    async with opened(provider, account) as root, subscribe(root) as changes:
        await root.dispatch_many(account, [("a", Add(1))] * 10)
        seen = []
        while 10 not in seen:

            async def step():
                change = await anext(changes)
                seen.append(getattr(change, "current", change).value)

            async with background() as nursery:
                nursery.start_soon(step)
                await trio.lowlevel.checkpoint()
            if 10 not in seen:
                with assert_checkpoints():
                    await step()
        assert seen[-10:] == [*range(1, 11)]


async def test_closing_the_root_ends_subscriptions(provider, mock_clock, subscribe):
    ended = []

    async def follow(root):
        async with subscribe(root) as changes:
            ended.append(await until_value(changes, 99))

    async def wait(root):
        with pytest.raises(trio.ClosedResourceError):
            await root.handle(account, "a").wait_for(lambda s: False)

    async with trio.open_nursery() as nursery, opened(provider, account) as root:
        nursery.start_soon(follow, root)
        nursery.start_soon(wait, root)
        await wait_all_tasks_blocked()
    assert ended == [False]
    with pytest.raises(trio.ClosedResourceError):
        subscribe(root)


async def test_a_subscription_waits_out_an_outage(shared, autojump_clock, subscribe):
    faulty = FaultyProvider(shared.provider())
    async with opened(faulty, account) as root, opened(shared.provider(), account) as far:
        async with subscribe(root) as changes:
            faulty.fail("read", times=6)
            await far.handle(account, "a").set(5)
            assert await until_value(changes, 5)
        assert root.statistics().storage_errors == 6


async def test_what_is_erased_is_not_delivered_from_a_buffer(provider, subscribe):
    async with opened(provider, account) as root, subscribe(root) as changes:
        await root.dispatch_many(account, [("a", Add(1))] * 4)
        await until_value(changes, 1)
        await root.handle(account, "a").erase()
        rest = [getattr(change, "current", change) for change in await take(changes, 4)]
        assert [(s.revision, s.operation) for s in rest] == [(n, "erased") for n in (2, 3, 4, 5)]


async def test_each_subscriber_gets_its_own_copy_of_a_mutable_value(provider):
    items = sa.State("items", list[int], initial=[])
    async with opened(provider, items) as root:
        handle = root.handle(items)
        async with handle.watch() as one, handle.watch() as two, root.watch() as many:
            (await handle.set([1])).value.append(2)
            for changes, count in [(one, 2), (many, 1), (two, 2)]:
                value = (await take(changes, count))[-1].value
                assert value == [1]
                value.append(3)
        assert handle.cached.value == [1]


async def test_one_commit_reaches_a_thousand_subscribers(provider, mock_clock):
    async with opened(provider, account) as root:
        a = root.handle(account, "a")
        async with trio.open_nursery() as nursery:
            for _ in range(1000):
                nursery.start_soon(a.wait_for, lambda snapshot: snapshot.value == 1)
            await wait_all_tasks_blocked()
            assert root.statistics().subscribers == 1000
            await a.set(1)
        assert root.statistics().subscribers == 0


async def test_wait_for_returns_the_first_snapshot_that_satisfies_it(provider, mock_clock):
    async with opened(provider, note) as root:
        n, found = root.handle(note, "n"), []

        async def wait():
            found.append(await n.wait_for(lambda snapshot: snapshot.value.startswith("b")))

        async with trio.open_nursery() as nursery:
            nursery.start_soon(wait)
            await wait_all_tasks_blocked()
            for text in ("a", "b1", "b2"):
                await n.set(text)
        await wait()
        assert [snapshot.value for snapshot in found] == ["b1", "b2"]
        with pytest.raises(ZeroDivisionError):
            await n.wait_for(lambda snapshot: 1 / 0)


async def test_a_subscription_must_be_entered_and_only_once(provider, subscribe):
    async with opened(provider, account) as root:
        await fill(root, 1)
        subscription = subscribe(root)
        with pytest.raises(RuntimeError, match="async with"):
            aiter(subscription)
        async with subscription:
            await settle(root)
        assert [change async for change in subscription] == []
        with pytest.raises(RuntimeError, match="only once"):
            await subscription.__aenter__()


async def test_a_subscription_has_one_reader_who_ends_with_its_block(
    provider, mock_clock, subscribe
):
    async with opened(provider, account) as root:
        async with trio.open_nursery() as nursery, subscribe(root) as changes:
            nursery.start_soon(until_value, changes, 99)
            await wait_all_tasks_blocked()
            with pytest.raises(trio.BusyResourceError):
                await anext(changes)
        assert root.statistics().subscribers == 0


async def test_a_watched_partition_reloads_once_storage_is_back(provider, autojump_clock):
    source, faulty = Source(1), FaultyProvider(provider)
    loaded = source.state()
    async with opened(faulty, loaded) as root, root.handle(loaded, "x").watch() as changes:
        source.value = 2
        faulty.fail("write", skip=1, times=3)
        await root.handle(loaded, "x").invalidate()
        with trio.fail_after(10):
            assert await until_value(changes, 2)
