"""What subscribers and consumers saw, in the order that they saw it."""

from ..history import NEVER, require
from .snapshots import agrees, check_stored


def check_stream(model, call):
    if call.kind == "watch" and call.seen:
        _check_watch(model, call)
    elif call.kind in ("watch_all", "feed") and call.seen:
        _check_log(model, call)
    elif call.kind.startswith("consume"):
        for tick, current, previous in call.seen:
            _check_previous(model, call, tick, previous, _version(model, call, tick, current))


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
        after = call.terms["position"]
        require(after in (None, call.terms["after"]), "a feed began late", call)
        if after is None:  # the beginning is every record that is still stored
            # The part of the log that had gaps when it began may get more before it is read.
            entered, last = call.terms["entered"], call.seen[-1][0]
            gaps = max((v.position for v in log if v.pruned < entered), default=0)
            wanted = [v for v in log if v.position > gaps or v.pruned > last or v in seen]
        else:
            wanted = [version for version in log if version.position > after]
        wanted = wanted[: len(seen)]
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


def check_consumer(model):
    """At least once and in order: no change is handled before the one ahead of it.

    Where processes list different states, the order is that within each state. The consumer
    misses only what was pruned before it began, or while no process may have been asking for it.
    """
    work, plan = model.work, model.plan
    calls = [call for call in work.calls.values() if call.kind == "consume"]
    began = min((call.terms.get("entered", NEVER) for call in calls), default=NEVER)
    owed = [version for version in model.log if version.place[0] in work.consumed]
    for tick, call, change in work.deliveries:
        version = next((version for version in owed if version.id == change.id), None)
        if version is not None:  # otherwise it is a repeat, or of the other timeline
            owed.remove(version)
            skipped = [
                other
                for other in owed
                if other.position < version.position
                and (other.place[0] == version.place[0] or not plan.mixed)
                and _pruned(model, other) > (tick if plan.mixed or plan.rewinds else began)
            ]
            require(not skipped, "a consumer skipped a commit", call, version, *skipped[:1])


def _pruned(model, version):
    """A record from before the copy is on both timelines, and either may have pruned it."""
    database = model.work.database
    timelines = database.timelines if version.position <= database.copied_at else [model.timeline]
    return min(timeline.pruned.get(version.position, NEVER) for timeline in timelines)
