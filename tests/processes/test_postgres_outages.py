"""A server that restarts under load, and a client that is paused with the write lock."""

import itertools

import pytest
import trio

import statesman_actors as sa
from tests.postgres_cluster import Cluster
from tests.processes import many_roles as roles
from tests.processes.many import children
from tests.processes.many_roles import blob, increment, open_app


class Load:
    """Writes unique values, and notes what became of each."""

    def __init__(self):
        self.returned, self.unknown, self.failed = [], [], []
        self.stopping = False
        self._values = map(str, itertools.count())

    async def write(self, handle):
        while not self.stopping:
            value = next(self._values)
            try:
                await handle.set(value)
                self.returned.append(value)
            except sa.CommitUnknownError:
                self.unknown.append(value)
            except sa.ProviderError:
                self.failed.append(value)
                await trio.sleep(0.02)


async def until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.01)


async def until_more(values, count):
    goal = len(values) + count
    await until(lambda: len(values) >= goal)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
async def test_roots_and_subscribers_go_on_through_a_restart_under_load(postgres_installed, mode):
    async def follow(feed):
        async for change in feed:
            seen.append(change.current)

    load, seen = Load(), []
    with Cluster(durable=False, synchronous_commit="off") as cluster:
        async with (
            open_app(sa.PostgresProvider(cluster.url)) as one,
            open_app(sa.PostgresProvider(cluster.url)) as other,
            one.feed(blob) as feed,
            trio.open_nursery() as nursery,
        ):
            nursery.start_soon(follow, feed)
            async with trio.open_nursery() as writers:
                for root, partition in itertools.product([one, other], "abcd"):
                    writers.start_soon(load.write, root.handle(blob, partition))
                for _ in range(2):
                    await until_more(load.returned, 100)
                    await trio.to_thread.run_sync(cluster.stop, mode)
                    await until_more(load.failed, 1)
                    await trio.to_thread.run_sync(cluster.start)
                await until_more(load.returned, 100)
                load.stopping = True
            end = (await other.handle(blob, "end").set("end")).position
            await until(lambda: seen and seen[-1].position == end)
            nursery.cancel_scope.cancel()
        provider = sa.PostgresProvider(cluster.url, read_only=True)
        async with open_app(provider) as root, root.feed(blob) as feed:
            stored = [(await anext(feed)).current.value for _ in range(end)]
        assert (await sa.verify(provider)).problems == ()
    assert [snapshot.value for snapshot in seen] == stored
    assert len(set(stored)) == len(stored)
    assert set(stored) - set(load.unknown) == {*load.returned, "end"}


async def test_a_paused_lock_holder_is_thrown_out_and_recovers_when_it_wakes(postgres):
    with children(postgres) as start:
        async with open_app(postgres.provider()) as root:
            holder = start(roles.stall_in_transaction, 1)
            assert await holder.receive() == "stalled"
            holder.pause()
            assert (await increment(root)).value == 1
            holder.send()
            holder.resume()
            error = await holder.receive()
            assert isinstance(error, sa.ProviderError)
            assert "was lost" in str(error)
            assert await holder.receive() == 2
