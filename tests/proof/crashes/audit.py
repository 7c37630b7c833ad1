"""Compare a ledger with what its killed writers began and were told."""

import io
from collections import Counter

import statesman_actors as sa
from tests.storages import SharedStorage

from . import bank, churn
from .writer import STATES, WORKLOADS, workload_of

INDEXED = [(bank.account, "balance"), *((state, "length") for state in churn.STATES)]


async def audit_at_rest(location):
    """A follower mends nothing, so it sees the indexes as the last kill left them."""
    reader, compared = SharedStorage(location).provider(read_only=True), 0
    verification = await sa.verify(reader)
    assert verification.ok, verification.problems
    async with sa.open_root("crashes", STATES, reader) as root:
        for state, field in INDEXED:
            compared += await _compare_find_with_scan(root, state, field)
    return Counter(found=compared)


async def _compare_find_with_scan(root, state, field):
    """Nobody writes, but partitions may expire. So a scan before and one after bound the answer."""

    def rows(snapshots):
        return [(getattr(s.value, field), s.partition, s.revision) for s in snapshots]

    before, where = rows(await root.scan(state)), {field: sa.Between(None, None)}
    found, count = rows(await root.find(state, where)), await root.count(state, where)
    after = rows(await root.scan(state))
    agrees = set(after) <= set(found) <= set(before) and len(after) <= count <= len(found)
    assert agrees and found == sorted(set(found)), f"find gives {found}, but scan {before}"
    return len(found)


async def audit(location, folder, answers):
    """After the last writer. Returns some counts."""
    counts, storage = await audit_at_rest(location), SharedStorage(location)
    async with sa.open_root("crashes", STATES, storage.provider()) as root:
        for name, workload in WORKLOADS.items():
            own = {job: answer for job, answer in answers.items() if workload_of(job) == name}
            counts.update(await workload.audit(root, folder, own))
    await audit_at_rest(location)
    await sa.export(storage.provider(read_only=True), exported := io.BytesIO())
    assert churn.NAME.encode() not in exported.getvalue(), "a name is left in storage"
    return counts
