"""Whether a snapshot shows a version of the model, and may be shown at that time."""

from statesman_actors import Operation, Read, Status

from ..clocks import from_datetime
from ..history import NEVER, require
from .domain import RATE

OBSERVED_WITHIN = 1_000_000
"""A load's waiters observe it when it ended, if it is stored within so many microseconds."""


def value_of(snapshot):
    return tuple(snapshot.value) if snapshot.has_value else None


def agrees(snapshot, version):
    status = Status.READY if snapshot.status is Status.STALE else snapshot.status
    hidden = status is Status.FAULTED and not snapshot.has_value
    return (
        (snapshot.path, snapshot.partition) == version.place
        and (snapshot.revision, snapshot.position) == (version.revision, version.position)
        and (status, snapshot.operation) == (version.status, version.operation)
        and (hidden or value_of(snapshot) == version.shown)
    )


def is_tombstone(snapshot, version):
    place = snapshot.revision, snapshot.position
    erased = snapshot.operation is Operation.ERASED and not value_of(snapshot)
    return erased and place == (version.revision, version.position)


def check_stored(call, snapshot, version, *, start=None, end=None):
    """A record from the past: as it was committed, or a tombstone once it is erased."""
    may_be_erased = version.erased < (end or call.end) and is_tombstone(snapshot, version)
    may_be_whole = version.erased > (start or call.start) and agrees(snapshot, version)
    require(may_be_erased or may_be_whole, "a past record is wrong", call, snapshot, version)


def check_visible(call, snapshot, version, plan, can_load):
    """The windows of freshness, for a read whose snapshot is known to show `version`."""
    mode, status, windows = call.terms["mode"], snapshot.status, plan.freshness
    last_known = call.terms["allow_last_known_on_fault"]
    if mode is Read.FRESH:
        allowed = status is Status.READY or (
            status is Status.FAULTED and last_known and snapshot.has_value
        )
        require(allowed, "a FRESH read returned what is not fresh", call)
    if version.place[0] != RATE:
        require(status is not Status.STALE, "a value that never expires is stale", call)
        return
    until = NEVER if snapshot.fresh_until is None else from_datetime(snapshot.fresh_until)
    require(until <= version.until, "a value is fresh for too long", call, version)
    waited = can_load or plan.single_writer
    seen_at = call.earliest
    if waited and mode is not Read.CACHED and (version.start > call.start or snapshot.error):
        stored_at = max(version.time, seen_at)
        if plan.skewed:  # its clock may have jumped since the load that it joined began
            since = min(call.start, version.cause.start if version.cause else NEVER)
            stored_at = call.began + min(call.client.clock.offsets(since, call.end))
        seen_at = min(seen_at, stored_at - OBSERVED_WITHIN)
    revalidating = windows.stale_while_revalidate * 1e6
    if status is Status.READY:
        require(seen_at <= until, "a read is outside its window", call, version)
    elif status is Status.FAULTED and snapshot.has_value:
        window = revalidating if mode in (Read.CURRENT, Read.CACHED) else -NEVER
        window = max(window, windows.keep_last_known_for * 1e6 if last_known else -NEVER)
        require(seen_at <= until + window, "a last-known value is too old", call, version)
    elif status is not Status.FAULTED and can_load and mode is not Read.CACHED:
        served = mode is Read.CURRENT and status is Status.STALE
        in_time = served and seen_at <= until + revalidating
        just_loaded = status is Status.STALE and version.start > call.start
        require(in_time or just_loaded, "a read did not wait for a load", call, version)
