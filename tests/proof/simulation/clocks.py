"""A wall clock for each process, which may be wrong and may jump."""

import contextvars

import trio

from .history import NEVER, require

ORIGIN = 10**9
"""Where true time starts, in microseconds."""

AGREEING = 1_000_000
"""The runtime takes clocks that are closer than so many microseconds to agree."""

OFFSETS = [0, 0, 0, 0.02, -0.02, 5, -5, 60, 7200, -600]

current_clock = contextvars.ContextVar("current_clock")


def true_time():
    return ORIGIN + round(trio.current_time() * 1e6)


def check_written_at(model):
    """A record tells the time of its commit by its writer's clock, whatever the log's time is."""
    for version in model.log:
        cause = version.cause  # a timer has none
        offsets = version.writer.clock.offsets(cause.start if cause else 0, version.start)
        low = (cause.began if cause else ORIGIN) + min(offsets)
        own = low <= version.written_at <= version.moment + max(offsets)
        require(own, "a record is not dated by its writer's clock", version, cause)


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
