"""A short run of the crash harness, and proof that it can fail."""

import ast
import re
import subprocess
import sys

import pytest


@pytest.fixture
def crashes(request):
    def run(location, *options):
        command = [sys.executable, "-m", "tests.proof.crashes", "--location", location, *options]
        return subprocess.run(command, cwd=request.config.rootpath, capture_output=True, text=True)

    return run


def test_every_acknowledged_write_survives_its_writer_exactly_once(crashes, shared):
    done = crashes(shared.location, "--kills", "12")
    assert done.returncode == 0, done.stderr
    counts = ast.literal_eval(done.stdout)
    assert counts["kills"] == 12
    assert counts["acknowledged"] > 0
    assert counts["repeats"] > 0


@pytest.mark.parametrize(
    ("breakage", "complaint"),
    [
        ("answer_before_the_commit", "was acknowledged and is lost|was told|two answers"),
        ("drop_the_write_condition", "a writer failed by itself|lost an update"),
        ("store_half_a_transaction", "is torn"),
        ("forget_idempotency_keys", "is stored twice|two answers"),
    ],
)
def test_a_broken_runtime_is_noticed(crashes, tmp_path, breakage, complaint):
    done = crashes(tmp_path / "ledger.db", "--kills", "12", "--sabotage", breakage)
    assert re.search(f"^AssertionError: .*({complaint})", done.stderr, re.MULTILINE), done.stderr


ACTORS = "--actors", "--lease", "0.3"


def test_every_message_and_result_is_applied_once_and_in_order(crashes, shared):
    done = crashes(shared.location, "--kills", "8", *ACTORS)
    assert done.returncode == 0, done.stderr
    counts = ast.literal_eval(done.stdout)
    assert counts["kills"] == 8
    assert min(counts["messages"], counts["effects"]) > 0


@pytest.mark.parametrize(
    ("breakage", "complaint"),
    [
        ("remove_a_message_in_a_second_commit", "is applied twice"),
        ("run_an_effect_before_its_commit", "ran before its commit|ran under two ids"),
    ],
)
def test_broken_actors_are_noticed(crashes, tmp_path, breakage, complaint):
    done = crashes(tmp_path / "ledger.db", "--kills", "12", "--sabotage", breakage, *ACTORS)
    assert re.search(f"^AssertionError: .*({complaint})", done.stderr, re.MULTILINE), done.stderr


def test_nothing_comes_back_and_no_name_is_left(crashes, shared):
    done = crashes(shared.location, "--kills", "8", "--churn")
    assert done.returncode == 0, done.stderr
    counts = ast.literal_eval(done.stdout)
    assert counts["kills"] == 8
    assert counts["lives"] > 0


def test_a_revision_that_is_used_again_is_noticed(crashes, tmp_path):
    done = crashes(tmp_path / "ledger.db", "--kills", "8", "--churn", "--sabotage", "keep_no_floor")
    assert re.search("^AssertionError: .*is used again", done.stderr, re.MULTILINE), done.stderr
