"""Messages, effects and timers that follow a script, and an operator who mends what gets stuck."""

from typing import NamedTuple

import trio

import statesman_actors as sa

from ..history import CATCH_UP
from ..pauses import Pauses
from ..storage import Client
from ..workload import Workload
from .calls import WEIGHTS, Calls, Repairs
from .checks import Checks
from .script import PATHS, Novel, Script


class Run(NamedTuple):
    """One call of an effect's handler."""

    tick: int
    number: int
    id: str
    attempt: int
    client: Client


class Actors(Workload):
    Calls, Repairs = Calls, Repairs

    def __init__(self, world):
        super().__init__(world)
        self.script, self.pauses = Script(self.rng, self.plan), Pauses()
        self.runs, self.discarded, self.length = [], set(), (self.length + 1) // 2
        self.keyed = []  # calls that may be repeated
        self.command_of = {}  # by client: what it sends for a job
        self.draw_menu(WEIGHTS, always=("send",))

    def declare(self, client):
        old = self.plan.mixed and not self.database.healthy and self.rng.random() < 0.5
        states, self.command_of[client] = self.script.states(self.handle, old=old)
        client.lacking |= old
        return states

    async def handle(self, effect, context):
        rng, job = self.rng, self.script.jobs[effect.number]
        self.runs.append(Run(self.tick(), job.number, context.id, context.attempt, context.deps))
        source = context.deps, job.place[0], type(effect)
        self.pauses.note_call(source)
        await self.pause(0.02)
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

    async def wind_down(self):
        """All but parked work gets done. Then that is retried."""
        await self.until("work is left undone", self._undone, 2 * CATCH_UP)

    async def check(self):
        self.check_errors()
        Checks(self).all()
        self.pauses.check()

    def excused(self, call, error):
        if isinstance(error, sa.StateUnavailableError) and "no longer kept" in str(error):
            place = self.script.jobs[call.terms["jobs"][0]].place
            erasures = (c for c in self.calls.values() if c.kind in ("erase", "delete"))
            return any(c.places == (place,) and c.start < call.end for c in erasures)
        if isinstance(error, sa.IdempotencyMismatchError):  # old code sends another class for it
            return self.script.jobs[call.terms["jobs"][0]].cls is Novel
        if isinstance(error, sa.ConcurrencyError) and error.expected_revision is not None:
            return call.terms.get("expected") == error.expected_revision != error.actual_revision
        return super().excused(call, error)

    async def _undone(self):
        left = self.database.items_for(PATHS)
        timers = [due for path in PATHS for due in self.database.due("sim", path, (0, ""), 1)]
        if self.plan.skewed and (timers or any(c.key.startswith("delayed\t") for c in left)):
            self.skip_ahead()
        if not left and self.database.items_for(PATHS, ["stuck\t"]):
            mend = self.repair if self.rng.random() < self.plan.repairs else self.call
            left = [await mend(self.rng.choice(self.processes), "mend")]
        return left + timers
