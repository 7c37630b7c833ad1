"""A graph of derived states, read and watched while processes write their inputs.

A result is right if the journal, at some commit during the read, gives it when computed directly.
"""

import json
from functools import partial

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.derived import formulas
from tests.derived.domain import or_else

from .history import require
from .moments import Moments, check_results, latest_known
from .rewinds import judge
from .workload import Workload

WEIGHTS = {"write": 20, "get": 25, "watch": 5, "wait_for": 2, "prune": 1}


class Reads:
    """The calls on a derived partition that the workload chooses. They fill `call.seen`."""

    def __init__(self, work, process, call):
        self.work, self.process, self.call, self.rng = work, process, call, work.rng

    def _handle(self):
        self.call.places = (self.work.derived_place(),)
        return self.process.handle(self.call.place)

    async def get(self):
        self.call.seen.append(await self._handle().get())

    async def watch(self):
        async with self._handle().watch() as changes:
            with trio.move_on_after(0.2 * self.rng.random()):
                async for snapshot in changes:
                    self.call.seen.append(snapshot)

    async def wait_for(self):
        handle = self._handle()
        beyond = handle.cached.revision
        with trio.move_on_after(0.05):
            self.call.seen.append(await handle.wait_for(lambda seen: seen.revision > beyond))
            require(self.call.seen[0].revision > beyond, "a wait ended early", self.call)


class Calls(Reads):
    async def write(self):
        self.call.terms["write"] = write = formulas.random_write(self.rng)
        await formulas.write(self.process.root, self.call.client.states, *write)

    async def prune(self):
        await self.process.root.prune()

    async def follow(self):
        """A watch that is left alone ends on the last state."""
        handle, root = self._handle(), self.process.root
        async with handle.watch():
            for _ in range(3):
                await self.work.call(self.rng.choice(self.work.processes), "write")
                await trio.sleep(0.1)
            with trio.move_on_after(10):  # periodic loads on slow storage may never be quiet
                await settle(root)
            self.call.start = self.work.tick()
            self.call.seen.append(handle.cached)


class Derived(Workload):
    Calls = Calls

    def __init__(self, world):
        super().__init__(world)
        self.totals, self.length = set(), self.length * 3 // 2
        self.draw_menu(WEIGHTS, always=("write", "get", "watch"))

    def declare(self, client):
        options = {"partitioned": True, "loader": self._load, "freshness": self.plan.freshness}
        rate = sa.State("rate", int, **options)
        return formulas.declare(formulas.STORED | {"rate": rate}, self._observe)

    def derived_place(self):
        return self.rng.choice(list(formulas.FORMULAS)), self.rng.choice(formulas.NAMES)

    async def wind_down(self):
        for process in self.processes:
            await process.up.wait()
            await self.call(process, "follow")

    async def check(self):
        self.check_errors()
        require(self.totals <= {0}, "a compute saw half of a transaction", self.totals)
        lifetimes = {path: state.expire_after for path, state in formulas.STORED.items()}
        timelines = [Moments(timeline, lifetimes) for timeline in self.database.timelines]
        for call in self.calls.values():
            if call.seen:
                unstored = partial(_may_load, call.place[0])
                possible = [await _possible(moments, call) for moments in timelines]
                judge(
                    call, [partial(check_results, possible=p, unstored=unstored) for p in possible]
                )

    def _observe(self, path, name, value):
        if path == "total":
            self.totals.add(value)

    async def _load(self, context):
        await self.pause(0.02)
        return self.rng.randrange(100, 104)


class _Missing(sa.StateUnavailableError):
    def __init__(self):
        pass


def _may_load(path, value):
    return path != "total"


async def _possible(moments, call):
    living = moments.living(call, latest_known(call))
    return [{await _computed(heads, call.place) for heads in variants} for variants in living]


async def _computed(heads, place):
    async def read(path, name):
        record = heads.get((path, name))
        if record is not None and record.value is not None:
            return json.loads(record.value)
        if path in ("balance", "choice"):
            return 0
        raise _Missing

    return await or_else(None, formulas.directly(read, *place))
