"""The promises about messages and effects, judged by what the journal says was applied."""

import json
from collections import defaultdict
from typing import NamedTuple

import statesman_actors as sa

from ..history import NEVER, require
from ..storage import OPERATIONS
from .script import PATHS, Parking


class Applied(NamedTuple):
    tick: int
    position: int
    count: int
    moment: int  # the true time
    client: object
    metadata: str | None
    base: int  # the revision that it was applied to


def visible_revision(record):
    return 0 if OPERATIONS[record.operation] is sa.Operation.DELETED else record.revision


def _replay(jobs, timeline):
    """When each job was applied, and the last tick at which each place was erased."""
    applied, erased, counts = {}, defaultdict(int), defaultdict(int)
    revisions = defaultdict(int)
    for commit in timeline.journal:
        for record in commit.records:
            place = record.address[1:]
            if place[0] not in PATHS:
                continue
            base, revisions[place] = revisions[place], visible_revision(record)
            if OPERATIONS[record.operation] in (sa.Operation.ERASED, sa.Operation.DELETED):
                erased[place], counts[place] = commit.tick, 0
                continue
            box = json.loads(record.value)
            job, counts[place] = jobs[box["number"]], counts[place] + 1
            require(job not in applied, "a command is applied twice", job)
            require(job.place == place, "a command went to another partition", job, place)
            require(box["count"] == counts[place], "an update is lost", job, box)
            when = commit.tick, record.position, box["count"], commit.moment, commit.client
            applied[job] = Applied(*when, record.metadata, base)
    return applied, erased


class Checks:
    def __init__(self, work):
        self.work, self.jobs, self.rewound = work, work.script.jobs, work.database.rewound
        replays = [_replay(self.jobs, timeline) for timeline in work.database.timelines]
        self.applied, self.erased = replays[-1]
        self.ever_applied = [applied for applied, _ in replays]
        self.calls, self.runs = defaultdict(list), defaultdict(list)
        for call in work.calls.values():
            for number in call.terms.get("jobs", ()):
                self.calls[self.jobs[number]].append(call)
            unrecorded = call.kind == "delete" or (call.kind == "erase" and call.client.operator)
            if unrecorded and call.places and (call.may_have_written or call.end > self.rewound):
                self._note_removal(call)
        for run in work.runs:
            self.runs[self.jobs[run.number]].append(run)

    def all(self):
        for job in self.jobs.values():
            if job.origin == "effect":
                self._effect(job)
            elif job.parent is None:
                self._called(job)
            else:
                self._caused(job)
            if job.delay and job in self.applied:
                self._delay(job)
        ids = {(run.id, run.number) for run in self.work.runs}
        require(len(dict(ids)) == len(ids), "two effects have one id", *sorted(ids))
        self._order_of_steps()
        self._order_of_tasks()

    def _note_removal(self, call):
        """Where a partition has no value, this leaves no record, and still removes its messages."""
        self.erased[call.place] = max(self.erased[call.place], call.end)

    def _dropped(self, job, since):
        """Whether it may have been removed on purpose, some time after that tick."""
        return job in self.work.discarded or self.erased[job.place] >= since

    def _stands(self, call):
        return call.returned and (self.rewound == NEVER or call.start > self.rewound)

    def _called(self, job):
        calls, applied = self.calls[job], self.applied.get(job)
        if applied is not None:
            # A call may fail because it is looked up after a rewind.
            told = any(c.may_have_written or c.start < self.rewound < c.end for c in calls)
            require(told, "a call that failed or was cancelled is applied", job, *calls)
            metadata = {"job": str(job.number)} if job.origin == "ask" else {}
            kept = json.loads(applied.metadata or "{}") == metadata
            require(kept, "a command has other metadata than it was given", job, applied)
            expected = calls[0].terms.get("expected")
            require(
                expected in (None, applied.base), "expected_revision was ignored", *calls, applied
            )
        for call in filter(self._stands, calls):
            dropped = job.origin == "send" and self._dropped(job, calls[0].start)
            require(applied or dropped, "an acknowledged command is lost", job, *calls)
            if call.kind == "ask":
                require(call.result == applied.count, "a reply is not the first", call, applied)

    def _caused(self, job):
        """A message of a step, an effect's result, or what a timer does."""
        effect = job.parent if job.origin == "result" else None
        cause, applied = self.applied.get((effect or job).parent), self.applied.get(job)
        if applied is not None:
            early = cause is None or cause.position > applied.position
            require(not early, "a command is applied before the commit that caused it", job)
            ran = effect is None or any(run.tick < applied.tick for run in self.runs[effect])
            require(ran, "an effect has a result without having run", job)
        elif cause is not None and job.origin != "timer":  # a later alarm replaces an earlier one
            dropped = self._dropped(job, cause.tick) or effect in self.work.discarded
            require(dropped, "a message or a result is lost", job, cause)

    def _effect(self, job):
        causes = {each[job.parent].tick for each in self.ever_applied if job.parent in each}
        runs = self.runs[job]
        early = [run for run in runs if run.tick < min(causes, default=NEVER)]
        require(not early, "an effect ran before its commit", job, *early)
        require(len({run.id for run in runs}) <= len(causes), "an effect's id changed", job, *runs)
        if (cause := self.applied.get(job.parent)) is not None:
            require(runs or self._dropped(job, cause.tick), "an effect never ran", job)

    def _delay(self, job):
        """It is due by its sender's clock, and any process's clock may say that it is."""
        processes, applied = self.work.processes, self.applied[job]
        ahead = max(max(process.clock.offsets(0, applied.tick)) for process in processes)
        first = job
        while first.parent is not None:
            first = first.parent
        behind = min(min(process.clock.offsets(0, applied.tick)) for process in processes)
        due = self.calls[first][0].began + behind + round(job.delay * 1e6)
        require(applied.moment + ahead >= due, "a delayed message came early", job, applied)

    def _order_of_steps(self):
        messages, effects = defaultdict(list), defaultdict(list)
        for sender in self.applied:  # in the order of the log
            for job in sender.listed("message"):
                messages[sender.place, job.place].append(job)
            effects[sender.place] += sender.listed("effect")
        for jobs in messages.values():
            self._in_order(jobs, "messages of one partition are out of order")
        for jobs in effects.values():
            # One that is parked lets later ones pass.
            jobs = [job for job in jobs if job.cls is not Parking]
            self._in_order([r for job in jobs for r in job.children], "results are out of order")
            if self.rewound == NEVER:
                self._one_after_another(jobs)

    def _one_after_another(self, effects):
        started = ended = 0
        for job in effects:
            if runs := self.runs[job]:
                require(runs[0].tick > started, "effects start out of order", job, *runs)
                require(runs[0].tick > ended, "an effect ran before the last one ended", job, *runs)
                started = runs[0].tick
                for result in job.children:
                    if result in self.applied and not result.poison:
                        ended = self.applied[result].tick

    def _order_of_tasks(self):
        """A task lives in one process, so it has one root."""
        sent = defaultdict(list)
        for job, calls in self.calls.items():
            if job.origin == "send" and len(calls) == 1 and calls[0].returned:
                sent[calls[0].terms["task"], calls[0].client, job.place].append(job)
        for jobs in sent.values():
            self._in_order(jobs, "messages of one task are out of order")

    def _in_order(self, jobs, promise):
        jobs = [job for job in jobs if job in self.applied and not (job.delay or job.poison)]
        positions = [self.applied[job].position for job in jobs]
        require(positions == sorted(positions), promise, *zip(positions, jobs, strict=True))
