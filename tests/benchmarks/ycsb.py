"""YCSB's workloads A, B and F beside diskcache: 1 KB records under Zipfian keys."""

import random
import tempfile
from functools import partial

import attrs

import statesman_actors as sa
from tests.benchmarks import peers
from tests.benchmarks.bank import empty_root, keys, name
from tests.benchmarks.harness import Race, effort, in_tasks, in_threads, race, trial


@attrs.frozen
class Row:
    fields: tuple[str, ...] = ("x" * 100,) * 10


def modify(row):
    return Row(("y" * 100, *row.fields[1:]))


row = sa.State("ycsb/row", Row, partitioned=True, initial=Row(), reducers={Row: lambda _, new: new})

WORKLOADS = {  # the share of reads, and whether a write reads first
    "A: half reads, half writes": (0.5, False),
    "B: 95% reads": (0.95, False),
    "F: half reads, half read-modify-writes": (0.5, True),
}


async def ours(reads, modifying, tasks):
    count, chance = effort.sized(10_000), random.Random(1).random
    names = keys(count, skewed=True)
    async with empty_root("sqlite", [row]) as root:
        await root.dispatch_many(row, [(name(i), Row()) for i in range(count)])

        def operation():
            handle = root.handle(row, next(names))
            if chance() < reads:
                return handle.get()
            return handle.update(modify) if modifying else handle.set(Row())

        return await in_tasks([operation] * tasks)


def theirs(reads, modifying, threads):
    count, chance = effort.sized(10_000), random.Random(1).random
    names = keys(count, skewed=True)
    with tempfile.TemporaryDirectory() as folder, peers.durable_cache(folder) as cache:
        with cache.transact():
            for index in range(count):
                cache[name(index)] = Row()

        def operation():
            key = next(names)
            if chance() < reads:
                cache[key]
            elif modifying:
                with cache.transact():
                    cache[key] = modify(cache[key])
            else:
                cache[key] = Row()

        return in_threads([operation] * threads)


def ycsb():
    races = []
    for title, mix in WORKLOADS.items():
        cache = peers.threaded("diskcache", partial(theirs, *mix))
        races += [
            Race(f"{title}; {n} task{'s' * (n > 1)}", trial(ours, *mix, n), cache) for n in (256, 1)
        ]
    race("YCSB, on SQLite", races)
