"""The sequential model. The journal is replayed one record at a time, in the order it was stored.

Each record must have a cause, fall inside its cause's lifetime, and be what that cause makes of
the model's state at that point. So the journal is a witness of one serial order for all writes.
"""

import json
from collections import defaultdict

import attrs

from statesman_actors import Operation, Status

from ..history import NEVER, require
from ..storage import OPERATIONS, change_id
from .domain import ALARM, FIRED, LOG, RATE, SIDE, dislikes, mixed, pushed


@attrs.define(eq=False)
class Version:
    """One revision of one place. It is the head from tick `start` until tick `end`."""

    place: tuple
    revision: int = 0
    operation: Operation | None = None
    value: tuple | None = None
    status: Status = Status.ABSENT
    until: float = NEVER
    time: int = 0
    position: int = 0
    commit_end: int = 0
    start: int = 0
    end: float = NEVER
    erased: float = NEVER  # the tick
    pruned: float = NEVER  # the tick
    written_at: int = 0  # by the writer's clock
    moment: int = 0  # the true time of its commit
    writer: object = None
    size: int = 0  # of its value as stored, in bytes
    mark: int = 0  # the field that only the later release declares
    id: str = attrs.field(default="", repr=False)
    fired: bool = False
    cause: object = attrs.field(default=None, repr=False)
    asked_by: object = attrs.field(default=None, repr=False)  # the refresh that a load names

    @property
    def shown(self):
        return () if self.value is None and self.place[0] == LOG else self.value


