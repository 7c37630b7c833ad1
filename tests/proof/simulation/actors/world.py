"""One run of actors: processes that come and go, callers, an operator, and the effects' handler."""

import itertools
import random
from typing import NamedTuple

import trio

import statesman_actors as sa

from ..calls import cancel_soon
from ..clocks import OFFSETS, Clock, current_clock, true_time
from ..history import NEVER, Call, require
from ..pauses import Pauses
from ..plan import Plan
from ..storage import Client, Database
from ..world import CATCH_UP, PATIENCE
from .script import Script

WEIGHTS = {"ask": 5, "dispatch": 2, "transact": 3, "send": 7, "mend": 2, "erase": 1}
WAITING = "mail\t", "effect\t", "delayed\t", "awaited\t"  # keys of cells


class Run(NamedTuple):
    """One call of an effect's handler."""

    tick: int
    number: int
    id: str
    attempt: int
    client: Client


class Process:
    def __init__(self, world, name, read_only):
        self.world, self.name, self.read_only = world, name, read_only
        self.root = self.client = None
        self.clock = Clock(world.tick)
        if world.plan.skewed:
            self.clock.set(world.rng.choice(OFFSETS))

    async def run(self):
        world, plan, rng = self.world, self.world.plan, self.world.rng
        current_clock.set(self.clock)
        options = {n: getattr(plan, n) for n in ("idle_timeout", "max_active", "mailbox_size")}
        for life in itertools.count():
            if world.over:
                return
            claims = plan.single_writer and not self.read_only
            how = {"read_only": self.read_only, "single_writer": claims}
            client = Client(world.database, f"{self.name}{life}", self.clock, **how)
            client.old = plan.mixed and not world.database.healthy and rng.random() < 0.5
            client.states, client.command_of = world.script.states(world.handle, old=client.old)
            states = client.states.values()
            try:
                async with sa.open_root("sim", states, client, deps=client, **options) as root:
                    self.root, self.client = root, client
                    with trio.move_on_after(0.2 * rng.random() if life < plan.restarts else NEVER):
                        await client.retired.wait()
                    self.root = None
                    if not world.database.healthy and rng.random() < 0.5:
                        client.die()
            except (sa.ProviderError, sa.CommitUnknownError):
                self.root = None
                await trio.sleep(0.05)

    def handle(self, place):
        return self.root.handle(self.client.states[place[0]], place[1])


