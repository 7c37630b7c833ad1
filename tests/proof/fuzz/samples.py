"""Sound exports to start from: one of format 1, and one of format 2 with every kind of row."""

import functools
import io
from datetime import UTC, datetime
from pathlib import Path

import attrs
import trio
from trio.testing import MockClock

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.ledger import shop as ledger_shop
from tests.storages import MemoryStorage
from tests.web.shop import Shop


@attrs.frozen
class Add:
    n: int


@attrs.frozen
class Post:
    pass


def _add(total, command):
    return sa.Step(total + command.n, effects=[Post()])


count = sa.State(
    "count",
    int,
    partitioned=True,
    initial=0,
    reducers={Add: _add},
    effects={Post: None},
    retention=sa.Retention(revisions=2),
    expire_after=86_400,
)


async def _hang(_):
    await trio.sleep_forever()


unloaded = sa.State("unloaded", int, loader=_hang, reducers={Add: lambda n, add: n + add.n})
once = sa.State("once", int, partitioned=True, loader=_hang, refresh=sa.Refresh(repeatable=False))
_ring = sa.Timer(lambda at: at, lambda at: at)
alarm = sa.State("alarm", datetime, timer=_ring)
alarms = sa.State("alarms", datetime, timer={"first": _ring, "second": _ring})
followed = sa.State("followed", int, partitioned=True)
site = sa.State("site", Add, partitioned=True, indexes=["n"])


@functools.cache
def exports():
    storage, clock = MemoryStorage(), MockClock(rate=1)
    trio.run(_ahead, storage, clock, clock=clock)
    format_1 = Path(ledger_shop.__file__).with_name("format_1") / "export.jsonl"
    return format_1.read_bytes(), trio.run(_on_time, storage)


async def _ahead(storage, clock):
    """It leaves the log's time ahead of the next writer's clock."""
    async with Shop().open(storage.twin()):
        pass
    async with sa.open_root("more", [count, site], storage.twin()) as root:
        await root.handle(site, "a").set(Add(1))
        await root.handle(count, "expired").set(1)
        await settle(root)
        clock.jump(86_401)
        await root.handle(count, "later").set(1)
        await root.prune()


async def _on_time(storage):
    unindexed = sa.State("site", Add, partitioned=True)
    async with sa.open_root(
        "more", [count, followed, unindexed, unloaded, alarm, alarms, once], storage.twin()
    ) as root:
        one = root.handle(count, "one")
        for number in range(4):
            await one.dispatch(Add(number), idempotency_key=str(number))
        await one.send(Add(1), after=10**7)
        for state, year in (alarm, 2999), (alarms, 2000):
            await root.handle(state).set(datetime(year, 1, 1, tzinfo=UTC))
        await settle(root)
        both = [root.handle(followed, name) for name in "ac"]
        await root.transact(both, lambda tx: [tx.set(handle, 1) for handle in both])
        first = await both[1].set(2)
        await both[1].clear()
        await root.revert(followed, to=first.position)
        await root.handle(followed, "b").set(1)
        await root.handle(followed, "b").erase()
        await root.invalidate(count, "o")
        await root.handle(once, "never written").delete()
        for _ in range(64):  # until the epoch has no room for that deletion
            await root.invalidate(once)
        await root.prune()
        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "slow", _hang, followed)
            await root.handle(followed, "a").delete()
            await root.handle(unloaded).send(Add(1))
            await sa.export(storage.twin(), file := io.BytesIO())
            nursery.cancel_scope.cancel()
    return file.getvalue()
