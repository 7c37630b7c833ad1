"""The declarations that the fixture was written with. Receipts hash these names: keep them."""

import enum
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import attrs

import statesman_actors as sa

RETENTION = sa.Retention(revisions=50)
START = datetime(2020, 1, 1, tzinfo=UTC)
AGES = 500 * 365 * 86_400


@attrs.frozen
class Deposit:
    amount: int


@attrs.frozen
class Card:
    digits: str


@attrs.frozen
class Invoice:
    days: int


class Tier(enum.Enum):
    GOLD = "gold"


@attrs.frozen
class Profile:
    name: str
    tier: Tier
    payment: Card | Invoice
    credit: Decimal
    id: UUID
    born: date
    seen: datetime
    photo: bytes
    tags: frozenset[str]
    scores: dict[int, list[float]]
    note: str | None = None


PROFILE = Profile(
    "Zoë 'Z' \0\n☃",
    Tier.GOLD,
    Invoice(30),
    Decimal("10.50"),
    UUID(int=7),
    date(1990, 2, 3),
    START,
    b"\x00\xff",
    frozenset({"a", "b"}),
    {1: [0.1, 1e300]},
)


@attrs.frozen
class Alarm:
    due: datetime
    rings: int = 0


async def load(context):
    result = context.deps[context.partition]
    if isinstance(result, Exception):
        raise result
    return result


account = sa.State(
    "bank/account",
    int,
    partitioned=True,
    initial=0,
    reducers={Deposit: lambda balance, command: balance + command.amount},
)
profile = sa.State("profile", Profile)
limit = sa.State("limit", int | None, partitioned=True)
rate = sa.State("rate", float, partitioned=True, loader=load, freshness=sa.Freshness(60))
alarm = sa.State(
    "alarm",
    Alarm,
    partitioned=True,
    timer=sa.Timer(lambda alarm: alarm.due, lambda alarm: Alarm(alarm.due, alarm.rings + 1)),
)
secret = sa.State("secret", str, sensitive=True)
recent = sa.State("recent", int, retention=sa.Retention(revisions=2, seconds=AGES))
price = sa.State("price", int, version=2, migrations={1: lambda euros: euros * 100})
price_in_euros = sa.State("price", int)

STATES = account, profile, limit, rate, alarm, secret, recent, price


def transfer(root):
    source, target = root.handle(account, "first"), root.handle(account, "second")

    def move(tx):
        tx.dispatch(source, Deposit(-4))
        return tx.dispatch(target, Deposit(4)), tx.get(root.handle(limit, "a"))

    handles = source, target, root.handle(limit, "a")
    return root.transact(handles, move, idempotency_key="transfer")
