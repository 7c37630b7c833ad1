"""The same calls under asyncio, and through a portal, against Trio."""

import asyncio
import time
from functools import partial

import trio
import uvloop

import statesman_actors as sa
from tests.benchmarks.bank import (
    account,
    catch_up,
    empty_root,
    empty_storage,
    fill,
    increment,
    name,
    on_filled,
)
from tests.benchmarks.harness import Race, effort, in_tasks, in_threads, race, trial

WRITE, READ = ("update", increment), ("get",)


def _calls(root, count, method, *arguments):
    handles = [root.handle(account, name(number)) for number in range(count)]
    return [partial(getattr(handle, method), *arguments) for handle in handles]


async def _in_asyncio_tasks(operations):
    """As `in_tasks` counts."""
    clock, done = time.perf_counter, 0

    async def repeat(operation):
        nonlocal done
        ended = 0
        while ended < deadline:
            await operation()
            ended, done = clock(), done + 1

    start = clock()
    deadline = start + effort.seconds
    await asyncio.gather(*map(repeat, operations))
    return done / (clock() - start)


async def _rate(measure, count, call):
    async with empty_root("sqlite") as root:
        for write in _calls(root, count, *WRITE):
            await write()
        return await measure(_calls(root, count, *call))


def _through_a_portal(count, call):
    with (
        empty_storage("sqlite") as storage,
        sa.open_portal("bank", [account], storage.provider()) as portal,
    ):
        for write in _calls(portal.root, count, *WRITE):
            portal.call(write)
        return in_threads([partial(portal.call, c) for c in _calls(portal.root, count, *call)])


def _read_feed_through_a_portal(records):
    with empty_storage("sqlite") as storage:
        trio.run(fill, storage, records, 100)
        with sa.open_portal("bank", [account], storage.provider()) as portal:
            start = time.perf_counter()
            for change in portal.iterate(portal.root.feed(account)):
                if change.current.value and change.current.position == records:
                    break
            return records / (time.perf_counter() - start)


def hosts():
    races = []
    for title, count, call in [
        ("Updates, 256 tasks", 256, WRITE),
        ("Updates, 16 callers", 16, WRITE),
        ("Updates, one caller", 1, WRITE),
        ("`get()`, 16 callers", 16, READ),
        ("`get()`, one caller", 1, READ),
    ]:
        against = {"Trio": trial(_rate, in_tasks, count, call)}
        work = partial(_rate, _in_asyncio_tasks, count, call)
        target = 0.7 if count == 256 else None
        races.append(Race(f"{title}: asyncio", lambda w=work: asyncio.run(w()), against, target))
        races.append(Race(f"{title}: uvloop", lambda w=work: uvloop.run(w()), against, target))
        if count < 256:
            races.append(Race(f"{title}: portal", partial(_through_a_portal, count, call), against))
    records = effort.sized(10_000)
    against = {"Trio": trial(on_filled, records, 100, catch_up)}
    iterating = partial(_read_feed_through_a_portal, records)
    races.append(Race("Feed catch-up: `portal.iterate`", iterating, against))
    race("Other hosts, on SQLite", races)
