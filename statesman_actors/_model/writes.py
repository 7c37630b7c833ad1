"""The rules of writing: a head and an intent give the next head, or a refusal.

Every rule takes the head, the intent's argument and the time. It returns the head it was given
if there is nothing to append, and raises to refuse.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, final

from msgspec.structs import replace

from .._codec import zoned_moments
from . import deadlines
from .commands import Reducer
from .editing import Encode, editing
from .errors import ConcurrencyError, SchemaError
from .flags import CARRIED, FIRED, FIRST, MOVING, OWN_LIFETIME, VOID
from .heads import Head
from .policies import SINGLE
from .records import (
    CLEARED,
    DELETED,
    ERASED,
    FAULTED,
    REFRESHED,
    SET,
    UPDATED,
    Record,
    deletion,
    describe,
    invalidation,
    successor,
)
from .snapshots import fault_text
from .steps import Step
from .times import FOREVER, or_none
from .values import MISSING, Encoded


@final
class Stepped(NamedTuple):
    """What a rule returns if the application's function returned a `Step`."""

    head: Head
    step: Step[Any]


Rule = Callable[[Head, Any, int], Head | Stepped]


def expect(base: Head, revision: int, now: int) -> None:
    if (seen := base.at(now)).revision != revision:
        raise mismatch(seen, revision)


def mismatch(base: Head, revision: int) -> ConcurrencyError:
    return ConcurrencyError(
        f"{describe(base.record.address)} is at revision {base.revision}, not the expected "
        f"{revision}. Read it again, and retry if the write still applies.",
        revision,
        base.revision,
    )


def set_(base: Head, encoded: Encoded, now: int) -> Head:
    return _store(base, encoded, SET, now)


def update(base: Head, function: Callable[[Any], Any], now: int) -> Head | Stepped:
    value, encode = editing(base)
    return _edit(base, function(value), encode, now)


def dispatch(base: Head, call: tuple[Reducer, object], now: int) -> Head | Stepped:
    (function, with_context), command = call
    value, encode = editing(base)
    if with_context:
        return _edit(base, call[0].run(base.record.address, now, value, command), encode, now)
    return _edit(base, function(value, command), encode, now)


def ask(base: Head, call: tuple[Reducer, object], now: int) -> Stepped:
    result = dispatch(base, call, now)
    return result if isinstance(result, Stepped) else Stepped(result, Step(None))


def _edit(base: Head, result: Any, encode: Encode, now: int) -> Head | Stepped:
    if type(result) is not Step:
        return derive(base, encode(result, base.record.address), now)
    encoded = encode(result.value, base.record.address)
    rule = derive_with_work if result.send or result.effects else derive_if_changed
    return Stepped(rule(base, encoded, now), result)


def derive(base: Head, encoded: Encoded, now: int, *, may_skip: bool = True) -> Head:
    """Store a value made from the head's. A loaded value is no fresher for being changed."""
    head = _store(base, encoded, UPDATED, now, may_skip)
    if head is base or base.values.state.loader is None:
        return head
    carried = base.record.flags & (OWN_LIFETIME | VOID)
    flags = _carrying(base, head) | carried
    return head.amended(flags=flags, error=base.record.error, fresh_until=or_none(base.until))


def derive_with_work(base: Head, encoded: Encoded, now: int) -> Head:
    """`derive` that never skips, since the new revision puts the step's messages in order."""
    return derive(base, encoded, now, may_skip=False)


def derive_if_changed(base: Head, encoded: Encoded, now: int) -> Head:
    """`derive`, unless the value would be stored as the same text.

    Equal values are not enough: `10.5` equals `10.50`, and a field may be left out of comparisons.
    """
    text, _, value = encoded
    if text == base.record.value:
        return base
    stored = base.take()  # it may be `initial`, or have been stored by an earlier version
    if stored == value and base.values.encode(stored, base.record.address)[0] == text:
        return base
    return derive(base, encoded, now)


def fire(base: Head, name: str, now: int) -> Head | Stepped:
    """Run a timer's reducer, unless its deadline has moved, gone or been served."""
    timer, due = base.values.state._timers[name], deadlines.pending(base.values, base.record, name)
    if due is None or due > now:
        return base
    value, encode = editing(base)
    result = _edit(base, timer._reducer.run(base.record.address, now, value), encode, now)
    if isinstance(result, Stepped):
        return Stepped(_fired(base, result.head, name, due, now), result.step)
    return _fired(base, result, name, due, now)


def mark_served(base: Head, due: int, now: int) -> Head:
    """Store that the single timer has fired for `due`, in the place of firing it again."""
    if (
        deadlines.is_stored(base.record)
        or deadlines.pending(base.values, base.record, SINGLE) != due
    ):
        return base
    record = successor(base.record, UPDATED, now, base.record)
    return Head(base.values, replace(record, due=due, flags=record.flags | FIRED))


def _fired(base: Head, head: Head, name: str, due: int, now: int) -> Head:
    if head is base:  # the value is unchanged, but that the timer fired must be stored
        head = Head(base.values, successor(base.record, UPDATED, now, base.record))
    elif base.values.state.loader is None and not base.values.repeatable:
        head = head.amended(flags=_carrying(base, head))  # another process may have the loader
    if not deadlines.keeps_deadline(head, name, due):
        return head
    marks, timer = deadlines.marks_of(head.record), base.values.state._timers[name]
    moving = base.record.flags & MOVING if name == SINGLE else marks.get(name) == (due, False)
    changed = head.record.value != base.record.value
    again = changed and (moving or deadlines.moves_in_the_end(head, timer, due, now))
    if name == SINGLE:
        return head.amended(due=due, flags=head.record.flags | (MOVING if again else FIRED))
    return head.amended(fired=deadlines.marks_text(marks | {name: deadlines.Mark(due, not again)}))


