"""Partitions that are made, deleted and removed, and the audit of them.

A value lists the writes of its partition's present life. Users are deleted, and logins only expire.
Some writes also tell a trail, which expires too, and has an effect whose result it applies.
"""

import itertools
import random
from collections import defaultdict
from typing import NamedTuple

import attrs
import trio

import statesman_actors as sa

NAME = "guest-"
LIFETIME = 0.02
KINDS = [*["write"] * 4, *["sign in"] * 3, "delete", "transact", "prefix", "prune", "prune"]


@attrs.frozen
class Guest:
    names: tuple[str, ...] = ()
    length: int = 0

    def plus(self, name):
        return Guest((*self.names, name), self.length + 1)


@attrs.frozen
class Visited:
    name: str


@attrs.frozen
class Greeted:
    pass


async def greet(effect, context):
    return Greeted()


def _guests(path, **options):
    return sa.State(path, Guest, partitioned=True, initial=Guest(), indexes=["length"], **options)


user, login = _guests("user"), _guests("login", expire_after=LIFETIME)
trail = _guests(
    "trail",
    expire_after=5 * LIFETIME,
    reducers={
        Visited: lambda guest, visit: sa.Step(guest.plus(visit.name), effects=[visit]),
        Greeted: lambda guest, _: Guest(guest.names[1:], guest.length + 1),
    },
    effects={Visited: greet},
)
STATES = user, login, trail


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
            found = await handle.update(self._visit)
        if found is None or not found.revision:
            return True
        return found.revision, found.value.names, found.committed_at.timestamp()

    def _visit(self, guest):
        told = [sa.Send(trail, self.partition, Visited(self.name))] * self.name.endswith("0")
        return sa.Step(guest.plus(self.name), send=told)


async def audit(root, _, answers):
    """It ends with all partitions gone, so that storage can be searched for their names."""
    records = defaultdict(list)
    for name, answer in answers.items():
        if answer not in (None, True):
            job = Job.named(name)
            records[job.state, job.partition].append((*answer, name))
    lives = sum(_check(state, sorted(found)) for (state, _), found in records.items())
    for (state, partition), found in records.items():
        revision = (await root.handle(state, partition).set(Guest())).revision
        assert revision > max(found)[0], f"revision {revision} of {partition} is used again"
    await root.delete(user, partition_prefix="")
    await trio.sleep(trail.expire_after)
    await root.prune()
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
