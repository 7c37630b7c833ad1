"""The states that the sequential model covers.

Every value is a short sequence of numbers. A write pushes a number that names it, so a stored
value says which write made it and what that write was built on.
"""

import attrs

import statesman_actors as sa

from ..clocks import to_datetime

LOG, NOTE, RATE, ALARM = PATHS = "log", "note", "price", "alarm"
SIDE = "side", "a"  # the one place of a root that shares a provider object with a main one
FIRED = -1  # what a timer pushes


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


def states(plan, loader, paths, secrets, log=None, timer_kind="single"):
    numbers, common = tuple[int, ...], {"partitioned": True, "reducers": {Push: push}}
    timer = sa.Timer(lambda value: to_datetime(value[0]), lambda value: pushed(value, FIRED))
    options = {
        LOG: {"initial": log(()) if log else ()},
        NOTE: {"skip_unchanged": plan.skip_unchanged},
        RATE: {"loader": loader, "freshness": plan.freshness, "refresh": plan.refresh},
        ALARM: {"timer": {"single": timer, "named": {"ring": timer}, "none": None}[timer_kind]},
    }
    return {
        path: sa.State(
            path,
            {NOTE: list[int], LOG: log or numbers}.get(path, numbers),
            sensitive=path in secrets,
            retention=plan.own_retention.get(path, sa.Retention()),
            **common,
            **options[path],
        )
        for path in paths
    }
