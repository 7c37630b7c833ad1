"""Each partition's lives, replayed from the journal, and what every stored record must obey."""

import json
from collections import defaultdict

import attrs

import statesman_actors as sa
from statesman_actors._model.flags import EXPIRED

from ..history import NEVER, require
from ..storage import OPERATIONS
from .domain import FIRED, SEQUEL

Op = sa.Operation
WRITES = Op.SET, Op.UPDATED, Op.REFRESHED


@attrs.define(eq=False)
class Version:
    place: tuple
    tick: int = 0
    revision: int = 0
    position: int = 0
    operation: Op = Op.DELETED
    numbers: tuple | None = None
    expires: float = NEVER  # by its writer's clock
    until: float = NEVER  # the tick of the next
    record: object = attrs.field(default=None, repr=False)
    commit: object = attrs.field(default=None, repr=False)
    only_stops_a_load: bool = False  # an operator has cleared a partition that was gone

    @property
    def deleted(self):
        return self.operation is Op.DELETED

    @property
    def asked(self):
        """Whether it is a deletion that a caller asked for."""
        return self.deleted and self.record is not None and not self.record.flags & EXPIRED

    @property
    def wipes(self):
        return (self.asked and not self.only_stops_a_load) or self.operation is Op.ERASED

    def field(self, name):
        return json.loads(self.record.value).get(name) or 0 if self.numbers else 0

    def gone(self, now):
        return self.deleted or self.expires <= now


def deletes(call, place):
    """Whether the call asks for that partition's deletion."""
    if call.kind == "transact":
        return call.terms.get("verbs", {}).get(place) == "delete"
    return call.kind in ("delete", "delete_many") and place in call.places


def wipes(call, place):
    """Whether it asks that the partition's content and its waiting work be removed."""
    return deletes(call, place) or (call.kind == "erase" and place in call.places)