class Model:
    def __init__(self, work, timeline):
        self.work, self.plan, self.timeline = work, work.plan, timeline
        self.position_at, self.displaced = timeline.position_at, timeline.displaced
        self.lost = timeline is not work.database.timeline
        self.versions = {place: [Version(place)] for place in (*work.places, SIDE)}
        self.log = []
        self.made = defaultdict(list)  # by each call and load
        self.sweeps = {}  # the tick of each group invalidation's first commit
        self._before = {}  # the heads that each transaction found
        for commit in timeline.journal:
            self._replay(commit)

    def head(self, place):
        return self.versions[place][-1]

    def at(self, place, position):
        return [v for v in self.versions[place] if v.commit_end <= position][-1]

    def during(self, call, place):
        """The versions that were the head at some moment of the call."""
        return [v for v in self.versions[place] if v.start < call.end and v.end > call.start]

    def ends_a_commit(self, position):
        records = (record for commit in self.timeline.journal for record in commit.records)
        return not any(record.position == position and record.rest for record in records)

    def _may_have_written(self, call):
        """A write may fail because it is looked up after the rewind that lost it."""
        undone = self.lost and call.end > self.work.database.rewound and call.error
        return call.may_have_written or undone

    def _replay(self, commit):
        call, first = commit.call, len(self.log)
        for record in commit.records:
            if record.address[1:] in self.versions:
                self._append(commit, record)
        if call is not None and call.kind == "revert":
            self._check_reverted(call, self.log[first:], first)
        elif call is not None and "prefix" in call.terms:
            self.sweeps.setdefault(call, commit.tick)

    def _append(self, commit, record):
        place = record.address[1:]
        base = self.head(place)
        stored = None if record.value is None else json.loads(record.value)
        fields = stored if isinstance(stored, dict) else {"numbers": stored}
        new = Version(
            place,
            record.revision,
            OPERATIONS[record.operation],
            None if stored is None else tuple(fields["numbers"]),
            record.status,
            NEVER if record.fresh_until is None else record.fresh_until,
            record.time,
            record.position,
            record.commit_end,
            commit.tick,
            pruned=self.timeline.pruned.get(record.position, NEVER),
            written_at=record.written_at,
            moment=commit.moment,
            writer=commit.client,
            id=change_id(record),
            size=len((record.value or "").encode()),
            mark=fields.get("mark", 0),
        )
        require(new.revision == base.revision + 1, "revisions do not run 1, 2, 3", base, new)
        if new.value is not None and base.value is not None and new.value[0] == base.value[0]:
            new.fired = base.fired
        if new.operation in (Operation.REFRESHED, Operation.FAULTED):
            expected = self._loaded(commit, base, new, record.error)
            new.asked_by = record.metadata and self._refresher(commit, new, record.metadata)
        elif new.operation is Operation.UPDATED and new.value[-1] == FIRED:
            expected = self._fired(base, new)
        else:
            new.cause = self._caller(commit, new, record.metadata)
            expected = self._called(new.cause, base, new)
        require(
            (new.value, new.status) == expected,
            "a record is not what its cause makes of the head before it",
            *(new.cause, base, new, expected),
        )
        if getattr(new.cause, "kind", None) in ("update", "dispatch", "transact", "invalidate"):
            require(new.mark == base.mark, "an edit lost an added field", base, new)
        self.made[new.cause].append(new)
        base.end = commit.tick
        self.versions[place].append(new)
        self.log.append(new)

    def _caller(self, commit, new, metadata):
        calls = self.work.calls
        if metadata is not None:
            call = calls[int(json.loads(metadata)["call"])]
        elif new.operation is Operation.UPDATED:
            call = calls[new.value[-1]]
        else:
            call = commit.call or self._anonymous_caller(commit, new)
        require(call.start < commit.tick < call.end, "stored outside its call", call, new)
        paged = "prefix" in call.terms and self.plan.tight  # it may fail between two commits
        require(
            self._may_have_written(call) or (paged and call.error),
            "a write that was cancelled or failed is stored",
            *(call, new),
        )
        again = [version for version in self.made[call] if version.place == new.place]
        require(not again, "a write is stored twice", call, new)
        return call

    def _refresher(self, commit, new, metadata):
        call = self.work.calls[int(json.loads(metadata)["call"])]
        own = (call.kind, call.client, call.places) == ("refresh", commit.client, (new.place,))
        require(own, "a load has the metadata of another call", call, new)
        return call

    def _anonymous_caller(self, commit, new):
        """Erasing and signals take no metadata, so any such call under way may be the cause."""
        kind = "erase" if new.operation is Operation.ERASED else "signal"
        candidates = [
            call
            for call in self.work.calls.values()
            if (call.kind, call.client, call.places) == (kind, commit.client, (new.place,))
            and call.start < commit.tick < call.end
            and not self.made[call]
            and self._may_have_written(call)
            and (call.result is None or call.result.revision == new.revision)
            and call.terms.get("expected") in (None, new.revision - 1)
        ]
        require(candidates, "a record has no cause", new)
        return min(candidates, key=lambda call: (call.result is None, call.end))

    def _called(self, call, base, new):
        """The value and status that the call leaves."""
        expected = call.terms.get("expected")
        require(expected in (None, base.revision), "expected_revision was ignored", call, base)
        match call.kind:
            case "set":
                written = min(new.time, new.moment + max(call.offsets))
                self._check_lifetime(new, written + self.plan.freshness.fresh_for * 1e6)
                return call.terms["value"], Status.READY
            case "update" | "dispatch" | "transact":
                return self._derived(call, base, new), Status.READY
            case "invalidate" | "invalidate_all" | "signal":
                return base.value, Status.INVALIDATED
            case "erase":
                for version in self.versions[new.place][1:]:
                    version.erased = min(version.erased, new.start)
            case "revert":
                then = self.at(new.place, call.terms["position"])
                if then.revision and then.erased == NEVER:
                    new.fired = then.fired
                    self._check_lifetime(new, then.until)
                    return then.value, then.status
        return None, Status.CLEARED

    def _derived(self, call, base, new):
        bases = self._before.setdefault(call, [self.head(place) for place in call.places])
        values = tuple(version.shown for version in bases)
        require(None not in values, "a write started from no value", call, *bases)
        require(not (call.terms["picky"] and dislikes(*values)), "a refusal was missed", call, base)
        for version in bases:
            if version.place[0] == RATE:
                fresh = version.until >= call.earliest or version.start > call.start
                usable = version.status is Status.READY and fresh
                require(usable, "a write started from a value that is not fresh", call, version)
        self._check_lifetime(new, base.until)
        if call.kind != "transact":
            return pushed(base.shown, call.terms["number"])
        return pushed(base.shown, mixed(call.terms["number"], values))

    def _fired(self, base, new):
        armed = new.place[0] == ALARM and base.value is not None and not base.fired
        now = min(new.time, new.moment + max(new.writer.clock.offsets(0, new.start)))
        require(armed and base.value[0] <= now, "a timer fired early or twice", base, new)
        new.fired = True
        return pushed(base.value, FIRED), Status.READY

    def _loaded(self, commit, base, new, error):
        loads = [
            load
            for load in self.work.loads.values()
            if (load.client, load.place) == (commit.client, new.place) and load.end < commit.tick
        ]
        require(loads, "a record has no cause", new)
        load = new.cause = loads[-1]
        require(not self.made[load], "a load is stored twice", load, new)
        status = self._status_after(load, base, new)
        possible = load.succeeded if error is None else load.may_fault
        require(possible, "a load's outcome changed", load, new)
        if error is None:
            self._check_lifetime(new, load.latest + load.lifetime * 1e6)
            return (load.id,), status
        require(base.status is not Status.FAULTED, "an outage appends records", base, new)
        self._check_lifetime(new, base.until)
        return base.value, Status.FAULTED

    def _status_after(self, load, base, new):
        """Only invalidations may come between, and only if the load cannot be repeated."""
        sweeps = {
            call: tick
            for call, tick in self.sweeps.items()
            if call.place[0] == RATE and new.place[1].startswith(call.terms["prefix"])
        }
        began_on, *between = self.versions[new.place][min(load.previous.revision, base.revision) :]
        overtaken = between or max([base.start, *sweeps.values()]) > load.start
        if not self.plan.single_use:
            require(not overtaken, "an overtaken load is stored", load, base, new)
            return Status.READY
        only_invalidated = all(v.operation is Operation.INVALIDATED for v in between)
        require(only_invalidated, "an overtaken load is stored", load, base, new)
        # A sweep may also fall between the load's look at storage and the loader's start.
        swept = any(call.end >= began_on.start for call in sweeps)
        void = overtaken or (swept and new.status is Status.INVALIDATED)
        return Status.INVALIDATED if void else Status.READY

    def _check_lifetime(self, new, longest):
        if new.place[0] == RATE and new.value is not None:
            require(new.until <= longest + 1, "a value is fresh for too long", new, longest)

    def _check_reverted(self, call, written, before):
        path, to = call.place[0], call.terms["position"]
        changed = {v.place for v in self.log[:before] if v.place[0] == path and v.commit_end > to}
        if written or not self.made[call]:
            whole = {v.place for v in written} == changed or (not written and not call.returned)
            atomic = all(version.commit_end == written[-1].position for version in written)
            require(whole and atomic, "a revert is not whole", call, *written)
