"""What callers, loaders and subscribers must have seen while partitions came and went."""

import itertools
import re

import trio

import statesman_actors as sa

from ..history import NEVER, ran_out_of_patience, require, tells_of_a_rewind
from ..rewinds import judge
from .calls import SUBSCRIPTIONS
from .lives import WRITES, Lives, Op, deletes


def check(world):
    timelines = [Lives(world, timeline) for timeline in world.database.timelines]
    rewound = world.database.rewound
    for call in world.calls.values():
        _check_error(world, call)
        if call.kind in SUBSCRIPTIONS:
            if rewound == NEVER or not call.client.exposed:
                getattr(Streams(timelines[-1]), call.kind)(call)
        elif call.returned and not call.start < rewound < call.end:
            judge(call, [Answers(lives).check for lives in timelines])
    Streams(timelines[-1]).consumer()
    for load in world.loads.values() if rewound == NEVER else ():
        _check_load(timelines[0], load)
    require(world.verification.ok, "verify finds problems", *world.verification.problems)


def _check_error(world, call):
    error, client = call.error, call.client
    if tells_of_a_rewind(error):
        require(call.end > world.database.rewound, "a sound log is taken for a rewound one", call)
    elif isinstance(error, sa.ProviderError):
        excused = client.troubles or ran_out_of_patience(error)
        require(
            excused and not re.search(r"verify|Error\(", str(error)),
            "a call failed on healthy storage",
            call,
        )
    elif isinstance(error, trio.ClosedResourceError):
        require(world.closing.get(client, NEVER) < call.end, "an open root is closed", call)
    elif isinstance(error, sa.IdempotencyMismatchError):
        require(False, "a repeat is taken for another call", call)
    elif isinstance(error, ValueError):
        ahead = call.end > world.database.rewound or "time" in call.terms
        require(ahead or isinstance(error, sa.StatesmanError), "a sound call is refused", call)


def _check_load(lives, load):
    """One that cannot be repeated loses its value only to a write or deletion of its partition."""
    world = lives.world
    if world.domain.repeatable or not load.succeeded or (load.id, load.place) in lives.made:
        return
    plan, troubled = world.plan, load.client.troubles
    # Its base is read a little before the loader starts, and its value is stored a little after.
    start = load.began - (40_000 if plan.slowness else 0)
    end = load.ended + (300_000 if plan.slowness else 30_000)
    end = NEVER if troubled or plan.hogs else end
    meanwhile = [v for v in lives.of[load.place][1:] if start <= v.commit.moment <= end]
    replaced = [v for v in meanwhile if v.operation in (*WRITES, Op.REVERTED) or v.asked]
    deletions = [c for c in lives.deletions(load.place, 0, world.settled) if c.ended >= start]
    deleted = [c for c in deletions if c.began <= end and not c.cancelled]
    died = troubled and world.closing.get(load.client, NEVER) < world.settled
    require(replaced or deleted or died, "a single-use token was lost", load)


def _numbers(snapshot):
    return snapshot.value.numbers or None if snapshot.has_value else None


class Answers:
    """The calls that returned."""

    def __init__(self, lives):
        self.lives, self.world = lives, lives.world

    def check(self, call):
        if hasattr(self, call.kind):
            getattr(self, call.kind)(call)

    def _during(self, call, place):
        return self.lives.during(place, call.start, call.end)

    def set(self, call):
        """A repeat may find that the first call has been lost to a rewind."""
        for place in call.places:
            if not deletes(call, place):
                made = self.lives.made.get((call.terms["number"], place))
                require(made and made.tick < call.end, "an acknowledged write is lost", call)
            elif not call.result.replayed:
                self._was_gone(call, place)

    push = transact = set

    def send(self, call):
        if self.lives.timeline is self.world.database.timeline:
            first = self.lives.calls[call.terms["number"]][0]
            dropped = self.lives.deletions(call.place, first.start, self.world.emptied)
            dropped = [c for c in dropped if c.start < self.world.settled]
            made = (call.terms["number"], call.place) in self.lives.made
            require(made or dropped, "a message is lost", call)

    def delete(self, call):
        for place in call.places:
            self._was_gone(call, place)

    delete_many = delete

    def _was_gone(self, call, place):
        found = self._during(call, place)
        require(any(v.deleted for v in found), "an acknowledged deletion is lost", call, *found)

    def get(self, call):
        snapshot, found = call.result, self._during(call, call.place)
        load = self.world.loads.get((_numbers(snapshot) or [0])[-1])
        if load and (load.id, load.place) not in self.lives.made:  # it was overtaken too often
            return
        if not snapshot.revision:
            fits = any(v.gone(call.latest) for v in found)
        else:
            found = [v for v in found if v.revision == snapshot.revision and not v.deleted]
            fits = any(
                (v.tick > call.start or not v.gone(call.earliest))
                and (_numbers(snapshot) == v.numbers or snapshot.error)
                for v in found
            )
        require(fits or snapshot.error, "a read is not linearizable", call, *found)

    def partitions(self, call):
        for place in call.places:
            found = self._during(call, place)
            if place[1] in call.result:
                require(not all(v.gone(call.earliest) for v in found), "a gone one is listed", call)
            else:
                require(any(v.gone(call.latest) for v in found), "a live one is not listed", call)

    def history(self, call):
        versions, revisions = self.lives.of[call.place], [s.revision for s in call.result]
        if revisions:
            span = [v for v in versions if revisions[-1] <= v.revision <= revisions[0]]
            whole = [v.revision for v in span if not v.deleted] == revisions[::-1]
            require(whole and len(span) == len(revisions), "history crosses a deletion", call)

    def as_of(self, call):
        snapshot, time = call.result, call.terms.get("time")
        if time is None:
            thens = [self.lives.at(call.place, call.terms["position"])]
        else:  # commits with an earlier time may still come
            timely = [v for v in self.lives.of[call.place] if not v.record or v.record.time <= time]
            thens = [v for v in timely if v.until >= call.start and v.tick <= call.end] or timely[
                -1:
            ]
        for then in thens:
            contents = self.lives.contents(then, call.start, call.end)
            if not snapshot.revision:
                if then.gone(time or 0):
                    return
            elif snapshot.revision == then.revision and not then.deleted:
                expired = snapshot.has_value and _numbers(snapshot) and then.gone(time or 0)
                if (_numbers(snapshot) in contents and not expired) or snapshot.error:
                    return
        require(False, "an as-of read is not exact", call, *thens)


