"""A wall clock for each process, which may be wrong and may jump."""

import contextvars
from datetime import UTC, datetime, timedelta

import trio

from .history import NEVER

ORIGIN = 10**9
"""Where true time starts, in microseconds."""

AGREEING = 1_000_000
"""The runtime takes clocks that are closer than so many microseconds to agree."""

OFFSETS = [0, 0, 0, 0.02, -0.02, 5, -5, 60, 7200, -600]

current_clock = contextvars.ContextVar("current_clock")

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


def to_datetime(time):
    return _EPOCH + time * _MICROSECOND


def from_datetime(moment):
    return (moment - _EPOCH) // _MICROSECOND


def true_time():
    return ORIGIN + round(trio.current_time() * 1e6)


class Clock:
    """Call it for the time. It remembers how wrong it was at each tick."""

    def __init__(self, tick):
        self._tick = tick
        self.settings = [(0, 0)]  # (tick, microseconds ahead of true time)

    def __call__(self):
        return true_time() + self.settings[-1][1]

    def set(self, seconds_ahead):
        self.settings.append((self._tick(), round(seconds_ahead * 1e6)))

    def offsets(self, start=0, end=NEVER):
        """Each that it had between two ticks."""
        before = [offset for tick, offset in self.settings if tick <= start]
        return {before[-1], *(offset for tick, offset in self.settings if start < tick < end)}

    async def jump(self, world):
        for _ in range(world.plan.jumps):
            await trio.sleep(world.rng.choice([0.005, 0.05, 0.3]) * world.rng.random())
            if not world.database.healthy:
                self.set(world.rng.choice(OFFSETS))
