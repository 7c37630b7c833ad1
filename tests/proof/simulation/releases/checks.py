"""Newer code migrates what it reads. Older code neither shows nor edits a newer record."""

import json
from collections import defaultdict

import statesman_actors as sa

from ..history import require
from ..storage import OPERATIONS
from .domain import CARD, COPY, PATHS, too_new, unscaled, version_of

WRITES = "set", "update", "transact", "invalidate", "clear"


class Checks:
    """For one timeline."""

    def __init__(self, work, timeline):
        self.work, self.timeline, self.stored = work, timeline, work.domain.stored
        self.records = {}  # by place and revision
        self.log = defaultdict(list)  # by place: (tick, record)

    def journal(self):
        for commit in self.timeline.journal:
            for record in commit.records:
                if (place := record.address[1:])[0] in PATHS:
                    base = self.records.get((place, record.revision - 1))
                    self._record(commit.client, base, record)
                    self.records[place, record.revision] = record
                    self.log[place].append((commit.tick, record))

    def call(self, call):
        if isinstance(call.error, sa.SchemaError):
            newer = any(too_new(head, call.client) for head in self._heads(call, call.place))
            refuses = call.kind in ("get", "update", "transact", "load")
            loads = self._can_load(call) and self._may_load(call, empty=False)
            require(newer and refuses and not loads, "a needless SchemaError", call)
        for snapshot in call.result if call.returned else ():
            self._snapshot(call, snapshot)

    def wanted(self, run):
        """Whether an earlier read met a head that its mode and the policy let it load."""
        place = COPY, run.partition
        return any(
            self._may_load(call, empty=head is None or head.status is sa.Status.CLEARED)
            for call in self.work.calls.values()
            if (call.kind, call.client, call.places) == ("load", run.client, (place,))
            and call.start < run.tick
            for head in self._heads(call, place)
        )

    def _record(self, client, base, record):
        operation, wanted = OPERATIONS[record.operation], None
        if operation is sa.Operation.INVALIDATED:
            wanted = self.stored(base)
        elif operation is sa.Operation.FAULTED and not _partly_failed(record):
            require(self._may_fault(client, record.address[2]), "a fault has no cause", record)
            wanted = self.stored(base)
        elif operation in (sa.Operation.REFRESHED, sa.Operation.FAULTED):
            wanted = self._loaded(client, base, record)
        elif operation is not sa.Operation.CLEARED:
            wanted = self._written(client, base, record)
        promise = "a record is not what its release makes of the head before it"
        require(self.stored(record) == wanted, promise, client, base, record, wanted)
        refused = wanted and self.work.domain.refuses(wanted[0])
        require(not refused, "a value is stored that validate refuses", record)

    def _may_fault(self, client, partition):
        runs = self.work.source.runs.items()
        own = [n for n, run in runs if (run.client, run.partition) == (client, partition)]
        return any(map(self.work.domain.refuses, own))

    def _written(self, client, base, record):
        call = self.work.calls[int(json.loads(record.metadata)["call"])]
        require(record.version == version_of(client), "a value has another's version", call, record)
        if call.kind == "set":
            return call.id, 0
        require(not too_new(base, client), "old code edited a newer record", call, base)
        return call.id, (self.stored(base) or (0, 0))[0]

    def _loaded(self, client, base, record):
        number = self.stored(record)[0]
        run = self.work.source.runs.get(number)
        require(run and run.client is client, "a record has no cause", record)
        wanted = None if too_new(base, client) else self.stored(base)
        previous = _shown(run.context.previous, client)
        require(previous == wanted, "a loader's previous is wrong", run, base)
        extra = self.work.source.extra_of(run)
        require((extra is None) == _partly_failed(record), "a load's outcome changed", run, record)
        return number, (previous or (0, 0))[1] if extra is None else extra

    def _snapshot(self, call, snapshot):
        place, client = (snapshot.path, snapshot.partition), call.client
        record, shown = self.records.get((place, snapshot.revision)), _shown(snapshot, client)
        if call.kind in WRITES:
            own = record and json.loads(record.metadata or "{}") == {"call": str(call.id)}
            require(own, "a write that returned is not stored", call, record)
        elif call.kind != "history":
            heads = [head.revision if head else 0 for head in self._heads(call, place)]
            require(snapshot.revision in heads, "a read is not linearizable", call, heads)
        refused = shown and self.work.domain.refuses(shown[0])
        require(not refused, "a value is shown that validate refuses", call)
        hidden = snapshot.status is sa.Status.FAULTED and call.kind == "load" and shown is None
        if hidden:
            require(not self._must_serve(call, snapshot, record), "a partial value is hidden", call)
        if hidden or self._is_unstored(call, snapshot, shown):
            return
        if call.kind == "load" and self._can_load(call):
            self._check_waited(call, snapshot)
        if too_new(record, client):
            require(call.kind not in ("get", "load"), "old code got a newer record", call, record)
            require(_refuses(snapshot), "old code shows a newer record", call, record)
        else:
            wanted = self.stored(record) or ((0, 0) if place[0] == CARD else None)
            require(shown == wanted, "a value is migrated wrongly", call, record)

    def _check_waited(self, call, snapshot):
        status, log = snapshot.status, self.log[call.place]
        just_stored = any(r.revision == snapshot.revision and t > call.start for t, r in log)
        empty = status in (sa.Status.ABSENT, sa.Status.CLEARED)
        if (
            empty
            or status is sa.Status.INVALIDATED
            or (status is sa.Status.STALE and not just_stored)
        ):
            require(not self._may_load(call, empty), "a read did not wait for a load", call)

    def _must_serve(self, call, snapshot, record):
        """`CURRENT` serves a value that lacks only its optional field, while that is fresh."""
        partial = record and _partly_failed(record) and snapshot.error.type == "LookupError"
        if not partial or too_new(record, call.client) or self.work.plan.skewed:
            return False
        return call.terms["mode"] is sa.Read.CURRENT and call.ended <= record.fresh_until

    def _is_unstored(self, call, snapshot, shown):
        """A read that is overtaken twice takes the second load's result."""
        run = self.work.source.runs.get(shown and shown[0])
        own = run and (run.client, run.partition) == (call.client, snapshot.partition)
        if not own or snapshot.status is not sa.Status.STALE:
            return False
        return not any((self.stored(r) or [0])[0] == shown[0] for _, r in self.log[call.place])

    def _may_load(self, call, empty):
        """By its mode and the policy, for a head that is `empty`, or else not fresh."""
        policy = self.work.plan.on_first_read if empty else self.work.plan.when_stale
        return policy or call.terms["mode"] is not sa.Read.CURRENT

    def _can_load(self, call):
        displaced = self.timeline.displaced(call.client, call.end)
        return call.place[0] == COPY and not (call.client.read_only or displaced)

    def _heads(self, call, place):
        """The records that were the head during the call. `None` stands for no record."""
        before = [None, *(record for tick, record in self.log[place] if tick < call.start)]
        return before[-1:] + [r for tick, r in self.log[place] if call.start < tick < call.end]


def _partly_failed(record):
    """A fault's message starts with the name of its field."""
    return OPERATIONS[record.operation] is sa.Operation.FAULTED and '"extra' in record.error


def _shown(snapshot, client):
    return unscaled(snapshot.value, version_of(client)) if snapshot.has_value else None


def _refuses(snapshot):
    try:
        _ = snapshot.value
    except sa.SchemaError:
        return True
    return False
