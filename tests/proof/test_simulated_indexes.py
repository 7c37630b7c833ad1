"""A short run of the simulation of searches, and proof that it can fail."""

import pytest

from tests.proof import sabotage
from tests.proof.simulation import indexes
from tests.proof.simulation.runner import simulate_indexes
from tests.proof.test_simulation import _expect


def test_random_searches_agree_with_the_journal():
    calls = [call for seed in range(25) for call in simulate_indexes(seed).calls.values()]
    assert {call.kind for call in calls if call.returned} == {*indexes.WEIGHTS, "settle"}
    assert sum(bool(call.result) for call in calls if call.kind == "find") >= 50


@pytest.mark.parametrize(
    ("breakage", "complaint"),
    [
        (sabotage.search_only_the_entries, "not linearizable"),
        (sabotage.leave_entries_when_erasing, "has an entry"),
        (sabotage.spare_loads_of_any_tag, "a tag overtook"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_broken_indexes_are_noticed(monkeypatch, breakage, complaint):
    breakage(monkeypatch)
    _expect(complaint, range(1000), simulate_indexes)
