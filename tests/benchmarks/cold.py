"""A working set far larger than `max_active`, against the best peer."""

import itertools
import statistics
import tempfile
from functools import partial

import trio

import statesman_actors as sa
from tests.benchmarks import peers
from tests.benchmarks.bank import (
    Account,
    Deposit,
    account,
    empty_root,
    empty_storage,
    fill,
    keys,
    name,
)
from tests.benchmarks.harness import Race, effort, in_tasks, percentile, race, table, trial

_TASKS = 256
_DEPOSIT = Deposit(1)


async def _load(_):
    return Account()


async def _load_all(loads):
    return {load.partition: Account() for load in loads}


loaded = sa.State("bank/loaded", Account, partitioned=True, loader=_load)
batched = sa.State("bank/loaded", Account, partitioned=True, loader=sa.batched(_load_all))


async def _measure(call, tails):
    """Returns calls a second, and adds the trial's p99 in milliseconds to `tails`."""
    latencies = []
    rate = await in_tasks([call] * _TASKS, latencies)
    tails.append(percentile(latencies, 0.99) * 1000)
    return rate


async def gets(storage, names, tails):
    async with sa.open_root("bank", [account], storage.provider()) as root:
        return await _measure(lambda: root.handle(account, next(names)).get(), tails)


async def dispatches(storage, names, tails):
    async with sa.open_root("bank", [account], storage.provider()) as root:
        return await _measure(lambda: root.handle(account, next(names)).dispatch(_DEPOSIT), tails)


async def first_loads(state, tails):
    names = map(name, itertools.count())
    async with empty_root("sqlite", [state]) as root:
        return await _measure(lambda: root.handle(state, next(names)).get(), tails)


def cold():
    count, tails = effort.sized(200_000), {"get()": [], "dispatch": [], "A first load": []}
    names, (get, dispatch, load) = keys(count, skewed=False), tails.values()
    with (
        empty_storage("sqlite") as storage,
        tempfile.TemporaryDirectory() as folder,
        peers.filled_cache(folder, count) as cache,
    ):
        trio.run(fill, storage, count, count)
        against = partial(peers.threaded, "diskcache")
        race(
            f"Against peers, on SQLite, 256 tasks among {count:,} partitions",
            [
                Race(
                    "`get()` at random",
                    trial(gets, storage, names, get),
                    against(peers.diskcache_random_gets, cache, names),
                    0.7,
                ),
                Race(
                    "`dispatch` at random",
                    trial(dispatches, storage, names, dispatch),
                    against(peers.diskcache_random_updates, cache, names),
                    3,
                ),
                Race(
                    "A first load of a new key",
                    trial(first_loads, loaded, load),
                    against(peers.diskcache_fills),
                    2,
                ),
                Race(
                    "The same from a batched loader",
                    trial(first_loads, batched, []),
                    {"a plain loader": trial(first_loads, loaded, [])},
                    1,
                ),
            ],
        )
    rows = [[title, statistics.median(found), "40"] for title, found in tails.items()]
    table("Their p99, in milliseconds", ["Work", "Found", "Limit"], rows)


def million():
    sizes = effort.sized(200_000), effort.sized(1_000_000)
    with empty_storage("sqlite") as small, empty_storage("sqlite") as large:
        for storage, count in zip((small, large), sizes, strict=True):
            trio.run(fill, storage, count, count)
        few, many = (keys(count, skewed=False) for count in sizes)
        races = [
            Race(
                title,
                trial(work, large, many, []),
                {f"{sizes[0]:,}": trial(work, small, few, [])},
                0.67,
            )
            for title, work in (("`get()` at random", gets), ("`dispatch` at random", dispatches))
        ]
        race(f"Among {sizes[1]:,} partitions", races)
