"""One run of partitions that come and go. At its end all of them go, and nothing may be left."""

import itertools
import random

import trio

import statesman_actors as sa
from statesman_actors.providers.memory import MemoryStore

from ..calls import cancel_soon
from ..clocks import OFFSETS, Clock, current_clock, true_time
from ..history import NEVER, Call, Load, require, tells_of_a_rewind
from ..model import OPERATIONS
from ..plan import Plan
from ..storage import Client, Database
from ..world import CATCH_UP, PATIENCE
from .calls import SUBSCRIPTIONS, WEIGHTS, Calls, possible
from .domain import Box, Domain

LIMITS = {
    "_runtime.upkeep.pruner._DELAY": 0.01,
    "_ledger.deletion._PAGE": 1,
    "_ledger.deletion._SPAN": 3,
    "_ledger.removal._IN_A_NOTE": 1,
    "_ledger.removal._STEP": 2,
}
"""Most seeds have these, so that the background's work falls among the calls."""


class Process:
    def __init__(self, world, name, read_only):
        self.world, self.name, self.read_only = world, name, read_only
        self.root = self.client = None
        self.clock = Clock(world.tick)
        if world.plan.skewed:
            self.clock.set(world.rng.choice(OFFSETS))

    async def run(self):
        world = self.world
        current_clock.set(self.clock)
        for life in itertools.count():
            if world.over:
                return
            client = Client(
                world.database, f"{self.name}{life}", self.clock, read_only=self.read_only
            )
            client.states = world.domain.states(world.load)
            try:
                await self._live(client, life < world.plan.restarts)
            except (sa.ProviderError, sa.CommitUnknownError):
                self.root = None
                await trio.sleep(0.05)

    async def _live(self, client, briefly):
        world, rng = self.world, self.world.rng
        names = "idle_timeout", "max_active", "mailbox_size"
        options = {name: getattr(world.plan, name) for name in names}
        states = client.states.values()
        async with sa.open_root("sim", states, client, deps=client, **options) as root:
            self.root, self.client, self._held = root, client, {}
            async with trio.open_nursery() as nursery:
                kinds = [k for k in rng.choices(SUBSCRIPTIONS, k=3) if possible(k, world.domain)]
                for kind in kinds + ["consume"] * (world.domain.consumes and not self.read_only):
                    nursery.start_soon(self._subscribe, kind)
                with trio.move_on_after(0.2 * rng.random() if briefly else NEVER):
                    await client.retired.wait()
                self.root, world.closing[client] = None, world.tick()
                nursery.cancel_scope.cancel()
            if not world.database.healthy and rng.random() < 0.5:
                client.die()

    async def _subscribe(self, kind):
        """It starts again after an error, as an application's would."""
        while True:
            await self.world.pause(0.05)
            await self.world.call(self, kind, calm=True)
            await trio.sleep(0.1)

    def handle(self, place):
        handle = self.root.handle(self.client.states[place[0]], place[1])
        if self.world.rng.random() < 0.5:  # a held handle keeps its head past eviction
            self._held[place] = handle
        return handle


