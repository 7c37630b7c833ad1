"""A short run of the crash harness, and proof that it can fail."""

from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.processes.forked import CONTEXT
from tests.proof.crashes.__main__ import main


def crashes(*options):
    """The harness forks and patches, so it gets a process. A fork server saves it the imports."""
    with ProcessPoolExecutor(1, CONTEXT) as pool:
        return pool.submit(main, ["--lease", "0.3", *map(str, options)]).result()


def test_all_that_was_acknowledged_survives_its_writer_exactly_once(shared):
    counts = crashes("--location", shared.location, "--kills", 8)
    assert counts["kills"] == 8
    for name in ("acknowledged", "repeats", "messages", "effects", "lives", "found"):
        assert counts[name] > 0, name


@pytest.mark.parametrize(
    ("breakage", "workload", "complaint"),
    [
        ("answer_before_the_commit", "bank", "was acknowledged and is lost|was told|two answers"),
        ("drop_the_write_condition", "bank", "a writer failed by itself|lost an update"),
        ("store_half_a_transaction", "bank", "is torn"),
        ("forget_idempotency_keys", "bank", "is stored twice|two answers"),
        ("search_only_the_entries", "bank", "but scan"),
        ("remove_a_message_in_a_second_commit", "actors", "is applied twice"),
        ("run_an_effect_before_its_commit", "actors", "ran before its commit|ran under two ids"),
        # A write seems lost if its revision is used again by a deletion that gave no answer.
        ("keep_no_floor", "churn", "is used again|was acknowledged and is lost"),
        ("never_expire", "churn", "a name is left"),
    ],
)
def test_a_planted_bug_is_noticed(breakage, workload, complaint):
    """It stops at the first ledger that shows the bug."""
    rounds = "--storage", "sqlite", "--kills", "120", "--per-ledger", "3"
    with pytest.raises(AssertionError, match=complaint):
        crashes(*rounds, "--only", workload, "--sabotage", breakage)
