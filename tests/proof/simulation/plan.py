"""What a seed decides before anything runs, and the states that follow from it.

Every value is a short sequence of numbers. A write pushes a number that names it, so a stored
value says which write made it and what that write was built on.
"""

from datetime import UTC, datetime, timedelta

import attrs

import statesman_actors as sa

LOG, NOTE, RATE, ALARM = PATHS = "log", "note", "rate", "alarm"
SIDE = "side", "a"  # the one place of a root that shares a provider object with a main one
FIRED = -1  # what a timer pushes
TWISTS = "mixed", "skewed", "rewinds", "single_use"

_EPOCH, _MICROSECOND = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)


def to_datetime(time):
    return _EPOCH + time * _MICROSECOND


def from_datetime(moment):
    return (moment - _EPOCH) // _MICROSECOND


@attrs.frozen
class Push:
    number: int
    picky: bool = False


@attrs.frozen
class Numbers:
    """The log's value where processes are of two releases. It passes for a tuple."""

    numbers: tuple[int, ...]

    def __iter__(self):
        return iter(self.numbers)


@attrs.frozen
class MarkedNumbers(Numbers):
    """The later release has added a field, in which its `set` repeats the first number."""

    mark: int = 0


class Refused(Exception):
    """A picky reducer's refusal. Its argument is what the reducer was given."""


def dislikes(*values):
    return sum(map(sum, values)) % 2 == 1


def pushed(value, number):
    """The first number stays, since it is an alarm's deadline."""
    if isinstance(value, Numbers):
        return attrs.evolve(value, numbers=pushed(value.numbers, number))
    return type(value)([*value[:1], *value[1:][-2:], number])


def push(value, command):
    if command.picky and dislikes(value):
        raise Refused((tuple(value),))
    result = pushed(value, command.number)
    if isinstance(value, list):
        value.append(0)  # a reducer's copy is its own to spoil
    return result


def mixed(number, values):
    """What a transaction pushes: it depends on everything that it read."""
    return 10_000 + hash((number, *values)) % 1_000_003


class Plan:
    """Each seed turns on a few features and troubles, so that each gets runs to itself."""

    def __init__(self, rng, twists):
        pick = rng.choice

        def sometimes(chance):
            return rng.random() < chance

        self.processes = pick([1, 2, 2, 2, 3])
        self.shared = self.processes > 1 or sometimes(0.5)
        self.single_writer = self.shared and sometimes(0.1)
        self.follower = self.processes == 3 and sometimes(0.3)
        self.callers, self.calls = pick([(3, 14), (5, 9), (8, 6)])
        self.pause = pick([0, 0.003, 0.03])
        self.paths = pick([PATHS, (LOG,), (RATE,), (RATE,), rng.sample(PATHS, 2)])
        self.partitions = pick([["a"], ["a", "b"], ["a", "ab", "b"]])
        self.cancellations = pick([0, 0.1, 0.4])
        self.restarts = pick([0, 0, 1, 3])
        self.keys = pick([0, 0.2, 0.6])

        self.slowness = pick([0, 0.2, 0.6])
        self.failures = pick([0, 0, 0.02, 0.15])
        self.outages = 0.2 if self.failures and sometimes(0.15) else 0
        self.hogs = self.shared and sometimes(0.1)
        self.neighbours = not self.single_writer and (self.shared or not self.restarts)
        self.neighbours &= sometimes(0.2)
        self.peeks = pick([0, 0.7, 1, 1])
        self.keeps_lock = sometimes(0.5)
        self.retention = pick(
            [sa.Retention()] * 5
            + [sa.Retention(revisions=2), sa.Retention(positions=6), sa.Retention(seconds=0.05)]
        )

        self.idle_timeout = pick([0.002, 0.05, 60])
        self.max_active = pick([1, 2, 100])
        self.mailbox_size = pick([1, 2, 100])
        self.idempotency_window = pick([0.05, 86_400, 86_400])

        self.loader_faults = pick([0, 0.1, 0.5])
        self.nested_loads = pick([0, 0, 0.4])
        self.freshness = sa.Freshness(pick([0.005, 0.05, 60]), pick([0, 0.05]), pick([0.05, 1e6]))
        self.refresh = sa.Refresh(
            timeout=0.3,
            backoff=0.02,
            max_backoff=0.1,
            max_concurrent=pick([None, 1]),
            on_signals=["news"],
            every=0.1 if sometimes(0.1) else None,
            warm=["a"] if sometimes(0.1) else [],
            across_processes=sometimes(0.4),
        )
        self.tight = sometimes(0.35)
        self.secrets, self.skip_unchanged = [NOTE] * sometimes(0.3), sometimes(0.4)
        self.consumes = sometimes(0.25)
        self._twist(twists)
        self.timer = twists.choice(["single", "named"])
        self.batches = twists.choice([None, None, None, None, "direct", "direct", "wrapped"])
        self.batch_size = twists.choice([2, 100])
        self.retry_after = twists.choice([0, 0, 0.3])

    def _twist(self, rng):
        """About half of the seeds get one or more of these, and what each needs to bite."""
        pick = rng.choice
        self.mixed, self.skewed, self.rewinds, self.single_use = (
            rng.random() < 0.16 for _ in TWISTS
        )
        self.jumps = 0
        if self.mixed:  # processes declare, consume and hide different states, of different types
            self.processes = max(self.processes, 2)
            self.paths = pick([PATHS, (LOG, NOTE), rng.sample(PATHS, 3)])
            self.consumes = pick([True, True, False])
            self.secrets = pick([[], [NOTE]])
        if self.skewed:  # each process has a clock of its own
            self.jumps = pick([0, 1, 3] if self.processes > 1 else [1, 3])
            self.retention = pick([self.retention, self.retention, sa.Retention(seconds=0.05)])
        if self.rewinds:  # storage goes back to a copy from before one of its first commits
            self.copied_before = rng.randint(1, 12)
            self.consumes |= pick([True, False, False])
        if self.single_use:  # loads cannot be repeated
            self.paths = self.paths if RATE in self.paths else (*self.paths, RATE)
            if pick([True, False]):
                self.secrets = [*self.secrets, RATE]
            else:
                self.refresh = attrs.evolve(self.refresh, repeatable=False)
        self.shared |= self.mixed or self.rewinds

    def __repr__(self):
        return " ".join(f"{name}={value}" for name, value in vars(self).items())

    def prunes(self, *paths):
        return bool(self.retention) or any(path in self.secrets for path in paths)

    def states(self, loader, paths, secrets, log=None, timer_kind="single"):
        numbers, common = tuple[int, ...], {"partitioned": True, "reducers": {Push: push}}
        timer = sa.Timer(lambda value: to_datetime(value[0]), lambda value: pushed(value, FIRED))
        options = {
            LOG: {"initial": log(()) if log else ()},
            NOTE: {"skip_unchanged": self.skip_unchanged},
            RATE: {"loader": loader, "freshness": self.freshness, "refresh": self.refresh},
            ALARM: {"timer": {"single": timer, "named": {"ring": timer}, "none": None}[timer_kind]},
        }
        return {
            path: sa.State(
                path,
                {NOTE: list[int], LOG: log or numbers}.get(path, numbers),
                sensitive=path in secrets,
                **common,
                **options[path],
            )
            for path in paths
        }
