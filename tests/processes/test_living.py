"""Living state with two real processes on one storage."""

import contextlib
import json
import sys

import trio
from msgspec.structs import replace

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living import child as roles
from tests.living.domain import Add, Alarm, account, after, alarm, background, opened, take
from tests.processes.forked import forked


class Child:
    def __init__(self, process):
        self.process = process

    async def hear(self):
        line = await trio.to_thread.run_sync(self.process.stdout.readline, abandon_on_cancel=True)
        return json.loads(line)

    def say(self, message="go"):
        print(json.dumps(message), file=self.process.stdin, flush=True)


@contextlib.asynccontextmanager
async def started(role, shared):
    """A child whose root is open. It plays its role once it is told to."""
    with forked(roles.__name__, role.__name__, shared.location) as process:
        child = Child(process)
        assert await child.hear() == "open"
        yield child


async def test_transfers_keep_their_sum_in_every_capture_and_as_of_read(shared):
    async with (
        opened(shared.provider(), account) as root,
        started(roles.transfers, shared) as child,
    ):
        handles, sums = [root.handle(account, name) for name in roles.NAMES], set()
        start = await root.transact(handles, lambda tx: [tx.set(h, 2000) for h in handles])

        async def audit():
            while True:
                sums.add(sum(s.value for s in await root.capture(*handles)))

        async with background() as nursery:
            nursery.start_soon(audit)
            child.say()
            await roles.transfers(root)
            await child.hear()
        end = (await root.capture(*handles)).position
        for position in range(start.position, end + 1):
            sums.add(sum(s.value for s in await root.capture(*handles, as_of=position)))
        assert (sums, end) == ({8000}, start.position + 2 * 200)


async def test_a_transaction_finishes_beside_a_process_that_writes_without_pause(shared):
    role = roles.beside_a_hot_partition
    async with opened(shared.provider(), account) as root, started(role, shared) as child:
        hot, added = root.handle(account, "a"), []
        await hot.set(20)

        async def write():
            while True:
                added.append(await hot.dispatch(Add(1)))

        async with background() as nursery:
            for _ in range(10):
                nursery.start_soon(write)
            child.say()
            await child.hear()
        found = await root.get_many(account, ["a", "b"])
        assert (found["a"].value, found["b"].value) == (len(added), 20)


async def test_payments_that_both_processes_make_apply_once(shared):
    async with opened(shared.provider(), account) as root, started(roles.payments, shared) as child:
        await root.handle(account, "a").set(30)
        child.say()
        for mine, theirs in zip(await roles.payments(root), await child.hear(), strict=True):
            assert mine == [*theirs[:2], not theirs[2]]
        assert [s.value for s in (await root.get_many(account, [*"abc"])).values()] == [0, 30, 30]


async def test_each_timer_fires_in_one_process_only(shared):
    names = [f"p{n}" for n in range(1500)]
    async with opened(shared.provider(), alarm) as root, started(roles.timers, shared) as child:
        value = Alarm(after(root, 1))
        await root.dispatch_many(alarm, [(name, value) for name in names])
        await root.handle(alarm, names[0]).wait_for(lambda snapshot: snapshot.value.rang)
        child.say()
        assert await roles.timers(root) + await child.hear() == len(names)
        found = await root.get_many(alarm, names)
        assert {(s.value.rang, s.revision) for s in found.values()} == {(1, 2)}


async def test_subscribers_get_the_commits_of_both_processes_in_order(shared):
    async with opened(shared.provider(), account) as root, started(roles.count, shared) as child:
        a = root.handle(account, "a")
        async with root.feed() as feed, root.watch() as many, a.watch() as one:
            await anext(one)
            child.say()
            assert [s.value for s in await take(one, 30)] == [*range(1, 31)]
            await roles.count(root)
            assert [s.value for s in await take(many, 60)] == [*range(1, 61)]
            assert [c.current.value for c in await take(feed, 60)] == [*range(1, 61)]


async def test_a_consumer_killed_in_mid_batch_is_resumed_with_nothing_missed(shared):
    seen, done = [], trio.Event()

    def handler(change):
        seen.append(change.current.value)
        if change.current.value == 1500:
            done.set()

    async with opened(shared.provider(), account) as root, background() as nursery:
        await root.dispatch_many(account, [("a", Add(1))] * 1500)
        async with started(roles.stuck_consumer, shared) as child:
            child.say()
            assert await child.hear() == "stuck"
            await nursery.start(root.consume, "mail", handler, account)
            await settle(root)
            assert seen == []
        await done.wait()
    assert 1000 < seen[0] <= 1300
    assert seen == [*range(seen[0], 1501)]


async def seed(shared, state, count):
    """Copy one partition's record to many. That is much quicker than an actor for each."""

    def copy(tx):
        (first,) = tx.log(0, 1, 1)
        root, path, _ = first.address
        tx.append(
            [
                replace(first, address=(root, path, f"p{n:06}"), position=n + 1)
                for n in range(1, count)
            ]
        )
        tx.set_tip(tx.tip()._replace(position=count))

    provider = shared.provider()
    async with opened(provider, state) as root:
        await root.handle(state, "p000000").set(1)
        await provider.write(copy)


async def test_invalidating_100_000_partitions_takes_bounded_memory_and_beats_a_first_load(shared):
    count, blocks = 100_000, []
    unloaded = sa.State("asked", int, partitioned=True)
    await seed(shared, unloaded, count)

    async def measure():
        while True:
            blocks.append(sys.getallocatedblocks())
            await trio.sleep(0.01)

    async with (
        opened(shared.provider(), unloaded) as root,
        started(roles.first_load, shared) as child,
    ):
        child.say()
        assert await child.hear() == "loading"
        async with background() as nursery:
            nursery.start_soon(measure)
            await root.invalidate(unloaded)
        assert max(blocks) - blocks[0] < count / 2
        assert (root.statistics().activations, (await root.capture()).position) == (0, 2 * count)
        assert (await root.handle(unloaded, "p099999").get()).status is sa.Status.INVALIDATED
        child.say(1)
        assert await child.hear() == "loading"
        child.say(2)
        assert await child.hear() == [2]
