"""A writer that runs until it is killed, and notes each write in a file that outlives it."""

import itertools
import json
import os
import random
from typing import NamedTuple

import attrs
import trio

import statesman_actors as sa
from tests.storages import SharedStorage

ACCOUNTS = [f"account-{number}" for number in range(6)]
TASKS = 4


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


account = sa.State("account", Account, partitioned=True, initial=Account(), reducers={Add: add})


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


def read_notes(path):
    """Each job that was begun, with its answer or `None`. A kill may cut the last line short."""
    return dict(json.loads(line) for line in path.read_text().split("\n")[:-1])


async def write(location, notes, name, repeats):
    """First repeat keyed jobs that got no answer. With a name, go on to new ones for ever."""
    descriptor = os.open(notes, os.O_WRONLY | os.O_APPEND)
    fresh = (f"{name}/{number}" for number in itertools.count()) if name else ()
    names = itertools.chain(repeats, fresh)

    def note(job, answer):
        os.write(descriptor, f"{json.dumps([job, answer])}\n".encode())

    async def work(root):
        for job in names:
            note(job, None)
            note(job, await Job.named(job).run(root))

    provider = SharedStorage(location).provider()
    async with sa.open_root("bank", [account], provider) as root, trio.open_nursery() as nursery:
        for _ in range(TASKS):
            nursery.start_soon(work, root)
