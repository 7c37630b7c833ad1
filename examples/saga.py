"""An order saga: order, stock and payment actors, a flaky bank, and a timeout with compensation.

    python examples/saga.py

Kill it at any moment and run it again: it goes on from saga.db, and nobody is charged twice.
Delete saga.db and saga-bank.db to start afresh.
"""

import contextlib
import logging
import sqlite3
from datetime import datetime, timedelta
from typing import Literal

import attrs
import trio

import statesman_actors as sa

PRICE = 40


# The bank is the outside world, so it has a file of its own.


@attrs.frozen
class Bank:
    """Stands in for an API that drops repeats by key, and loses its first answer to each key."""

    books: sqlite3.Connection

    def open_books(self) -> None:
        self.books.execute("CREATE TABLE IF NOT EXISTS entry (key PRIMARY KEY, reference, amount)")

    async def charge(self, reference: str, card: str, amount: int, *, key: str) -> bool:
        if card == "empty":
            return False
        await self._enter(key, reference, amount, seconds=2 if card == "slow" else 0.05)
        return True

    async def refund(self, reference: str, *, key: str) -> None:
        await self._enter(key, reference, -sum(self.entries(reference)), seconds=0.05)

    def entries(self, reference: str) -> list[int]:
        query = "SELECT amount FROM entry WHERE reference = ? ORDER BY rowid"
        return [amount for (amount,) in self.books.execute(query, [reference])]

    async def _enter(self, key: str, reference: str, amount: int, *, seconds: float) -> None:
        insert = "INSERT OR IGNORE INTO entry VALUES (?, ?, ?)"
        if self.books.execute(insert, [key, reference, amount]).rowcount:
            print(f"bank: {amount:+} for {reference}", flush=True)
            await trio.sleep(seconds)
            raise ConnectionError("the answer was lost")


# An order, with one partition for each.


@attrs.frozen
class Place(sa.Ask[int]):
    """The reply is the price. The bank gets `patience` seconds to answer."""

    item: str
    card: str
    patience: float = 600


@attrs.frozen
class Reserved:
    pass


@attrs.frozen
class Paid:
    pass


@attrs.frozen
class Refused:
    reason: Literal["sold out", "declined"]


@attrs.frozen
class Order:
    status: Literal["new", "reserving", "paying", "paid", "sold out", "declined", "timed out"]
    wanted: Place = Place("", "")
    deadline: datetime | None = None  # only while it is paying


def place(order: Order, command: Place, ctx: sa.Context) -> sa.Step[Order]:
    if order.status != "new":
        return sa.Step(order, reply=PRICE)
    reserve = sa.Send(stock, command.item, Reserve(ctx.partition))
    return sa.Step(Order("reserving", command), reply=PRICE, send=[reserve])


def reserved(order: Order, _: Reserved, ctx: sa.Context) -> sa.Step[Order]:
    deadline = ctx.now + timedelta(seconds=order.wanted.patience)
    pay = sa.Send(payments, ctx.partition, Charge(order.wanted.card, PRICE))
    return sa.Step(Order("paying", order.wanted, deadline), send=[pay])


def paid(order: Order, _: Paid, ctx: sa.Context) -> sa.Step[Order]:
    if order.deadline is None:  # it has timed out, and the refund is on its way
        return sa.Step(order)
    if order.deadline < ctx.now:  # a timer may fire late
        return time_out(order, ctx)
    ship = sa.Send(stock, order.wanted.item, Ship(ctx.partition))
    return sa.Step(Order("paid", order.wanted), send=[ship])


def refused(order: Order, command: Refused, ctx: sa.Context) -> sa.Step[Order]:
    if order.status == "timed out":
        return sa.Step(order)
    release = sa.Send(stock, order.wanted.item, Release(ctx.partition))
    return sa.Step(Order(command.reason, order.wanted), send=[release])


def time_out(order: Order, ctx: sa.Context) -> sa.Step[Order]:
    """The compensation. Nobody knows yet whether the bank has taken the money."""
    release = sa.Send(stock, order.wanted.item, Release(ctx.partition))
    refund = sa.Send(payments, ctx.partition, Refund())
    return sa.Step(Order("timed out", order.wanted), send=[release, refund])


# The stock, with one partition for each item.


@attrs.frozen
class Reserve:
    order: str


@attrs.frozen
class Release:
    order: str


@attrs.frozen
class Ship:
    order: str


@attrs.frozen
class Shelf:
    free: int = 0
    held_for: frozenset[str] = frozenset()


