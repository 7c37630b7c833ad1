"""What subscribers, consumers and loaders saw, in the order that they saw it."""

import itertools

from .history import require
from .snapshots import agrees, check_stored


def check_streams(model):
    calls = model.world.calls.values()
    for call in calls:
        if call.kind == "watch" and call.seen:
            _check_watch(model, call)
        elif call.kind in ("watch_all", "feed") and call.seen:
            _check_log(model, call)
        elif call.kind == "consume_until_forgotten":
            for tick, current, previous in call.seen:
                _check_previous(model, call, tick, previous, _version(model, call, tick, current))
    _check_consumers(model, [call for call in calls if call.kind == "consume"])
    _check_loads(model)


def _version(model, call, tick, snapshot):
    """A subscriber may have read a record at any time since it began."""
    versions = model.versions[snapshot.path, snapshot.partition]
    stored = snapshot.revision < len(versions) and versions[snapshot.revision].start < tick
    require(stored, "a subscriber saw a revision before it was stored", call, snapshot)
    check_stored(call, snapshot, versions[snapshot.revision], end=tick)
    return versions[snapshot.revision]


def _check_watch(model, call):
    (_, first, _), *later = call.seen
    heads = [v.revision for v in model.during(call, call.place) if v.start < call.terms["entered"]]
    require(first.revision in heads, "a watch did not start at the head", call, first)
    revision, skips = first.revision, 0
    for tick, snapshot, skipped in later:
        version = _version(model, call, tick, snapshot)
        require(version.revision > revision, "a watch went backwards", call, snapshot)
        skips += version.revision - revision - 1
        require(skipped == skips, "a watch miscounted its skips", call, snapshot)
        revision = version.revision


def _check_log(model, call):
    seen = [_version(model, call, tick, snapshot) for tick, snapshot, _ in call.seen]
    log = [version for version in model.log if version.place[0] == call.place[0]]
    if call.kind == "feed":
        after = call.terms["after"]
        exact = call.terms["position"] is not None or not model.plan.prunes(call.place[0])
        require(not exact or after == (call.terms["position"] or 0), "a feed began late", call)
        wanted = [version for version in log if version.position > after][: len(seen)]
        for (tick, _, previous), version in zip(call.seen, seen, strict=True):
            _check_previous(model, call, tick, previous, version)
    else:
        begun = [
            v for v in log if v.start > call.terms["entered"] or v.position >= seen[0].position
        ]
        skips = model.plan.prunes(call.place[0]) or model.plan.tight
        wanted = [v for v in begun if v in seen] if skips else begun[: len(seen)]
    require(seen == wanted, "a subscriber's commits have a gap or are out of order", call, *seen)


def _check_previous(model, call, tick, previous, version):
    if previous is None:
        require(model.plan.prunes(version.place[0]), "a change has no previous", call, version)
    elif version.revision == 1:
        require(agrees(previous, model.versions[version.place][0]), "bad previous", call, version)
    else:
        before = _version(model, call, tick, previous)
        require(before is model.versions[version.place][version.revision - 1], "bad previous", call)


def _check_consumers(model, calls):
    """At least once and in order: no change is handled before the one ahead of it."""
    paths = [state.path for state in model.world.consumed]
    log = [version for version in model.log if version.place[0] in paths]
    deliveries = sorted((tick, call.id, *change) for call in calls for tick, *change in call.seen)
    handled = None if model.plan.retention else 0
    for tick, call_id, current, previous in deliveries:
        call = model.world.calls[call_id]
        version = _version(model, call, tick, current)
        _check_previous(model, call, tick, previous, version)
        index = log.index(version)
        require(handled is None or index <= handled, "a consumer skipped a commit", call, version)
        handled = max(handled or 0, index + 1)


def _check_loads(model):
    """One load at a time in a process; with a lease that has not run out, among all of them."""
    plan = model.plan
    leased = plan.refresh.across_processes and not (plan.outages or plan.tight)
    for one, other in itertools.combinations(model.world.loads.values(), 2):
        if one.place == other.place and other.start < one.end:
            require(one.client is not other.client and not leased, "loads overlap", one, other)
