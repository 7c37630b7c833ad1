"""States in which all features meet. A value lists the numbers of the writes that made it.

Both states may expire, have indexes, a timer, messages and effects, and a field that only the
later release knows. One has a loader. Both are inputs of a derived state.
"""

import attrs

import statesman_actors as sa
from tests.derived.domain import or_else

from ..clocks import to_datetime

BOX, QUOTE, VIEW = "box", "quote", "view"
NAME = "name-"  # how every partition's name starts, so that storage can be searched for it
TAGS = "xyz"
FIRED = -1  # what a timer pushes
SEQUEL = 100_000  # added to a write's number, for the message or the effect's result that it causes


@attrs.frozen
class Box:
    numbers: tuple[int, ...] = ()
    alarm: int | None = None
    level: int = 0
    tags: tuple[str, ...] = ()


@attrs.frozen
class MarkedBox(Box):
    """The later release has added a field, in which its `set` may repeat the number."""

    mark: int = 0


MarkedBox.__qualname__ = "Box"  # as in a real deploy, since a secret's receipt hashes the name


@attrs.frozen
class Push:
    """`sequel` is the place that it sends a message to, or with `effect` its own."""

    number: int
    alarm: int | None = None
    sequel: tuple[str, str] | None = None
    effect: bool = False


@attrs.frozen
class Echo:
    number: int


def pushed(box, number, alarm=None):
    """The indexed fields follow from the last number."""
    tags = tuple(tag for bit, tag in enumerate(TAGS) if number >> bit & 1)
    numbers = (*box.numbers, number)
    return attrs.evolve(box, numbers=numbers, alarm=alarm, level=number % 7 - 3, tags=tags)


@attrs.frozen
class Release:
    """What one process's code has."""

    cls: type
    timer: str
    indexed: bool
    handles_effects: bool = True


class Domain:
    """What a seed decides about the states."""

    def __init__(self, rng, plan):
        self.paths = rng.choice([[BOX], [QUOTE], [QUOTE], [BOX, QUOTE]])
        names = rng.choice([["a", "b"], ["a", "ab", "b"], ["a", "ab", "b"], list("abcde")])
        self.names = [NAME + name for name in names]
        self.places = [(path, name) for path in self.paths for name in self.names]
        self.lifetime = rng.choice([None, None, None, 0.03, 0.1, 0.1, 0.4])
        self.repeatable = rng.random() < 0.5
        self.sensitive = not self.repeatable and rng.random() < 0.3
        self.only_loads = self.paths == [QUOTE] and self.lifetime is None
        self.spends = QUOTE in self.paths and not self.repeatable
        self.followed = [path for path in self.paths if path == BOX or not self.sensitive]
        self.consumes = bool(self.followed) and rng.random() < 0.4
        self.timer = rng.choice(["single", "named"])
        self.indexed = rng.random() < 0.75
        self.sequels = rng.choice([0, 0.5])
        self._plan = plan

    def __repr__(self):
        return " ".join(f"{name}={value}" for name, value in vars(self).items() if name[0] != "_")

    def states(self, release, loader, handler):
        def push(box, command):
            box = pushed(box, command.number, command.alarm or box.alarm)
            if command.effect:
                return sa.Step(box, effects=[Echo(command.number)])
            if command.sequel:
                path, name = command.sequel
                return sa.Step(
                    box, send=[sa.Send(states[path], name, Push(command.number + SEQUEL))]
                )
            return box

        async def view(context):
            """The numbers of each of its inputs, in a row."""
            places = self.inputs(context.partition)
            boxes = [await or_else(Box(), context.get(states[p], name)) for p, name in places]
            return tuple(box.numbers for box in boxes)

        timer = sa.Timer(
            lambda box: box.alarm and to_datetime(box.alarm), lambda box: pushed(box, FIRED)
        )
        indexes = ["numbers", "level", ("tags", "level"), *["mark"] * (release.cls is MarkedBox)]
        common = {
            "partitioned": True,
            "expire_after": self.lifetime,
            "indexes": indexes * release.indexed,
            "reducers": {Push: push},
            "effects": {Echo: handler if release.handles_effects else None} if self.sequels else {},
            "timer": {"single": timer, "named": {"ring": timer}, "none": None}[release.timer],
        }
        options = {BOX: {"initial": release.cls()}, QUOTE: self._loading(loader)}
        states = {
            path: sa.State(path, release.cls, **common, **options[path]) for path in self.paths
        }
        return states | {
            VIEW: sa.Derived(VIEW, tuple[tuple[int, ...], ...], view, partitioned=True)
        }

    def inputs(self, name):
        """Of the derived partition with that name."""
        return [(self.paths[0], name), (self.paths[-1], self.names[self.names.index(name) - 1])]

    def _loading(self, loader):
        changes = {
            "repeatable": self.repeatable,
            "every": None,
            "warm": (),
            "on_signals": ["gossip"],
        }
        return {
            "loader": loader,
            "freshness": self._plan.freshness,
            "refresh": attrs.evolve(self._plan.refresh, **changes),
            "sensitive": self.sensitive,
        }
