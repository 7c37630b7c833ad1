"""States whose partitions come and go. A value lists the numbers of the writes that made it."""

import attrs

import statesman_actors as sa

from ..plan import to_datetime

BOX, RATE = "box", "rate"
NAME = "name-"  # how every partition's name starts, so that storage can be searched for it
FIRED = -1  # what a timer pushes


@attrs.frozen
class Box:
    numbers: tuple[int, ...] = ()
    alarm: int | None = None


@attrs.frozen
class Push:
    number: int
    alarm: int | None = None


def push(box, command):
    return Box((*box.numbers, command.number), command.alarm or box.alarm)


class Domain:
    """What a seed decides about the states."""

    def __init__(self, rng, plan):
        self.paths = rng.choice([[BOX], [BOX], [RATE], [BOX, RATE]])
        self.names = [NAME + name for name in rng.choice([["a", "b"], ["a", "ab", "b"]])]
        self.places = [(path, name) for path in self.paths for name in self.names]
        self.lifetime = rng.choice([None, None, 0.02, 0.1])
        self.repeatable = rng.random() < 0.5
        self.sensitive = not self.repeatable and rng.random() < 0.3
        self.only_loads = self.paths == [RATE] and self.lifetime is None
        self.spends = RATE in self.paths and not self.repeatable
        self.followed = [path for path in self.paths if path == BOX or not self.sensitive]
        self.consumes = bool(self.followed) and rng.random() < 0.4
        self.timer = rng.choice(["single", "named"])
        self.indexes = rng.choice([[], ["numbers"]])
        self._plan = plan

    def __repr__(self):
        return " ".join(f"{name}={value}" for name, value in vars(self).items() if name[0] != "_")

    def states(self, loader):
        plan = self._plan
        timer = sa.Timer(
            lambda box: box.alarm and to_datetime(box.alarm), lambda box: Box((*box.numbers, FIRED))
        )
        options = {
            BOX: {
                "initial": Box(),
                "indexes": self.indexes,
                "reducers": {Push: push},
                "timer": timer if self.timer == "single" else {"ring": timer},
            },
            RATE: {
                "loader": loader,
                "freshness": plan.freshness,
                "refresh": attrs.evolve(
                    plan.refresh, repeatable=self.repeatable, every=None, warm=()
                ),
                "sensitive": self.sensitive,
            },
        }
        return {
            path: sa.State(path, Box, partitioned=True, expire_after=self.lifetime, **options[path])
            for path in self.paths
        }
