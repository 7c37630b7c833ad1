"""Several writer processes on one store, and how soon one sees another's commit."""

import concurrent.futures
import contextlib
import multiprocessing
import random
import time
from functools import partial

import psycopg
import trio

import statesman_actors as sa
from tests.benchmarks import server
from tests.benchmarks.bank import account, empty_storage, increment, name
from tests.benchmarks.harness import (
    Race,
    effort,
    in_tasks,
    in_threads,
    medians,
    number,
    percentile,
    race,
    table,
)
from tests.storages import SharedStorage

_SPAWN = multiprocessing.get_context("spawn")
_STORES = {
    "SQLite": ("sqlite", 0),
    "PostgreSQL": ("postgres", 0),
    "PostgreSQL, 1 ms away": ("postgres", 0.001),
}


@contextlib.contextmanager
def _location(kind, delay):
    with empty_storage(kind) as storage:
        direct = contextlib.nullcontext(storage.location)
        with server.delayed(storage.location, delay) if delay else direct as location:
            yield location


def _open(location):
    return sa.open_root("bank", [account], SharedStorage(location).provider())


async def _write(location, partitions, together, seconds):
    effort.seconds = seconds
    async with _open(location) as root:
        handles = [root.handle(account, name(index)) for index in partitions]
        together.wait()
        return await in_tasks([partial(handle.update, increment) for handle in handles])


def _writers(pool, manager, store, count, contended, tasks=256):
    together = manager.Barrier(count)
    shares = [[0] * tasks if contended else range(tasks * i, tasks * (i + 1)) for i in range(count)]
    with _location(*store) as location:
        jobs = [
            pool.submit(trio.run, _write, location, s, together, effort.seconds) for s in shares
        ]
        return sum(job.result() for job in jobs)


async def _drip(location, count):
    async with _open(location) as root:
        for _ in range(count):
            await trio.sleep(random.uniform(0.02, 0.04))
            await root.handle(account, "ada").update(increment)


async def _delays(pool, location):
    """From the moment that a write is built to the moment that the subscriber has it."""
    count, delays = effort.sized(200), []
    async with _open(location) as root, root.handle(account, "ada").watch() as changes:
        await anext(changes)
        writer = pool.submit(trio.run, _drip, location, count)
        async for snapshot in changes:
            delays.append(time.time() - snapshot.committed_at.timestamp())
            if snapshot.revision == count:
                break
    writer.result()
    return delays


def _bare_round_trips(store):
    with _location(*store) as location, psycopg.connect(location, autocommit=True) as connection:
        return in_threads([lambda: connection.execute("SELECT 1").fetchone()])


def distant():
    store = "postgres", 0.005
    with concurrent.futures.ProcessPoolExecutor(4, _SPAWN) as pool, _SPAWN.Manager() as manager:
        writers = partial(_writers, pool, manager, store)
        one = {"one such process": partial(writers, 1, False, 16)}
        trips = {"bare round trips": partial(_bare_round_trips, store)}
        race(
            "PostgreSQL 5 ms away",
            [
                Race("4 processes of 16 tasks", partial(writers, 4, False, 16), one, 3),
                Race("A lone writer", partial(writers, 1, False, 1), trips, 0.67),
            ],
        )


def processes():
    with concurrent.futures.ProcessPoolExecutor(4, _SPAWN) as pool, _SPAWN.Manager() as manager:
        trials = {
            f"{title}, {spread}": [
                partial(_writers, pool, manager, store, n, contended) for n in (1, 2, 4)
            ]
            for title, store in _STORES.items()
            for spread, contended in (("own partitions", False), ("one partition", True))
        }
        rate = medians([each for row in trials.values() for each in row])
        rows = [[title, *(rate[each] for each in row)] for title, row in trials.items()]
        header = ["Store", "1 process", "2 processes", "4 processes"]
        table("Updates a second in all, 256 tasks in each process", header, rows)
        rows = []
        for title, store in _STORES.items():
            with _location(*store) as location:
                delays = trio.run(_delays, pool, location)
            rows.append([title, *(number(percentile(delays, p) * 1000) for p in (0.5, 0.99)), "50"])
        table(
            "Milliseconds until another process's commit is seen",
            ["Store", "p50", "p99", "Limit"],
            rows,
        )
