"""Mixed work that could go on for ever: what it keeps is bounded, what it touches is not."""

import contextlib
import itertools
import random
from datetime import datetime, timedelta

import attrs
import trio

import statesman_actors as sa
from statesman_actors.testing import settle

RETENTION = sa.Retention(revisions=3)
PARTITIONS = [f"partition-{number}" for number in range(24)]
SITES = "oslo", "rome", "lima"
LIFETIME = 0.05
MAX_ACTIVE = 32
CALLERS = 16
CALLS = 20  # by each caller in a round


@attrs.frozen
class Add:
    amount: int


def add(balance, command):
    if command.amount % 17 == 0:
        raise ArithmeticError("refused")
    return balance + command.amount


async def load(context):
    await trio.sleep(0.001)
    if context.deps.random() < 0.2:
        raise LookupError("the source is down")
    return context.deps.random()


balance = sa.State("balance", int, partitioned=True, initial=0, reducers={Add: add})
page = sa.State("page", list[str], partitioned=True, initial=[])
alarm = sa.State(
    "alarm", datetime | None, partitioned=True, timer=sa.Timer(lambda due: due, lambda _: None)
)
rate = sa.State(
    "rate",
    float,
    partitioned=True,
    loader=load,
    freshness=sa.Freshness(0.02, 0.02),
    refresh=sa.Refresh(backoff=0.01, across_processes=True),
)


@attrs.frozen
class Pay:
    amount: int


def order(count, command, context):
    """One in 17 of its messages is poison."""
    message = sa.Send(balance, context.partition, command, after=command.amount % 2 * 0.01)
    return sa.Step(count + 1, reply=count, send=[message], effects=[Pay(command.amount)])


async def pay(effect, context):
    if effect.amount % 5 == 0:
        raise LookupError("the payment is refused")
    return Pay(effect.amount)


orders = sa.State(
    "orders",
    int,
    partitioned=True,
    initial=0,
    reducers={Add: order, Pay: lambda count, _: count - 1},
    effects={Pay: sa.Effect(pay, attempts=1)},
)


@attrs.frozen
class Visit:
    site: str = ""
    paid: int = 0


def _visits(path, **options):
    """Each partition is used once. It has index entries, and gets a message and runs an effect."""
    reducers = {
        Add: lambda visit, command: sa.Step(visit, effects=[Pay(command.amount)]),
        Pay: lambda visit, command: Visit(visit.site, command.amount),
    }
    effects = {Pay: sa.Effect(pay, attempts=1)}
    common = {"partitioned": True, "initial": Visit(), "indexes": [("site", "paid")]}
    return sa.State(path, Visit, reducers=reducers, effects=effects, **common, **options)


expiring, deleted = _visits("expiring", expire_after=LIFETIME), _visits("deleted")


async def worth_of(context):
    """Its partitions are used once too."""
    visit = await context.get(expiring, context.partition)
    return visit.paid + await context.get(balance, PARTITIONS[0])


worth = sa.Derived("worth", int, worth_of, partitioned=True)
STATES = balance, page, alarm, rate, orders, expiring, deleted, worth


class Work:
    def __init__(self, storage, seed):
        self.storage, self.rng = storage, random.Random(seed)
        self.calls = 0
        self._serials = map(str, itertools.count())

    def open(self):
        provider = self.storage.provider(retention=RETENTION)
        return sa.open_root(
            "soak", STATES, provider, deps=self.rng, max_active=MAX_ACTIVE, idempotency_window=0.05
        )

    async def round(self, root):
        """Callers use the long-lived root, and a second one that lives for this round only."""
        async with self.open() as visitor, trio.open_nursery() as callers:
            for number in range(CALLERS):
                callers.start_soon(self._caller, root if number % 4 else visitor)
        await self._discard(root)

    async def finish(self, root, waiting):
        """After this, nothing that comes and goes should be left.

        `waiting()` says whether any messages or effects are still to be done.
        """
        await trio.sleep(LIFETIME)  # for the delayed messages
        with trio.move_on_after(30):  # the lease of a cancelled effect may have to run out
            while waiting():
                await settle(root)
                await trio.sleep(0.02)
        await self._discard(root)
        await trio.sleep(LIFETIME)
        for _ in range(2):  # the consumer has to pass the deletions in between
            await settle(root)
            await root.prune()

    async def _discard(self, root):
        await root.delete(deleted, partition_prefix="")
        for stuck in await root.stuck(limit=1000):
            await root.discard(stuck.id)

    async def _caller(self, root):
        kinds = [
            *(self._dispatch, self._write_page, self._read_unknown, self._read_rate) * 3,
            *(self._transact, self._set_alarm, self._subscribe, self._look_back, self._invalidate),
            *(self._order, self._visit, self._visit, self._search),
        ]
        for kind in self.rng.choices(kinds, k=CALLS):
            with (
                trio.move_on_after(0.001) if self.rng.random() < 0.1 else trio.fail_after(60),
                contextlib.suppress(ArithmeticError, sa.StateUnavailableError),
            ):
                await kind(root)
            self.calls += 1

    def _handle(self, root, state):
        return root.handle(state, self.rng.choice(PARTITIONS))

    async def _dispatch(self, root):
        command = Add(self.rng.randrange(100))
        await self._handle(root, balance).dispatch(command, idempotency_key=next(self._serials))

    async def _order(self, root):
        handle = self._handle(root, orders)
        call = self.rng.choice([handle.ask, handle.send])
        await call(Add(self.rng.randrange(100)), idempotency_key=next(self._serials))

    async def _visit(self, root):
        name, state = next(self._serials), self.rng.choice([expiring, deleted])
        handle = root.handle(state, name)
        await handle.set(Visit(self.rng.choice(SITES)))
        await handle.send(Add(self.rng.randrange(100)))
        await root.handle(worth, name).get()
        if self.rng.random() < 0.2:
            await handle.delete()

    async def _search(self, root):
        state, where = self.rng.choice([expiring, deleted]), {"site": self.rng.choice(SITES)}
        await root.find(state, where, limit=10)
        await root.count(state, where)

    async def _write_page(self, root):
        await self._handle(root, page).set([next(self._serials), "x" * 3000])

    async def _read_unknown(self, root):
        await root.get_many(balance, itertools.islice(self._serials, 5))

    async def _read_rate(self, root):
        await self._handle(root, rate).get(self.rng.choice(list(sa.Read)))

    async def _transact(self, root):
        one, other = self._handle(root, balance), self._handle(root, balance)
        await root.transact(
            [one, other], lambda tx: (tx.dispatch(one, Add(1)), tx.dispatch(other, Add(-1)))
        )

    async def _set_alarm(self, root):
        await self._handle(root, alarm).set(root.now() + timedelta(milliseconds=10))

    async def _subscribe(self, root):
        handle = self._handle(root, balance)
        async with handle.watch() as changes, root.watch(balance) as everything:
            await handle.update(lambda value: value + 1)
            await anext(changes)
            await anext(everything)

    async def _look_back(self, root):
        handle = self._handle(root, page)
        await handle.history()
        await root.capture(handle, self._handle(root, balance))

    async def _invalidate(self, root):
        await root.invalidate(rate, "partition-1")
