"""An application to repair."""

import json
from datetime import datetime
from decimal import Decimal

import attrs
import trio

import statesman_actors as sa
from tests.model.kinds import Color

PATIENCE = 60  # seconds


@attrs.frozen
class Order:
    cents: int
    color: Color = Color.RED
    zip: str = "12345"
    rate: Decimal = Decimal("1.10")
    due: datetime | None = None


order = sa.State(
    "order",
    Order,
    partitioned=True,
    indexes=["cents", "zip", "rate"],
    timer=sa.Timer(due=lambda o: o.due, fire=lambda o: attrs.evolve(o, cents=0, due=None)),
)
secret = sa.State("secret", str, partitioned=True, sensitive=True)


def as_json(cents=1, **changes):
    fields = {"cents": cents, "color": "red", "zip": "12345", "rate": "1.10", "due": None}
    return json.dumps({k: v for k, v in (fields | changes).items() if v is not ...})


async def until(condition):
    with trio.fail_after(PATIENCE):
        while not (found := await condition()):
            await trio.sleep(0.02)
    return found
