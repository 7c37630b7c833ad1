"""Times and durations. Inside the package both are whole microseconds, times since 1970 UTC."""

import math
import random
from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta

Duration = float | timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_jitter = random.Random()

FOREVER = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
"""The last time that a datetime can hold. It stands for "never" and for "without end"."""

EARLIEST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND

Moment = Annotated[int, Meta(ge=EARLIEST, le=FOREVER)]
"""A stored time that is shown as a datetime. Any other number does not decode."""


def to_seconds(duration: Duration) -> float:
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if isinstance(duration, bool) or not isinstance(duration, int | float):
        raise TypeError(f"a duration is seconds or a timedelta, not {type(duration).__name__}")
    return float(duration)


def positive_seconds(duration: Duration, what: str) -> float:
    try:
        seconds = to_seconds(duration)
    except TypeError as error:
        raise TypeError(f"{what}: {error}") from None
    if not seconds > 0:
        raise ValueError(f"{what} must be more than 0 seconds, not {seconds}")
    return seconds


def micros(seconds: float) -> int:
    return FOREVER if seconds * 1e6 >= FOREVER else round(seconds * 1e6)


def delay_of(after: Duration) -> int:
    if type(after) is int and not after:
        return 0
    seconds = to_seconds(after)
    if not 0 <= seconds < math.inf:
        raise ValueError(f"after must be finite and 0 seconds or more, not {seconds}")
    return micros(seconds)


def or_none(time: int) -> int | None:
    """A time as it is stored, where `None` stands for `FOREVER`."""
    return time if time < FOREVER else None


def to_datetime(time: int) -> datetime:
    return _EPOCH + _MICROSECOND * time


def from_datetime(moment: datetime) -> int:
    if not isinstance(moment, datetime):
        raise TypeError(f"a time is a datetime, not {type(moment).__name__}")
    if moment.utcoffset() is None:
        raise ValueError("a time needs a time zone: use root.now() or datetime.now(UTC)")
    return (moment - _EPOCH) // _MICROSECOND


def jittered(seconds: float, spread: float) -> float:
    """`seconds`, less a random part of at most `spread` of it."""
    return seconds * (1 - spread * _jitter.random())


def backoff(failures: int, first: float, longest: float) -> float:
    """Seconds to wait after so many failures in a row: doubling, capped and jittered."""
    return jittered(min(first * 2.0 ** min(failures - 1, 64), longest), 0.25)
