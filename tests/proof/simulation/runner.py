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

from . import derived
from .actors.checks import Checks
from .actors.world import ActorWorld
from .answers import Answers
from .churn import checks as churn
from .churn.world import ChurnWorld
from .clocks import check_written_at, current_clock, true_time
from .declarations import check_declarations
from .history import Violation, require
from .indexes import IndexWorld
from .loads import check_batches, check_load, check_overlaps
from .model import OPERATIONS, Model
from .rewinds import check_rewind, judge
from .streams import check_consumer, check_stream
from .world import CATCH_UP, PATIENCE, World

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


class Watchdog(trio.abc.Instrument):
    """Breaks Trio's loop when tasks spin without end, or all wait where no cancel reaches."""

    def __init__(self, clock):
        self._clock, self._rounds = clock, 0

    def before_io_wait(self, timeout):
        self._rounds += 1
        if self._rounds > MAX_ROUNDS or self._clock.current_time() > 2 * (PATIENCE + CATCH_UP):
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
    trio.lowlevel.spawn_system_task(trio.sleep, 3 * (PATIENCE + CATCH_UP))  # wakes the watchdog
    await world.run()


def play(world, seed, limits=()):
    clock = MockClock(autojump_threshold=0)
    with replayable(seed), contextlib.ExitStack() as stack:
        for name, limit in [*(TIGHT_LIMITS.items() if world.plan.tight else ()), *limits]:
            stack.enter_context(mock.patch(f"statesman_actors.{name}", limit))
        if world.plan.skewed:  # the runtime looks out for jumps only when it sees no mock clock
            stack.enter_context(mock.patch.object(runtime_clock, "MockClock", type(None)))
        try:
            trio.run(_main, world, clock=clock, instruments=[Watchdog(clock)])
        except (BaseExceptionGroup, trio.TrioInternalError) as error:
            raise _innermost(error) from None


def _innermost(error):
    while isinstance(error, BaseExceptionGroup | trio.TrioInternalError):
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return error


@contextlib.contextmanager
def _replayable(world, seed, *options):
    """An exception gets the world, and a note that says how to replay it."""
    try:
        yield world
    except Exception as error:
        error.world = world
        command = " ".join(["python -m tests.proof.simulation", *options])
        error.add_note(f"Replay: {command} --first {seed} --seeds 1 --trace")
        raise


def simulate(seed):
    """Returns the world that was checked."""
    with _replayable(World(seed), seed) as world:
        play(world, seed)
        _check(world)
    return world


def simulate_actors(seed):
    """The same for a run of messages and effects."""
    with _replayable(ActorWorld(seed), seed, "--actors") as world:
        play(world, seed)
        Checks(world).all()
        world.pauses.check()
    return world


def simulate_indexes(seed):
    """The same for a run of searches."""
    with _replayable(IndexWorld(seed), seed, "--indexes") as world:
        play(world, seed)
        world.check()
    return world


def simulate_derived(seed):
    """The same for a run of derived states."""
    with _replayable(derived.DerivedWorld(seed), seed, "--derived") as world:
        play(world, seed)
        trio.run(derived.check, world)
    return world


def simulate_churn(seed):
    """The same for a run in which partitions are deleted, expire and are made again."""
    with _replayable(ChurnWorld(seed), seed, "--churn") as world:
        play(world, seed, world.limits.items())
        churn.check(world)
    return world


def _check(world):
    models = [Model(world, timeline) for timeline in world.database.timelines]
    for things, checks in [
        (world.calls, [Answers(model).check for model in models]),
        (world.calls, [partial(check_stream, model) for model in models]),
        (world.loads, [partial(check_load, model) for model in models]),
    ]:
        for thing in things.values():
            judge(thing, checks)
    check_overlaps(world)
    check_batches(world)
    world.pauses.check()
    for model in models:
        check_consumer(model)
        check_declarations(model)
        check_written_at(model)
        if model.lost:
            check_rewind(model, models[-1])
    require(world.verification.ok, "verify finds problems", *world.verification.problems)


def _show(record):
    fields = "revision", "position", "rest", "value", "time", "skew", "fresh_until", "error"
    shown = " ".join(
        f"{name}={v}" for name in (*fields, "metadata") if (v := getattr(record, name))
    )
    return f"{record.address[1:]} {OPERATIONS[record.operation]} {record.status} {shown}"


def trace(world):
    """Everything that happened, in order."""
    events = [(call.start, repr(call)) for call in world.calls.values()]
    events += world.events()
    for process in world.processes:
        settings = process.clock.settings[1:]
        events += [(tick, f"the clock of {process.name} is {n} ahead") for tick, n in settings]
    database = world.database
    if len(database.timelines) > 1:
        events.append((database.rewound, f"storage goes back to position {database.copied_at}"))
    for commit in {c.tick: c for line in database.timelines for c in line.journal}.values():
        events += [(commit.tick, f"    {commit.client} stores {_show(r)}") for r in commit.records]
    events.sort(key=lambda event: event[0])
    return [repr(world.plan), *(f"{tick:5} {line}" for tick, line in events)]
