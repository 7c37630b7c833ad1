"""An application to repair, and the command as an operator runs it."""

import json
import subprocess
import sys
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import attrs
import trio

import statesman_actors as sa
from statesman_actors._cli import main
from tests.model.kinds import Color

PROGRAM = Path(sys.executable).with_name("statesman-actors")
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


async def in_a_process(storage, command, *arguments, stdin=b""):
    line = [PROGRAM, command, storage.location, *arguments]
    done = await trio.run_process(line, stdin=stdin, capture_stdout=True, stderr=subprocess.STDOUT)
    return done.stdout.decode()


async def in_a_thread(storage, command, *arguments, status=0):
    """It shares no more with a root than a process does, and starts sooner."""
    assert await trio.to_thread.run_sync(main, [command, storage.location, *arguments]) == status


async def until(condition):
    with trio.fail_after(PATIENCE):
        while not (found := await condition()):
            await trio.sleep(0.02)
    return found
