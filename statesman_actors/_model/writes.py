"""The rules of writing: a head and an intent give the next head, or a refusal.

Every step takes the head, the intent's argument and the time. It returns the head it was given
if there is nothing to append, and raises to refuse.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from .deadlines import moves_in_the_end
from .declarations import repeatable
from .errors import ConcurrencyError, SchemaError
from .heads import Head
from .records import (
    CARRIED,
    CLEARED,
    ERASED,
    FAULTED,
    FIRED,
    MOVING,
    OWN_LIFETIME,
    REFRESHED,
    SET,
    UPDATED,
    VOID,
    Record,
    describe,
    invalidation,
    successor,
)
from .snapshots import fault_text, unavailable
from .times import FOREVER, from_datetime
from .values import MISSING, Encoded

Step = Callable[[Head, Any, int], Head]


def expect(base: Head, revision: int) -> None:
    if base.revision != revision:
        raise mismatch(base, revision)


def mismatch(base: Head, revision: int) -> ConcurrencyError:
    return ConcurrencyError(
        f"{describe(base.record.address)} is at revision {base.revision}, not the expected "
        f"{revision}. Read it again, and retry if the write still applies.",
        revision,
        base.revision,
    )


def value_of(base: Head) -> Any:
    """What a reducer starts from."""
    value = base.take()
    if value is MISSING:
        raise unavailable(base.stored(), "has no value to change")
    return value


def set_(base: Head, encoded: Encoded, now: int) -> Head:
    return _store(base, encoded, SET, now)


def update(base: Head, function: Callable[[Any], Any], now: int) -> Head:
    return derive(base, base.values.encode(function(value_of(base)), base.record.address), now)


def dispatch(base: Head, call: tuple[Callable[[Any, Any], Any], object], now: int) -> Head:
    value = call[0](value_of(base), call[1])
    return derive(base, base.values.encode(value, base.record.address), now)


def derive(base: Head, encoded: Encoded, now: int) -> Head:
    """Store a value made from the head's. A loaded value is no fresher for being changed."""
    head = _store(base, encoded, UPDATED, now)
    if head is base or base.values.state.loader is None:
        return head
    head.record.flags |= base.record.flags & (OWN_LIFETIME | VOID)
    _carry(base, head)
    head.record.error = base.record.error
    return _lasting(head, base.until)


def fire(base: Head, _: None, now: int) -> Head:
    """Run the timer's reducer, unless its deadline has moved, gone or been served."""
    state = base.values.state
    timer, due = state.timer, base.record.pending_due
    if timer is None or due is None or due > now:
        return base
    head = update(base, timer.fire, now)
    if head is base:  # the value is unchanged, but that the timer fired must be stored
        head = Head(base.values, successor(base.record, UPDATED, now, base.record))
    elif state.loader is None and not repeatable(state):  # another process may have the loader
        _carry(base, head)
    if head.record.due == due:
        changed = head.record.value != base.record.value
        again = changed and (base.record.flags & MOVING or moves_in_the_end(head, timer))
        head.record.flags |= MOVING if again else FIRED
    return head


def invalidate(base: Head, _: None, now: int) -> Head:
    return Head(base.values, _capped(invalidation(base.record, now), base))


def clear(base: Head, _: None, now: int) -> Head:
    return Head(base.values, successor(base.record, CLEARED, now))


def erase(base: Head, _: None, now: int) -> Head:
    return Head(base.values, successor(base.record, ERASED, now))


class Fetched(NamedTuple):
    """What a loader left: a value, an error, or both when an optional part failed."""

    encoded: Encoded | None
    at: int
    lifetime: int | None = None
    error: BaseException | None = None


def loaded(base: Head, fetched: Fetched, now: int) -> Head:
    encoded, error = fetched.encoded, fetched.error
    if error is None:
        assert encoded is not None
        return _fetched_value(base, fetched, encoded, REFRESHED, now)
    if base.record.error is not None and (
        encoded is None or (base.servable(now) and _same(base, encoded))
    ):
        head = Head(base.values, base.record)  # an outage must not fill the disk
    else:
        if encoded is None:
            record = _capped(successor(base.record, FAULTED, now, base.record), base)
        else:
            record = _fetched_value(base, fetched, encoded, FAULTED, now).record
        record.error = fault_text(error)
        head = Head(base.values, record)
    head.cause = None if base.values.state.sensitive else error
    return head


class Kept(NamedTuple):
    """The value of a load that cannot be repeated."""

    fetched: Fetched
    began_at: int  # the head's revision when the loader started
    invalidated: bool  # by a group invalidation, which may have left no record


def keep(base: Head, kept: Kept, now: int) -> Head:
    """Store the value unless the content was replaced meanwhile. An invalidation still counts."""
    if base.record.replaced_at > kept.began_at:
        raise mismatch(base, kept.began_at)
    head = loaded(base, kept.fetched, now)
    invalidated = kept.invalidated or (base.revision > kept.began_at and base.record.flags & VOID)
    if not invalidated or head.revision == base.revision:
        return head
    head.record.flags |= VOID
    return _lasting(head, min(head.until, now))


def _fetched_value(
    base: Head, fetched: Fetched, encoded: Encoded, operation: int, now: int
) -> Head:
    head = _store(base, encoded, operation, now)
    if head is base:
        return base
    if fetched.lifetime is None:
        return _lasting(head, fetched.at + base.values.fresh_for)
    head.record.flags |= OWN_LIFETIME
    return _lasting(head, fetched.at + fetched.lifetime)


def _store(base: Head, encoded: Encoded, operation: int, now: int) -> Head:
    values, previous = base.values, base.record
    state = values.state
    text, size, value = encoded
    offset = previous.offset + previous.size
    record = Record(
        previous.address, previous.revision + 1, operation, now, offset, size, text, state.version
    )
    if values.expires:
        record.fresh_until = min(now + values.fresh_for, FOREVER)
    if state.timer is not None:
        due = state.timer.due(value if values.shared else values.decode(record))
        record.due = None if due is None else from_datetime(due)
        if record.due == previous.due:
            record.flags = previous.flags & FIRED
    if (
        state.skip_unchanged
        and operation != FAULTED
        and base.fresh(now)
        and (state.timer is None or record.due == previous.due)  # the timer may be new
        and _same(base, encoded)
    ):
        return base
    # Whoever takes a mutable value may change it, and only a reducer's is made anew on a retry.
    return Head(values, record, value if values.shared or operation == UPDATED else MISSING)


def _carry(base: Head, head: Head) -> None:
    """Mark `head` as made from the content of `base`, so that it drops no load's value."""
    head.record.flags += CARRIED * (head.revision - base.record.replaced_at)


def _lasting(head: Head, until: int) -> Head:
    head.record.fresh_until = until if until < FOREVER else None
    return Head(head.values, head.record, head._value)


def _capped(record: Record, base: Head) -> Record:
    """Keep a carried-over value from looking fresher than it does in `base`."""
    if base.until < (FOREVER if record.fresh_until is None else record.fresh_until):
        record.fresh_until = base.until
    return record


def _same(base: Head, encoded: Encoded) -> bool:
    text, size, value = encoded
    record = base.record
    if record.size != size or record.version != base.values.state.version:
        return False
    try:
        return record.value == text or bool(base.take() == value)
    except SchemaError:
        return False


def holds(one: Head, other: Head) -> bool:
    """Whether two heads have equal values, whatever versions they were stored under."""
    return one.record.value == other.record.value or bool(one.take() == other.take())
