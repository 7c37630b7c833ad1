"""Run one seed so that it replays exactly, and judge it."""

import contextlib
import gc
import itertools
import logging
import random
import zlib
from functools import partial
from unittest import mock

import trio
from trio._core import _run as scheduler
from trio.testing import MockClock

from statesman_actors._model import times
from statesman_actors._runtime import clock as runtime_clock
from statesman_actors._runtime.partition import Partition
from statesman_actors._runtime.writes import outbox

from .clocks import current_clock, true_time
from .history import Violation
from .storage import OPERATIONS
from .world import LONGEST, World

MAX_ROUNDS = 400_000

TIGHT_LIMITS = {
    "_ledger.retrying.PATIENCE": 0.2,
    "_ledger.lookup.PATIENCE": 0.005,
    "_ledger.prune.STEP": 3,
    "_ledger.search.PAGE": 1,
    "_ledger.search._LONGEST_SPAN": 3,
    "_ledger.rewrite._PAGE": 2,
    "_ledger.rewrite._SPAN": 2,
    "_runtime.actors.directory._ACTORS": 2,
    "_runtime.actors.directory._LEAST_BUSY": 1,
    "_runtime.changes.tail._FEW": 0,
    "_runtime.heads._LEAST_ROUND": 1,
    "_runtime.loads.crowd._GROUP": 1,
    "_runtime.loads.scheduler._STARTS_PER_PASS": 1,
    "_runtime.commits.committer._BATCH_RECORDS": 2,
    "_runtime.commits.attempt.PATIENCE": 0.2,
    "_runtime.changes.queries._PAGE": 2,
    "_runtime.changes.queries._SPAN": 3,
    "_runtime.changes.watch.POSITIONS_BEHIND": 3,
    "_runtime.changes.watch.REVISIONS_BEHIND": 2,
    "_runtime.changes.audience.REVISIONS_BEHIND": 2,
    "_ledger.queue._PAGE": 2,
    "_runtime.mail.courier._IN_ONE_COMMIT": 2,
    "_runtime.mail.courier._PARTITIONS": 2,
    "_runtime.mail.lanes._AT_ONCE": 1,
    "_runtime.mail.lanes._MOST_WANTED": 2,
    "_runtime.mail.sweep._PAGE": 2,
    "_runtime.writes.groups._GROUP": 2,
    "_runtime.writes.lease.LEASE_SECONDS": 0.1,
}
"""Some seeds shrink the runtime's pages, batches and time limits, so that short runs meet them."""

HURRIED_LIMITS = {
    "_runtime.upkeep.pruner._DELAY": 0.01,
    "_ledger.deletion._PAGE": 1,
    "_ledger.deletion._SPAN": 3,
    "_ledger.removal._IN_A_NOTE": 1,
    "_ledger.removal._STEP": 2,
    "_ledger.removal._RECHECK": 200_000,
}
"""Most seeds that delete have these, so that the background's work falls among the calls."""


class Watchdog(trio.abc.Instrument):
    """Breaks Trio's loop when tasks spin without end, or all wait where no cancel reaches."""

    def __init__(self, clock):
        self._clock, self._rounds = clock, 0

    def before_io_wait(self, timeout):
        self._rounds += 1
        if self._rounds > MAX_ROUNDS or self._clock.current_time() > 2 * LONGEST:
            self._clock.current_time = self._stop

    def _stop(self):
        raise Violation(f"the run is stuck after {self._rounds} rounds of the scheduler")


@contextlib.contextmanager
def replayable(seed):
    """Pin all that could differ between two runs: chance, time, identity hashes and collection."""
    scheduler._r.seed(seed)
    times._jitter.seed(seed)
    serials, counter = {}, itertools.count()

    def serial(thing):
        return serials.setdefault(id(thing), (next(counter), thing))[0]

    with contextlib.ExitStack() as stack:
        for target, name, value in [
            (scheduler, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
            (scheduler.Task, "__hash__", serial),
            (scheduler.CancelStatus, "__hash__", serial),
            (scheduler.CancelScope, "__hash__", serial),
            (Partition, "__hash__", lambda self: zlib.crc32(repr(self.address).encode())),
            (outbox, "new_id", partial(random.Random(seed).getrandbits, 46)),
            (runtime_clock, "wall_clock", lambda: current_clock.get(true_time)),
        ]:
            stack.enter_context(mock.patch.object(target, name, value))
        stack.enter_context(mock.patch.object(scheduler, "id", serial, create=True))  # breaks ties
        logging.disable()
        stack.callback(logging.disable, logging.NOTSET)
        gc.disable()
        stack.callback(gc.enable)
        yield


async def _main(world):
    trio.lowlevel.spawn_system_task(trio.sleep, 3 * LONGEST)  # wakes the watchdog
    await world.run()


def _play(world, seed):
    clock, plan = MockClock(autojump_threshold=0), world.plan
    limits = (TIGHT_LIMITS if plan.tight else {}) | (HURRIED_LIMITS if plan.hurried else {})
    with replayable(seed), contextlib.ExitStack() as stack:
        for name, limit in limits.items():
            stack.enter_context(mock.patch(f"statesman_actors.{name}", limit))
        if plan.skewed:  # the runtime looks out for jumps only when it sees no mock clock
            stack.enter_context(mock.patch.object(runtime_clock, "is_mock_clock", lambda: False))
        try:
            trio.run(_main, world, clock=clock, instruments=[Watchdog(clock)])
        except (BaseExceptionGroup, trio.TrioInternalError) as error:
            raise _innermost(error) from None


def _innermost(error):
    while isinstance(error, BaseExceptionGroup | trio.TrioInternalError):
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return error


def simulate(seed, only=None, kinds=()):
    """Returns the world that was checked. An exception gets it, and says how to replay it."""
    world = World(seed, only, kinds)
    try:
        _play(world, seed)
        trio.run(world.check)
    except Exception as error:
        error.world = world
        options = [f"--first {seed} --seeds 1 --trace", *(f"--only {name}" for name in only or ())]
        options += [f"--call {kind}" for kind in kinds]
        error.add_note(f"Replay: python -m tests.proof.simulation {' '.join(options)}")
        raise
    return world


def _show(record):
    fields = "revision", "position", "rest", "value", "time", "skew", "fresh_until", "error"
    shown = " ".join(
        f"{name}={v}" for name in (*fields, "metadata") if (v := getattr(record, name))
    )
    return f"{record.address[1:]} {OPERATIONS[record.operation]} {record.status} {shown}"


def trace(world):
    """Everything that happened, in order."""
    events = [(call.start, repr(call)) for call in world.calls.values()]
    events += [event for workload in world.workloads.values() for event in workload.events()]
    events += [(tick, f"{client} closes") for client, tick in world.closing.items()]
    for process in world.processes:
        settings = process.clock.settings[1:]
        events += [(tick, f"the clock of {process.name} is {n} ahead") for tick, n in settings]
    database = world.database
    if len(database.timelines) > 1:
        events.append((database.rewound, f"storage goes back to position {database.copied_at}"))
    for commit in {c.tick: c for line in database.timelines for c in line.journal}.values():
        events += [(commit.tick, f"    {commit.client} stores {_show(r)}") for r in commit.records]
    events += [(t, f"    position {n} is removed") for n, t in database.timeline.pruned.items()]
    events.sort(key=lambda event: event[0])
    return [repr(world.plan), *(f"{tick:5} {line}" for tick, line in events)]
