"""Reads, writes, loads and subscribers of all kinds, judged by a sequential model."""

import contextlib
import itertools
from functools import partial

import trio

import statesman_actors as sa

from ..clocks import true_time
from ..history import CATCH_UP, NEVER, require
from ..rewinds import judge
from ..workload import Workload
from . import domain
from .answers import Answers
from .calls import SUBSCRIPTIONS, WEIGHTS, Calls
from .declarations import check_declarations, check_written_at
from .domain import ALARM, LOG, RATE, SIDE, MarkedNumbers, Numbers
from .liveness import check_ageing, lagging
from .loads import check_batches, check_load, check_overlaps
from .model import Model
from .rewinds import check_rewind
from .source import Source
from .streams import check_consumer, check_stream


class Values(Workload):
    Calls = Calls
    past_actors = "revert", "invalidate_all", "signal"

    def __init__(self, world):
        super().__init__(world)
        plan = self.plan
        self.places = list(itertools.product(plan.paths, plan.partitions))
        self.consumed = [path for path in plan.paths if plan.consumes and path not in plan.secrets]
        self.deliveries = []  # (tick, call, change) of the consumer that all processes share
        self.misreported = []  # what its `on_error` was told that is not true
        self._source = source = Source(world)
        self.loads, self.batches, self.pauses = source.loads, source.batches, source.pauses
        self.draw_menu(WEIGHTS, always=("get", "set"))

    def declare(self, client):
        plan, rng, database = self.plan, self.rng, self.database
        paths, consumed, secrets, timer = plan.paths, self.consumed, plan.secrets, plan.timer
        marked = {path for path, sensitive in database.manifest().items() if sensitive}
        if plan.rewinds:  # the mark may be lost before this root reads it
            marked = set()
        if plan.mixed and not database.healthy:
            timer = rng.choice(["single", "named", "none"])
            if rng.random() < 0.4:
                paths = rng.sample(paths, rng.randint(1, len(paths)))
            consumed = [path for path in consumed if path in paths and rng.random() < 0.7]
            if rng.random() < 0.5:  # where no mark protects them, tokens would be spent twice
                secrets = [path for path in secrets if path == RATE and path not in marked]
        log = (MarkedNumbers if self.may_add_a_field(LOG) else Numbers) if plan.mixed else None
        client.consumed, client.secrets = consumed, {*secrets, *marked}
        untimed = ALARM in paths and timer == "none"
        client.lacking |= untimed or len(paths) < len(plan.paths) or consumed != self.consumed
        return domain.states(plan, self._source.loader, paths, secrets, log, timer)

    def serve(self, process):
        kinds = self.rng.sample(SUBSCRIPTIONS, self.rng.choice([0, 0, 1, 2]))
        if process.client.consumed and not process.read_only:
            kinds.append("consume")
        for kind in kinds:
            self.nursery.start_soon(self._subscribe, process, kind)
        if self.plan.neighbours and not process.read_only:
            self.nursery.start_soon(self._neighbour, process.client)

    def choose(self, process):
        kind = super().choose(process)
        return (
            "get" if kind in ("refresh", "signal") and RATE not in process.client.states else kind
        )

    async def after_rewind(self, process):
        await self.call(process, "cached")

    async def wind_down(self):
        plan = self.plan
        if plan.mixed or plan.rewinds:
            await trio.sleep(0.02)  # for the subscribers of the roots that have just opened
        mark, deadline = (self.database.tip().position, true_time()), trio.current_time() + CATCH_UP
        pause = 0.02
        while behind := lagging(self, *mark):
            require(trio.current_time() < deadline, "something never caught up", *behind)
            await trio.sleep(pause := min(pause * 2, 1))
        past_actors = any(call.kind in self.past_actors for call in self.calls.values())
        alone = plan.processes == 1 and plan.workloads == ["values"]
        if alone and not (plan.restarts or plan.failures or past_actors):
            require(not self.processes[0].root.statistics().conflicts, "local writers conflicted")
        if plan.skewed and plan.retention.seconds and not self.consumed:
            await check_ageing(self)

    async def check(self):
        models = [Model(self, timeline) for timeline in self.database.timelines]
        for things, checks in [
            (self.calls, [Answers(model).check for model in models]),
            (self.calls, [partial(check_stream, model) for model in models]),
            (self.loads, [partial(check_load, model) for model in models]),
        ]:
            for thing in things.values():
                judge(thing, checks)
        require(not self.misreported, "on_error got the wrong failure", *self.misreported)
        check_overlaps(self)
        check_batches(self)
        self.pauses.check()
        for model in models:
            check_consumer(model)
            check_declarations(model)
            check_written_at(model)
            if model.lost:
                check_rewind(model, models[-1])

    def events(self):
        return [
            *((load.start, repr(load)) for load in self.loads.values()),
            *((t, f"{call.client} handles {c.current.position}") for t, call, c in self.deliveries),
        ]

    async def _subscribe(self, process, kind):
        await self.pause(0.01)
        client = process.client
        for lifetime in (self.rng.choice([0.003, 0.03, NEVER, NEVER]), NEVER):
            if client not in self.closing and (kind != "consume" or client.consumed):
                await self.call(process, kind, scope=trio.move_on_after(lifetime))

    async def _neighbour(self, client):
        """A root of another name on the same provider object, with a lifetime of its own."""
        state = sa.State(SIDE[0], tuple[int, ...], partitioned=True)
        with contextlib.suppress(sa.ProviderError, sa.CommitUnknownError):
            async with sa.open_root("side", [state], client) as root:
                handle = root.handle(state, SIDE[1])
                for _ in range(6):
                    await self.pause(self.plan.pause)
                    call = self.begin(client, "set", (SIDE,))
                    call.terms["value"] = (call.id,)
                    write = partial(handle.set, (call.id,), metadata={"call": str(call.id)})
                    await self.make(call, write)
