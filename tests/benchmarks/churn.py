"""Short-lived keys: how fast they are deleted, and whether anything keeps growing."""

import concurrent.futures
import multiprocessing
import pathlib
import re

import trio

import statesman_actors as sa
from tests.benchmarks import cold
from tests.benchmarks.bank import Account, Deposit, account, empty_storage, fill, keys, name
from tests.benchmarks.harness import Race, effort, race, table, timed, trial
from tests.ledger.tables import query
from tests.storages import SharedStorage

_LIFETIME = 3
_SAMPLES = 5


def _expiring(seconds):
    options = {"initial": Account(), "reducers": account.reducers, "expire_after": seconds}
    return sa.State(account.path, Account, partitioned=True, **options)


async def _deletions(count, state, delete):
    """Partitions a second, until their rows are gone."""

    async def remove():
        await delete(root)
        await root.prune()

    with empty_storage("sqlite") as storage:
        await fill(storage, count, count)
        async with sa.open_root("bank", [state], storage.provider()) as root:
            seconds = await timed(remove())
        assert not query(storage, "SELECT 1 FROM statesman_heads")
    return count / seconds


async def _in_256_tasks(items, work):
    async def take():
        for item in items:
            await work(item)

    async with trio.open_nursery() as nursery:
        for _ in range(256):
            nursery.start_soon(take)


def deletions():
    count, among = effort.sized(50_000), effort.sized(200_000)

    def one_by_one(root):
        return _in_256_tasks(iter(range(count)), lambda n: root.handle(account, name(n)).delete())

    ways = {
        "Expiry": (_expiring(1e-6), lambda root: trio.sleep(0)),
        "`root.delete`": (account, lambda root: root.delete(account, partition_prefix="")),
        "`handle.delete`, 256 tasks": (account, one_by_one),
    }
    with empty_storage("sqlite") as storage:
        trio.run(fill, storage, among, among)
        cold_writes = trial(cold.dispatches, storage, keys(among, skewed=False), [])
        races = [
            Race(
                title, trial(_deletions, count, *way), {"`dispatch` at random": cold_writes}, target
            )
            for (title, way), target in zip(ways.items(), (1, None, None), strict=True)
        ]
        race(f"Deleting {count:,} partitions on SQLite, until their rows are gone", races)


async def _churn(location, count):
    """Nothing calls `prune`: the root keeps up by itself, or not."""
    storage, state, rows = SharedStorage(location), _expiring(_LIFETIME), []
    step = count // _SAMPLES
    async with sa.open_root("bank", [state], storage.provider()) as root:
        for made in range(step, count + 1, step):
            numbers = iter(range(made - step, made))
            seconds = await timed(
                _in_256_tasks(numbers, lambda n: root.handle(state, name(n)).dispatch(Deposit(1)))
            )
            tables = ("heads", "records", "cells")
            live = sum(query(storage, f"SELECT COUNT(*) FROM statesman_{t}")[0][0] for t in tables)
            status = pathlib.Path("/proc/self/status").read_text()
            memory = int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1000
            size = pathlib.Path(location).stat().st_size / 1e6 if storage.kind == "sqlite" else ""
            rows.append([storage.kind, made, step / seconds, memory, live, size])
    return rows


def churn():
    rows, spawn = [], multiprocessing.get_context("spawn")
    for kind in ("sqlite", "postgres"):
        with (
            empty_storage(kind) as storage,
            concurrent.futures.ProcessPoolExecutor(1, spawn) as child,
        ):
            rows += child.submit(trio.run, _churn, storage.location, effort.sized(10**6)).result()
    header = ["Store", "Keys made", "Per second", "Memory, MB", "Live rows", "File, MB"]
    table(f"New keys that expire after {_LIFETIME} s, from 256 tasks", header, rows)
