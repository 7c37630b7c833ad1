"""Releases of different versions side by side, as in a rolling deploy and its rollback."""

import statesman_actors as sa

from ..history import require
from ..rewinds import judge
from ..workload import Workload
from .calls import WEIGHTS, Calls
from .checks import Checks
from .domain import SCALES, Domain, Invalid
from .source import Source


class Releases(Workload):
    Calls = Calls

    def __init__(self, world):
        super().__init__(world)
        self.domain, self.source = Domain(self.plan), Source(world)
        self.draw_menu(WEIGHTS, always=("get", "set", "load"))

    def declare(self, client):
        return self.domain.states(self.rng.choice(list(SCALES)), self.source)

    def events(self):
        return [
            (run.tick, f"{run.client} loads {n} for {run.partition}")
            for n, run in self.source.runs.items()
        ]

    async def check(self):
        self.check_errors()
        timelines = [Checks(self, timeline) for timeline in self.database.timelines]
        for checks in timelines:
            checks.journal()
        for run in self.source.runs.values():
            wanted = any(checks.wanted(run) for checks in timelines)
            require(wanted, "a read loaded against its state's policy", run)
        for call in self.calls.values():
            judge(call, [checks.call for checks in timelines])

    def excused(self, call, error):
        """`Checks` judges each `SchemaError`."""
        if isinstance(error, Invalid):
            return error.args == (call.id,) and call.kind in ("set", "update", "transact")
        return isinstance(error, sa.SchemaError) or super().excused(call, error)