class Streams:
    def __init__(self, lives):
        self.lives, self.world = lives, lives.world

    def watch(self, call):
        """It may skip. But it tells of no deletion that did not happen, and ends up right."""
        versions, revision, gone = self.lives.of[call.place], 0, True
        for index, (tick, snapshot) in enumerate(call.seen):
            if index and not snapshot.revision:  # a value that had expired when it was carried on
                require(self.world.domain.lifetime, "a subscriber saw no record", call, snapshot)
                continue
            real = [v for v in versions[1:] if v.position == snapshot.position]
            real = [v for v in real if v.revision == snapshot.revision]
            if snapshot.operation is Op.DELETED:
                since = [v for v in versions if v.deleted and revision < v.revision]
                told = any(v.tick < tick for v in since) and (real or not gone)
                require(told, "a subscriber is told of a deletion twice", call, snapshot)
            else:
                require(real or not index, "a subscriber saw what was not stored", call, snapshot)
            require(not index or snapshot.revision > revision, "a subscriber went back", call)
            revision, gone = snapshot.revision, snapshot.operation in (Op.DELETED, None)
        if call.end > self.world.emptied:
            require(gone, "a subscriber is never told of a deletion", call)

    def feed(self, call):
        """It skips only whole lives that were removed, and the end of one for its deletion."""
        self.watch(call)
        for (_, before), (tick, after) in itertools.pairwise(call.seen):
            versions, pruned = self.lives.of[call.place], self.lives.timeline.pruned
            skipped = [v for v in versions if before.revision < v.revision < after.revision]
            removed = all(pruned.get(v.position, NEVER) < tick for v in skipped)
            ends = after.operation is Op.DELETED or (
                before.operation is Op.DELETED and (not skipped or skipped[-1].deleted)
            )
            require(not skipped or (removed and ends), "a feed skipped a commit", call, *skipped)

    def root_feed(self, call):
        owed = [v.position for v in self._followed() if v.position > call.terms["after"]]
        seen = [snapshot.position for _, snapshot in call.seen]
        require(seen == owed[: len(seen)], "a feed skipped a commit", call, seen, owed)

    def consumer(self):
        """It gets all that follows its first change, with the content unless that was deleted."""
        rewound = self.world.database.rewound
        calls = [call for call in self.world.calls.values() if call.kind == "consume"]
        seen = [(tick, s, c) for c in calls for tick, s in c.seen]
        sure = [t for t, _, c in seen if rewound == NEVER or not c.client.exposed]
        for version in self._followed():
            if version.tick > min(sure, default=NEVER):
                got = [(t, s) for t, s, _ in seen if s.position == version.position]
                got = [(t, s) for t, s in got if t > version.tick]
                require(got, "a consumer skipped a commit", version)
                tick, snapshot = got[-1]
                whole = _numbers(snapshot) in self.lives.contents(version, 0, tick)
                require(whole or snapshot.error, "a consumer missed content", version, snapshot)

    def _followed(self):
        return [v for v in self.lives.log if v.place[0] in self.world.domain.followed]
