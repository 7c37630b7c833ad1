"""States and helpers that the tests of living state share. Child processes import this too."""

import contextlib
from collections import Counter
from datetime import datetime, timedelta

import attrs
import trio

import statesman_actors as sa


@attrs.frozen
class Add:
    amount: int


class Overdraft(Exception):
    pass


def add(balance, command):
    if balance + command.amount < 0:
        raise Overdraft(balance)
    return balance + command.amount


account = sa.State("account", int, partitioned=True, initial=0, reducers={Add: add})
note = sa.State("note", str, partitioned=True)


def transfer(source, target, amount):
    def move(tx):
        tx.dispatch(source, Add(-amount))
        return tx.dispatch(target, Add(amount))

    return move


@attrs.frozen
class Alarm:
    at: datetime | None = None
    rang: int = 0


def ring(value):
    """It leaves the deadline in place, so a second firing would show."""
    return Alarm(value.at, value.rang + 1)


def alarms(fire=ring, **options):
    timer = sa.Timer(lambda value: value.at, fire)
    reducers = {Alarm: lambda _, new: new}
    return sa.State(
        "alarm", Alarm, partitioned=True, initial=Alarm(), reducers=reducers, timer=timer, **options
    )


alarm = alarms()


def after(root, seconds):
    return root.now() + timedelta(seconds=seconds)


class Source:
    """A loader whose answer is `value` as of the start of each load."""

    def __init__(self, value=1):
        self.value, self.error = value, None
        self.calls = Counter()
        self.entered, self._gate = trio.Event(), None

    def block(self):
        self.entered, self._gate = trio.Event(), trio.Event()

    def unblock(self):
        self._gate.set()

    async def load(self, context):
        value = self.value
        self.calls[context.partition] += 1
        self.entered.set()
        if self._gate is not None:
            await self._gate.wait()
        if self.error is not None:
            raise self.error
        return value

    def state(self, path="loaded", type=int, partitioned=True, **options):
        return sa.State(path, type, partitioned=partitioned, loader=self.load, **options)


def opened(provider, *states, **options):
    return sa.open_root("app", states, provider, **options)


@contextlib.asynccontextmanager
async def background():
    """A nursery whose tasks end with the block."""
    async with trio.open_nursery() as nursery:
        yield nursery
        nursery.cancel_scope.cancel()


async def take(changes, count):
    return [await anext(changes) for _ in range(count)]


async def fill(root, count, prefix="p"):
    await root.dispatch_many(account, [(f"{prefix}{n:06}", Add(1)) for n in range(count)])
