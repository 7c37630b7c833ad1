"""Writers that make, delete and remove partitions until they are killed, and the audit of them.

A value lists the writes of its partition's present life. Users are deleted, and logins only expire.
"""

import io
import itertools
import json
import os
import random
from collections import defaultdict
from typing import NamedTuple

import trio

import statesman_actors as sa
from tests.storages import SharedStorage

from .writer import TASKS

NAME = "guest-"
LIFETIME = 0.02
KINDS = [*["write"] * 4, *["sign in"] * 3, "delete", "transact", "prefix", "prune", "prune"]

Names = tuple[str, ...]
user = sa.State("user", Names, partitioned=True, initial=())
login = sa.State("login", Names, partitioned=True, initial=(), expire_after=LIFETIME)


class Job(NamedTuple):
    name: str
    kind: str
    state: sa.State
    partition: str
    keyed: bool = False

    @classmethod
    def named(cls, name):
        rng = random.Random(name)
        kind = rng.choice(KINDS)
        state, count = (login, 9) if kind == "sign in" else (user, 3)
        return cls(name, kind, state, f"{NAME}{rng.randrange(count)}")

    async def run(self, root):
        """Returns its record's revision, value and time, or only `True` if it has none to show."""
        handle, found = root.handle(self.state, self.partition), None
        if self.kind == "prune":
            await root.prune()
        elif self.kind == "prefix":
            await root.delete(user, partition_prefix=self.partition)
        elif self.kind == "delete":
            found = await handle.delete()
        elif self.kind == "transact":
            found = (await root.transact([handle], lambda tx: tx.delete(handle)))[handle]
        else:
            found = await handle.update(lambda names: (*names, self.name))
        if found is None or not found.revision:
            return True
        return found.revision, found.value, found.committed_at.timestamp()


def opened(location):
    return sa.open_root("inn", [user, login], SharedStorage(location).provider())


async def write(location, notes, name, _):
    """As the plain writer, but with no repeats."""
    descriptor = os.open(notes, os.O_WRONLY | os.O_APPEND)
    names = (f"{name}/{number}" for number in itertools.count()) if name else ()

    async def work(root):
        for job in names:
            answer = await Job.named(job).run(root)
            os.write(descriptor, f"{json.dumps([job, answer])}\n".encode())

    async with opened(location) as root, trio.open_nursery() as nursery:
        for _ in range(TASKS):
            nursery.start_soon(work, root)


async def audit(location, _, answers):
    reader = SharedStorage(location).provider(read_only=True)
    await _verify(reader)
    records = defaultdict(list)
    for name, answer in answers.items():
        if answer is not True:
            job = Job.named(name)
            records[job.state, job.partition].append((*answer, name))
    async with opened(location) as root:
        lives = sum(_check(state, sorted(found)) for (state, _), found in records.items())
        for (state, partition), found in records.items():
            revision = (await root.handle(state, partition).set(())).revision
            assert revision > max(found)[0], f"revision {revision} of {partition} is used again"
        await root.delete(user, partition_prefix="")
        await trio.sleep(LIFETIME)
        await root.prune()
    await _verify(reader)
    await sa.export(reader, exported := io.BytesIO())
    assert NAME.encode() not in exported.getvalue(), "a name is left in storage"
    return {"lives": lives}


def _check(state, records):
    """One partition's acknowledged records, in order of revision. Returns how many began a life."""
    owners = {}
    for revision, names, _, name in records:
        assert not names or names[-1] == name, f"{name} was told of another's value"
        for back, owner in enumerate(names[::-1] or [name]):
            other = owners.setdefault(revision - back, owner)
            assert other == owner, f"revision {revision - back} is used again: {other}, {owner}"
    assert len(set(owners.values())) == len(owners), "a value came back"
    for (before, old, then, name), (after, new, now, _) in itertools.pairwise(records):
        if old and new and name not in new:
            assert after - len(new) > before, f"{name} was acknowledged and is lost"
            assert state is user or now - then >= LIFETIME - 1e-5, f"{name} expired too soon"
    return sum(len(names) == 1 for _, names, _, _ in records)


async def _verify(provider):
    verification = await sa.verify(provider)
    assert verification.ok, verification.problems
