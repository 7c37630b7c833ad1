"""Single writes and transactions on accounts, and the audit of their histories."""

import random
from collections import defaultdict
from typing import NamedTuple

import attrs

import statesman_actors as sa

ACCOUNTS = [f"account-{number}" for number in range(6)]


@attrs.frozen
class Account:
    balance: int = 0
    writes: int = 0
    padding: str = ""


@attrs.frozen
class Add:
    amount: int
    padding: int


def add(account, command):
    return Account(account.balance + command.amount, account.writes + 1, "x" * command.padding)


account = sa.State(
    "account",
    Account,
    partitioned=True,
    initial=Account(),
    reducers={Add: add},
    indexes=["balance"],
)
STATES = (account,)


class Job(NamedTuple):
    """A write's name decides all that it does, so anyone can repeat it or check it."""

    name: str
    commands: dict[str, Add]
    keyed: bool

    @classmethod
    def named(cls, name):
        rng = random.Random(name)
        partitions = rng.sample(ACCOUNTS, rng.choice([1, 1, 2, 3]))
        sizes = [0, 0, 100, 10_000]
        commands = {p: Add(rng.randint(-1000, 1000), rng.choice(sizes)) for p in partitions}
        return cls(name, commands, rng.random() < 0.5)

    async def run(self, root):
        """Returns the revision that it got in each partition."""
        handles = {root.handle(account, p): command for p, command in self.commands.items()}
        terms = {
            "metadata": {"job": self.name},
            "idempotency_key": self.name if self.keyed else None,
        }
        if len(handles) == 1:
            ((handle, command),) = handles.items()
            snapshots = [await handle.dispatch(command, **terms)]
        else:
            snapshots = await root.transact(
                handles, lambda tx: [tx.dispatch(*pair) for pair in handles.items()], **terms
            )
        return {snapshot.partition: snapshot.revision for snapshot in snapshots}


async def audit(root, folder, answers):
    """Counts how many writes are stored although their writers never learned so."""
    stored = defaultdict(list)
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
    return {"stored unanswered": sum(answers[name] is None for name in stored)}


def _replay(partition, history, stored):
    value = Account()
    for revision, snapshot in enumerate(history, 1):
        name = snapshot.metadata["job"]
        value = add(value, Job.named(name).commands[partition])
        assert (snapshot.revision, snapshot.value) == (revision, value), f"{name} lost an update"
        stored[name].append(snapshot)
