"""A short run of the simulation, and proof that it can fail."""

import json
import re
import subprocess
import sys
from collections import Counter

import pytest

from statesman_actors import Operation
from tests.proof import sabotage
from tests.proof.simulation.actors import world as actors
from tests.proof.simulation.calls import SUBSCRIPTIONS, WEIGHTS
from tests.proof.simulation.history import NEVER, Violation
from tests.proof.simulation.plan import TWISTS
from tests.proof.simulation.runner import simulate, simulate_actors, simulate_derived, trace
from tests.proof.simulation.world import World


def test_random_histories_agree_with_the_model_and_cover_the_api():
    kinds, errors, operations = set(), Counter(), set()
    twists = Counter()
    for seed in range(230):
        world = simulate(seed)
        kinds |= {call.kind for call in world.calls.values() if call.returned}
        errors.update(type(call.error).__name__ for call in world.calls.values())
        operations |= {r.operation for commit in world.database.journal for r in commit.records}
        twists.update([twist for twist in TWISTS if getattr(world.plan, twist)] or ["none"])
        twists["shared a call"] += any(len(loads) > 1 for loads in world.batches)
        twists["paused"] += any(world.pauses.asked.values())
        twists["noticed"] += any(client.noticed < NEVER for client in world.closing)
    assert kinds == {*WEIGHTS, *SUBSCRIPTIONS, "consume"}
    assert min(twists[twist] for twist in (*TWISTS, "noticed")) >= 20
    assert min(twists["shared a call"], twists["paused"]) >= 5
    assert twists["none"] >= 80
    assert len(operations) == len(set(Operation) - {Operation.DELETED})  # see test_churn.py
    assert errors["NoneType"] > errors.total() / 2
    assert errors.keys() >= {
        "ClosedResourceError",
        "ConcurrencyError",
        "HistoryNotRetainedError",
        "IdempotencyMismatchError",
        "ProviderError",
        "Refused",
        "StateUnavailableError",
        "WriterChangedError",
    }


@pytest.mark.parametrize("seed", [6, 528, 879, 923, 2168, 2186, 3093, 3541, 5249])
def test_a_seed_that_once_showed_a_bug_agrees_with_the_model(seed):
    assert simulate(seed).verification.ok


def test_a_seed_replays_exactly_in_another_process(request):
    command = [sys.executable, "-m", "tests.proof.simulation", "--seeds", "30", "--trace"]
    there = subprocess.check_output(command, cwd=request.config.rootpath, text=True)
    here = [line for seed in range(30) for line in trace(simulate(seed))]
    assert there.splitlines()[:-1] == here


