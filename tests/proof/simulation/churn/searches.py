"""Scans, searches, invalidations by tag and derived reads, judged by the journal's moments."""

import itertools
import json

import statesman_actors as sa

from ..history import require
from ..moments import Moments, check_results, latest_known
from ..storage import OPERATIONS
from .domain import QUOTE


class Searches:
    def __init__(self, lives):
        self.lives, self.work, self.domain = lives, lives.work, lives.work.domain
        self.moments = Moments(
            lives.timeline, dict.fromkeys(self.domain.paths, self.domain.lifetime)
        )

    def check(self, call):
        if hasattr(self, call.kind) and (call.returned or call.seen):
            getattr(self, call.kind)(call)

    def scan(self, call):
        limit = call.terms["limit"]
        self._agrees(
            call, lambda heads: [heads[p] for p in sorted(call.places) if p in heads][:limit]
        )

    def find(self, call):
        limit = call.terms["limit"]
        if call.terms["path"] == QUOTE and self.domain.sensitive:  # its order is arbitrary
            order = [snapshot.partition for snapshot in call.result] + self.domain.names
            self._agrees(
                call,
                lambda heads: sorted(
                    _matches(call, heads), key=lambda h: order.index(h.address[2])
                )[:limit],
            )
        else:
            self._agrees(call, lambda heads: _matches(call, heads)[:limit])

    def count(self, call):
        counts = [len(_matches(call, heads)) for heads in self._living(call)]
        require(call.result in counts, "a search is not linearizable", call, counts)

    def untag(self, call):
        first, last = self.moments.stored(call)[0], self.moments.stored(call)[-1]
        spared = [
            head
            for head in _matches(call, first)
            if head.status == "ready" and last[head.address[1:]] is head
            if self.moments.expiry(head) > call.latest
        ]
        require(not spared, "an invalidation by tag spared a match", call, *spared)
        for version in self.lives.log:
            record = version.record
            if version.tick > call.end and OPERATIONS[record.operation] == "refreshed":
                tagged = record.status == "ready" and _matches(call, {version.place: record})
                late = self.work.loads[version.numbers[-1]].start > call.start
                require(late or not tagged, "a load that a tag overtook is stored", call, version)

    def get_view(self, call):
        places = self.domain.inputs(call.place[1])
        possible = [
            set(
                itertools.product(*(self._input(call, heads.get(place), place) for place in places))
            )
            for heads in self.moments.stored(call)
        ]

        def unstored(view):
            """Apart from inputs whose loads kept being overtaken, it is that of some moment."""
            loose = [self._was_overtaken(call, *pair) for pair in zip(view, places, strict=True)]
            return any(loose) and any(
                all(free or a == b for free, a, b in zip(loose, view, other, strict=True))
                for others in possible
                for other in others
            )

        check_results(call, possible, unstored)

    watch_view = get_view

    def _was_overtaken(self, call, numbers, place):
        """The value is then that of the last load, or of the head that the load gave way to."""
        load = self.work.loads.get(numbers[0]) if len(numbers) == 1 else None
        if load is not None and load.place == place and (load.id, place) not in self.lives.made:
            return True
        *replaced, _ = self.lives.during(place, call.start, call.end)
        return place[0] == QUOTE and any(version.numbers == numbers for version in replaced)

    def _input(self, call, head, place):
        """A value that was loaded for the call is used even if it has expired by the end of it.

        After a failed load, the last known value may be too old to show.
        """
        latest = latest_known(call)
        loaded = [v for v in self.lives.of[place] if call.start < v.tick < call.end]
        lapsed = {v.numbers or () for v in loaded if place[0] == QUOTE and v.expires <= latest}
        if head is None or head.value is None:
            return {(), *lapsed}
        loads = [x for x in self.work.loads.values() if x.place == place and x.start < call.end]
        failed = head.error or any(x.client is call.client and x.may_fault for x in loads)
        expiry, numbers = self.moments.expiry(head), tuple(json.loads(head.value)["numbers"])
        return {*[numbers] * (expiry > call.earliest), *[()] * bool(failed or expiry <= latest)}

    def _living(self, call):
        return itertools.chain(*self.moments.living(call))

    def _agrees(self, call, answer):
        found = [(each.partition, each.revision) for each in call.result]
        possible = [
            [(h.address[2], h.revision) for h in answer(heads)] for heads in self._living(call)
        ]
        require(found in possible, "a search is not linearizable", call, *possible)


def _matches(call, heads):
    """In the order of the fields, and then of the partition."""
    found, after = [], call.terms.get("after")
    start = (_ranks(call, after._record), after.partition) if after else ([], "")
    for (path, name), head in heads.items():
        if path == call.terms["path"] and head.value is not None:
            ranks = _ranks(call, head)
            if None not in ranks and (ranks, name) > start:
                found.append((ranks, name, head))
    return [head for *_, head in sorted(found)]


def _ranks(call, record):
    box = {"mark": 0} | json.loads(record.value)
    return [_rank(box[field], wanted) for field, wanted in call.terms["where"].items()]


def _rank(value, wanted):
    if isinstance(wanted, sa.Between):
        return value if value >= wanted.low else None
    return wanted if wanted in value else None
