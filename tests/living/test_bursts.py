"""A watcher that keeps up misses nothing, however many commits come at once."""

import pytest
import trio

from statesman_actors import MemoryProvider
from tests.living.domain import Add, account, opened
from tests.living.machines import client

WATCHES = {
    "watch": lambda root: root.handle(account, "a").watch(),
    "root watch": lambda root: root.watch(account),
}


async def watch_until(subscription, last, seen, task_status):
    """It has the time of a checkpoint for each commit, as one that passes them on would need."""
    async with subscription as changes:
        task_status.started()
        async for snapshot in changes:
            seen += [snapshot.value] if snapshot.revision else []
            if snapshot.value == last:
                return
            await trio.lowlevel.checkpoint()


@pytest.mark.parametrize("writer", ["this root", "another process"])
@pytest.mark.parametrize("watch", WATCHES)
@pytest.mark.parametrize("count", [33, 1100, 5000])
async def test_a_burst_arrives_whole(storage, autojump_clock, writer, watch, count):
    seen = []
    async with (
        opened(client(storage), account) as root,
        opened(client(storage), account) as other,
        trio.open_nursery() as nursery,
    ):
        await nursery.start(watch_until, WATCHES[watch](root), count, seen)
        await trio.sleep(0.001)
        await (root if writer == "this root" else other).dispatch_many(
            account, [("a", Add(1))] * count
        )
    assert seen == list(range(1, count + 1))


@pytest.mark.parametrize("watch", WATCHES)
async def test_a_burst_that_lands_while_the_watcher_passes_one_on_arrives_whole(
    provider, autojump_clock, watch
):
    async with opened(provider, account) as root, WATCHES[watch](root) as changes:
        await root.handle(account, "a").dispatch(Add(1))
        while (await anext(changes)).value < 1:
            pass
        await root.dispatch_many(account, [("a", Add(1))] * 1100)
        await trio.sleep(0.01)
        assert (await anext(changes)).value == 2


@pytest.mark.parametrize("watch", WATCHES)
async def test_a_watcher_keeps_up_with_many_steady_writers(autojump_clock, watch):
    writers, each, seen = 256, 100, []

    async def write():
        for _ in range(each):
            await root.handle(account, "a").dispatch(Add(1))

    async with (
        opened(MemoryProvider(), account) as root,
        WATCHES[watch](root) as changes,
        trio.open_nursery() as nursery,
    ):
        await root.handle(account, "a").set(0)
        await anext(changes)
        for _ in range(writers):
            nursery.start_soon(write)
        async for snapshot in changes:
            seen += [snapshot.value] if snapshot.value else []
            if snapshot.value == writers * each:
                break
    assert seen == list(range(1, writers * each + 1))


@pytest.mark.parametrize("watch", WATCHES)
async def test_a_watcher_that_is_slow_in_a_burst_skips_to_the_head(provider, autojump_clock, watch):
    seen = []
    async with opened(provider, account) as root, trio.open_nursery() as nursery:
        async with WATCHES[watch](root) as changes:
            nursery.start_soon(root.dispatch_many, account, [("a", Add(1))] * 5000)
            async for snapshot in changes:
                seen += [snapshot.value] if snapshot.revision else []
                if snapshot.value == 5000:
                    break
                await trio.sleep(0.01)
        assert len(seen) < 2100
        assert len(seen) + changes.skipped == 5000
