"""The other process of tests/processes/test_living.py: `python -m tests.living.child ROLE PLACE`.

It prints a line when its root is open, waits for a line, plays its role and prints the outcome.
"""

import json
import random
import sys

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.domain import Add, account, alarm, opened, transfer
from tests.storages import SharedStorage

NAMES = "abcd"


def say(message):
    print(json.dumps(message), flush=True)


async def hear():
    return json.loads(await trio.to_thread.run_sync(sys.stdin.readline))


async def ask(context):
    say("loading")
    return await hear()


asked = sa.State("asked", int, partitioned=True, loader=ask)


async def transfers(root):
    async def move(chance):
        for _ in range(25):
            a, b = (root.handle(account, name) for name in chance.sample(NAMES, 2))
            await root.transact([a, b], transfer(a, b, chance.randint(1, 9)))

    async with trio.open_nursery() as nursery:
        for seed in range(4):
            nursery.start_soon(move, random.Random(seed))


async def payments(root):
    """For each payment: its result, its position, and whether it was a replay."""
    a, b, c = (root.handle(account, name) for name in "abc")
    outcomes = []
    for n in range(30):
        paid = await root.transact([a, b], transfer(a, b, 1), idempotency_key=f"pay {n}")
        added = await c.dispatch(Add(1), idempotency_key=f"add {n}")
        outcomes.append([paid.result, paid.position, paid.replayed])
        outcomes.append([added.value, added.position, added.replayed])
    return outcomes


async def beside_a_hot_partition(root):
    a, b = root.handle(account, "a"), root.handle(account, "b")
    for _ in range(20):
        await root.transact([a, b], transfer(a, b, 1))


async def timers(root):
    await settle(root)
    return root.statistics().timers_fired


async def count(root):
    for _ in range(30):
        await root.handle(account, "a").dispatch(Add(1))


async def stuck_consumer(root):
    async def handler(change):
        if change.current.value == 1300:
            say("stuck")
            await trio.sleep_forever()

    await root.consume("mail", handler, account)


async def first_load(root):
    handle = root.handle(asked, "new")
    await handle.get(sa.Read.FRESH)
    return [snapshot.value for snapshot in await handle.history()]


async def main(role, location):
    async with opened(SharedStorage(location).provider(), account, alarm, asked) as root:
        say("open")
        await hear()
        say(await globals()[role](root))


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])