class ActorWorld:
    def __init__(self, seed):
        self.pauses = Pauses()
        self.rng = rng = random.Random(f"actors {seed}")
        self.plan = plan = Plan(rng, random.Random(f"actors' twists {seed}"))
        self.database = Database(rng, plan)
        self.tick, self.script = self.database.tick, Script(rng, plan)
        self.processes = [
            Process(self, name, plan.follower and name == "C") for name in "ABC"[: plan.processes]
        ]
        self.calls, self.runs, self.discarded = {}, [], set()
        self.over = False
        kinds = [kind for kind in WEIGHTS if kind == "send" or rng.random() < 0.67]
        self._menu = [kind for kind in kinds for _ in range(WEIGHTS[kind])]
        self._keyed = []  # calls that may be repeated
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
                        for task in range(self.plan.callers):
                            callers.start_soon(self._caller, task)
                    await trio.sleep(self.rng.choice([0, 0.1, 2]))
                    failover.cancel_scope.cancel()
                await self._wind_down()
                self.over = True
                for process in self.processes:
                    process.client.retired.set()
        waiting = [call for call in self.calls.values() if call.end == NEVER]
        require(not scope.cancelled_caught, "a caller or a closing root is left waiting", *waiting)
        self.verification = await sa.verify(Client(self.database, "auditor", read_only=True))

    async def handle(self, effect, context):
        rng, job = self.rng, self.script.jobs[effect.number]
        self.runs.append(Run(self.tick(), job.number, context.id, context.attempt, context.deps))
        source = context.deps, job.place[0], type(effect)
        self.pauses.note_call(source)
        await self._pause(0.02)
        if not self.database.healthy and rng.random() < self.plan.loader_faults:
            if rng.random() < 0.3:
                await trio.sleep_forever()
            if self.plan.retry_after and rng.random() < self.plan.retry_after:
                raise self.pauses.ask(source, rng.choice([0.05, 2]))
            raise LookupError(job.number)
        if rng.random() < 0.05:  # as a stopped process does, it outlasts its timeout
            with trio.CancelScope(shield=True):
                await trio.sleep(rng.choice([0.4, 1.5]))
        return self.script.result_of(effect)

    def events(self):
        """For a trace: the script, and each call of the handler with its tick."""
        jobs = [(0, repr(job)) for job in self.script.jobs.values()]
        return jobs + [(run.tick, repr(run)) for run in self.runs]

    def cells(self, *kinds):
        return [c for c in self.database.scan("", None, 10**6) if c.key.startswith(kinds)]

    async def _wind_down(self):
        """With storage healthy, all but parked work gets done. Then that is retried."""
        self.database.healthy = True
        for process in self.processes if self.plan.skewed else ():
            process.clock.set(0)
        deadline, pause, quiet = trio.current_time() + 2 * CATCH_UP, 0.02, 0
        while quiet < 2:
            await trio.sleep(pause := min(pause * 2, 1))
            await self._use_each_root()
            left = self.cells(*WAITING)
            if self.plan.skewed:  # as if the time had come that a clock far ahead has set
                self._catch_up_with(left)
            if not left and (left := self.cells("stuck\t")):
                await self._call(self.rng.choice(self.processes), "mend", None)
            left += [process.name for process in self.processes if process.root is None]
            left += [due for path in ("left", "right") for due in self._timers(path)]
            quiet = 0 if left else quiet + 1
            require(not left or trio.current_time() < deadline, "work is left undone", *left)

    def _timers(self, path):
        return [due for due in self.database.due("sim", path, (0, ""), 1) if due[0] < true_time()]

    def _catch_up_with(self, left):
        if any(cell.key.startswith("delayed\t") for cell in left):
            for process in self.processes:
                process.clock.set(max(OFFSETS) + 1)

    async def _use_each_root(self):
        """A root with no effects looks for other processes' messages only while it is in use."""
        for process in self.processes:
            if (client := process.client) and process.root:
                try:
                    await process.handle(self.script.places[0]).get()
                except (sa.ProviderError, trio.ClosedResourceError):
                    client.retired.set()
                if client.old:
                    client.retired.set()

    async def _caller(self, task):
        for _ in range(self.plan.calls // 2):
            await self._pause(self.plan.pause)
            while (process := self.rng.choice(self.processes)).root is None:
                await trio.sleep(0.01)
            await self._call(process, self.rng.choice(self._menu), task)

    async def _call(self, process, kind, task):
        if process.root is None:
            return
        rng, scope, client = self.rng, trio.CancelScope(), process.client
        call = Call(next(self._ids), client, self.tick(), true_time(), kind, terms={"task": task})
        self.calls[call.id] = call
        if not self.database.healthy and rng.random() < self.plan.cancellations:
            if delay := rng.choice([0, 0, 0.001, 0.004, 0.02]):
                scope.relative_deadline = delay
            else:
                self.nursery.start_soon(cancel_soon, scope, rng.randrange(12))
        with scope:
            try:
                call.result = await getattr(self, f"_{kind}")(process, call)
            except (sa.StatesmanError, trio.ClosedResourceError) as error:
                call.error = error
        call.cancelled, call.end, call.ended = scope.cancelled_caught, self.tick(), true_time()
        if "lost commits" in str(call.error):
            client.retired.set()

    def _job(self, call):
        """A new job, or that of an earlier call with a key."""
        earlier = [other for other in self._keyed if other.kind == call.kind]
        if earlier and self.rng.random() < 0.4:
            first = self.rng.choice(earlier)
            call.terms.update(jobs=first.terms["jobs"], key=first.terms["key"])
        else:
            call.terms.update(jobs=[self.script.new(call.kind).number], key=None)
            if self.rng.random() < self.plan.keys:
                call.terms["key"] = f"key {call.id}"
                self._keyed.append(call)
        return self.script.jobs[call.terms["jobs"][0]], {"idempotency_key": call.terms["key"]}

    async def _ask(self, process, call):
        job, key = self._job(call)
        return await process.handle(job.place).ask(job.payload, **key)

    async def _dispatch(self, process, call):
        job, key = self._job(call)
        await process.handle(job.place).dispatch(job.payload, **key)

    async def _send(self, process, call):
        job, key = self._job(call)
        await process.handle(job.place).send(call.client.command_of(job), after=job.delay, **key)

    async def _transact(self, process, call):
        places = self.rng.sample(self.script.places, min(2, len(self.script.places)))
        jobs = {process.handle(place): self.script.new("transact", place) for place in places}
        call.terms["jobs"] = [job.number for job in jobs.values()]
        await process.root.transact(
            jobs, lambda tx: [tx.dispatch(handle, job.payload) for handle, job in jobs.items()]
        )

    async def _erase(self, process, call):
        call.places = (self.rng.choice(self.script.places),)
        await process.handle(call.place).erase()

    async def _mend(self, process, call):
        """Retry or discard what is stuck. A poisoned message's error is its number."""
        root = process.root
        for stuck in await root.stuck():
            if stuck.kind == "message":
                job = self.script.jobs[int(stuck.error.message)]
            else:
                numbers = [run.number for run in self.runs if run.id == stuck.id]
                require(numbers, "an effect's id changed before it got stuck", stuck)
                job = self.script.jobs[numbers[0]]
            if self.rng.random() < 0.25:
                self.discarded.add(job)
                await root.discard(stuck.id)
            else:
                job.cured |= self.rng.random() < 0.8
                await root.retry(stuck.id)

    async def _pause(self, longest):
        if longest and self.rng.random() < 0.6:
            await trio.sleep(round(longest * self.rng.random(), 3))
        else:
            await trio.lowlevel.checkpoint()