def reserve(shelf: Shelf, command: Reserve) -> sa.Step[Shelf]:
    if shelf.free == 0:
        return sa.Step(shelf, send=[sa.Send(orders, command.order, Refused("sold out"))])
    held = Shelf(shelf.free - 1, shelf.held_for | {command.order})
    return sa.Step(held, send=[sa.Send(orders, command.order, Reserved())])


def release(shelf: Shelf, command: Release) -> Shelf:
    if command.order not in shelf.held_for:
        return shelf
    return Shelf(shelf.free + 1, shelf.held_for - {command.order})


def ship(shelf: Shelf, command: Ship) -> Shelf:
    return Shelf(shelf.free, shelf.held_for - {command.order})


# A payment, under its order's name. `Charge` and `Refund` are both commands and effects. One
# partition's effects run in order, so a refund never overtakes its charge.


@attrs.frozen
class Charge:
    card: str
    amount: int


@attrs.frozen
class Refund:
    pass


@attrs.frozen
class Charged:
    accepted: bool


@attrs.frozen
class Refunded:
    pass


Payment = Literal["none", "charging", "charged", "declined", "refunding", "refunded"]


def start_charge(payment: Payment, command: Charge) -> sa.Step[Payment]:
    return sa.Step("charging", effects=[command])


def start_refund(payment: Payment, command: Refund) -> sa.Step[Payment]:
    return sa.Step("refunding", effects=[command])


def charged(payment: Payment, result: Charged, ctx: sa.Context) -> sa.Step[Payment]:
    if payment == "refunding":
        return sa.Step(payment)
    if result.accepted:
        return sa.Step("charged", send=[sa.Send(orders, ctx.partition, Paid())])
    return sa.Step("declined", send=[sa.Send(orders, ctx.partition, Refused("declined"))])


def refunded(payment: Payment, _: Refunded) -> Payment:
    return "refunded"


async def charge(effect: Charge, ctx: sa.EffectContext[Bank]) -> Charged:
    """It may run again, always with the same `ctx.id`: that makes it the bank's key."""
    return Charged(await ctx.deps.charge(ctx.partition, effect.card, effect.amount, key=ctx.id))


async def refund(effect: Refund, ctx: sa.EffectContext[Bank]) -> Refunded:
    await ctx.deps.refund(ctx.partition, key=ctx.id)
    return Refunded()


orders = sa.State(
    "order",
    Order,
    partitioned=True,
    initial=Order("new"),
    reducers={Place: place, Reserved: reserved, Paid: paid, Refused: refused},
    timer=sa.Timer(due=lambda order: order.deadline, fire=time_out),
)
stock = sa.State(
    "stock",
    Shelf,
    partitioned=True,
    initial=Shelf(),
    reducers={Reserve: reserve, Release: release, Ship: ship},
)
payments = sa.State(
    "payment",
    Payment,
    partitioned=True,
    initial="none",
    reducers={Charge: start_charge, Refund: start_refund, Charged: charged, Refunded: refunded},
    effects={Charge: charge, Refund: refund},
)

WANTED = {
    "ada": Place("tea", "good"),
    "bob": Place("tea", "empty"),
    "cyd": Place("tea", "slow", patience=1),
    "dee": Place("jam", "good"),
}


async def shop(root: sa.Root, bank: Bank) -> None:
    tea = root.handle(stock, "tea")
    if (await tea.get()).revision == 0:
        await tea.set(Shelf(3), expected_revision=0)
    for name, wanted in WANTED.items():
        price = await root.handle(orders, name).ask(wanted)
        print(f"{name} orders {wanted.item} for {price}", flush=True)

    # The actors do the rest. This task only waits to report how each order ended.
    lines = []
    for name in WANTED:
        order = await root.handle(orders, name).wait_for(
            lambda seen: seen.value.status not in ("reserving", "paying")
        )
        if order.value.status == "timed out":
            await root.handle(payments, name).wait_for(lambda seen: seen.value == "refunded")
        lines.append(f"{name}: {order.value.status}; the bank's entries: {bank.entries(name)}")
    shelf = await tea.wait_for(lambda seen: not seen.value.held_for)
    print(*lines, f"tea left: {shelf.value.free} of 3", sep="\n")


async def main() -> None:
    with contextlib.closing(sqlite3.connect("saga-bank.db", isolation_level=None)) as books:
        bank, storage = Bank(books), sa.SQLiteProvider("saga.db")
        bank.open_books()
        async with sa.open_root("shop", [orders, stock, payments], storage, deps=bank) as root:
            await shop(root, bank)


if __name__ == "__main__":
    logging.getLogger("statesman_actors").setLevel(logging.ERROR)  # the lost answers are staged
    trio.run(main)