class ChurnWorld:
    def __init__(self, seed):
        self.rng = rng = random.Random(f"churn {seed}")
        self.plan = plan = Plan(rng, random.Random(f"churn's twists {seed}"))
        self.database, self.domain = Database(rng, plan), Domain(rng, plan)
        self.tick, self.limits = self.database.tick, LIMITS if rng.random() < 0.7 else {}
        self.processes = [
            Process(self, name, plan.follower and name == "C") for name in "ABC"[: plan.processes]
        ]
        self.calls, self.loads, self.closing, self.keyed = {}, {}, {}, []
        self.over, self.settled, self.emptied = False, NEVER, NEVER
        kinds = [k for k in WEIGHTS if k in ("set", "get", "prune") or rng.random() < 0.7]
        self._menu = [k for k in kinds if possible(k, self.domain) for _ in range(WEIGHTS[k])]
        self._ids = itertools.count(1)

    async def run(self):
        with trio.move_on_after(PATIENCE + 2 * CATCH_UP) as scope:
            async with trio.open_nursery() as self.nursery:
                for process in self.processes:
                    self.nursery.start_soon(process.run)
                    self.nursery.start_soon(process.clock.jump, self)
                if self.plan.hogs:
                    self.nursery.start_soon(self.database.hog)
                async with trio.open_nursery() as failover:
                    if self.plan.rewinds:
                        failover.start_soon(self.database.rewind, self.processes)
                    async with trio.open_nursery() as callers:
                        for _ in range(self.plan.callers):
                            callers.start_soon(self._caller)
                    failover.cancel_scope.cancel()
                await self._wind_down()
                self.over = True
                for process in self.processes:
                    process.client.retired.set()
        waiting = [call for call in self.calls.values() if call.end == NEVER]
        require(not scope.cancelled_caught, "a caller or a closing root is left waiting", *waiting)
        self.verification = await sa.verify(Client(self.database, "auditor", read_only=True))

    async def load(self, context):
        place = "rate", context.partition
        load = Load(
            next(self._ids), context.deps, place, self.tick(), true_time(), 0, context.previous
        )
        self.loads[load.id] = load
        try:
            await self.pause(self.rng.choice([0.01, 0.1]))
            if not self.database.healthy and self.rng.random() < self.plan.loader_faults / 2:
                raise LookupError(load.id)
            load.succeeded = True
            return Box((load.id,))
        finally:
            load.end, load.ended = self.tick(), true_time()

    async def call(self, process, kind, places=(), *, calm=False):
        """Unless it is `calm`, it may be cancelled."""
        if process.root is None:
            return None
        rng, scope, client = self.rng, trio.CancelScope(), process.client
        call = Call(next(self._ids), client, self.tick(), true_time(), kind, places)
        self.calls[call.id] = call
        if not (calm or self.database.healthy) and rng.random() < self.plan.cancellations:
            if delay := rng.choice([0, 0, 0.001, 0.004, 0.02]):
                scope.relative_deadline = delay
            else:
                self.nursery.start_soon(cancel_soon, scope, rng.randrange(12))
        call.cancelled = True
        try:
            with scope:
                call.result = await getattr(Calls(self, process, call), kind)()
                call.cancelled = False
        except (sa.StatesmanError, trio.ClosedResourceError, ValueError) as error:
            call.error, call.cancelled = error, False
        finally:
            call.end, call.ended = self.tick(), true_time()
        if tells_of_a_rewind(call.error):
            client.retired.set()
        return call

    async def pause(self, longest):
        if longest and self.rng.random() < 0.6:
            await trio.sleep(round(longest * self.rng.random(), 3))
        else:
            await trio.lowlevel.checkpoint()

    def events(self):
        """For a trace: the loads, what subscribers saw, and what left the storage."""
        events = [(0, f"{self.domain} {self.limits}")]
        events += [(load.start, repr(load)) for load in self.loads.values()]
        for call in self.calls.values():
            events += [(tick, f"#{call.id} sees {s} {s.operation}") for tick, s in call.seen]
        pruned = self.database.timeline.pruned
        return events + [(tick, f"    position {n} is removed") for n, tick in pruned.items()]

    async def _caller(self):
        for _ in range(self.plan.calls):
            await self.pause(self.plan.pause)
            while (process := self.rng.choice(self.processes)).root is None:
                await trio.sleep(0.01)
            await self.call(process, self.rng.choice(self._menu))

    async def _wind_down(self):
        """What was deleted goes by itself. Then each partition is written, and has to go too."""
        self.database.healthy, first = True, self.processes[0]
        for process in self.processes if self.plan.skewed else ():
            process.clock.set(max(OFFSETS) + 1)  # no time that any clock has set is still to come
        await self._until("work is left undone", self._undone)
        self.settled = self.tick()
        for place in self.domain.places:
            await self._insist(first, "set", place)
        await self._until("work is left undone", self._undone)
        if self.domain.lifetime is None:
            for place in self.domain.places:
                await self._insist(first, "delete", place)
        await self._until("a name is left in storage", self._names)
        await trio.sleep(0.5)  # for the subscribers
        self.emptied = self.tick()

    async def _insist(self, process, kind, place):
        self.keyed.clear()
        while not ((call := await self.call(process, kind, (place,))) and call.returned):
            await trio.sleep(0.05)

    async def _until(self, complaint, find):
        """Roots are kept in use, as only those look for other processes' work and for rewinds."""
        deadline, pause = trio.current_time() + CATCH_UP / 2, 0.02
        while True:
            for process in self.processes:
                await self.call(process, "partitions")
            await trio.sleep(pause := min(pause * 2, 1))
            if not (left := find() + [p.name for p in self.processes if p.root is None]):
                return
            require(trio.current_time() < deadline, complaint, *left)

    def _undone(self):
        database = self.database
        heads = database.heads([(("sim", *place), 0) for place in self.domain.places])
        stored = [head for head in heads if database.records([(head.address, head.revision)])]
        kinds = "mail\t", "delayed\t", "awaited\t", "gone\t"
        return [
            *(head for head in stored if OPERATIONS[head.operation] is sa.Operation.DELETED),
            *(head for head in stored if head.pending_due),
            *(cell for cell in database.scan("", None, 10**6) if cell.key.startswith(kinds)),
            *(load for load in self.loads.values() if load.end == NEVER),
        ]

    def _names(self):
        tables = (getattr(self.database, name) for name in vars(MemoryStore()))
        names = self.domain.names
        rows = [t.items() if isinstance(t, dict) else t for t in tables]
        return [row for table in rows for row in table if any(n in repr(row) for n in names)]
