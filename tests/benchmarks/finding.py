"""What indexes cost a writer, and what a search costs among few partitions and among many."""

import contextlib
import itertools
import random
import time
from functools import partial

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.benchmarks.bank import Account, account, empty_root, empty_storage, fill, increment, name
from tests.benchmarks.harness import Race, effort, in_tasks, percentile, race, table, timed, trial

indexed = sa.State(
    account.path,
    Account,
    partitioned=True,
    initial=Account(),
    indexes=["balance", ("owner", "balance")],
)


async def _writes(state, partitions):
    """Each write moves both entries. The time includes listing the last of them."""
    async with empty_root("sqlite", [state]) as root:
        handles, rng = [root.handle(state, name(i)) for i in range(partitions)], random.Random(1)

        def write(own):
            return rng.choice(own).update(increment)

        start = time.perf_counter()
        await in_tasks([partial(write, handles[task::256]) for task in range(256)])
        await settle(root)
        seconds, commits = time.perf_counter() - start, root.statistics().commits
        assert state is account or await root.count(state, {"balance": sa.Between(1)}) > 0
        return commits / seconds


async def _inserts(state):
    async with empty_root("sqlite", [state]) as root:
        serial, start = itertools.count(), time.perf_counter()
        await in_tasks([lambda: root.handle(state, name(next(serial))).update(increment)] * 256)
        await settle(root)
        return root.statistics().commits / (time.perf_counter() - start)


async def _build(storage, count):
    """Add the indexes to a full state while one task writes. Returns a row of the table."""
    await fill(storage, count, count)
    async with sa.open_root("bank", [indexed], storage.provider()) as root:
        latencies, handle = [], root.handle(indexed, "busy")

        async def write():
            while True:
                latencies.append(await timed(handle.set(Account())))
                await trio.sleep(0.005)

        async with trio.open_nursery() as nursery:
            nursery.start_soon(write)
            seconds = await timed(root.count(indexed, {"balance": -1}))
            nursery.cancel_scope.cancel()
        for index in range(0, count // 100 * 100, count // 100):
            await root.handle(indexed, name(index)).set(Account(balance=-1))
        await settle(root)
    return [
        count,
        seconds,
        *(percentile(latencies or [0], share) * 1e3 for share in (0.5, 0.99, 1)),
    ]


async def _finds(storage):
    async with sa.open_root("bank", [indexed], storage.provider()) as root:

        async def find():
            assert len(await root.find(indexed, {"balance": -1})) == 100

        return await in_tasks([find])


def finding():
    races = [
        Race(
            f"256 tasks update {partitions:,} partitions with two indexes",
            trial(_writes, indexed, partitions),
            {"no index": trial(_writes, account, partitions)},
            0.6,
        )
        for partitions in (256, 256 + effort.sized(9_744))
    ]
    plain = {"no index": trial(_inserts, account)}
    races.append(Race("The same, each to a new partition", trial(_inserts, indexed), plain, 0.6))
    race("Writes on SQLite", races)
    few, many = effort.sized(10_000), effort.sized(1_000_000)
    with contextlib.ExitStack() as stack:
        small, large = (stack.enter_context(empty_storage("sqlite")) for _ in range(2))
        table(
            "Adding two indexes on SQLite, and the writes of one task meanwhile",
            ["Partitions", "Seconds", "Median write, ms", "p99, ms", "Longest, ms"],
            [trio.run(_build, small, few), trio.run(_build, large, many)],
        )
        among_few = {f"among {few:,}": trial(_finds, small)}
        title = f"`find` of 100 among {many:,}"
        race("Searches on SQLite", [Race(title, trial(_finds, large), among_few, 0.5)])
