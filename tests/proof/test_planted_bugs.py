"""Proof that the simulation can fail: it notices each planted bug, and names the seed."""

import re
import time
import warnings

import pytest

from tests.proof import sabotage
from tests.proof.simulation.history import Violation
from tests.proof.simulation.runner import simulate
from tests.proof.simulation.world import World

# For each workload: the bug, the complaint, what a seed needs to have or (-) lack, after a colon
# the only calls to draw, and the seed to start from. That only saves time: a later one will do.
BUGS = {
    "values": [
        ("drop_the_write_condition", "revisions do not run", "", 0),
        ("answer_before_the_commit", "stored outside its call", "", 0),
        ("skip_the_head_check", "a read is not linearizable", "", 3),
        ("store_a_load_over_a_write", "overtaken load", "", 1),
        (
            "store_a_load_over_a_group_invalidation",
            "overtaken load",
            "price: get invalidate_all",
            29,
        ),
        (
            "store_a_load_over_a_group_invalidation",
            "overtaken load",
            "price batches: get signal",
            81,
        ),
        (
            "publish_half_a_transaction",
            "a read is not linearizable",
            "-shared: get set transact",
            769,
        ),
        ("store_half_a_transaction", "a transaction is not whole", "", 8),
        ("cancel_what_storage_has_taken", "outside its call|cancelled or", "cancellations", 2),
        ("forget_idempotency_keys", "a key was used twice", "lasting_keys: set", 0),
        ("stay_fresh_for_ever", "fresh for too long", "", 0),
        ("ignore_leases", "loads overlap", "single_use shared: refresh", 101),
        ("skip_in_a_feed", "have a gap|skipped a commit", "pause -cancellations: set", 76),
        ("never_make_room_in_a_mailbox", "a caller was left waiting", "", 1),
        ("never_fire_timers", "never caught up", "", 5),
        ("keep_one_position_for_all_consumed_states", "skipped a|'unconsumed'", "mixed", 2),
        ("let_the_last_opener_say_what_is_sensitive", "sensitive", "mixed secrets", 8),
        (
            "drop_added_fields",
            "lost an added field",
            "mixed restarts -rewinds log: set dispatch",
            63,
        ),
        ("go_by_the_fastest_clock", "(?s)not justified.*has no fresh value", "skewed", 67),
        ("overlook_a_rewind", "ok after a rewind|a log that lost", "rewinds pause: set health", 19),
        ("repeat_any_load", "token was lost", "single_use", 6),
        ("ignore_retry_after", "not left alone", "retry_after loader_faults price: refresh", 1),
    ],
    "actors": [
        ("remove_a_message_in_a_second_commit", "applied twice", "failures", 3),
        ("presume_a_message_first_without_proof", "out of order", "slowness restarts: send", 68),
        ("go_on_with_the_newest_effect", "out of order", "slowness", 13),
        ("run_an_effect_before_its_commit", "ran before its commit", "slowness", 2),
        ("give_each_attempt_its_own_id", "id changed", "loader_faults", 5),
        ("order_messages_by_the_senders_clock", "out of order", "skewed", 38),
        ("ignore_retry_after", "not left alone", "retry_after loader_faults: ask", 77),
        ("restore_no_messages", "after a restore|a restore differs", "", 1),
    ],
    "derived": [
        ("mix_positions_in_a_compute", "half of a transaction", "", 13),
        ("trust_a_derived_result", "(?s)not that of any moment.*get", "", 2),
        ("leave_derived_watches_asleep", "(?s)not that of any moment.*follow", "", 0),
    ],
    "churn": [
        ("keep_no_floor", "a revision is used again", "", 1),
        ("remove_unannounced", "below its state's floor", ": set delete prune", 9),
        ("remove_past_a_consumer", "a consumer skipped", "consumes", 10),
        ("store_a_load_over_a_deletion", "over a deletion", "only_loads: get delete_many", 26),
        (
            "store_a_load_over_a_removal",
            "over a deletion",
            "only_loads: set refresh delete prune",
            1332,
        ),
        (
            "drop_a_load_for_any_removal",
            "token was lost",
            "spends -slowness: get delete prune",
            557,
        ),
        ("expire_despite_a_later_write", "before its time", "lifetime", 1),
        ("forget_what_the_past_lacks", "is not exact", "-lifetime: set delete prune as_of", 96),
        ("leave_names_in_receipts", "a name is left", "lasting_keys", 0),
        ("search_only_the_entries", "a search is not", "indexed", 7),
        ("leave_entries_when_erasing", "has an entry", "indexed: set erase", 1),
        ("spare_loads_of_any_tag", "a tag overtook", "indexed only_loads: refresh untag", 9),
        ("find_what_has_expired", "a search is not", "indexed lifetime -hurried: set find", 49),
        ("keep_waiting_work_when_erasing", "is stored over a deletion", ": send erase", 1),
        ("put_off_expiry_when_invalidating", "its expiry did", "lifetime", 2),
        ("derive_from_expired_inputs", "not that of any moment", "lifetime: set get_view", 19),
        ("drop_added_fields", "lost an added field", "mixed restarts -rewinds: set push", 23),
        ("repair_without_erasing", "has an entry|not exact", "repairs: set erase as_of", 3),
        ("skip_more_than_one_change", "a consumer skipped", "repairs consumes: set skip", 23),
    ],
}


def first_to_notice(workload, complaint, needs, first):
    needs, _, calls = needs.partition(":")
    for seed in range(first, first + 3000):
        world = World(seed, [workload])
        choices = vars(world.plan) | vars(getattr(world.workloads[workload], "domain", world.plan))
        choices |= dict.fromkeys(world.plan.paths, True)
        try:
            if all(bool(choices.get(n.lstrip("-"))) != n.startswith("-") for n in needs.split()):
                simulate(seed, [workload], calls.split())
        except Violation as violation:
            if re.search(complaint, str(violation)):
                assert f"--first {seed} " in violation.__notes__[0]
                return seed
    return None


@pytest.mark.parametrize(
    ("workload", "bug", "complaint", "needs", "first"),
    [
        pytest.param(workload, *case, id=f"{workload}-{case[0]}")
        for workload, cases in BUGS.items()
        for case in cases
    ],
)
def test_a_planted_bug_is_noticed(monkeypatch, workload, bug, complaint, needs, first):
    getattr(sabotage, bug)(monkeypatch)
    started = time.process_time()
    seed = first_to_notice(workload, complaint, needs, first)
    assert seed is not None
    if seed != first and (spent := time.process_time() - started) > 2:
        warnings.warn(f"Start {bug} from seed {seed}, to save {spent:.0f} s.", stacklevel=1)
