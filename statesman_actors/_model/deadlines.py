"""Which deadlines a record has, and which of them have been served.

A single timer keeps its deadline in `Record.due`, and what it has done in the flags. All else is
in `Record.fired`, which every writer carries on, whichever timers it declares. A deadline that is
not stored is worked out from the value.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from .flags import FIRED, NO_DEADLINE
from .heads import Head
from .policies import SINGLE, Timer
from .records import Record
from .steps import Step
from .times import from_datetime
from .values import Encoded, Values

_LEAST_TRIES, _MOST_TRIES = 64, 10_000
_STORED_TRIES = 32  # enough to see a value stop changing, or grow without bound


class Mark(NamedTuple):
    """A timer fired, and left its deadline as it was."""

    due: int
    served: bool  # if not, further firings will move the deadline


Marks = dict[str, Mark]
_decode = msgspec.json.Decoder(Marks).decode


def marks_of(record: Record) -> Marks:
    marks = {} if record.fired is None else _decode(record.fired)
    if record.flags & FIRED and record.due is not None:
        marks[SINGLE] = Mark(record.due, True)
    return marks


def marks_text(marks: Marks) -> str | None:
    return msgspec.json.encode(marks, order="sorted").decode() if marks else None


def is_stored(record: Record) -> bool:
    """Whether a single timer's deadline is the one in the record, since its writer had it."""
    return record.due is not None or bool(record.flags & NO_DEADLINE)


def pending(values: Values, record: Record, name: str) -> int | None:
    """The deadline that a timer has yet to fire for. It raises what decoding or `due` raises."""
    if name == SINGLE and is_stored(record):
        return record.pending_due
    return None if record.value is None else pending_in(values, record, values.decode(record), name)


def pending_in(values: Values, record: Record, value: object, name: str) -> int | None:
    """`pending` for a deadline that is not stored, given the record's decoded value."""
    timers = values.state._timers
    due = _due(timers[name], value)
    if due is None or (record.fired is None and not record.flags & FIRED):
        return due
    marks = marks_of(record)
    if name == SINGLE:
        return None if (due, True) in marks.values() else due
    return None if _inherited(marks, timers, value).get(name) == (due, True) else due


def after_write(
    values: Values, previous: Record, encoded: Encoded
) -> tuple[int | None, int, str | None]:
    """The `due`, flags and `fired` of the record that stores this value after `previous`."""
    timers = values.state._timers
    if (single := timers.get(SINGLE)) is not None:
        due = _due(single, values.copy(encoded))
        flags = NO_DEADLINE if due is None else 0
        if previous.fired is None:
            return due, flags | (previous.flags & FIRED if due == previous.due else 0), None
        marks = marks_of(previous)
        served = (due, True) in marks.values()
        marks.pop(SINGLE, None)
        return due, FIRED if served else flags, marks_text(marks)
    value = values.copy(encoded) if timers else None
    dues = {name: _due(timer, value) for name, timer in timers.items()}
    if previous.fired is None and not previous.flags & FIRED:
        return None, 0, None
    before = _inherited(marks_of(previous), timers, value)
    marks = {name: mark for name, mark in before.items() if dues.get(name, mark.due) == mark.due}
    if any(mark == marks.get(SINGLE) for name, mark in before.items() if name not in marks):
        del marks[SINGLE]  # the timer that took over from it has moved on
    return None, 0, marks_text(marks)


def _inherited(marks: Marks, timers: Mapping[str, Timer[Any]], value: object) -> Marks:
    """What a single timer has served counts for the first named timer with that deadline."""
    single = marks.get(SINGLE)
    if single is None or list(marks.values()).count(single) > 1:
        return marks
    for name, timer in timers.items():
        try:
            if _due(timer, value) == single.due:
                return marks | {name: single}
        except Exception:
            continue  # that timer reports it, and holds up no other
    return marks


def _due(timer: Timer[Any], value: object) -> int | None:
    moment = timer.due(value)
    return None if moment is None else from_datetime(moment)


def keeps_deadline(head: Head, name: str, due: int) -> bool:
    if name == SINGLE and is_stored(head.record):
        return head.record.due == due
    return _due(head.values.state._timers[name], head.values.decode(head.record)) == due


def moves_in_the_end(head: Head, timer: Timer[Any], due: int, now: int) -> bool:
    """Whether a timer that fired, and left its deadline as it was, has more to do.

    It has if the value holds several things that are due at one moment, and `fire` deals with one
    of them. It has not if `fire` never moves the deadline. `fire` is pure, so the way to tell is to
    fire again and again on a copy: about once for each item that the value has.
    """
    record = head.record
    text, value = record.value or "", head.values.decode(record)
    tries = min(_LEAST_TRIES + text.count(","), _MOST_TRIES)
    for turn in range(tries):
        try:
            result = timer._reducer.run(record.address, now, value)
            value = result.value if type(result) is Step else result
            if _due(timer, value) != due:
                return True
        except Exception:
            return True  # so that it raises for real, where it is reported and retried
        if turn < _STORED_TRIES:
            before, text = text, _text(head, value)
            if text in (before, ""):
                return False
    return tries == _MOST_TRIES and 0 < len(_text(head, value)) < len(text)  # it is being used up


def _text(head: Head, value: object) -> str:
    """The value's text as it would be stored, or nothing if it would be refused."""
    try:
        return head.values.encode(value, head.record.address)[0]
    except Exception:
        return ""
