"""One run: processes that open and close roots, callers, subscribers and the loader."""

import contextlib
import gc
import itertools
import random
from functools import partial

import trio

import statesman_actors as sa
from statesman_actors._runtime.clock import wall_clock

from .calls import SUBSCRIPTIONS, Calls, cancel_soon, menu
from .history import NEVER, Call, Load, ran_out_of_patience, require
from .liveness import lagging
from .plan import NOTE, RATE, SIDE, Plan
from .storage import Client, Database, current_call

PATIENCE = 120
"""Simulated seconds after which a caller counts as left waiting."""

CATCH_UP = 45
"""Simulated seconds that subscribers and timers get, once storage is healthy again."""

PAST_ACTORS = {"revert", "invalidate_all", "signal"}
"""The calls that write from the caller's own task, which actors see as foreign commits."""


class Process:
    """Each time it starts it has a new provider and a new root, of the same name as all others."""

    def __init__(self, world, name, read_only):
        self.world, self.name, self.read_only = world, name, read_only
        self.root = self.client = None
        self.up = trio.Event()
        self.held = {}

    def handle(self, place):
        handle = self.root.handle(self.world.states[place[0]], place[1])
        if self.world.rng.random() < 0.3:  # a held handle keeps its observation past eviction
            self.held[place] = handle
        if place[0] == NOTE and (snapshot := handle.cached).has_value:
            snapshot.value.append(0)  # a reader's copy is its own to spoil
        return handle

    async def run(self):
        world, plan = self.world, self.world.plan
        restarts = plan.restarts
        for life in itertools.count():
            client = Client(
                world.database,
                f"{self.name}{life}",
                read_only=self.read_only,
                single_writer=plan.single_writer and not self.read_only,
            )
            try:
                with trio.CancelScope() as scope:
                    if restarts and world.rng.random() < 0.2:
                        world.nursery.start_soon(cancel_soon, scope, world.rng.randrange(30))
                    async with self._open(client) as root:
                        self._serve(client, root)
                        if not restarts:
                            await world.over.wait()
                            return
                        restarts -= 1
                        await trio.sleep(world.rng.choice([0.002, 0.02, 0.1]) * world.rng.random())
                        if world.rng.random() < 0.5:
                            scope.cancel()
            except (sa.ProviderError, sa.CommitUnknownError) as error:
                excused = client.troubles or (plan.tight and ran_out_of_patience(error))
                require(excused, "a root failed to open on healthy storage", client, error)
                await trio.sleep(0.05)
            finally:
                world.closing.setdefault(client, world.tick())

    @contextlib.asynccontextmanager
    async def _open(self, client):
        world = self.world
        names = "idle_timeout", "max_active", "mailbox_size", "idempotency_window"
        options = {name: getattr(world.plan, name) for name in names}
        states = world.states.values()
        async with sa.open_root("sim", states, client, deps=client, **options) as root:
            try:
                yield root
            finally:
                world.closing[client] = world.tick()
                self.up = trio.Event() if self.up.is_set() else self.up

    def _serve(self, client, root):
        world = self.world
        self.root, self.client, self.held = root, client, {}
        self.up.set()
        kinds = world.rng.sample(SUBSCRIPTIONS, world.rng.choice([0, 0, 1, 2]))
        if world.consumed and not self.read_only:
            kinds.append("consume")
        for kind in kinds:
            world.nursery.start_soon(world.subscribe, self, kind)
        if world.plan.neighbours and not self.read_only:
            world.nursery.start_soon(self._neighbour, client)

    async def _neighbour(self, client):
        """A root of another name on the same provider object, with a lifetime of its own."""
        world, state = self.world, sa.State(SIDE[0], tuple[int, ...], partitioned=True)
        with contextlib.suppress(sa.ProviderError, sa.CommitUnknownError):
            async with sa.open_root("side", [state], client) as root:
                for _ in range(6):
                    await world.pause(world.plan.pause)
                    call = world.begin(client, "set")
                    call.places, call.terms["value"] = (SIDE,), (call.id,)
                    write = partial(root.handle(state, SIDE[1]).set, (call.id,))
                    await world.make(call, partial(write, metadata={"call": str(call.id)}))


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.plan = plan = Plan(rng)
        self.database = Database(rng, plan)
        self.tick = self.database.tick
        self.states = plan.states(self._load)
        self.places = list(itertools.product(plan.paths, plan.partitions))
        kept = [s for path, s in self.states.items() if path != NOTE or not plan.sensitive]
        self.consumed = kept if rng.random() < 0.25 else []
        self.processes = [
            Process(self, name, plan.follower and name == "C") for name in "ABC"[: plan.processes]
        ]
        self.calls, self.loads, self.closing = {}, {}, {}
        self.over = trio.Event()
        self._menu = menu(rng, plan)
        self._ids = itertools.count(1)

    async def run(self):
        self.now = wall_clock()
        with trio.move_on_after(PATIENCE + CATCH_UP) as scope:
            async with trio.open_nursery() as self.nursery:
                for process in self.processes:
                    self.nursery.start_soon(process.run)
                if self.plan.hogs:
                    self.nursery.start_soon(self.database.hog)
                await self._work()
                await self._wind_down()
                self.over.set()
        require(not scope.cancelled_caught, "a root did not close, or a subscriber outlived it")
        self.verification = await sa.verify(Client(self.database, "auditor", read_only=True))

    async def _work(self):
        with trio.move_on_after(PATIENCE):
            async with trio.open_nursery() as callers:
                for _ in range(self.plan.callers):
                    callers.start_soon(self._caller)
            return
        waiting = [c for c in self.calls.values() if c.end == NEVER and c.kind in self._menu]
        require(False, "a caller was left waiting", *waiting)

    async def _wind_down(self):
        """With storage healthy, all that runs by itself catches up, and nothing stays pending."""
        self.database.healthy = True
        for process in self.processes:
            await process.up.wait()
        mark, deadline = (self.database.tip().position, self.now()), trio.current_time() + CATCH_UP
        pause = 0.02
        while behind := lagging(self, *mark):
            require(trio.current_time() < deadline, "something never caught up", *behind)
            await trio.sleep(pause := min(pause * 2, 1))
        plan, kinds = self.plan, {call.kind for call in self.calls.values()}
        if plan.processes == 1 and not (plan.restarts or plan.failures or kinds & PAST_ACTORS):
            require(not process.root.statistics().conflicts, "local writers conflicted")

    async def _caller(self):
        rng = self.rng
        for _ in range(self.plan.calls):
            await self.pause(self.plan.pause)
            process = rng.choice(self.processes)
            await process.up.wait()
            call = self.begin(process.client, rng.choice(self._menu))
            scope = trio.CancelScope()
            if rng.random() < self.plan.cancellations:
                delay = rng.choice([0, 0, 0.001, 0.004, 0.02])
                call.deadline = self.now() + round(delay * 1e6)
                if delay:
                    scope.relative_deadline = delay
                else:
                    self.nursery.start_soon(cancel_soon, scope, rng.randrange(12))
            await self.make(call, getattr(Calls(self, process, call), call.kind), scope)
            if rng.random() < 0.02:
                gc.collect(0)

    async def subscribe(self, process, kind):
        await self.pause(0.01)
        client = process.client
        for lifetime in (self.rng.choice([0.003, 0.03, NEVER, NEVER]), NEVER):
            if client not in self.closing:
                call = self.begin(client, kind)
                run = getattr(Calls(self, process, call), kind)
                await self.make(call, run, trio.move_on_after(lifetime))

    async def make(self, call, run, scope=None):
        scope = scope or trio.CancelScope()
        token = current_call.set(call if call.kind in PAST_ACTORS else None)
        with scope:
            try:
                call.result = await run()
            except Exception as error:
                call.error = error
        current_call.reset(token)
        call.cancelled = scope.cancelled_caught
        self.finish(call)

    def begin(self, client, kind):
        call = Call(next(self._ids), client, self.tick(), self.now(), kind)
        self.calls[call.id] = call
        return call

    def finish(self, call):
        call.end, call.ended = self.tick(), self.now()

    async def pause(self, longest):
        if longest and self.rng.random() < 0.6:
            await trio.sleep(round(longest * self.rng.random(), 3))
        else:
            await trio.lowlevel.checkpoint()

    async def _load(self, context):
        rng, plan = self.rng, self.plan
        own = rng.choice([None, None, None, 0, 0.02])
        lifetime = plan.freshness.fresh_for if own is None else own
        place = RATE, context.partition
        load = Load(next(self._ids), context.deps, place, self.tick(), self.now(), lifetime)
        self.loads[load.id] = load
        try:
            await self.pause(0.02)
            if rng.random() < plan.nested_loads:
                other = context.root.handle(self.states[RATE], rng.choice(plan.partitions))
                with contextlib.suppress(sa.LoaderCycleError, sa.StateUnavailableError):
                    await other.get(rng.choice([sa.Read.CURRENT, sa.Read.FRESH]))
            if rng.random() < plan.loader_faults:
                if rng.random() < 0.1:
                    await trio.sleep_forever()
                raise LookupError(load.id)
            load.succeeded = True
            load.overran = self.now() - load.began >= self.plan.refresh.timeout * 1e6 - 1
            return (load.id,) if own is None else sa.Loaded((load.id,), own)
        finally:
            load.end, load.ended = self.tick(), self.now()
