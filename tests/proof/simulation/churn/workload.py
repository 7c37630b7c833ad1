"""Partitions that come and go, with every feature at once. At the end nothing may be left."""

import json

import trio

import statesman_actors as sa

from ..clocks import true_time
from ..history import CATCH_UP, NEVER, Load
from ..storage import OPERATIONS
from ..workload import Workload
from . import checks
from .calls import SEARCHES, SUBSCRIPTIONS, WEIGHTS, Calls, Repairs, possible
from .domain import QUOTE, SEQUEL, VIEW, Box, Domain, MarkedBox, Push, Release, pushed


class Churn(Workload):
    Calls, Repairs = Calls, Repairs

    def __init__(self, world):
        super().__init__(world)
        self.domain, self.releases = Domain(self.rng, self.plan), {}
        self.loads, self.keyed = {}, []
        self.choked = set()  # the positions of the changes that the consumer failed on
        self.settled = self.emptied = NEVER
        weights = {k: n for k, n in WEIGHTS.items() if possible(k, self.domain, self.plan)}
        self.draw_menu(weights, always=("set", "get", "prune"))

    def declare(self, client):
        rng, domain = self.rng, self.domain
        cls = MarkedBox if self.may_add_a_field(domain.paths[0]) else Box
        release = newest = Release(cls, domain.timer, domain.indexed)
        if self.plan.mixed and not self.database.healthy:
            timer = rng.choice([domain.timer, "single", "named", "none"])
            release = Release(cls, timer, rng.random() < 0.6, rng.random() < 0.7)
        elif not self.database.healthy and rng.random() < 0.15:
            release = newest = Release(cls, domain.timer, not domain.indexed)
        client.lacking |= release != newest
        self.releases[client] = release
        return domain.states(release, self._load, self._echo)

    def serve(self, process):
        kinds = self.rng.choices(SUBSCRIPTIONS, k=self.rng.randrange(4))
        kinds += ["consume"] * (self.domain.consumes and not process.read_only)
        for kind in kinds:
            if possible(kind, self.domain, self.plan):
                self.nursery.start_soon(self._subscribe, process, process.client, kind)

    def choose(self, process):
        kind = super().choose(process)
        return "scan" if kind in SEARCHES and not self.releases[process.client].indexed else kind

    def derived_place(self):
        return VIEW, self.rng.choice(self.domain.names)

    async def wind_down(self):
        """What was deleted goes by itself. Then each partition is written, and has to go too."""
        self.skip_ahead()
        await self.until("work is left undone", self._undone, CATCH_UP)
        self.settled = self.tick()
        for process in self.processes:
            if self.releases[process.client].indexed:
                await self.call(process, "find")
        await self._insist("set")
        await self.until("work is left undone", self._undone, CATCH_UP / 2)
        if self.domain.lifetime is None:
            await self._insist("delete")
        await self.until("a name is left in storage", self._names, CATCH_UP / 2)
        subscribed = any(call.end == NEVER for call in self.calls.values())
        backoff = 1 if self.plan.failures else 0  # the longest pause after a poll that failed
        await trio.sleep((0.5 + backoff) * subscribed)
        self.emptied = self.tick()

    async def check(self):
        checks.check(self)

    def excused(self, call, error):
        match error:
            case sa.HistoryNotRetainedError():
                return call.kind in ("as_of", "revert", "feed", "root_feed")
            case sa.StateUnavailableError():
                return call.kind in ("push", "transact", "refresh") and self._no_quote(call, error)
            case sa.StatesmanError():
                pass
            case ValueError() if call.kind in ("as_of", "revert", "root_feed"):
                return call.end > self.database.rewound or "time" in call.terms
            case ValueError() if call.kind == "skip":
                return "no consumer" in str(error) or "not failing" in str(error)
            case ValueError() if call.client.operator and "does not fit" in str(error):
                return self.plan.mixed and "mark" in str(error)
        return super().excused(call, error)

    def events(self):
        events = [(0, repr(self.domain)), *((0, f"{c} {r}") for c, r in self.releases.items())]
        events += [(load.start, repr(load)) for load in self.loads.values()]
        for call in self.calls.values():
            if call.kind in (*SUBSCRIPTIONS, "consume"):
                events += [(tick, f"#{call.id} sees {s} {s.operation}") for tick, s in call.seen]
        return events

    def _no_quote(self, call, error):
        """A load has failed, or the call has waited for one as long as it may."""
        place = error.snapshot.path, error.snapshot.partition
        loads = [x for x in self.loads.values() if x.place == place and x.start < call.end]
        waited = call.ended - call.began >= self.plan.refresh.timeout * 1e6 - 1
        since = min([call.start, *(load.start for load in loads[-1:])])
        jumped = len(call.client.clock.offsets(since, call.end)) > 1  # which ages a new value
        failed = jumped or any(load.may_fault for load in loads)
        return place[0] == QUOTE and (failed or waited)

    async def _load(self, context):
        client, place, now = context.deps, (QUOTE, context.partition), true_time()
        load = Load(self.world.new_id(), client, place, self.tick(), now, 0, context.previous)
        self.loads[load.id] = load
        try:
            await self.pause(self.rng.choice([0.01, 0.1]))
            self._fail_sometimes(self.plan.loader_faults / 2)
            load.succeeded = True
            alarm = now + 30_000 if self.rng.random() < 0.15 else None
            return pushed(self.releases[client].cls(), load.id, alarm)
        finally:
            load.end, load.ended = self.tick(), true_time()

    async def _echo(self, effect, context):
        await self.pause(0.03)
        self._fail_sometimes(self.plan.loader_faults / 4)
        return Push(effect.number + SEQUEL)

    def _fail_sometimes(self, chance):
        if not self.database.healthy and self.rng.random() < chance:
            raise LookupError("the source is down")

    async def _subscribe(self, process, client, kind):
        """It starts again after an error, as an application's would."""
        await self.pause(0.05)
        while client not in self.closing:
            call = await self.call(process, kind, scope=trio.CancelScope())
            if isinstance(call.error, sa.WriterChangedError):
                return
            await trio.sleep(0.1)

    async def _insist(self, kind):
        """Only one process may be the writer."""
        for place in self.domain.places:
            while True:
                self.keyed.clear()
                if (await self.call(self.rng.choice(self.processes), kind, (place,))).returned:
                    break
                await trio.sleep(0.01)

    async def _undone(self):
        database, paths = self.database, self.domain.paths
        heads = database.heads([(("sim", *place), 0) for place in self.domain.places])
        stored = [head for head in heads if database.records([(head.address, head.revision)])]
        return [
            *(head for head in stored if OPERATIONS[head.operation] is sa.Operation.DELETED),
            *(head for head in stored if head.value and json.loads(head.value)["alarm"]),
            *database.items_for(paths),
            *database.cells_of(*(f"gone\tsim\t{path}\t" for path in paths)),
            *(load for load in self.loads.values() if load.end == NEVER),
        ]

    async def _names(self):
        rows = [t.items() if isinstance(t, dict) else t for t in self.database.tables().values()]
        names = self.domain.names
        return [row for table in rows for row in table if any(n in repr(row) for n in names)]
