"""Compare a ledger with what its killed writers began and were told."""

from collections import defaultdict

import statesman_actors as sa
from tests.storages import SharedStorage

from .writer import ACCOUNTS, Account, Job, account, add


async def audit(location, folder, answers):
    """Counts how many writes are stored although their writers never learned so."""
    storage, stored = SharedStorage(location), defaultdict(list)
    async with sa.open_root("bank", [account], storage.provider(read_only=True)) as root:
        for partition in ACCOUNTS:
            history = await root.handle(account, partition).history(limit=10**9)
            _replay(partition, history[::-1], stored)
    for name, answer in answers.items():
        if answer is not None:
            found = {snapshot.partition: snapshot.revision for snapshot in stored.get(name, ())}
            assert name in stored, f"{name} was acknowledged and is lost"
            assert len(stored[name]) == len(found), f"{name} is stored twice"
            assert found.items() <= answer.items(), f"{name} was told {answer}, but got {found}"
    for name, snapshots in stored.items():
        assert name in answers, f"{name} is stored, but was never begun"
        partitions = [snapshot.partition for snapshot in snapshots]
        assert len(set(partitions)) == len(partitions), f"{name} is stored twice"
        positions = [snapshot.position for snapshot in snapshots]
        together = max(positions) - min(positions) < len(positions)
        assert together and set(partitions) == Job.named(name).commands.keys(), f"{name} is torn"
    verification = await sa.verify(storage.provider(read_only=True))
    assert verification.ok, verification.problems
    return {"stored unanswered": sum(answers[name] is None for name in stored)}


def _replay(partition, history, stored):
    value = Account()
    for revision, snapshot in enumerate(history, 1):
        name = snapshot.metadata["job"]
        value = add(value, Job.named(name).commands[partition])
        assert (snapshot.revision, snapshot.value) == (revision, value), f"{name} lost an update"
        stored[name].append(snapshot)