@pytest.mark.parametrize(
    ("breakage", "complaint"),
    [
        (sabotage.drop_the_write_condition, "revisions do not run"),
        (sabotage.answer_before_the_commit, "stored outside its call"),
        (sabotage.skip_the_head_check, "a read is not linearizable"),
        (sabotage.store_a_load_over_a_write, "an overtaken load is stored"),
        (sabotage.store_a_load_over_a_group_invalidation, "an overtaken load is stored"),
        (sabotage.publish_half_a_transaction, "a read is not linearizable"),
        (sabotage.store_half_a_transaction, "a transaction is not whole"),
        (sabotage.cancel_what_storage_has_taken, "stored outside its call|cancelled or failed"),
        (sabotage.forget_idempotency_keys, "a key was used twice"),
        (sabotage.stay_fresh_for_ever, "fresh for too long"),
        (sabotage.ignore_leases, "loads overlap"),
        (sabotage.skip_in_a_feed, "have a gap|skipped a commit"),
        (sabotage.never_make_room_in_a_mailbox, "a caller was left waiting"),
        (sabotage.never_fire_timers, "never caught up"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_broken_runtime_is_noticed_and_the_seed_is_named(monkeypatch, breakage, complaint):
    breakage(monkeypatch)
    _expect(complaint, range(1000))


@pytest.mark.parametrize(
    ("breakage", "twist", "complaint"),
    [
        (sabotage.keep_one_position_for_all_consumed_states, "mixed", "skipped a|'unconsumed'"),
        (sabotage.let_the_last_opener_say_what_is_sensitive, "mixed", "sensitive"),
        (sabotage.drop_added_fields, "mixed", "lost an added field"),
        (sabotage.go_by_the_fastest_clock, "skewed", "(?s)not justified.*has no fresh value"),
        (sabotage.overlook_a_rewind, "rewinds", "ok after a rewind|a log that lost"),
        (sabotage.repeat_any_load, "single_use", "a single-use token was lost"),
        (sabotage.ignore_retry_after, "retry_after", "not left alone"),
        (sabotage.store_a_load_over_a_group_invalidation, "batches", "an overtaken load is stored"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_runtime_that_is_broken_only_under_a_twist_is_noticed(
    monkeypatch, breakage, twist, complaint
):
    breakage(monkeypatch)
    _expect(complaint, (seed for seed in range(1000) if getattr(World(seed).plan, twist)))


def test_random_actors_apply_everything_once_and_in_order():
    kinds, origins, reruns = set(), set(), 0
    for seed in range(25):
        world = simulate_actors(seed)
        kinds |= {call.kind for call in world.calls.values() if call.returned}
        records = [r for commit in world.database.journal for r in commit.records if r.value]
        origins |= {world.script.jobs[json.loads(r.value)["number"]].origin for r in records}
        reruns += len(world.runs) - len({run.id for run in world.runs})
    assert kinds == set(actors.WEIGHTS)
    assert origins == {"ask", "dispatch", "transact", "send", "message", "timer", "result"}
    assert reruns >= 20


@pytest.mark.parametrize("seed", [13, 54, 511, 1120])
def test_a_seed_of_actors_that_once_showed_a_bug_keeps_the_promises(seed):
    assert simulate_actors(seed).verification.ok


def test_a_seed_of_actors_replays_exactly():
    assert trace(simulate_actors(13)) == trace(simulate_actors(13))


@pytest.mark.parametrize(
    ("breakage", "trouble", "complaint"),
    [
        (sabotage.remove_a_message_in_a_second_commit, "failures", "applied twice"),
        (sabotage.presume_a_message_first_without_proof, "slowness", "out of order"),
        (sabotage.go_on_with_the_newest_effect, "slowness", "out of order"),
        (sabotage.run_an_effect_before_its_commit, "slowness", "ran before its commit"),
        (sabotage.give_each_attempt_its_own_id, "loader_faults", "id changed"),
        (sabotage.order_messages_by_the_senders_clock, "skewed", "out of order"),
        (sabotage.ignore_retry_after, "retry_after", "not left alone"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_broken_actors_are_noticed(monkeypatch, breakage, trouble, complaint):
    breakage(monkeypatch)
    seeds = (seed for seed in range(1000) if getattr(actors.ActorWorld(seed).plan, trouble))
    _expect(complaint, seeds, simulate_actors)


def test_random_derived_results_are_those_of_one_moment():
    calls = [call for seed in range(15) for call in simulate_derived(seed).calls.values()]
    assert {call.kind for call in calls if call.seen} == {"get", "watch", "follow"}
    assert sum(len(call.seen) > 1 for call in calls) >= 10


def test_a_seed_of_derived_states_replays_exactly():
    assert trace(simulate_derived(3)) == trace(simulate_derived(3))


@pytest.mark.parametrize(
    ("breakage", "complaint"),
    [
        (sabotage.mix_positions_in_a_compute, "half of a transaction"),
        (sabotage.trust_a_derived_result, "(?s)not that of any moment.*get"),
        (sabotage.leave_derived_watches_asleep, "(?s)not that of any moment.*follow"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_broken_derived_states_are_noticed(monkeypatch, breakage, complaint):
    breakage(monkeypatch)
    _expect(complaint, range(200), simulate_derived)


def _expect(complaint, seeds, run=simulate):
    for seed in seeds:
        try:
            run(seed)
        except Violation as violation:
            if re.search(complaint, str(violation)):
                assert f"--first {seed} " in violation.__notes__[0]
                return
    pytest.fail("no seed noticed")
