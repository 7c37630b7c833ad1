"""Limits: memory, large ledgers, bytes on disk, and how long the event loop is held."""

import concurrent.futures
import gc
import multiprocessing
import os
import sqlite3
import time
import tracemalloc
from functools import partial

import trio

import statesman_actors as sa
from tests.benchmarks import calls
from tests.benchmarks.bank import (
    account,
    empty_root,
    empty_storage,
    fill,
    increment,
    keys,
    name,
    on_storage,
    update_rate,
)
from tests.benchmarks.harness import Race, effort, in_tasks, number, percentile, race, table, trial
from tests.storages import SharedStorage


def _random_calls(partitions, call, tasks, *, skewed=False, latencies=None):
    names = keys(partitions, skewed=skewed)

    def use(root):
        return in_tasks([lambda: call(root.handle(account, next(names)))] * tasks, latencies)

    return use


def update(handle):
    return handle.update(increment)


def get(handle):
    return handle.get()


async def _opens(storage):
    return await in_tasks([partial(on_storage, storage, lambda root: trio.sleep(0))])


def large_ledgers():
    sizes, partitions = (effort.sized(50_000), effort.sized(5_000_000)), effort.sized(25_000)
    with empty_storage("sqlite") as small, empty_storage("sqlite") as large:
        for storage, records in zip((small, large), sizes, strict=True):
            trio.run(fill, storage, records, partitions)
        uses = {
            "Updates, 256 tasks": _random_calls(partitions, update, 256),
            "Updates, one task": _random_calls(partitions, update, 1),
            "Head reads, 256 tasks": _random_calls(partitions, get, 256),
        }
        trials = {title: partial(trial, on_storage, work=use) for title, use in uses.items()}
        trials["Opening and closing"] = partial(trial, _opens)
        races = [
            Race(title, on(large), {f"{sizes[0]:,} records": on(small)}, 0.5)
            for title, on in trials.items()
        ]
        race(f"A SQLite ledger of {sizes[1]:,} records, in {partitions:,} partitions", races)


def many_partitions():
    rows = []
    for kind in calls.KINDS:
        for count in (100, effort.sized(1_000_000)):
            with empty_storage(kind) as storage:
                trio.run(fill, storage, count, count)
                cells = [
                    _timed(storage, count, call, skewed)
                    for call in (get, update)
                    for skewed in (False, True)
                ]
            rows.append([kind, f"{count:,}", *cells])
    header = [
        "Provider",
        "Partitions",
        "`get`, uniform",
        "`get`, Zipfian",
        "`update`, uniform",
        "`update`, Zipfian",
    ]
    table("Calls a second (p50, p99 in ms), 256 tasks", header, rows)


def _timed(storage, count, call, skewed):
    latencies = []
    use = _random_calls(count, call, 256, skewed=skewed, latencies=latencies)
    return calls.summary(trio.run(on_storage, storage, use), latencies)


async def _bytes_per_active_partition():
    async with empty_root("sqlite") as root:
        await root.get_many(account, ["warm-up"])
        tracemalloc.start()
        for index in range(2000):
            await root.handle(account, name(index)).update(increment)
        gc.collect()
        used = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        assert root.statistics().active_partitions > 2000
        return used / 2000


async def _touch(location, count):
    async def touch(names):
        for partition in names:
            await root.handle(account, partition).update(increment)

    async with sa.open_root("bank", [account], SharedStorage(location).provider()) as root:
        names = map(name, range(count))
        async with trio.open_nursery() as nursery:
            for _ in range(256):
                nursery.start_soon(touch, names)
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1000


def _peak_megabytes(count):
    spawn = multiprocessing.get_context("spawn")
    with (
        empty_storage("sqlite") as storage,
        concurrent.futures.ProcessPoolExecutor(1, spawn) as pool,
    ):
        return pool.submit(trio.run, _touch, storage.location, count).result()


async def _bytes_per_record():
    with empty_storage("sqlite") as storage:
        async with sa.open_root("bank", [account], storage.provider()) as root:
            await update_rate(root, 256, 256)
            records = root.statistics().commits
        return os.path.getsize(storage.location) / records


class _Steps(trio.abc.Instrument):
    def __init__(self):
        self.lengths, self._start = [], time.perf_counter()

    def before_task_step(self, task):
        self._start = time.perf_counter()

    def after_task_step(self, task):
        self.lengths.append(time.perf_counter() - self._start)


async def _steps_while_locked():
    """How long each step of any task takes, while reads go on and writes wait for a lock."""
    with empty_storage("sqlite") as storage:
        async with sa.open_root("bank", [account], storage.provider()) as root:
            handle, steps = root.handle(account, "ada"), _Steps()
            await handle.update(increment)
            other = sqlite3.connect(storage.location, isolation_level=None)
            other.execute("BEGIN IMMEDIATE")
            trio.lowlevel.add_instrument(steps)
            with trio.move_on_after(effort.seconds * 3):
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(handle.update, increment)
                    while True:
                        await handle.get()
                        await trio.sleep(0.001)
            trio.lowlevel.remove_instrument(steps)
            other.close()
    return steps.lengths


def footprint():
    touched, steps = effort.sized(1_000_000), trio.run(_steps_while_locked)
    held = f"{number(percentile(steps, 0.99) * 1000)}, {number(max(steps) * 1000)}"
    rows = [
        [
            "Bytes of memory for an idle active partition",
            trio.run(_bytes_per_active_partition),
            "8,192",
        ],
        [f"Peak megabytes after writing {touched:,} partitions", _peak_megabytes(touched), "300"],
        ["Bytes on disk for a record with a 29-byte value", trio.run(_bytes_per_record), ""],
        ["Milliseconds that the loop is held while storage is locked (p99, longest)", held, "2"],
    ]
    table("Footprint, on SQLite", ["Measure", "Found", "Limit"], rows)
