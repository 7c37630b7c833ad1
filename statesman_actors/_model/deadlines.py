"""Whether a timer that fired, and left its deadline as it was, has more to do.

It has if the value holds several things that are due at one moment, and `fire` deals with one of
them. It has not if `fire` never moves the deadline. `fire` is pure, so the way to tell is to try.
"""

from typing import Any

from .heads import Head
from .policies import Timer
from .steps import Step
from .times import from_datetime

_LEAST_TRIES, _MOST_TRIES = 64, 10_000
_STORED_TRIES = 32  # enough to see a value stop changing, or grow without bound


def moves_in_the_end(head: Head, timer: Timer[Any], now: int) -> bool:
    """Fire again and again on a copy: about once for each item that the value has."""
    record = head.record
    text, value = record.value or "", head.values.decode(record)
    tries = min(_LEAST_TRIES + text.count(","), _MOST_TRIES)
    for turn in range(tries):
        try:
            result = timer._reducer.run(record.address, now, value)
            value = result.value if type(result) is Step else result
            due = timer.due(value)
            if due is None or from_datetime(due) != record.due:
                return True
        except Exception:
            return True  # so that it raises for real, where it is reported and retried
        if turn < _STORED_TRIES:
            before, text = text, _text(head, value)
            if text in (before, ""):
                return False
    return tries == _MOST_TRIES and 0 < len(_text(head, value)) < len(text)  # it is being used up


def _text(head: Head, value: object) -> str:
    """As it would be stored; empty if it would be refused."""
    try:
        return head.values.encode(value, head.record.address)[0]
    except Exception:
        return ""
