"""A short run of the simulation, and what it covers."""

import inspect
import itertools
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import statesman_actors as sa
from tests.proof.simulation import derived
from tests.proof.simulation.actors import calls as actor_calls
from tests.proof.simulation.churn import calls as churn_calls
from tests.proof.simulation.churn.domain import FIRED, QUOTE, SEQUEL
from tests.proof.simulation.churn.lives import Lives
from tests.proof.simulation.history import NEVER
from tests.proof.simulation.plan import TWISTS
from tests.proof.simulation.releases import calls as release_calls
from tests.proof.simulation.runner import simulate, trace
from tests.proof.simulation.storage import OPERATIONS
from tests.proof.simulation.values import calls as value_calls

LEAST_SEEDS, MOST_SEEDS = 60, 300
PUBLIC = sa.Root, sa.Handle, sa.DerivedHandle, sa.Transaction
TESTS = str(Path(__file__).parents[1])


def public_methods():
    for cls in PUBLIC:
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            if not name.startswith("_"):
                yield cls, name, method


def noting(drawn, name, method):
    """The runtime's own calls of the method do not count."""

    def call(*arguments, **options):
        drawn[name] += sys._getframe(1).f_code.co_filename.startswith(TESTS)
        return method(*arguments, **options)

    return call


def counts(world):
    """What a run did, by name."""
    calls = world.calls.values()
    yield from (type(call.error).__name__ for call in calls)
    yield from (OPERATIONS[r.operation] for c in world.database.journal for r in c.records)
    yield from ["noticed"] * any(client.noticed < NEVER for client in world.closing)
    yield from ["together"] * (len(world.workloads) > 1)
    twists = [twist for twist in TWISTS if getattr(world.plan, twist)] or ["untwisted"]
    for name, work in world.workloads.items():
        yield from ((name, twist) for twist in twists)
        done = [call for call in work.calls.values() if call.returned or call.seen]
        yield from ((name, "repair" if c.client.operator else "call", c.kind) for c in done)
        yield from DETAILS[name](work)


def of_values(work):
    yield from ["shared a call"] * any(len(loads) > 1 for loads in work.batches)
    yield from ["paused"] * any(work.pauses.asked.values())


def of_derived(work):
    yield from ("heard a change" for call in work.calls.values() if len(call.seen) > 1)


def of_actors(work):
    records = [r for commit in work.database.journal for r in commit.records if r.value]
    boxes = [json.loads(r.value) for r in records if r.address[1:] in work.script.places]
    yield from (("origin", work.script.jobs[box["number"]].origin) for box in boxes)
    yield from ["rerun"] * (len(work.runs) - len({run.id for run in work.runs}))


def of_churn(work):
    """What became of partitions while the callers were at work."""
    yield from ("found" for call in work.calls.values() if call.kind == "find" and call.result)
    paged = [call for call in work.calls.values() if call.terms.get("after") and call.result]
    yield from (("later page", call.kind) for call in paged)
    lives = Lives(work, work.database.timeline)
    for versions in lives.of.values():
        for old, new in itertools.pairwise(v for v in versions[1:] if v.tick < work.settled):
            if new.deleted:
                yield "asked" if new.asked else "expired"
            elif old.deleted:
                removed = lives.timeline.pruned.get(old.position, NEVER) < new.tick
                yield "after a removal" if removed else "made again"
            elif new.place[0] == QUOTE and work.domain.lifetime and work.domain.indexed:
                number = (new.numbers or [0])[-1]
                yield from ["all and a timer"] * (number == FIRED)
                yield from ["all and a sequel"] * (number > SEQUEL)


def of_releases(work):
    yield from (("releases", type(call.error).__name__) for call in work.calls.values())


DETAILS = {
    "values": of_values,
    "derived": of_derived,
    "actors": of_actors,
    "churn": of_churn,
    "releases": of_releases,
}


def wanted():
    """How often each has to happen."""
    once = [f"{cls.__name__}.{name}" for cls, name, _ in public_methods()]
    for name, calls in [("values", value_calls), ("actors", actor_calls), ("churn", churn_calls)]:
        kinds = {*calls.WEIGHTS, *getattr(calls, "SUBSCRIPTIONS", ())} - {"skip", "forget"}
        once += [(name, "call", kind) for kind in kinds]
        repairs = vars(getattr(calls, "Repairs", object))
        once += [(name, "repair", kind) for kind in repairs if not kind.startswith("_")]
    once += [("derived", "call", kind) for kind in (*derived.WEIGHTS, "follow")]
    once += [("releases", "call", kind) for kind in release_calls.WEIGHTS]
    once += [("releases", "SchemaError"), ("releases", "Invalid")]
    once += [(name, "call", "consume") for name in ("values", "churn")]
    once += itertools.product(DETAILS, (*TWISTS, "untwisted"))
    origins = "ask", "dispatch", "transact", "send", "message", "timer", "result"
    once += [("origin", origin) for origin in origins]
    once += [("later page", kind) for kind in ("find", "scan", "partitions")]
    once += [*sa.Operation, "shared a call", "paused", "all and a timer", "all and a sequel"]
    once += ["ClosedResourceError", "ConcurrencyError", "HistoryNotRetainedError", "Refused"]
    once += ["IdempotencyMismatchError", "ProviderError", "StateUnavailableError"]
    often = "asked", "expired", "made again", "after a removal", "found", "rerun", "heard a change"
    return Counter([*once, "WriterChangedError", *(*often, "together", "noticed") * 5])


def test_random_runs_keep_every_promise_and_draw_from_the_whole_api(monkeypatch):
    """A change to the runtime changes what each seed does, so it may take a few more of them."""
    seen, needed = Counter(), wanted()
    for cls, name, method in public_methods():
        monkeypatch.setattr(cls, name, noting(seen, f"{cls.__name__}.{name}", method))
    for seed in range(MOST_SEEDS):
        seen.update(counts(simulate(seed)))
        if seed >= LEAST_SEEDS and not needed - seen:
            break
    assert not needed - seen
    errors = sum(n for name, n in seen.items() if isinstance(name, str) and name.endswith("Error"))
    assert seen["NoneType"] > errors


def test_a_seed_replays_exactly_in_other_processes(request):
    options = "--seeds", "6", "--jobs", "2", "--trace"
    command = [sys.executable, "-m", "tests.proof.simulation", *options]
    there = subprocess.check_output(command, cwd=request.config.rootpath, text=True)
    worlds = [simulate(seed) for seed in range(6)]
    assert {name for world in worlds for name in world.workloads} == DETAILS.keys()
    assert there.splitlines()[:-1] == [line for world in worlds for line in trace(world)]