def invalidate(base: Head, _: None, now: int) -> Head:
    return Head(base.values, _capped(invalidation(base.record, now), base))


def clear(base: Head, _: None, now: int) -> Head:
    return Head(base.values, successor(base.record, CLEARED, now))


def erase(base: Head, _: None, now: int) -> Head:
    return Head(base.values, successor(base.record, ERASED, now))


def delete(base: Head, even_if_gone: bool, now: int) -> Head:
    if base.gone(now) and not even_if_gone:
        return base
    return Head(base.values, deletion(base.record, now))


def expire(base: Head, now: int) -> Head:
    """A write to a partition that has expired deletes it first, as the pruner would have."""
    if not base.record.revision or base.record.operation == DELETED or not base.gone(now):
        return base
    return Head(base.values, deletion(base.record, now, expired=True))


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
    cause = None if base.values.state.sensitive else error
    if base.record.error is not None and (
        encoded is None or (base.servable(now) and _same(base, encoded))
    ):
        return Head(base.values, base.record, cause=cause)  # an outage must not fill the disk
    if encoded is None:
        head = Head(base.values, _capped(successor(base.record, FAULTED, now, base.record), base))
    else:
        head = _fetched_value(base, fetched, encoded, FAULTED, now)
    return head.amended(cause, error=fault_text(error))


def unstored(head: Head, fetched: Fetched) -> Head:
    """An overtaken load's result, to be shown in the place of the head that it did not replace."""
    head = head.at(fetched.at)
    record = replace(head.record, error=None, fresh_until=fetched.at)
    if fetched.encoded is None:
        return unstored_fault(Head(head.values, record), fetched)
    text, size, _ = fetched.encoded
    version = head.values.state.version
    return Head(head.values, replace(record, flags=0, value=text, size=size, version=version))


def unstored_fault(head: Head, fetched: Fetched) -> Head:
    """The head that a fault would leave. It is only shown, so it keeps its place in the ledger."""
    failed = loaded(head, fetched, fetched.at)
    return failed.amended(failed.cause, revision=head.revision, position=head.record.position)


class Kept(NamedTuple):
    """The value of a load that cannot be repeated."""

    fetched: Fetched
    began_at: int  # the head's revision when the loader started
    invalidated: bool  # by a group invalidation, which may have left no record


def keep(base: Head, kept: Kept, now: int) -> Head:
    """Store the value. An invalidation during the load still counts."""
    head = loaded(base, kept.fetched, now)
    invalidated = kept.invalidated or (base.revision > kept.began_at and base.record.flags & VOID)
    if not invalidated or head.revision == base.revision:
        return head
    return head.amended(
        head.cause, flags=head.record.flags | VOID, fresh_until=min(head.until, now)
    )


def _fetched_value(
    base: Head, fetched: Fetched, encoded: Encoded, operation: int, now: int
) -> Head:
    head = _store(base, encoded, operation, now, may_skip=operation != FAULTED)
    if head is base:
        return base
    if fetched.lifetime is not None:
        until = or_none(fetched.at + fetched.lifetime)
        return head.amended(flags=head.record.flags | OWN_LIFETIME, fresh_until=until)
    if base.values.expires:
        return head.amended(fresh_until=or_none(fetched.at + base.values.fresh_for))
    return head


def _store(base: Head, encoded: Encoded, operation: int, now: int, may_skip: bool = True) -> Head:
    values, previous = base.values, base.record
    state = values.state
    text, size, value = encoded
    until = min(now + values.fresh_for, FOREVER) if values.expires else None
    due, flags, fired = None, 0, None
    if state._timers or previous.fired is not None or previous.flags & FIRED:
        due, flags, fired = deadlines.after_write(values, previous, encoded)
    if (
        state.skip_unchanged
        and may_skip
        and values.kept_for == FOREVER  # or an equal value has to put off the expiry
        and base.fresh(now)
        and (SINGLE not in state._timers or due == previous.due)  # `due` may have been changed
        and _same(base, encoded)
    ):
        return base
    if previous.operation == DELETED:
        flags |= FIRST
    address, revision, offset = (
        previous.address,
        previous.revision + 1,
        previous.offset + previous.size,
    )
    record = Record(
        address, revision, operation, now, offset, size, text, state.version, until, due, flags
    )
    if fired is not None:
        record = replace(record, fired=fired)
    # Whoever takes a mutable value may change it, and only a reducer's is made anew on a retry.
    return Head(values, record, value if values.shared or operation == UPDATED else MISSING)


def _carrying(base: Head, head: Head) -> int:
    """The flags that mark `head` as made from the content of `base`, so that it drops no load."""
    return head.record.flags + CARRIED * (head.revision - base.record.replaced_at)


def _capped(record: Record, base: Head) -> Record:
    """Keep a carried-over value from looking fresher than it does in `base`."""
    until = FOREVER if record.fresh_until is None else record.fresh_until
    return replace(record, fresh_until=base.until) if base.until < until else record


def _same(base: Head, encoded: Encoded) -> bool:
    text, size, value = encoded
    record = base.record
    if record.size != size or record.version != base.values.state.version:
        return False
    try:
        return record.value == text or (
            bool(base.take() == value) and zoned_moments(record.value or "") == zoned_moments(text)
        )
    except SchemaError:
        return False


def holds(one: Head, other: Head) -> bool:
    """Whether two heads have equal values, whatever versions they were stored under."""
    return one.record.value == other.record.value or bool(one.take() == other.take())
