"""The wall clock, in microseconds. Under Trio's MockClock it moves with that clock."""

import math
from collections.abc import Callable

import trio

from .._ledger.session import system_time
from ..providers.mock_clock import is_mock_clock

_mock_origin: trio.lowlevel.RunVar[int] = trio.lowlevel.RunVar("mock_origin")


def longest_sleep() -> float:
    """Seconds to sleep before reading the wall clock again, since it may jump meanwhile."""
    return math.inf if is_mock_clock() else 1


def steady_clock() -> Callable[[], float]:
    """`trio.current_time`, but cheaper to call."""
    return trio.lowlevel.current_clock().current_time


def wall_clock() -> Callable[[], int]:
    """All roots of one Trio run get the same clock, so age carries over from one to the next."""
    if not is_mock_clock():
        return system_time
    clock = trio.lowlevel.current_clock()
    origin = _mock_origin.get(system_time() - round(clock.current_time() * 1e6))
    _mock_origin.set(origin)
    return lambda: origin + round(clock.current_time() * 1e6)
