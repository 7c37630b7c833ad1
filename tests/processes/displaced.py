"""A single writer that repeats one kind of change at full speed, until it is displaced."""

import itertools
import sys
from datetime import datetime

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.storages import SharedStorage


async def load(_):
    return 1


COUNT = sa.State("count", int, partitioned=True, initial=0)
SHORT = sa.State("short", int, retention=sa.Retention(revisions=1))
LEASED = sa.State("leased", int, loader=load, refresh=sa.Refresh(across_processes=True))
ALARM = sa.State("alarm", datetime | None, timer=sa.Timer(lambda due: due, lambda _: None))
STATES = [COUNT, SHORT, LEASED, ALARM]


async def change(root, path, turn):
    a, b = root.handle(COUNT, "a"), root.handle(COUNT, "b")
    match path:
        case "set":
            await a.set(turn, idempotency_key=str(turn))
        case "transact":
            await root.transact([a, b], lambda tx: [tx.set(h, turn) for h in (a, b)])
        case "erase":
            await a.erase()
        case "revert":
            await root.revert(COUNT, to=0)
        case "invalidate":
            await root.invalidate(COUNT)
        case "prune":
            await root.handle(SHORT).set(turn)
            await root.prune()
        case "lease":
            await root.handle(LEASED).refresh()
        case "timer":
            await root.handle(ALARM).set(root.now())
            await settle(root)
        case "cursor":
            async with trio.open_nursery() as nursery:
                await nursery.start(root.consume, "mail", lambda _: None, COUNT)
                await a.set(turn)
                nursery.cancel_scope.cancel()
            await root.forget_consumer("mail")


PATHS = ["set", "transact", "erase", "revert", "invalidate", "prune", "lease", "timer", "cursor"]


async def main(location, path):
    provider = SharedStorage(location).provider(single_writer=True)
    async with sa.open_root("app", STATES, provider) as root:
        await root.handle(COUNT, "a").set(0)
        try:
            for turn in itertools.count():
                await change(root, path, turn)
                if turn == 2:
                    print("writing", flush=True)
        except* sa.WriterChangedError:
            print("displaced", flush=True)


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])
