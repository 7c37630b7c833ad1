"""One run of derived states, read and watched while processes write their inputs.

A result is right if the journal, at some commit during the read, gives it when computed directly.
"""

import json
import random

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.derived import formulas
from tests.derived.domain import or_else

from .actors.world import ActorWorld
from .history import require

WEIGHTS = {"write": 4, "get": 5, "watch": 1, "prune": 0.2}


class Declarations:
    def __init__(self, world):
        self._world = world

    def states(self, _, *, old):
        world = self._world
        rate = sa.State(
            "rate", int, partitioned=True, loader=world.load, freshness=world.plan.freshness
        )
        return formulas.declare(formulas.STORED | {"rate": rate}, world.observe), None


class DerivedWorld(ActorWorld):
    """It has the processes, callers and troubles of a run of actors, but clocks that agree."""

    def __init__(self, seed):
        super().__init__(seed)
        self.plan.skewed, self.plan.rewinds, self.plan.jumps = False, False, 0
        for process in self.processes:
            process.clock.set(0)
        self.script, self.totals = Declarations(self), set()
        self._menu = [kind for kind, weight in WEIGHTS.items() for _ in range(int(5 * weight))]
        self._loads = random.Random(seed)
        self.plan.calls *= 4

    def events(self):
        return []

    def observe(self, path, name, value):
        if path == "total":
            self.totals.add(value)

    async def load(self, context):
        await self._pause(0.02)
        return self._loads.randrange(100, 104)

    def _place(self, call):
        call.places = ((self.rng.choice(list(formulas.FORMULAS)), self.rng.choice(formulas.NAMES)),)
        return call.place

    async def _write(self, process, call):
        call.terms["write"] = formulas.random_write(self.rng)
        await formulas.write(process.root, process.client.states, *call.terms["write"])

    async def _prune(self, process, call):
        await process.root.prune()

    async def _get(self, process, call):
        call.seen.append(await process.handle(self._place(call)).get())

    async def _watch(self, process, call):
        async with process.handle(self._place(call)).watch() as changes:
            with trio.move_on_after(0.2 * self.rng.random()):
                async for snapshot in changes:
                    call.seen.append(snapshot)

    async def _wind_down(self):
        """With storage healthy, a watch that is left alone ends on the last state."""
        self.database.healthy = True
        await trio.sleep(1)
        while not all(process.root for process in self.processes):
            await trio.sleep(0.1)
        for process in self.processes:
            await self._call(process, "follow", None)

    async def _follow(self, process, call):
        handle = process.handle(self._place(call))
        async with handle.watch():
            for _ in range(3):
                await self._call(self.rng.choice(self.processes), "write", None)
                await trio.sleep(0.1)
            await settle(process.root)
            call.start = self.tick()
            call.seen.append(handle.cached)


class _Missing(sa.StateUnavailableError):
    def __init__(self):
        pass


def _states(journal):
    """Each state of storage, with the tick of the commit that replaced it."""
    heads = {}
    for commit in journal:
        yield commit.tick, heads
        heads = heads | {record.address[1:]: record for record in commit.records}
    yield float("inf"), heads


async def _computed(heads, place):
    async def read(path, name):
        record = heads.get((path, name))
        if record is not None and record.value is not None:
            return json.loads(record.value)
        if path in ("balance", "choice"):
            return 0
        raise _Missing

    return await or_else(None, formulas.directly(read, *place))


async def _check_call(call, states):
    possible = []
    for replaced, heads in states:
        if replaced > call.start:
            possible.append(await _computed(heads, call.place))
        if replaced > call.end:
            break
    for snapshot in call.seen:
        value = snapshot.value if snapshot.has_value else None
        if value in possible:
            possible = possible[possible.index(value) :]
        else:  # only a load that was overtaken twice gives a value that is never stored
            unstored = snapshot.status is sa.Status.STALE and call.place[0] != "total"
            promise = "a derived result is not that of any moment"
            require(unstored, promise, call, snapshot, possible)
    shown = [(s.has_value and s.value, s.error) for s in call.seen]
    require(all(map(tuple.__ne__, shown, shown[1:])), "a watch repeats a result", call)


async def check(world):
    states = list(_states(world.database.journal))
    require(world.totals <= {0}, "a compute saw half of a transaction", world.totals)
    for call in world.calls.values():
        if call.seen:
            await _check_call(call, states)
    require(world.verification.ok, "verify finds problems", *world.verification.problems)
