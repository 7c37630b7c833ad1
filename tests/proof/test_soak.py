"""A short soak, and proof that it can fail."""

from tests.proof import sabotage
from tests.proof.soak.gauges import grown, soak
from tests.storages import SharedStorage


async def test_nothing_grows_under_mixed_work(tmp_path):
    levels, _ = await soak(SharedStorage(tmp_path / "ledger.db"), seed=0, rounds=20)
    assert not grown(levels), levels


async def test_each_kind_of_leak_is_noticed(tmp_path, monkeypatch):
    sabotage.leak_tasks_and_memory(monkeypatch)
    sabotage.never_prune(monkeypatch)
    with sabotage.leak_threads_and_descriptors(monkeypatch):
        levels, _ = await soak(SharedStorage(tmp_path / "ledger.db"), seed=0, rounds=12)
    assert grown(levels) >= {"memory blocks", "tasks", "threads", "descriptors", "database bytes"}
