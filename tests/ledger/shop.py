"""A ledger with some of everything, for the tests of backup, verify and the command line."""

import io
import json
from datetime import UTC, datetime

import attrs
import trio

import statesman_actors as sa
from statesman_actors.testing import settle

SECRET = "hunter2-s3cret"
AWKWARD = "é😀 \x1b[31m\x9b2J\u202e[bold red]x[/]\n'\"\\"
DEADLINE = datetime(2100, 1, 1, tzinfo=UTC)


@attrs.frozen
class Cart:
    items: tuple[str, ...] = ()
    total: int = 0


async def load_price(load):
    if load.partition.startswith("bad"):
        raise OSError(f"no price for {load.partition}")
    return 1.5


async def load_token(load):
    raise PermissionError(f"{SECRET} was rejected")


cart = sa.State("shop/cart", Cart, partitioned=True, initial=Cart())
motto = sa.State("shop/motto", str | None, retention=sa.Retention(revisions=2))
price = sa.State("shop/price", float, partitioned=True, loader=load_price)
token = sa.State("shop/token", str, partitioned=True, loader=load_token, sensitive=True)
hold = sa.State(
    "shop/hold",
    datetime | None,
    partitioned=True,
    timer=sa.Timer(due=lambda until: until, fire=lambda until: None),
)
STATES = [cart, motto, price, token, hold]


def open_shop(provider, **options):
    return sa.open_root("shop", STATES, provider, **options)


async def stock(provider):
    """The consumer "mailer" has handled position 1 alone."""
    async with open_shop(provider) as root:
        ada, bob = root.handle(cart, "ada"), root.handle(cart, "bob")
        await ada.set(Cart(("tea",), 3), idempotency_key="first", metadata={"by": "ada"})
        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "mailer", lambda change: None, cart)
            await settle(root)
            nursery.cancel_scope.cancel()
        await ada.set(Cart(("tea", "jam"), 7))
        await root.transact([ada, bob], lambda tx: (tx.set(ada, Cart()), tx.set(bob, Cart((), 9))))
        await root.handle(cart, AWKWARD).set(Cart((AWKWARD, "\0")), metadata={AWKWARD: AWKWARD})
        await root.handle(cart, "gone").set(Cart(("x",)))
        await root.handle(cart, "gone").erase()
        for partition in ("tea", "jam", "bad", f"bad{AWKWARD}"):
            await root.handle(price, partition).refresh()
        await root.handle(price, "jam").invalidate()
        await root.handle(token, "api").set(SECRET)
        await root.handle(token, "api").refresh()
        await root.handle(hold, "seat").set(DEADLINE)
        for text in ("one", "two", "three", None):
            await root.handle(motto).set(text)
        await root.prune()


async def exported(provider):
    file = io.BytesIO()
    await sa.export(provider, file)
    return file.getvalue()


def contents(export):
    """The records and cells of an export."""
    return [json.loads(line) | {"check": None} for line in export.splitlines()[1:-1]]
