"""A writer that runs until it is killed, and notes each job in a file that outlives it."""

import itertools
import json
import os

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.actors.domain import queue_cells
from tests.storages import SharedStorage

from . import actors, bank, churn

WORKLOADS = {"bank": bank, "actors": actors, "churn": churn}
"""Each has its `STATES`, a `Job` and an `audit`. A job's name starts with that of its workload."""

STATES = [state for workload in WORKLOADS.values() for state in workload.STATES]
TASKS = 4  # for each workload


def workload_of(name):
    return name.partition(":")[0]


def job_named(name):
    return WORKLOADS[workload_of(name)].Job.named(name)


def read_notes(path):
    """Each job that was begun, with its answer or `None`. A kill may cut the last line short."""
    return dict(json.loads(line) for line in path.read_text().split("\n")[:-1])


async def write(location, notes, workloads, name, repeats):
    """First repeat keyed jobs that got no answer. With a name, go on to new ones for ever.

    The last writer, which has no name, stays until only parked messages are left.
    """
    descriptor = os.open(notes, os.O_WRONLY | os.O_APPEND)
    runs = os.open(notes.with_name("effects"), os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(job, answer):
        os.write(descriptor, f"{json.dumps([job, answer])}\n".encode())

    async def work(root, jobs):
        for job in jobs:
            note(job, None)
            note(job, await job_named(job).run(root))

    provider = SharedStorage(location).provider()
    async with sa.open_root("crashes", STATES, provider, deps=runs) as root:
        async with trio.open_nursery() as nursery:
            for workload in workloads:
                jobs = _jobs(workload, name, repeats)
                for _ in range(TASKS):
                    nursery.start_soon(work, root, jobs)
        while any(not key.startswith("stuck") for key in await queue_cells(provider)):
            await trio.sleep(0.05)
        await settle(root)


def _jobs(workload, writer, repeats):
    yield from (job for job in repeats if workload_of(job) == workload)
    if writer:
        yield from (f"{workload}:{writer}/{number}" for number in itertools.count())