class Lives:
    """One timeline."""

    def __init__(self, work, timeline):
        self.work, self.timeline, self.log = work, timeline, []
        self.of = {place: [Version(place)] for place in work.domain.places}
        self.made = {}  # by a write's number and its place
        self.calls = defaultdict(list)  # by the number that they write
        for call in work.calls.values():
            self.calls[call.terms.get("number")].append(call)
        self._writes = set()
        self._origins = {}  # each value's text, times and commit, by place and value
        for commit in timeline.journal:
            for record in commit.records:
                if record.address[1:] in self.of:
                    self._add(commit, record)

    def during(self, place, start, end):
        return [v for v in self.of[place] if v.tick <= end and v.until >= start]

    def deletions(self, place, start, end):
        """The calls to delete or erase it that may have taken effect between two ticks."""
        calls = self.work.calls.values()
        return [c for c in calls if wipes(c, place) and c.start < end and c.end > start]

    def certain_deletions(self, place, start, end):
        """What deleted or erased it on request, wholly between two ticks."""
        rewound = self.work.database.rewound
        return [v for v in self.of[place] if v.wipes and start < v.tick < end] + [
            call
            for call in self.deletions(place, start, end)
            if call.returned and start < call.start and call.end < end and not call.terms.get("key")
            if call.start > rewound or rewound == NEVER
        ]

    def _add(self, commit, record):
        place, operation = record.address[1:], OPERATIONS[record.operation]
        numbers = record.value and tuple(json.loads(record.value)["numbers"])
        lifetime = self.work.domain.lifetime
        written_at, carried = record.written_at, True
        if operation in WRITES:
            self._origins[place, numbers] = record.value, {written_at}, commit
            self._writes.add((place, record.value, written_at))
        elif operation is Op.REVERTED and (place, record.value, record.value_at) in self._writes:
            written_at = record.value_at  # a timer may have written the same value since
            self._origins[place, numbers] = record.value, {written_at}, commit
        elif numbers:
            value, times, first = self._origins[place, numbers]
            written_at = record.value_at or 0
            # One commit can hold both. The value then keeps the time at which its write ran.
            set_back = record.skew and written_at == record.time  # the clock, on the way there
            if first is commit and (set_back or 0 < max(times) - written_at < 10**6):
                times.add(written_at)
            carried = record.value == value and written_at in times
        expires = written_at + round(lifetime * 1e6) if lifetime else NEVER
        where = place, commit.tick, record.revision, record.position
        new = Version(*where, operation, numbers, expires, NEVER, record, commit)
        old = self.of[place][-1]
        require(carried, "a value changed, or its expiry did, as it was carried on", old, new)
        require(new.revision > old.revision, "a revision is used again", old, new)
        require(old.deleted or new.revision == old.revision + 1, "a revision is skipped", old, new)
        if not old.record or self._removed(old, new.tick):
            floor = self._floor(place[0], new.tick)
            require(new.revision > floor, "a new life starts below its state's floor", new, floor)
        if new.deleted:
            self._check_deletion(old, new)
        elif operation is Op.REVERTED:
            self._check_revert(old, new)
        elif operation in WRITES:
            self._check_write(old, new)
        elif operation in (Op.CLEARED, Op.ERASED):
            kind = "clear" if operation is Op.CLEARED else "erase"
            asked = [c for c in self.work.calls.values() if (c.kind, c.places) == (kind, (place,))]
            asked = [call for call in asked if call.start < new.tick < call.end]
            require(asked and not numbers, "a value is dropped, and nobody asked", old, new)
        else:
            require(numbers == old.numbers, "a value came back, or was dropped", old, new)
        old.until = commit.tick
        self.of[place].append(new)
        self.log.append(new)

    def _removed(self, version, tick):
        """Whether its partition lost all rows by that tick, with this as its head."""
        return self.timeline.pruned.get(version.position, NEVER) < min(tick, version.until)

    def _floor(self, path, tick):
        removed = [v for v in self.log if v.place[0] == path and self._removed(v, tick)]
        return max((version.revision for version in removed), default=0)

    def _check_deletion(self, old, new):
        if new.asked and new.commit.client.operator and old.gone(new.record.written_at):
            (call,) = (c for c in self.work.calls.values() if c.client is new.commit.client)
            new.only_stops_a_load = call.kind == "clear"
            asked = call.kind in ("clear", "erase", "delete", "delete_many")
            require(
                asked and new.place in call.places, "a partition is deleted, and nobody asked", new
            )
        elif new.asked:
            calls = [c for c in self.deletions(new.place, new.tick, new.tick) if c.kind != "erase"]
            require(calls, "a partition is deleted, and nobody asked", new)
        else:
            now = new.commit.moment + max(new.commit.client.clock.offsets(old.tick, new.tick))
            now = max(now, new.record.written_at)
            require(not old.deleted, "a partition is deleted twice", old, new)
            require(old.expires <= now, "expiry deleted a value before its time", old, new)

    def _check_write(self, old, new):
        number = new.numbers[-1]
        if new.operation is Op.UPDATED:
            built_on = new.numbers[:-1] == (old.numbers or ())
            require(built_on, "a value came back, or an update is lost", old, new)
            require(new.field("mark") == old.field("mark"), "an edit lost an added field", old, new)
        if number == FIRED:
            self._check_firing(old, new)
            return
        require((number, new.place) not in self.made, "a write is applied twice", new)
        self.made[number, new.place] = new
        if number > SEQUEL:
            self._check_sequel(new)
            return
        calls = [c for c in self.calls[number] if c.start < new.tick]
        cause = self.work.loads.get(number) or calls[0]
        if new.operation is Op.REFRESHED or cause.kind == "send":
            since = cause.start if new.operation is Op.REFRESHED else self._stored_by(calls)
            deletions = self.certain_deletions(new.place, since, new.tick)
            what = "a load" if new.operation is Op.REFRESHED else "a message"
            require(not deletions, f"{what} is stored over a deletion", new, cause, *deletions)
            if new.operation is Op.REFRESHED and self.work.domain.repeatable:
                self._check_not_overtaken(cause, new)
        elif new.operation is Op.UPDATED and not old.deleted:
            earliest = min(call.earliest for call in calls)
            require(old.expires > earliest, "an expired value came back", old, new, *calls)
        if len(calls) == 1 and (expected := cause.terms.get("expected")) is not None:
            met = expected == (0 if old.deleted else old.revision)
            require(met, "a write ignored its expected revision", old, new, cause)

    def _check_firing(self, old, new):
        clock = new.commit.client.clock
        now = new.commit.moment + max(clock.offsets(0, new.tick))
        require(0 < old.field("alarm") <= now, "a timer fired early or twice", old, new)

    def _check_sequel(self, new):
        """A step's message, or an effect's result."""
        number = new.numbers[-1] - SEQUEL
        call = self.calls[number][0]
        cause = self.made.get((number, call.place))
        require(cause, "a command is applied before the commit that caused it", new)
        require(new.place == call.terms["sequel"][0], "a command went to another partition", new)
        deletions = self.certain_deletions(new.place, cause.tick, new.tick)
        require(not deletions, "a message or a result is stored over a deletion", new, *deletions)

    def check_sequels(self):
        for (number, _), cause in self.made.items():
            for call in self.calls[number][:1]:
                place, _ = call.terms.get("sequel", (None, False))
                dropped = self.deletions(place, cause.tick, self.work.settled)
                done = place is None or (number + SEQUEL, place) in self.made
                require(done or dropped, "a message or a result is lost", call, cause)

    def _check_not_overtaken(self, load, new):
        _, *since = self.during(new.place, load.start, new.tick)
        written = [v for v in since if not v.deleted]
        require(not written, "an overtaken load is stored", new, load, *written)

    def _stored_by(self, sends):
        """A tick by which a message was waiting."""
        ends = [send.end for send in sends if send.returned]
        return min(ends, default=NEVER) if self.work.database.rewound == NEVER else NEVER

    def _check_revert(self, old, new):
        require(not old.deleted, "a revert brought a deleted partition back", old, new)
        reverts = [c for c in self.work.calls.values() if c.kind == "revert"]
        thens = [self.at(new.place, c.terms["to"]) for c in reverts if c.start < new.tick < c.end]
        allowed = [n for then in thens for n in self.contents(then, new.tick, new.tick)]
        require(new.numbers in allowed, "a revert is not exact", new, *thens)

    def at(self, place, position):
        return [v for v in self.of[place] if not v.record or v.record.commit_end <= position][-1]

    def contents(self, version, start, end):
        """What a look at a stored record may find between two ticks: its value, or nothing."""
        found = [None] if self.deletions(version.place, version.tick, end) else []
        erased = self.certain_deletions(version.place, version.tick, start)
        return found if erased else [*found, version.numbers]
