"""Actors that pass messages on and run effects until they are killed, and the audit of them.

A command's name decides all that follows from it, and each commit stores the name that it applied.
"""

import json
import os
import random
from collections import defaultdict
from typing import NamedTuple

import attrs
import trio

import statesman_actors as sa

STATIONS = [f"station-{number}" for number in range(6)]


@attrs.frozen
class Hop(sa.Ask[int]):
    name: str


@attrs.frozen
class Fetch:
    name: str


class Job(NamedTuple):
    name: str
    station: str
    kind: str  # of a caller's job
    keyed: bool
    delay: float  # of a message
    poison: bool
    messages: list[str]
    effects: list[str]  # the result of each is the job of the same name

    @classmethod
    def named(cls, name):
        rng, depth = random.Random(name), name.count(">") + name.count("!")
        station, kind = rng.choice(STATIONS), rng.choice(["ask", "send", "transact"])
        if name[-2] == "!":
            station = cls.named(name[:-2]).station
        passed_on = name[-2] == ">"
        return cls(
            name,
            station,
            kind,
            keyed=rng.random() < 0.5,
            delay=0.02 * (passed_on and rng.random() < 0.2),
            poison=passed_on and rng.random() < 0.05,
            messages=[f"{name}>{n}" for n in range(rng.choice([0, 1, 2]) * (depth < 2))],
            effects=[f"{name}!{n}" for n in range(rng.choice([0, 0, 1, 2]) * (depth < 2))],
        )

    async def run(self, root):
        handle, hop = root.handle(station, self.station), Hop(self.name)
        key = self.name if self.keyed else None
        if self.kind == "ask":
            return await handle.ask(hop, idempotency_key=key)
        if self.kind == "send":
            await handle.send(hop, idempotency_key=key)
        else:
            await root.transact([handle], lambda tx: tx.dispatch(handle, hop), idempotency_key=key)
        return True


def hop(value, command):
    job, count = Job.named(command.name), value[0] + 1
    if job.poison:
        raise LookupError(job.name)
    messages = map(Job.named, job.messages)
    send = [sa.Send(station, m.station, Hop(m.name), after=m.delay) for m in messages]
    return sa.Step((count, job.name), reply=count, send=send, effects=map(Fetch, job.effects))


async def fetch(effect, context):
    os.write(context.deps, f"{json.dumps([effect.name, context.id])}\n".encode())
    await trio.sleep(0.002)
    if Job.named(effect.name).keyed:  # half of them
        raise OSError("the source is down")
    return Hop(effect.name)


station = sa.State(
    "station",
    tuple[int, str],
    partitioned=True,
    initial=(0, ""),
    reducers={Hop: hop},
    effects={Fetch: sa.Effect(fetch, attempts=1, on_failure=lambda effect, _: Hop(effect.name))},
)
STATES = (station,)


async def audit(root, folder, answers):
    """Returns some counts. Only parked messages are left, or the last writer would not end."""
    applied, parked = {}, [stuck.error.message for stuck in await root.stuck(limit=10**6)]
    for partition in STATIONS:
        history = await root.handle(station, partition).history(limit=10**9)
        for revision, snapshot in enumerate(history[::-1], 1):
            count, name = snapshot.value
            assert name not in applied, f"{name} is applied twice"
            assert count == revision, f"{name} lost an update"
            assert Job.named(name).station == partition, f"{name} went astray"
            applied[name] = snapshot
    for name, answer in answers.items():
        assert answer is None or name in applied, f"{name} was acknowledged and is lost"
        if answer and Job.named(name).kind == "ask":
            assert answer == applied[name].revision, f"{name} was told {answer}"
    jobs = [Job.named(name) for name in sorted(applied, key=lambda name: applied[name].position)]
    runs = [json.loads(line) for line in (folder / "effects").read_text().splitlines()]
    _check_effects(jobs, runs)
    owed = {name for job in jobs for name in (*job.messages, *job.effects)}
    poison = {name for name in owed if Job.named(name).poison}
    assert sorted(parked) == sorted(poison), "the parked messages are not the poisoned ones"
    assert not (lost := owed - poison - applied.keys()), f"{lost} are lost"
    assert not (stray := applied.keys() - owed - answers.keys()), f"{stray} were never sent"
    _check_order(jobs, applied)
    effects = sum(len(job.effects) for job in jobs)
    return {"messages": len(owed) - effects, "effects": effects, "reruns": len(runs) - effects}


def _check_effects(jobs, runs):
    committed, ids = {name for job in jobs for name in job.effects}, {}
    for name, effect_id in runs:
        assert name in committed, f"{name} ran before its commit, which never came"
        assert ids.setdefault(name, effect_id) == effect_id, f"{name} ran under two ids"
    assert ids.keys() == committed, "an effect never ran"
    assert len(set(ids.values())) == len(ids), "two effects have one id"


def _check_order(jobs, applied):
    lanes = defaultdict(list)
    for job in jobs:
        lanes[job.station, "effects"] += job.effects
        for message in map(Job.named, job.messages):
            if not (message.delay or message.poison):
                lanes[job.station, message.station].append(message.name)
    for lane, names in lanes.items():
        positions = [applied[name].position for name in names]
        assert positions == sorted(positions), f"{lane} is out of order"
