"""What callers, loaders and subscribers must have seen while partitions came and went."""

import itertools

from ..history import NEVER, require
from ..rewinds import judge
from .calls import SUBSCRIPTIONS
from .lives import Lives, Op, deletes
from .searches import Searches


def check(work):
    timelines = [Lives(work, timeline) for timeline in work.database.timelines]
    rewound = work.database.rewound
    work.check_errors()
    answers, searches = ([cls(lives).check for lives in timelines] for cls in (Answers, Searches))
    for call in work.calls.values():
        if call.kind in SUBSCRIPTIONS:
            if rewound == NEVER or not call.client.exposed:
                getattr(Streams(timelines[-1]), call.kind)(call)
        elif not call.start < rewound < call.end:
            judge(call, searches)
            if call.returned:
                judge(call, answers)
    Streams(timelines[-1]).consumer()
    timelines[-1].check_sequels()
    for load in work.loads.values() if rewound == NEVER else ():
        _check_load(timelines[0], load)


def _check_load(lives, load):
    """One that cannot be repeated loses its value only to a write or deletion of its partition."""
    work = lives.work
    if work.domain.repeatable or not load.succeeded or (load.id, load.place) in lives.made:
        return
    plan, troubled = work.plan, load.client.troubles
    # Its base is read a little before the loader starts, and its value is stored a little after.
    start = load.began - (40_000 if plan.slowness else 0)
    end = load.ended + (300_000 if plan.slowness else 30_000)
    # It may wait behind a batch of its process that keeps losing races.
    own = (c.moment for c in lives.timeline.journal if c.client is load.client and c.records)
    end = max(end, next((moment for moment in own if moment > load.ended), end))
    # Or behind its process's writes to the partition, which were called before it ended.
    ahead = (c for c in work.calls.values() if c.client is load.client and load.place in c.places)
    writes = (c for c in ahead if c.kind in ("set", "clear", "erase", "delete", "transact"))
    end = max([end, *(c.ended for c in writes if c.start < load.end)])
    end = NEVER if troubled or plan.hogs else end
    meanwhile = [v for v in lives.of[load.place][1:] if start <= v.commit.moment <= end]
    lapsed = plan.tight or load.client.cut_off  # only then can an edit pass the load's lease
    winners = Op.SET, Op.REFRESHED, Op.REVERTED, Op.CLEARED, *[Op.UPDATED] * lapsed
    replaced = [v for v in meanwhile if v.operation in winners or v.wipes or v.only_stops_a_load]
    deletions = [c for c in lives.deletions(load.place, 0, work.settled) if c.ended >= start]
    clearings = [c for c in work.calls.values() if (c.kind, c.places) == ("clear", (load.place,))]
    deletions += [c for c in clearings if c.client.operator and c.ended >= start]
    deleted = [c for c in deletions if c.began <= end and not c.cancelled]
    died = troubled and work.closing.get(load.client, NEVER) < work.settled
    displaced = lives.timeline.displaced(load.client, NEVER)
    require(replaced or deleted or died or displaced, "a single-use token was lost", load)


def _numbers(snapshot):
    return snapshot.value.numbers or None if snapshot.has_value else None


class Answers:
    """The calls that returned."""

    def __init__(self, lives):
        self.lives, self.work = lives, lives.work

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
        if self.lives.timeline is self.work.database.timeline:
            first = self.lives.calls[call.terms["number"]][0]
            dropped = self.lives.deletions(call.place, first.start, self.work.emptied)
            dropped = [c for c in dropped if c.start < self.work.settled]
            made = (call.terms["number"], call.place) in self.lives.made
            require(made or dropped, "a message is lost", call)

    def delete(self, call):
        for place in call.places:
            self._was_gone(call, place)

    delete_many = delete

    def clear(self, call):
        """An operator's leaves no record if the partition is gone."""
        found = self._during(call, call.place)
        done = any(not v.numbers or (call.client.operator and v.gone(call.latest)) for v in found)
        require(done, "an acknowledged write is lost", call, *found)

    erase = clear

    def skip(self, call):
        require(call.result.position in self.work.choked, "a sound change is skipped", call)

    def _was_gone(self, call, place):
        found = self._during(call, place)
        require(any(v.deleted for v in found), "an acknowledged deletion is lost", call, *found)

    def get(self, call):
        snapshot, found = call.result, self._during(call, call.place)
        load = self.work.loads.get((_numbers(snapshot) or [0])[-1])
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
        require(set(call.result) <= {name for _, name in call.places}, "a stray is listed", call)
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
        self.lives, self.work = lives, lives.work

    def watch(self, call):
        """It may skip. But it tells of no deletion that did not happen, and ends up right."""
        versions, revision, gone = self.lives.of[call.place], 0, True
        for index, (tick, snapshot) in enumerate(call.seen):
            if index and not snapshot.revision:  # a value that had expired when it was carried on
                require(self.work.domain.lifetime, "a subscriber saw no record", call, snapshot)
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
        if call.end > self.work.emptied:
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
        """It gets all that follows its first change, with the content unless that was deleted.

        It starts again if it is forgotten.
        """
        rewound = self.work.database.rewound
        calls = [call for call in self.work.calls.values() if call.kind == "consume"]
        seen = [(tick, s, c) for c in calls for tick, s in c.seen]
        forgotten = max((c.end for c in self.work.calls.values() if c.kind == "forget"), default=0)
        sure = [
            t for t, _, c in seen if rewound == NEVER or not c.client.exposed if c.start > forgotten
        ]
        for version in self._followed():
            if version.tick > min(sure, default=NEVER) and not self._skipped(version):
                got = [(t, s) for t, s, _ in seen if s.position == version.position]
                got = [(t, s) for t, s in got if t > version.tick]
                require(got, "a consumer skipped a commit", version)
                tick, snapshot = got[-1]
                whole = _numbers(snapshot) in self.lives.contents(version, 0, tick)
                require(whole or snapshot.error, "a consumer missed content", version, snapshot)

    def _skipped(self, version):
        skips = [c for c in self.work.calls.values() if c.kind == "skip" and c.may_have_written]
        chosen = any(c.result is None or c.result.position == version.position for c in skips)
        return chosen and version.position in self.work.choked

    def _followed(self):
        return [v for v in self.lives.log if v.place[0] in self.work.domain.followed]
