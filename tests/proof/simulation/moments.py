"""The states of storage that a read of many partitions may have seen."""

import itertools

from .history import NEVER, require
from .storage import OPERATIONS


class Moments:
    """One timeline. `lifetimes` has the `expire_after`, or `None`, of each path that matters."""

    def __init__(self, timeline, lifetimes):
        self._lifetimes, self._states, heads = lifetimes, [], {}
        for commit in timeline.journal:
            if own := {r.address[1:]: r for r in commit.records if r.address[1] in lifetimes}:
                self._states.append((commit.tick, heads))  # with the tick that replaced it
                heads = heads | own
        self._states.append((NEVER, heads))

    def stored(self, call):
        """The heads by place, at each moment of the call."""
        found = []
        for replaced, heads in self._states:
            if replaced > call.start:
                found.append(heads)
            if replaced > call.end:
                break
        return found

    def living(self, call, latest=None):
        """For each moment, the heads that are not gone, at each time of the caller's clock."""
        earliest, latest = call.earliest, latest or call.latest
        return [list(self._variants(heads, earliest, latest)) for heads in self.stored(call)]

    def _variants(self, heads, earliest, latest):
        there = {p: head for p, head in heads.items() if OPERATIONS[head.operation] != "deleted"}
        expiries = {place: self.expiry(head) for place, head in there.items()}
        for now in sorted({earliest, *(t for t in expiries.values() if earliest < t <= latest)}):
            yield {place: head for place, head in there.items() if expiries[place] > now}

    def expiry(self, head):
        lifetime = self._lifetimes[head.address[1]]
        return (head.value_at or head.written_at) + round(lifetime * 1e6) if lifetime else NEVER


def latest_known(call):
    """A derived result may have been worked out before the process's clock was set back."""
    return call.ended + max(call.client.clock.offsets(0, call.end))


def check_results(call, possible, unstored):
    """A derived state's snapshots follow the moments in order. `possible` has a set for each.

    Only a load that was overtaken twice gives a value that is never stored, and `unstored` says
    whether a stale snapshot may rest on one.
    """
    for snapshot in call.seen:
        value = snapshot.value if snapshot.has_value else None
        rest = list(itertools.dropwhile(lambda values, value=value: value not in values, possible))
        excused = snapshot.status == "stale" and unstored(value)
        promise = "a derived result is not that of any moment"
        require(rest or excused, promise, call, snapshot, possible)
        possible = possible if excused else rest
    shown = [(s.has_value and s.value, s.error) for s in call.seen]
    require(all(map(tuple.__ne__, shown, shown[1:])), "a watch repeats a result", call)
