"""What all workloads have: states of their own in the shared roots, callers, and checks."""

import gc
import re
import traceback

import trio

import statesman_actors as sa

from .clocks import OFFSETS, true_time
from .history import NEVER, cancel_soon, ran_out_of_patience, require, tells_of_a_rewind
from .storage import Client


class Workload:
    """`Calls(workload, process, call)` has a method for each kind of call that a root makes.

    `Repairs(workload, call)` has one for each that an operator makes without the application.
    """

    Calls = Repairs = None
    past_actors = ()  # the kinds of call whose own commits the journal has to name

    def __init__(self, world):
        self.world, self.plan, self.rng = world, world.plan, world.rng
        self.database, self.processes, self.closing = world.database, world.processes, world.closing
        self.tick, self.pause = world.tick, world.pause
        self.calls, self.menu, self.length = {}, [], world.plan.calls

    def declare(self, client):
        """Its states by path, for one life of a process."""
        raise NotImplementedError

    def serve(self, process):
        """The process has opened a root."""

    async def after_rewind(self, process):
        """The process's root has told of a rewind, and is about to be closed."""

    async def wind_down(self):
        """With storage healthy, see that all that runs by itself gets done."""

    async def check(self):
        raise NotImplementedError

    def events(self):
        """For a trace: what happened besides calls and commits, each with its tick."""
        return []

    @property
    def nursery(self):
        return self.world.nursery

    def draw_menu(self, weights, always):
        """A seed's own mix: the fewer kinds it has, the more often they race each other."""
        share = self.rng.choice([0.3, 0.7, 0.7])
        kinds = [kind for kind in weights if kind in always or self.rng.random() < share]
        kinds = [kind for kind in self.world.kinds if kind in weights] or kinds
        self.menu = [kind for kind in kinds for _ in range(weights[kind])]

    def may_add_a_field(self, path):
        """Storage has to see the earlier release first, or that would have removed the field."""
        known = path in self.database.manifest() and not self.plan.rewinds
        return self.plan.mixed and known and self.rng.random() < 0.6

    def choose(self, process):
        return self.rng.choice(self.menu)

    async def caller(self):
        for _ in range(self.length):
            await self.pause(self.plan.pause)
            process = self.rng.choice(self.processes)
            await process.up.wait()
            kind = self.choose(process)
            repair = hasattr(self.Repairs, kind) and self.rng.random() < self.plan.repairs
            if repair or not hasattr(self.Calls, kind):
                await self.repair(process, kind)
            else:
                await self.call(process, kind)
            if self.rng.random() < 0.02:
                gc.collect(0)

    async def call(self, process, kind, places=(), scope=None):
        """Without a `scope` of its own, it may be cancelled at any step."""
        call = self.begin(process.client, kind, places)
        run = getattr(self.Calls(self, process, call), kind)
        return await self.make(call, run, scope or self._risky_scope(call))

    async def repair(self, process, kind):
        """An operator runs a command on the process's machine."""
        client = Client(self.database, f"operator{self.tick()}", process.clock, operator=kind)
        call = self.begin(client, kind)
        run = getattr(self.Repairs(self, call), kind)
        return await self.make(call, run, self._risky_scope(call))

    def begin(self, client, kind, places=()):
        call = self.world.begin(client, kind, places)
        self.calls[call.id] = call
        return call

    async def make(self, call, run, scope=None):
        return await self.world.make(call, run, scope, named=call.kind in self.past_actors)

    async def until(self, complaint, find, patience):
        """Wait until `await find()` is empty, with all roots open and in use.

        Only a root that is in use looks for other processes' messages.
        """
        deadline, pause = trio.current_time() + patience, 0.02
        while True:
            for process in self.processes:
                await process.up.wait()
                await self.call(process, "look")
            await trio.sleep(pause := min(pause * 2, 1))
            if not (left := await find() + [p.name for p in self.processes if not p.up.is_set()]):
                return
            require(trio.current_time() < deadline, complaint, *left)

    def skip_ahead(self):
        """No time that a wrong clock has set is still to come, after this."""
        for process in self.processes if self.plan.skewed else ():
            process.clock.set(max(OFFSETS) + 1)

    def check_errors(self):
        for call in self.calls.values():
            if (error := call.error) is not None and not self.excused(call, error):
                trace = "".join(traceback.format_exception(error))
                require(False, f"an error is not justified\n{trace}", call)

    def excused(self, call, error):
        client, timelines = call.client, self.database.timelines
        if tells_of_a_rewind(error):
            return call.end > self.database.rewound
        match error:
            case sa.ProviderError() | sa.CommitUnknownError():
                troubled = client.troubles or ran_out_of_patience(error)
                return troubled and not re.search(r"verify|Error\(", str(error))
            case trio.ClosedResourceError():
                return self.closing.get(client, NEVER) < call.end
            case sa.ReadOnlyError():
                return client.read_only
            case sa.WriterChangedError():
                return any(timeline.displaced(client, call.end) for timeline in timelines)
            case sa.ConcurrencyError():
                return ran_out_of_patience(error) or call.terms.get("expected") is not None
            case ValueError() if re.search("no root|no state", str(error)):
                return client.operator and (call.end > self.database.rewound or self.plan.follower)
        return False

    def _risky_scope(self, call):
        scope = trio.CancelScope()
        if not self.database.healthy and self.rng.random() < self.plan.cancellations:
            delay = self.rng.choice([0, 0, 0.001, 0.004, 0.02])
            call.deadline = true_time() + round(delay * 1e6)
            if delay:
                scope.relative_deadline = delay
            else:
                self.nursery.start_soon(cancel_soon, scope, self.rng.randrange(30))
        return scope
