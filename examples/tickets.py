"""A box office: seat holds that expire, payments that are safe to retry, one mail per order.

    python examples/tickets.py

A timer ends each hold, a transaction with an idempotency key takes each payment, and an effect that
is committed with the order sends its confirmation.
"""

import logging
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import attrs
import trio

import statesman_actors as sa

PRICE = 40


@attrs.frozen
class Free:
    pass


@attrs.frozen
class Held:
    buyer: str
    until: datetime


@attrs.frozen
class Sold:
    buyer: str


Seat = Free | Held | Sold


@attrs.frozen
class Order:
    buyer: str
    seat: str


@attrs.frozen
class Confirm:
    text: str


class RefusedError(Exception):
    pass


@attrs.define
class MailService:
    """Stands in for an API that drops repeats by key, and that loses its first answer."""

    sent: dict[str, str] = attrs.Factory(dict)
    requests: int = 0
    answered: trio.Event = attrs.Factory(trio.Event)

    async def send(self, text: str, *, key: str) -> None:
        await trio.lowlevel.checkpoint()
        self.requests += 1
        self.sent.setdefault(key, text)
        if self.requests == 1:
            raise ConnectionError("the answer was lost")
        self.answered.set()


def hold(seat: Seat, wanted: Held) -> Seat:
    if not isinstance(seat, Free):
        raise RefusedError("the seat is taken")
    return wanted


def hold_ends(seat: Seat) -> datetime | None:
    return seat.until if isinstance(seat, Held) else None


def release(seat: Seat) -> Seat:
    return Free()


def not_overdrawn(balance: int) -> None:
    if balance < 0:
        raise RefusedError("the wallet is short")


def record(earlier: Order | None, order: Order) -> sa.Step[Order]:
    if earlier is not None:
        raise RefusedError("the order's id is taken")
    return sa.Step(order, effects=[Confirm(f"{order.buyer}, seat {order.seat} is yours")])


async def confirm(effect: Confirm, ctx: sa.EffectContext[MailService]) -> None:
    """An effect may run again, always with the same id: that makes it the mail's key."""
    await ctx.deps.send(effect.text, key=ctx.id)


seats = sa.State(
    "seat",
    Seat,
    partitioned=True,
    initial=Free(),
    reducers={Held: hold},
    timer=sa.Timer(due=hold_ends, fire=release),
)
wallets = sa.State("wallet", int, partitioned=True, initial=100, validate=not_overdrawn)
orders = sa.State(
    "order",
    Order | None,
    partitioned=True,
    initial=None,
    reducers={Order: record},
    effects={Confirm: confirm},
)


async def reserve(root: sa.Root, wanted: Order, *, seconds: float) -> None:
    until = root.now() + timedelta(seconds=seconds)
    await root.handle(seats, wanted.seat).dispatch(Held(wanted.buyer, until))


async def pay(root: sa.Root, order_id: str, wanted: Order) -> sa.Capture[int]:
    """Charge the wallet, sell the seat and record the order. The result is the new balance."""
    seat, wallet = root.handle(seats, wanted.seat), root.handle(wallets, wanted.buyer)
    order = root.handle(orders, order_id)

    def purchase(tx: sa.Transaction) -> int:
        held = tx.get(seat)
        # A timer may fire late, so the deadline is checked here too.
        if not isinstance(held, Held) or held.buyer != wanted.buyer or held.until < tx.now:
            raise RefusedError("the buyer does not hold the seat")
        tx.set(wallet, tx.get(wallet) - PRICE)
        tx.set(seat, Sold(wanted.buyer))
        tx.dispatch(order, wanted)
        return tx.get(wallet)

    return await root.transact([seat, wallet, order], purchase, idempotency_key=order_id)


async def let_a_hold_expire(root: sa.Root) -> None:
    await reserve(root, Order("ada", "A1"), seconds=0.5)
    print("ada holds A1 for half a second")
    await root.handle(seats, "A1").wait_for(lambda seat: seat.value == Free())
    print("the hold has expired")
    try:
        await pay(root, "order-1", Order("ada", "A1"))
    except RefusedError as refusal:
        print(f"ada cannot pay: {refusal}")


async def pay_three_times(root: sa.Root) -> None:
    await reserve(root, Order("bob", "A1"), seconds=600)
    print("bob holds A1")
    try:
        await reserve(root, Order("ada", "A1"), seconds=600)
    except RefusedError as refusal:
        print(f"ada cannot hold it: {refusal}")
    for _ in range(3):
        payment = await pay(root, "order-2", Order("bob", "A1"))
        print(f"bob pays {PRICE}: balance {payment.result}, replayed {payment.replayed}")


async def main(folder: Path) -> None:
    mail, storage = MailService(), sa.SQLiteProvider(folder / "tickets.db")
    async with sa.open_root("tickets", [seats, wallets, orders], storage, deps=mail) as root:
        await let_a_hold_expire(root)
        await pay_three_times(root)
        await mail.answered.wait()
    print(f"{mail.requests} requests to the mail service sent: {list(mail.sent.values())}")


if __name__ == "__main__":
    logging.getLogger("statesman_actors").setLevel(logging.ERROR)  # the lost answer is staged
    with tempfile.TemporaryDirectory() as folder:
        trio.run(main, Path(folder))
