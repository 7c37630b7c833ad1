"""A short run of the simulation of deletion and expiry, and proof that it can fail."""

import itertools
from collections import Counter

import pytest

from statesman_actors import Operation
from tests.proof import sabotage
from tests.proof.simulation.churn import calls as churn
from tests.proof.simulation.churn.lives import Lives
from tests.proof.simulation.churn.world import ChurnWorld
from tests.proof.simulation.history import NEVER
from tests.proof.simulation.model import OPERATIONS
from tests.proof.simulation.runner import simulate_churn, trace
from tests.proof.test_simulation import _expect


def test_random_churn_brings_nothing_back_and_leaves_no_name():
    kinds, operations, lives = set(), set(), Counter()
    for seed in range(25):
        world = simulate_churn(seed)
        kinds |= {call.kind for call in world.calls.values() if call.returned or call.seen}
        lives.update(churn_counts(world))
        operations |= {r.operation for commit in world.database.journal for r in commit.records}
    assert kinds == {*churn.WEIGHTS, *churn.SUBSCRIPTIONS, "consume"}
    unused = {Operation.CLEARED, Operation.ERASED}  # the main simulation has those
    assert {OPERATIONS[code] for code in operations} == set(Operation) - unused
    assert min(lives[how] for how in ("deleted", "expired", "made again", "after a removal")) >= 10


def churn_counts(world):
    """What became of partitions while the callers were at work."""
    lives = Lives(world, world.database.timeline)
    for old, new in (pair for each in lives.of.values() for pair in itertools.pairwise(each[1:])):
        if new.tick < world.settled and new.deleted:
            yield "deleted" if new.asked else "expired"
        elif new.tick < world.settled and old.deleted:
            removed = lives.timeline.pruned.get(old.position, NEVER) < new.tick
            yield "after a removal" if removed else "made again"


def test_a_seed_of_churn_replays_exactly():
    assert trace(simulate_churn(2)) == trace(simulate_churn(2))


@pytest.mark.parametrize(
    ("breakage", "likely", "complaint"),
    [
        (sabotage.keep_no_floor, "places", "a revision is used again"),
        (sabotage.remove_unannounced, "places", "below its state's floor"),
        (sabotage.remove_past_a_consumer, "consumes", "a consumer skipped"),
        (sabotage.store_a_load_over_a_deletion, "only_loads", "a load is stored over a deletion"),
        (sabotage.store_a_load_over_a_removal, "only_loads", "a load is stored over a deletion"),
        (sabotage.drop_a_load_for_any_removal, "spends", "a single-use token was lost"),
        (sabotage.expire_despite_a_later_write, "lifetime", "before its time"),
        (sabotage.forget_what_the_past_lacks, "places", "is not exact"),
        (sabotage.leave_names_in_receipts, "places", "a name is left"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_broken_deletion_is_noticed(monkeypatch, breakage, likely, complaint):
    breakage(monkeypatch)
    seeds = (seed for seed in range(1000) if getattr(ChurnWorld(seed).domain, likely))
    _expect(complaint, seeds, simulate_churn)
