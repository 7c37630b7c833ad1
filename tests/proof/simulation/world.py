"""One run: its storage, its processes, and the workloads that share their roots."""

import itertools
import pickle
import random

import trio

from .actors.workload import Actors
from .backups import check_backup
from .churn.workload import Churn
from .clocks import true_time
from .derived import Derived
from .history import CATCH_UP, NEVER, PATIENCE, Call, Violation, require, tells_of_a_rewind
from .plan import Plan
from .process import Process
from .releases.workload import Releases
from .storage import WAITING, Database, current_call
from .values.workload import Values

WORKLOADS = {
    "values": Values,
    "derived": Derived,
    "actors": Actors,
    "churn": Churn,
    "releases": Releases,
}
LONGEST = PATIENCE + 6 * CATCH_UP


class World:
    """`only` names workloads, and `kinds` calls, in place of those that the seed would draw."""

    def __init__(self, seed, only=None, kinds=()):
        self.kinds = kinds
        self.rng = rng = random.Random(seed)
        self.plan = plan = Plan(rng, random.Random(f"twists {seed}"), only)
        self.database = Database(rng, plan)
        self.tick, self.new_id = self.database.tick, itertools.count(1).__next__
        self.processes = [
            Process(self, name, plan.follower and name == "C") for name in "ABC"[: plan.processes]
        ]
        self.calls, self.closing = {}, {}
        self.over = False
        self.workloads = {name: WORKLOADS[name](self) for name in plan.workloads}
        self._copies = []  # of storage: with work under way, and at the end

    async def run(self):
        with trio.move_on_after(LONGEST) as scope:
            async with trio.open_nursery() as self.nursery:
                for process in self.processes:
                    self.nursery.start_soon(process.run)
                    self.nursery.start_soon(process.clock.jump, self)
                if self.plan.hogs:
                    self.nursery.start_soon(self.database.hog)
                async with trio.open_nursery() as failover:
                    if self.plan.rewinds:
                        failover.start_soon(self.database.rewind, self.processes)
                    await self._work()
                    self._copies.append(pickle.dumps(self.database.tables()))
                    await trio.sleep(self.rng.choice([0] * 6 + [0.1] * 3 + [1.5]))
                    failover.cancel_scope.cancel()
                await self._wind_down()
                self.over = True
                for process in self.processes:
                    process.client.retired.set()
        promise = "a root did not close, or a subscriber outlived it"
        require(not scope.cancelled_caught, promise, *self._unfinished())
        self._copies.append(pickle.dumps(self.database.tables()))

    async def check(self):
        self.database.check()
        for workload in self.workloads.values():
            await workload.check()
        left = self.database.cells_of(*WAITING, "awaited\t", "stuck\t")
        require(not left, "work is left undone", *left)
        # The lease of a load that cannot be repeated has no expiry, as it must trust no clock.
        leases = self.database.cells_of("lease\teffects\t", "lease\tconsumer\t")
        left = [cell for cell in leases if cell.expires is None]
        # On storage of one process, a lease has none either, and its next taker clears it.
        unreleased = not self.plan.shared and any(client.troubles for client in self.closing)
        require(unreleased or not left, "a lease is left for ever", *left)
        for copy in self._copies:
            await check_backup(copy)

    def begin(self, client, kind, places=()):
        call = Call(self.new_id(), client, self.tick(), true_time(), kind, places)
        self.calls[call.id] = call
        return call

    async def make(self, call, run, scope=None, *, named=False):
        """If it is `named`, the journal says which commits its own task made."""
        scope = scope or trio.CancelScope()
        token = current_call.set(call if named else None)
        with scope:
            try:
                call.result = await run()
            except Violation:
                raise
            except Exception as error:
                call.error = error
        current_call.reset(token)
        call.cancelled = scope.cancelled_caught
        self.finish(call)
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

    async def _work(self):
        with trio.move_on_after(PATIENCE):
            async with trio.open_nursery() as callers:
                for workload in self.workloads.values():
                    for number in range(self.plan.callers):
                        callers.start_soon(workload.caller, name=f"caller {number}")
            return
        require(False, "a caller was left waiting", *self._unfinished())

    async def _wind_down(self):
        """Storage is healthy and the clocks are right from now on, and all code is the newest."""
        self.database.healthy = True
        for process in self.processes if self.plan.skewed else ():
            process.clock.set(0)
        if self.database.rewound < NEVER:
            await trio.sleep(0.3)  # for the answers that were on their way
        for process in self.processes:
            await process.settle()
        left = dict(self.workloads)
        if self.plan.skewed and "values" in left:  # the others set the clocks ahead
            await left.pop("values").wind_down()
        async with trio.open_nursery() as nursery:
            for workload in left.values():
                nursery.start_soon(workload.wind_down)

    def _unfinished(self):
        return [call for call in self.calls.values() if call.end == NEVER]
