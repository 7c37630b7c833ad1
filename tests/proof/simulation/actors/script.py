"""What the actors do. A command is only a number, and the script says what that number entails.

Each commit stores the number that it applied, so the journal shows what was applied, and when.
"""

import itertools

import attrs

import statesman_actors as sa

from ..clocks import from_datetime, to_datetime

PATHS = "east", "west"
TIMEOUT = 0.3  # of an effect


@attrs.frozen
class Box:
    count: int = 0
    number: int = 0
    alarm: tuple[int, int] | None = None  # when, and the number that the timer then applies


@attrs.frozen
class Do(sa.Ask[int]):
    number: int


@attrs.frozen
class Novel(sa.Ask[int]):
    """A command that only the newer code knows."""

    number: int


@attrs.frozen
class Persistent:
    """An effect that is tried until it succeeds."""

    number: int


@attrs.frozen
class Compensated:
    """An effect whose `on_failure` gives its result after two attempts."""

    number: int


@attrs.frozen
class Parking:
    """An effect that is parked after two attempts."""

    number: int


class Poisoned(Exception):
    pass


@attrs.define(eq=False)
class Job:
    """A command, or an effect. `origin` says how it reaches its place."""

    number: int
    origin: str
    place: tuple
    parent: "Job | None" = attrs.field(repr=lambda job: str(job and job.number))
    cls: type = attrs.field(default=Do, repr=lambda cls: cls.__name__)
    delay: float = 0
    poison: bool = False
    cured: bool = False
    children: list = attrs.field(factory=list, repr=False)

    @property
    def payload(self):
        return self.cls(self.number)

    def listed(self, origin):
        return [child for child in self.children if child.origin == origin]


class Script:
    def __init__(self, rng, plan):
        self.rng, self.jobs, self._numbers = rng, {}, itertools.count(1)
        self.places = list(itertools.product(PATHS[: rng.randint(1, 2)], plan.partitions))
        self.effects = rng.choice([0, 0.3, 0.6])
        self.delays, self.poisons = rng.choice([0, 0.3]), rng.choice([0, 0.15])
        self.novelties = 0.2 if plan.mixed else 0

    def new(self, origin, place=None, parent=None, depth=0):
        """A job with all that follows from it."""
        rng = self.rng
        job = Job(next(self._numbers), origin, place or rng.choice(self.places), parent)
        self.jobs[job.number] = job
        if origin == "effect":
            job.cls = rng.choice([Persistent, Persistent, Compensated, Parking])
            if rng.random() < 0.8:
                job.children.append(self.new("result", job.place, job, depth))
            return job
        if origin in ("message", "send"):
            job.cls = Novel if rng.random() < self.novelties else Do
            job.delay = rng.choice([0.004, 0.05, 0.7]) if rng.random() < self.delays else 0
        if origin in ("message", "send", "result"):
            job.poison = rng.random() < self.poisons
        if depth < 2:
            origins = ["message"] * rng.choice([0, 0, 1, 1, 3])
            origins += ["effect"] * rng.choice([1, 1, 2]) * (rng.random() < self.effects)
            origins += ["timer"] * (rng.random() < 0.15)
            for each in origins:
                place = None if each == "message" else job.place
                job.children.append(self.new(each, place, job, depth + 1))
        return job

    def states(self, handler, *, old):
        """The `old` code can send `Novel` to no one, and leaves some effects to others."""
        states = {}

        def apply(box, command, context):
            job = self.jobs[command.number]
            if job.poison and not job.cured:
                raise Poisoned(job.number)
            alarm = box.alarm
            for timer in job.listed("timer"):
                alarm = from_datetime(context.now) + 10_000, timer.number
            send = [
                sa.Send(states[m.place[0]], m.place[1], command_of(m), after=m.delay)
                for m in job.listed("message")
            ]
            effects = [effect.payload for effect in job.listed("effect")]
            value = Box(box.count + 1, job.number, alarm)
            return sa.Step(value, reply=value.count, send=send, effects=effects)

        def command_of(job):
            return Do(job.number) if old else job.payload

        def fire(box, context):
            return apply(attrs.evolve(box, alarm=None), Do(box.alarm[1]), context)

        def give_up(effect, fault):
            return self.result_of(effect)

        effects = {
            Persistent: sa.Effect(handler, timeout=TIMEOUT, max_concurrent=2),
            Compensated: sa.Effect(handler, timeout=TIMEOUT, attempts=2, on_failure=give_up),
            Parking: None if old else sa.Effect(handler, timeout=TIMEOUT, attempts=2),
        }
        for path in PATHS:
            states[path] = sa.State(
                path,
                Box,
                partitioned=True,
                initial=Box(),
                indexes=[] if old else ["count"],
                reducers={Do: apply} if old else {Do: apply, Novel: apply},
                effects=effects if self.effects else {},
                timer=sa.Timer(lambda box: box.alarm and to_datetime(box.alarm[0]), fire),
            )
        return states, command_of

    def result_of(self, effect):
        return next((result.payload for result in self.jobs[effect.number].children), None)
