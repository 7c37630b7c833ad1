"""Every answer that a caller got must be one that the model allows during that call."""

import traceback

import trio

import statesman_actors as sa
from statesman_actors import Read, Status

from ..clocks import AGREEING, ORIGIN
from ..history import NEVER, ran_out_of_patience, require, tells_of_a_rewind
from .declarations import check_hidden
from .domain import NOTE, RATE, MarkedNumbers, Refused, dislikes
from .snapshots import agrees, check_stored, check_visible, value_of

WRITES = "set", "update", "dispatch", "invalidate", "clear", "erase"


class Answers:
    def __init__(self, model):
        self.model, self.work, self.plan = model, model.work, model.plan
        self._refreshed = {}  # the call that each place was refreshed by, under each key

    def check(self, call):
        if call.error is not None:
            trace = "".join(traceback.format_exception(call.error)) if _is_bug(call.error) else ""
            require(self._justified(call, call.error), f"an error is not justified\n{trace}", call)
        elif call.returned:
            check = getattr(self, "write" if call.kind in WRITES else call.kind, None)
            if check is not None:
                check(call)
            if call.kind in ("as_of", "capture") and call.terms.get("position") is not None:
                outside = self._outside(call, call.start, call.client.secrets)
                require(not outside, "answered outside the window", call)
            require(not self._unsupported(call), "a revert_only store answered an as-of read", call)
        if call.deadline < NEVER and not self.plan.failures:
            prompt = call.ended - call.deadline <= 500_000  # 0.25 s, and storage's own delays
            require(prompt, "cancellation took too long", call)

    def get(self, call):
        self._read(call, call.place, call.result)

    def health(self, call):
        if tells_of_a_rewind(call.result):
            require(self._rewound(call), "a false alarm of a rewind", call)

    def get_many(self, call):
        for place in call.places:
            self._read(call, place, call.result[place[1]])

    def wait_for(self, call):
        if call.result is not None:
            version = self._version(call, call.place, call.result)
            current = version in self.model.during(call, call.place)
            require(current and version.revision > call.terms["beyond"], "a wait ended early", call)

    def refresh(self, call):
        snapshot, expected = call.result, call.terms.get("expected")
        if snapshot.replayed:
            version = self._version(call, call.place, snapshot)
            loaded = version.operation is sa.Operation.REFRESHED
            require(loaded and self._replays(call, snapshot, version), "bad replay", call)
            return
        self._read(call, call.place, snapshot)
        self._check_metadata(call, snapshot)
        if "key" in call.terms and snapshot.status is not Status.FAULTED:
            first = self._refreshed.setdefault((call.place, call.terms["key"]), call)
            require(first is call or self.plan.idempotency_window < 1, "a key was used twice", call)
        if expected is None:
            return
        version = self._version(call, call.place, snapshot)
        if version.operation is sa.Operation.REFRESHED and version.status is Status.INVALIDATED:
            began_on = version.cause.previous.revision  # it is stored over later invalidations
            require(began_on == expected, "a refresh ignored its terms", call)
        else:
            own = snapshot.revision == expected + 1 or snapshot.status is Status.FAULTED
            require(own and snapshot.revision <= expected + 1, "a refresh ignored its terms", call)

    def write(self, call):
        snapshot, made = call.result, self.model.made[call]
        if snapshot.replayed:
            version = self._version(call, call.place, snapshot)
            first = version in self._keyed(call, call.place)
            same = _intent(version.cause) == _intent(call) if first else False
            require(not made and first and (same or version.erased < call.end), "bad replay", call)
            require(self._replays(call, snapshot, version), "a replay differs", call, version)
        elif made:
            require(agrees(snapshot, made[0]), "a write returned another record", call, *made)
            self._check_key_was_free(call)
        else:
            version = self._version(call, call.place, snapshot)
            skips = call.place[0] == NOTE and self.plan.skip_unchanged
            current = version in self.model.during(call, call.place)
            same = version.status is Status.READY and self._unchanged(call, version)
            require(skips and current and same, "a write that returned is not stored", call)

    def transact(self, call):
        (position, snapshots), made = call.result, self.model.made[call]
        if call.terms["replayed"]:
            self._replayed_transaction(call)
            return
        skips = self.plan.skip_unchanged
        wanted = {place for place in call.terms["writes"] if not (skips and place[0] == NOTE)}
        require(wanted <= {v.place for v in made}, "a transaction is not whole", call, *made)
        require(all(v.commit_end == position for v in made), "a transaction is torn", call, *made)
        before = [self.model.at(place, position - len(made)) for place in call.places]
        read = tuple(version.shown for version in before)
        require(read == call.terms["read"], "a transaction read other values", call, *before)
        self._check_current(call, position)
        for place, snapshot in zip(call.places, snapshots, strict=True):
            version = self.model.at(place, position)
            require(agrees(snapshot, version), "a transaction's capture is wrong", call, version)
        self._check_key_was_free(call)

    def capture(self, call):
        position, snapshots = call.result
        if call.terms["position"] is None:
            self._check_current(call, position)
        for place, snapshot in zip(call.places, snapshots, strict=True):
            version = self.model.at(place, position)
            if call.terms["position"] is None:
                require(agrees(snapshot, version), "a capture is not coherent", call, version)
            else:
                check_stored(call, snapshot, version)

    def as_of(self, call):
        if "position" in call.terms:
            check_stored(call, call.result, self.model.at(call.place, call.terms["position"]))
            return
        version = self._version(call, call.place, call.result)
        check_stored(call, call.result, version)
        later = self.model.versions[call.place][version.revision + 1 :]
        missed = [v for v in later if v.start < call.start and _known_to_precede(v, call)]
        require(version.time <= call.terms["time"] and not missed, "as-of is wrong", call, *missed)

    def history(self, call):
        revisions = [snapshot.revision for snapshot in call.result]
        newest = revisions[0] if revisions else 0
        heads = [version.revision for version in self.model.during(call, call.place)]
        limit, before = call.terms["page"].values()
        pruned = self.plan.prunes(call.place[0])
        if before:  # the head is never pruned, but all that is below it may be
            heads = [min(n, before - 1) for n in heads] + [0] * (pruned and max(heads) >= before)
        wanted = list(range(newest, 0, -1))[:limit]
        if pruned:
            wanted = wanted[: len(revisions)]
        require(newest in heads and revisions == wanted, "a history is wrong", call)
        for snapshot in call.result:
            check_stored(call, snapshot, self._version(call, call.place, snapshot))

    def partitions(self, call):
        def written(tick):
            log = self.model.log
            return {v.place[1] for v in log if v.place[0] == call.place[0] and v.start < tick}

        require(written(call.start) <= set(call.result) <= written(call.end), "bad list", call)

    def revert(self, call):
        require(call.result == len(self.model.made[call]), "a revert miscounted", call)

    def signal(self, call):
        if call.place[1] is None:
            self.invalidate_all(call)
        else:
            require(self.model.made[call], "a write that returned is not stored", call)

    def invalidate_all(self, call):
        """No value that was usable before the call is still the head after it."""
        for path, partition in self.work.places:
            if path == call.place[0] and partition.startswith(call.terms["prefix"]):
                heads = self.model.during(call, (path, partition))
                reached = any(v.status not in (Status.READY, Status.FAULTED) for v in heads)
                require(reached, "an invalidation missed", call, *heads)

    def dispatch_many(self, call):
        last = {}
        for part in map(self.work.calls.get, call.terms["parts"]):
            for version in self.model.made[part] if part.returned else ():
                require(version.revision > last.get(part.place, 0), "out of order", call, part)
                last[part.place] = version.revision

    def _read(self, call, place, snapshot):
        mode = call.terms.get("mode")
        if mode is Read.CACHED and not snapshot.revision:
            return
        version = self._version(call, place, snapshot)
        if mode is not Read.CACHED:
            current = version in self.model.during(call, place)
            require(current, "a read is not linearizable", call, version)
        if not agrees(snapshot, version):
            require(self._is_unstored(call, place, snapshot), "a read is wrong", call, version)
        elif mode is not None:
            check_visible(call, snapshot, version, self.plan, self._can_load(call, place))
            check_hidden(call, snapshot)
            if mode is Read.CURRENT and snapshot.status is Status.FAULTED:
                self._check_backoff(call, snapshot, version)

    def _check_metadata(self, call, snapshot):
        """A load that began during a refresh has its metadata, or that of another refresh."""
        version = self._version(call, call.place, snapshot)
        load = version.cause
        if version.operation is sa.Operation.REFRESHED and snapshot.status is not Status.FAULTED:
            named = {"call": str(version.asked_by.id)} if version.asked_by else {}
            require(snapshot.metadata == named, "a snapshot's metadata is wrong", call, version)
            own = load.client is call.client and load.start > call.start
            require(named or not own, "a refresh lost its metadata", call, version)

    def _check_backoff(self, call, snapshot, version):
        """A read that has no value to serve meanwhile loads again once the backoff is over."""
        if self._can_load(call, version.place) and not snapshot.has_value:
            failed = max([version.moment, *(x.ended for x in self._loads(call, version.place))])
            in_time = call.began <= failed + self.plan.refresh.max_backoff * 1e6
            in_time |= self._met_a_pause(call, snapshot)
            require(in_time, "a fault is not retried", call, version)

    def _is_unstored(self, call, place, snapshot):
        """A read that is overtaken twice takes the second load's result, which is no fresh head."""
        if self._met_a_pause(call, snapshot):
            return True
        if call.terms.get("mode") not in (Read.CURRENT, Read.REFRESH_IF_STALE):
            return False
        loads = [x for x in self._loads(call, place) if not self._counted(x)]
        if snapshot.status is Status.FAULTED:
            return any(load.may_fault for load in loads)
        return snapshot.status is Status.STALE and any(value_of(snapshot) == (x.id,) for x in loads)

    def _met_a_pause(self, call, snapshot):
        """A load that calls no source is shown as a fault, and stores nothing."""
        faulted = snapshot.path == RATE and snapshot.status is Status.FAULTED
        return faulted and self.work.pauses.met(call.client, call)

    def _counted(self, load):
        return any(version.status is not Status.INVALIDATED for version in self.model.made[load])

    def _loads(self, call, place):
        own = [x for x in self.work.loads.values() if (x.client, x.place) == (call.client, place)]
        earlier = [load for load in own if load.start < call.start]
        return earlier[-1:] + [load for load in own if call.start < load.start < call.end]

    def _can_load(self, call, place):
        return place[0] == RATE and not call.client.read_only and not self._displaced(call)

    def _displaced(self, call):
        return self.model.displaced(call.client, call.end)

    def _rewound(self, call):
        return call.client.exposed and self.work.database.rewound < call.end

    def _version(self, call, place, snapshot):
        versions = self.model.versions[place]
        stored = snapshot.revision < len(versions) and versions[snapshot.revision].start < call.end
        require(stored, "a caller saw a revision before it was stored", call)
        return versions[snapshot.revision]

    def _check_current(self, call, position):
        first, last = self.model.position_at(call.start), self.model.position_at(call.end)
        whole = self.model.ends_a_commit(position)
        require(first <= position <= last and whole, "a position is not of its call", call)

    def _unchanged(self, call, version):
        value = version.value
        if call.kind == "set":
            return value == call.terms["value"]
        return call.kind in ("update", "dispatch") and value[1:] == (call.terms["number"],) * 3

    def _keyed(self, call, place):
        """The versions of a place that other calls stored under this call's key."""
        return [
            version
            for version in self.model.versions[place]
            if version.start < call.end
            and version.cause is not call
            and getattr(version.cause, "terms", {}).get("key") == call.terms.get("key", ())
        ]

    def _check_key_was_free(self, call):
        window = self.plan.idempotency_window * 1e6
        for version in self.model.made[call]:
            for other in self._keyed(call, version.place):
                if other.revision < version.revision:
                    expired = self._latest_time(version) > other.cause.earliest + window
                    require(expired, "a key was used twice", call, other.cause)

    def _latest_time(self, version):
        """Any process may have removed a receipt, by its own clock, until the commit is stored."""
        if not self.plan.skewed:
            return max(version.time, version.moment)
        clocks = [process.clock for process in self.work.processes]
        return version.moment + max(max(clock.offsets(0, version.start)) for clock in clocks)

    def _replays(self, call, snapshot, version):
        withheld = version.place[0] in self.plan.secrets and not snapshot.has_value
        if version.erased < call.start:
            return not value_of(snapshot)
        return withheld or version.erased < call.end or agrees(snapshot, version)

    def _replayed_transaction(self, call):
        require(not self.model.made[call], "a replay wrote", call)
        snapshots = dict(zip(call.places, call.result[1], strict=True))
        versions = {place: self._version(call, place, s) for place, s in snapshots.items()}
        firsts = {v.cause for place, v in versions.items() if v in self._keyed(call, place)}
        firsts = [c for c in firsts if c.kind == "transact" and set(c.places) == set(call.places)]
        require(firsts, "a transaction was replayed that never ran", call)
        for place, version in versions.items():
            require(self._replays(call, snapshots[place], version), "a replay differs", call)

    def _justified(self, call, error):
        if tells_of_a_rewind(error):
            return self._rewound(call)
        if self.plan.tight and ran_out_of_patience(error):
            return (
                self.plan.processes > 1
                or self.plan.hogs
                or self.plan.failures
                or self.plan.neighbours
                or self.plan.repairs
            )
        match error:
            case trio.ClosedResourceError():
                return self.work.closing[call.client] < call.end
            case sa.ProviderError() | sa.CommitUnknownError():
                since = call.began - ORIGIN - 1e6
                return not _is_bug(error) and any(t * 1e6 >= since for t in call.client.troubles)
            case sa.ReadOnlyError():
                return call.client.read_only
            case sa.WriterChangedError():
                return self._displaced(call)
            case sa.ConcurrencyError():
                heads = [version.revision for version in self.model.during(call, call.place)]
                expected = call.terms.get("expected")
                return expected not in (None, error.actual_revision) and (
                    error.actual_revision in heads
                )
            case sa.IdempotencyMismatchError():
                others = [v for place in call.places for v in self._keyed(call, place)]
                return any(_whole_intent(v.cause) != _whole_intent(call) for v in others)
            case sa.HistoryNotRetainedError() if error.reason == "unsupported":
                return self._unsupported(call)
            case sa.HistoryNotRetainedError():
                paths = [path for path, _ in call.places]
                if self._unsupported(call):
                    return False
                if call.kind in ("as_of", "capture") and "position" in call.terms:
                    outside = self._outside(call, call.end, self.plan.secrets)
                    ages = any(kept.seconds for p in paths for kept in self.plan.retentions(p))
                    return ages or outside
                if self.plan.skewed and "time" in call.terms:
                    heads = self.model.during(call, call.place)
                    if heads[-1].time > call.terms["time"]:
                        return True
                return not call.kind.startswith("consume") and self.plan.prunes(*paths)
            case sa.StateUnavailableError():
                return self._unavailable(call, error.snapshot)
            case ValueError() if "is in the future" in str(error):  # its clock went back meanwhile
                return call.earliest < call.terms["time"] and len(call.offsets) > 1
            case ValueError() if "is past the head" in str(error):  # the rewind took that position
                rewound = self.work.database.rewound
                end = self.model.position_at(rewound)
                return call.start < rewound < call.end and call.terms["position"] > end
            case Refused():
                return self._refused(call, error.args[0])
        return False

    def _unsupported(self, call):
        past = call.kind == "as_of" or (
            call.kind == "capture" and call.terms.get("position") is not None
        )
        return past and self.plan.retention.revert_only

    def _outside(self, call, tick, secrets):
        """Whether the call's position lies outside the counted limits of retention at a tick."""
        model, position = self.model, call.terms["position"]
        end = model.position_at(tick)
        for place in call.places:
            then, now = max(model.at(place, position).revision, 1), model.at(place, end).revision
            size = sum(version.size for version in model.versions[place][then : now + 1])
            for kept in self.plan.retentions(place[0]):
                revisions = 1 if place[0] in secrets else kept.revisions or NEVER
                too_large = then < now and size > (kept.payload_bytes or NEVER)
                too_far = end - position > (kept.positions or NEVER)
                if now - then >= revisions or too_large or too_far:
                    return True
        return False

    def _refused(self, call, values):
        model = self.model
        positions = range(model.position_at(call.start), model.position_at(call.end) + 1)
        return dislikes(*values) and any(
            tuple(model.at(place, position).shown for place in call.places) == values
            for position in positions
        )

    def _unavailable(self, call, snapshot):
        place = snapshot.path, snapshot.partition
        if place not in call.places or call.terms.get("mode") not in (None, Read.FRESH):
            return False
        heads = self.model.during(call, place)
        if place[0] == RATE and not call.client.read_only:
            failed = any(x.may_fault or _aged_by_a_jump(x, call) for x in self._loads(call, place))
            failed |= self._met_a_pause(call, snapshot)
            if failed or call.ended - call.began >= self.plan.refresh.timeout * 1e6 - 1:
                return True
        if self._can_load(call, place):
            return False
        if "mode" in call.terms:
            return any(v.status is not Status.READY or self._until(v) < call.latest for v in heads)
        return any(version.shown is None for version in heads)

    def _until(self, version):
        """A value is also no fresher than the clock of its last writer allows."""
        if self.plan.skewed and version.place[0] == RATE:
            return min(version.until, version.written_at + self.plan.freshness.fresh_for * 1e6)
        return version.until


def _aged_by_a_jump(load, call):
    """Whether the process's own clock jumped while a loaded value was on its way to storage."""
    offsets = call.client.clock.offsets(load.end, call.end)
    return load.end < call.end and max(offsets) - min(offsets) > AGREEING


def _known_to_precede(version, call):
    """By its commit time, by the caller's own clock, or as a past commit that is dated ahead."""
    time = call.terms["time"]
    ahead = version.time > call.latest + AGREEING and version.moment + max(call.offsets) <= time
    own = version.writer.clock is call.client.clock and version.written_at <= time
    return version.time <= time or own or ahead


def _is_bug(error):
    """Whether it is, or wraps, an exception that no caller should meet."""
    if isinstance(error, sa.ProviderError) and error.__cause__ is not None:
        return _is_bug(error.__cause__)
    return not isinstance(error, sa.StatesmanError | Refused | trio.ClosedResourceError)


def _whole_intent(call):
    """A `set` by the later release also fills in the added field, so it is another write."""
    types = [call.client.states[path].type for path, _ in call.places]
    return _intent(call), call.kind == "set" and MarkedNumbers in types


def _intent(call):
    terms = call.terms
    return call.kind, call.places, terms["number"], terms.get("value"), terms.get("writes")
