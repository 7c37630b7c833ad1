"""A short soak, and proof that it can fail."""

from tests.proof import sabotage
from tests.proof.soak.gauges import grown, soak
from tests.storages import SharedStorage


async def test_nothing_grows_under_mixed_work(tmp_path):
    levels, _ = await soak(SharedStorage(tmp_path / "ledger.db"), seed=0, rounds=12)
    assert not grown(levels), levels


async def test_each_kind_of_leak_is_noticed(tmp_path, monkeypatch):
    sabotage.leak_tasks_and_memory(monkeypatch)
    sabotage.never_prune(monkeypatch)
    sabotage.never_expire(monkeypatch)
    sabotage.never_remove_an_entry(monkeypatch)
    sabotage.discard_nothing(monkeypatch)
    with sabotage.leak_threads_and_descriptors(monkeypatch):
        levels, _ = await soak(SharedStorage(tmp_path / "ledger.db"), seed=0, rounds=8)
    assert grown(levels) >= {"memory blocks", "threads", "descriptors", "database bytes"}
    assert grown(levels) >= {"partition tasks", "other tasks"}
    assert grown(levels) >= {"expired partitions", "parked messages", "parked effects"}
    assert levels["index entries"][1] > 2 * levels["expired partitions"][1]  # more than theirs
