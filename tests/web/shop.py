"""A root with something of everything for the inspector to show, and some of it failing."""

import contextlib
from datetime import datetime, timedelta
from decimal import Decimal

import attrs
import trio

import statesman_actors as sa
from statesman_actors.testing import settle

SECRET = "hunter2-secret"
"""It is in a sensitive state's value and errors, so nobody may see it."""

PRIVATE = "private-words"
"""It is in values, metadata and errors, so it takes `VALUES` to see it."""

AWKWARD = "<img src=x onerror=alert(1)>\"'/../%2F?a=b&c#d+ \u202e\n"
LONG = "long" * 250
HUGE = 2**63 - 1


@attrs.frozen
class Order:
    site: str = "berlin"
    total: int = 0
    items: tuple[str, ...] = ()
    price: Decimal = Decimal(0)
    remind_at: datetime | None = None


@attrs.frozen
class Ship:
    note: str


@attrs.frozen
class Charge:
    note: str


class World:
    """What the application's code does, and has done."""

    def __init__(self):
        self.broken = True
        self.loaded, self.charged, self.handled = [], [], []

    def ship(self, order, command):
        if self.broken:
            raise ValueError(command.note)
        return attrs.evolve(order, items=(*order.items, "shipped"))

    async def charge(self, effect, ctx):
        if self.broken:
            raise ConnectionError(effect.note)
        self.charged.append(effect.note)

    async def load(self, ctx):
        self.loaded.append(ctx.partition)
        if ctx.partition.startswith("bad"):
            raise TimeoutError(f"{PRIVATE} {AWKWARD}")
        return 100 + len(self.loaded)

    async def log_in(self, ctx):
        raise PermissionError(SECRET)

    def mail(self, change):
        if self.broken and change.current.partition == "bob":
            raise OSError(f"{PRIVATE} {AWKWARD}")
        self.handled.append(change.current.partition)


class Shop(World):
    def __init__(self):
        super().__init__()
        remind = sa.Timer(lambda o: o.remind_at, lambda o: attrs.evolve(o, remind_at=None))
        self.order = sa.State(
            "shop/order",
            Order,
            partitioned=True,
            initial=Order(),
            reducers={Ship: self.ship},
            effects={Charge: sa.Effect(self.charge, attempts=1)},
            indexes=[("site", "total"), "price"],
            timer={"remind": remind},
        )
        self.price = sa.State(
            "shop/price",
            int,
            partitioned=True,
            loader=self.load,
            freshness=sa.Freshness(fresh_for=3600),
            refresh=sa.Refresh(on_signals=["prices"]),
        )
        self.token = sa.State(
            "shop/token",
            str,
            partitioned=True,
            sensitive=True,
            loader=self.log_in,
            reducers={Ship: self.ship},
        )
        self.motto = sa.State("motto", object)
        self.states = [self.order, self.price, self.token, self.motto]

    async def stock(self, root):
        ada, soon = root.handle(self.order, "ada"), root.now() + timedelta(hours=3)
        await ada.set(Order(total=3, items=("tea",)))
        second = Order("berlin", HUGE, ("tea", PRIVATE), Decimal("0.10"), soon)
        await ada.set(second, metadata={"by": PRIVATE, "value": AWKWARD})
        await root.handle(self.order, "bob").set(Order("paris", 7))
        for name in AWKWARD, LONG:
            await root.handle(self.order, name).set(Order("007", 1, (AWKWARD, LONG * 5)))
        await root.handle(self.motto).set({"2": 1e-7, "1": [HUGE, {}], "value": PRIVATE})
        await root.handle(self.token, "api").set(SECRET)
        await root.handle(self.price, "tea").get()

    async def break_things(self, root, nursery):
        await root.handle(self.token, "api").send(Ship(SECRET))
        await settle(root)
        for handle in root.handle(self.price, "bad"), root.handle(self.token, "api"):
            with contextlib.suppress(sa.StateUnavailableError):
                await handle.refresh()
        await root.handle(self.order, AWKWARD).send(Ship(f"{PRIVATE} {AWKWARD} {LONG}"))
        charging = lambda order: sa.Step(order, effects=[Charge(PRIVATE)])  # noqa: E731
        await root.handle(self.order, "cy").update(charging)
        await settle(root)
        await nursery.start(self._consume, root)
        while not any(consumer.error for consumer in (await root.health()).consumers):
            await trio.sleep(0.01)

    async def _consume(self, root, task_status):
        with contextlib.suppress(sa.StatesmanError):
            await root.consume("mailer", self.mail, self.order, task_status=task_status)

    @contextlib.asynccontextmanager
    async def open(self, provider, *, stocked=True, failing=True):
        async with (
            sa.open_root("shop", self.states, provider) as self.root,
            trio.open_nursery() as nursery,
        ):
            if stocked:
                await self.stock(self.root)
                await settle(self.root)
            if stocked and failing:
                await self.break_things(self.root, nursery)
            yield self.root
            nursery.cancel_scope.cancel()
