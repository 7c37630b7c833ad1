"""Updates and reads, against the best peer for each."""

import time
from functools import partial
from unittest import mock

import attrs
import trio

import statesman_actors as sa
from statesman_actors.providers.sqlite.connection import SQLiteConnection
from tests.benchmarks import peers
from tests.benchmarks.bank import (
    Account,
    account,
    empty_root,
    name,
    on_filled,
    update_rate,
    updates,
)
from tests.benchmarks.harness import Race, effort, in_tasks, race, trial

expiring = sa.State(
    "bank/expiring", Account, partitioned=True, freshness=sa.Freshness(fresh_for=3600)
)


async def beside_computation():
    async def compute():
        while True:
            until = time.perf_counter() + 0.001
            while time.perf_counter() < until:
                pass
            await trio.lowlevel.checkpoint()

    async with empty_root("sqlite") as root, trio.open_nursery() as nursery:
        nursery.start_soon(compute)
        rate = await update_rate(root, 256, 256)
        nursery.cancel_scope.cancel()
    return rate


async def after_long_histories(revisions):
    return await on_filled(256 * revisions, 256, lambda root, _: update_rate(root, 256, 256))


async def with_slow_syncs(seconds):
    execute = SQLiteConnection.execute

    def slowly(connection, sql, parameters=()):
        rows = execute(connection, sql, parameters)
        if sql == "COMMIT":
            time.sleep(seconds)
        return rows

    with mock.patch.object(SQLiteConnection, "execute", slowly):
        return await updates("sqlite", 1, 1)


async def gets(kind, tasks):
    async with empty_root(kind, [expiring]) as root:
        handles = [root.handle(expiring, name(task)) for task in range(tasks)]
        for handle in handles:
            await handle.set(Account())
        return await in_tasks([handle.get for handle in handles])


async def checkpoints(tasks):
    return await in_tasks([trio.lowlevel.checkpoint] * tasks)


async def cached(state, count):
    async with empty_root("sqlite", [state]) as root:
        handle = root.handle(state, "ada")
        await handle.set(attrs.evolve(Account(), balance=1))
        start = time.perf_counter()
        for _ in range(count):
            handle.cached.value  # noqa: B018
        return count / (time.perf_counter() - start)


def _on_sqlite(partitions):
    return peers.threaded("diskcache", peers.diskcache_updates, partitions) | peers.threaded(
        "eventsourcing", peers.eventsourcing_updates, "sqlite", partitions
    )


def headline():
    many, one, hits = _on_sqlite(256), _on_sqlite(1), effort.sized(1_000_000)
    in_memory = peers.threaded("Pykka", peers.pykka_updates, 256) | peers.threaded(
        "eventsourcing", peers.eventsourcing_updates, "memory", 256
    )
    caches = {
        "aiocache": partial(peers.aiocache_hits, 64),
        "cashews": partial(peers.cashews_hits, 64),
    }
    lru = {"async-lru": partial(peers.async_lru_hits, hits)}
    race(
        "Against peers",
        [
            Race(
                "SQLite updates, 256 tasks, 256 partitions",
                trial(updates, "sqlite", 256, 256),
                many,
                6,
            ),
            Race("The same after 1,000 revisions of each", trial(after_long_histories, 1000), many),
            Race(
                "SQLite updates, 256 tasks, one partition",
                trial(updates, "sqlite", 256, 1),
                one,
                10,
            ),
            Race("SQLite updates, one task", trial(updates, "sqlite", 1, 1), one, 0.55),
            Race(
                "The same with 1 ms added to every commit",
                trial(with_slow_syncs, 0.001),
                peers.threaded("diskcache", peers.diskcache_updates_with_slow_syncs, 0.001),
                0.9,
            ),
            Race(
                "SQLite updates, 256 tasks, beside 1 ms bursts",
                trial(beside_computation),
                many,
                2.5,
            ),
            Race(
                "Memory updates, 256 tasks, 256 partitions",
                trial(updates, "memory", 256, 256),
                in_memory,
                1.6,
            ),
            Race("`get()` on SQLite, 64 tasks", trial(gets, "sqlite", 64), caches, 1.4),
            Race("For scale: a bare Trio checkpoint, 64 tasks", trial(checkpoints, 64), caches),
            Race("`cached.value`", trial(cached, account, hits), lru, 2),
            Race("`cached.value` of a value that expires", trial(cached, expiring, hits), lru, 3),
        ],
    )


def postgres():
    writers = peers.threaded("eventsourcing", peers.eventsourcing_updates, "postgres", 256)
    selects = peers.threaded("a SELECT a read", peers.one_select_per_read)
    race(
        "Against peers, on PostgreSQL",
        [
            Race(
                "Updates, 256 tasks, 256 partitions",
                trial(updates, "postgres", 256, 256),
                writers,
                15,
            ),
            Race("Updates, one task", trial(updates, "postgres", 1, 1), writers),
            Race("`get()`, 256 tasks", trial(gets, "postgres", 256), selects, 5),
            Race("`get()`, 64 tasks", trial(gets, "postgres", 64), selects, 5),
            Race("`get()`, one task", trial(gets, "postgres", 1), selects),
        ],
    )
