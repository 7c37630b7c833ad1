"""Run the work in rounds, read the gauges after each, and say which of them grew."""

import contextlib
import gc
import logging
import os
import resource
import sqlite3
import sys
import threading
from array import array
from pathlib import Path
from statistics import median

import trio
from trio._core._run import GLOBAL_RUN_CONTEXT

from statesman_actors._ledger import queue
from statesman_actors._model import keys
from tests.ledger.tables import query
from tests.postgres_cluster import sql

from .work import MAX_ACTIVE, Work

MIB = 2**20

SLACK = {
    "memory blocks": (0.01, 1500),
    "peak resident bytes": (0.05, 8 * MIB),
    "partition tasks": (0, MAX_ACTIVE),  # a round may end with any number of them up to that
    "other tasks": (0, 10),
    "threads": (0, 1),
    "descriptors": (0, 2),
    "database bytes": (0.25, MIB / 8),
    "write-ahead log bytes": (0.25, 32 * MIB),
}
"""How much each gauge may rise: a share of its early reading, and an amount."""

_CELLS = "cells WHERE key LIKE"
_WAITING = f"{_CELLS} 'mail%' OR key LIKE 'effect%' OR key LIKE 'delayed%' OR key LIKE 'awaited%'"
LEFT_OVER = {
    "expired partitions": "heads WHERE path = 'expiring'",
    "deleted partitions": "heads WHERE path = 'deleted'",
    "index entries": f"{_CELLS} 'entry%' OR key LIKE 'ranks%'",
    "waiting items": _WAITING,
    "parked messages": f"""{_CELLS} 'stuck%' AND value LIKE '%"message",%'""",
    "parked effects": f"""{_CELLS} 'stuck%' AND value LIKE '%"effect",%'""",
}
"""The rows that come and go. None may be left at the end."""

SLACK |= dict.fromkeys(LEFT_OVER, (0, 0))

_TABLES = """
SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r'
"""


def _disk(storage):
    if storage.kind == "postgres":
        return {"database bytes": sql(storage.location, _TABLES)[0][0]}
    with contextlib.closing(sqlite3.connect(storage.location)) as connection:
        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return {
            "database bytes": connection.execute(size).fetchone()[0],
            "write-ahead log bytes": Path(f"{storage.location}-wal").stat().st_size,
        }


def _count(storage, rows):
    return query(storage, f"SELECT COUNT(*) FROM statesman_{rows}")[0][0]


def _empty_caches():
    """These are bounded, but a short run would take their filling for a leak."""
    keys.subject.cache_clear()
    queue.lane_of.cache_clear()
    GLOBAL_RUN_CONTEXT.runner.deadlines._prune()  # Trio keeps up to 1,000 that have been cancelled


def _tasks():
    tasks = GLOBAL_RUN_CONTEXT.runner.tasks
    partitions = sum(task.name.endswith("]") for task in tasks)
    return {"partition tasks": partitions, "other tasks": len(tasks) - partitions}


def _read(storage):
    _empty_caches()
    gc.collect()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "memory blocks": sys.getallocatedblocks(),
        "peak resident bytes": peak if sys.platform == "darwin" else peak * 1024,
        **_tasks(),
        "threads": threading.active_count(),
        "descriptors": len(os.listdir("/dev/fd")),
        **_disk(storage),
    }


async def soak(storage, seed, *, rounds=0, seconds=0):
    """Each gauge's median in the second quarter of the run and in the last, and the calls made.

    A run counted in `rounds` is too short for background pruning, so it prunes after each.
    """
    work, readings, done = Work(storage, seed), {}, 0
    end = trio.current_time() + seconds
    logging.disable()
    try:
        async with work.open() as root, trio.open_nursery() as nursery:
            await nursery.start(root.consume, "outbox", lambda change: None)
            while done < max(rounds, 4) or trio.current_time() < end:
                await work.round(root)
                if rounds:
                    await root.prune()
                for name, reading in _read(storage).items():
                    readings.setdefault(name, array("q")).append(reading)  # takes no new blocks
                done += 1
            await work.finish(root, lambda: _count(storage, _WAITING))
            nursery.cancel_scope.cancel()
    finally:
        logging.disable(logging.NOTSET)
    quarter = done // 4
    levels = {
        n: (median(r[quarter : 2 * quarter]), median(r[-quarter:])) for n, r in readings.items()
    }
    levels |= {name: (0, _count(storage, rows)) for name, rows in LEFT_OVER.items()}
    return levels, work.calls


def grown(levels):
    return {
        name
        for name, (early, late) in levels.items()
        if late > early * (1 + SLACK[name][0]) + SLACK[name][1]
    }
