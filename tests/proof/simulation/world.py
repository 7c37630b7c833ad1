"""One run: its processes, callers, subscribers and the loader."""

import contextlib
import gc
import itertools
import random

import trio

import statesman_actors as sa

from .calls import Calls, cancel_soon, menu
from .clocks import true_time
from .history import NEVER, Call, Load, require, tells_of_a_rewind
from .liveness import check_ageing, lagging
from .pauses import Pauses
from .plan import RATE, Plan
from .process import Process
from .storage import Client, Database, current_call

PATIENCE = 120
"""Simulated seconds after which a caller counts as left waiting."""

CATCH_UP = 45
"""Simulated seconds that subscribers and timers get, once storage is healthy again."""

PAST_ACTORS = {"revert", "invalidate_all", "signal"}
"""The calls that write from the caller's own task, which actors see as foreign commits."""


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.plan = plan = Plan(rng, random.Random(f"twists {seed}"))
        self.releases = random.Random(f"releases {seed}")
        self.database = Database(rng, plan)
        self.tick = self.database.tick
        self.places = list(itertools.product(plan.paths, plan.partitions))
        self.consumed = [path for path in plan.paths if plan.consumes and path not in plan.secrets]
        self.processes = [
            Process(self, name, plan.follower and name == "C") for name in "ABC"[: plan.processes]
        ]
        self.calls, self.loads, self.closing = {}, {}, {}
        self.deliveries = []  # (tick, call, change) of the consumer that all processes share
        self.batches = []  # the loads of each call of the source
        self.over = False
        self.pauses, self.loader = Pauses(), self._loader()
        self._menu = menu(rng, plan)
        self._ids = itertools.count(1)

    async def run(self):
        with trio.move_on_after(PATIENCE + CATCH_UP) as scope:
            async with trio.open_nursery() as self.nursery:
                for process in self.processes:
                    self.nursery.start_soon(process.run)
                    if self.plan.jumps:
                        self.nursery.start_soon(process.clock.jump, self)
                if self.plan.hogs:
                    self.nursery.start_soon(self.database.hog)
                async with trio.open_nursery() as failover:
                    if self.plan.rewinds:
                        failover.start_soon(self.database.rewind, self.processes)
                    await self._work()
                    failover.cancel_scope.cancel()
                await self._wind_down()
                self.over = True
                for process in self.processes:
                    process.client.retired.set()
        require(not scope.cancelled_caught, "a root did not close, or a subscriber outlived it")
        self.verification = await sa.verify(Client(self.database, "auditor", read_only=True))

    def events(self):
        """For a trace: what happened besides calls and commits, each with its tick."""
        return [
            *((load.start, repr(load)) for load in self.loads.values()),
            *((tick, f"{client} closes") for client, tick in self.closing.items()),
            *((t, f"{call.client} handles {c.current.position}") for t, call, c in self.deliveries),
        ]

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
        plan, self.database.healthy = self.plan, True
        for process in self.processes if plan.skewed else ():
            process.clock.set(0)
        if self.database.rewound < NEVER:
            await trio.sleep(0.3)  # for the answers that were on their way
        for process in self.processes:
            await process.settle()
        if plan.mixed or plan.rewinds:
            await trio.sleep(0.02)  # for the subscribers of the roots that have just opened
        mark, deadline = (self.database.tip().position, true_time()), trio.current_time() + CATCH_UP
        pause = 0.02
        while behind := lagging(self, *mark):
            require(trio.current_time() < deadline, "something never caught up", *behind)
            await trio.sleep(pause := min(pause * 2, 1))
        kinds = {call.kind for call in self.calls.values()}
        if plan.processes == 1 and not (plan.restarts or plan.failures or kinds & PAST_ACTORS):
            require(not process.root.statistics().conflicts, "local writers conflicted")
        if plan.skewed and plan.retention.seconds and not self.consumed:
            await check_ageing(self)

    async def _caller(self):
        rng = self.rng
        for _ in range(self.plan.calls):
            await self.pause(self.plan.pause)
            process = rng.choice(self.processes)
            await process.up.wait()
            kind = rng.choice(self._menu)
            if kind in ("refresh", "signal") and RATE not in process.client.states:
                kind = "get"
            call = self.begin(process.client, kind)
            scope = trio.CancelScope()
            if rng.random() < self.plan.cancellations:
                delay = rng.choice([0, 0, 0.001, 0.004, 0.02])
                call.deadline = true_time() + round(delay * 1e6)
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
            if client not in self.closing and (kind != "consume" or client.consumed):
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
        call = Call(next(self._ids), client, self.tick(), true_time(), kind)
        self.calls[call.id] = call
        return call

    def finish(self, call):
        call.end, call.ended = self.tick(), true_time()
        client = call.client
        if client.noticed == NEVER and tells_of_a_rewind(call.error or call.result):
            client.noticed = call.end
            for process in self.processes:
                if process.client is client:
                    self.nursery.start_soon(process.recover, client)

    async def pause(self, longest):
        if longest and self.rng.random() < 0.6:
            await trio.sleep(round(longest * self.rng.random(), 3))
        else:
            await trio.lowlevel.checkpoint()

    def _loader(self):
        """A batch function is the state's loader, or the one field of a `fan_in`."""
        if not self.plan.batches:
            return self.load
        loader = sa.batched(self.load_all, self.plan.batch_size)
        return loader if self.plan.batches == "direct" else sa.fan_in(_only, field=loader)

    async def load(self, context):
        (result,) = (await self.load_all([context])).values()
        if isinstance(result, Exception):
            raise result
        return result

    async def load_all(self, contexts):
        rng, plan, client, root = self.rng, self.plan, contexts[0].deps, contexts[0].root
        self.pauses.note_call(client)
        loads = dict(map(self._begin_load, contexts))
        self.batches.append(list(loads))
        try:
            await self.pause(0.02)
            if rng.random() < plan.nested_loads:
                other = root.handle(client.states[RATE], rng.choice(plan.partitions))
                with contextlib.suppress(sa.LoaderCycleError, sa.StateUnavailableError):
                    await other.get(rng.choice([sa.Read.CURRENT, sa.Read.FRESH]))
            failing = [load for load in loads if rng.random() < plan.loader_faults]
            if failing and rng.random() < 0.1:
                await trio.sleep_forever()
            if failing and plan.retry_after and rng.random() < plan.retry_after:
                raise self.pauses.ask(client, rng.choice([0.005, 0.05]))
            results = {}
            for load, own in loads.items():
                load.succeeded = load not in failing
                value = (load.id,) if own is None else sa.Loaded((load.id,), own)
                results[load.place[1]] = value if load.succeeded else LookupError(load.id)
            return results
        except trio.Cancelled:
            for load in loads:
                load.cancelled = True
            raise
        finally:
            for load in loads:
                load.end, load.ended = self.tick(), true_time()
                load.overran = load.ended - load.began >= plan.refresh.timeout * 1e6 - 1

    def _begin_load(self, context):
        """Returns the load, and the lifetime that it will give its value, if any."""
        own = self.rng.choice([None, None, None, 0, 0.02])
        lifetime = self.plan.freshness.fresh_for if own is None else own
        client, place, previous = context.deps, (RATE, context.partition), context.previous
        load = Load(next(self._ids), client, place, self.tick(), true_time(), lifetime, previous)
        self.loads[load.id] = load
        return load, own


def _only(field):
    return field
