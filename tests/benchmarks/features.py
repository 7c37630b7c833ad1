"""What each feature costs on SQLite, small and large."""

import itertools
import random
import time
from datetime import UTC, datetime
from functools import partial

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.benchmarks import peers
from tests.benchmarks.bank import (
    Deposit,
    account,
    catch_up,
    empty_root,
    increment,
    name,
    on_filled,
    updates,
)
from tests.benchmarks.harness import Race, effort, in_tasks, medians, race, table, timed, trial
from tests.benchmarks.headline import checkpoints


async def transfers(accounts):
    async with empty_root("sqlite") as root:
        handles, rng = [root.handle(account, name(i)) for i in range(accounts)], random.Random(1)
        pairs = itertools.cycle([rng.sample(handles, 2) for _ in range(10_000)])

        def move(source, target, tx):
            tx.dispatch(source, Deposit(-1))
            tx.dispatch(target, Deposit(1))

        def transfer():
            pair = next(pairs)
            return root.transact(pair, partial(move, *pair))

        rate = await in_tasks([transfer] * 256)
        assert sum(s.value.balance for s in await root.capture(*handles)) == 0
        return rate


async def keyed_writes():
    async with empty_root("sqlite") as root:
        serial, command = itertools.count(), Deposit(1)

        def pay(handle):
            return handle.dispatch(command, idempotency_key=f"payment-{next(serial)}")

        return await in_tasks([partial(pay, root.handle(account, name(i))) for i in range(256)])


async def catch_up_by_pages(root, records):
    start, balances = time.perf_counter(), 0
    async with root.feed(account) as changes:
        async for page in changes.pages():
            for change in page:
                balances += change.current.value.balance
            if changes.position == records:
                break
    assert balances >= records
    return records / (time.perf_counter() - start)


async def as_of_reads(root, records):
    handle, rng = root.handle(account, name(0)), random.Random(1)
    return await in_tasks([lambda: handle.as_of(position=rng.randint(1, records))])


async def _fan_out(subscribe, publish):
    """Publish, wait until 1,000 subscribers have it, and so on. Returns rounds a second."""
    left, everyone = 1000, trio.Event()

    async def listen():
        nonlocal left
        async with subscribe() as messages:
            async for _ in messages:
                left -= 1
                if not left:
                    everyone.set()

    async def round_():
        nonlocal left, everyone
        left, everyone = 1000, trio.Event()
        await publish()
        await everyone.wait()

    async with trio.open_nursery() as nursery:
        for _ in range(1000):
            nursery.start_soon(listen)
        await everyone.wait()
        rate = await in_tasks([round_])
        nursery.cancel_scope.cancel()
    return rate


async def watchers():
    async with empty_root("sqlite") as root:
        handle = root.handle(account, "ada")
        return await _fan_out(handle.watch, partial(handle.update, increment))


async def bare_channels():
    senders = []

    def subscribe():
        sender, receiver = trio.open_memory_channel(1)
        sender.send_nowait(None)
        senders.append(sender)
        return receiver

    async def publish():
        for sender in senders:
            sender.send_nowait(None)

    return await _fan_out(subscribe, publish)


async def timers(count):
    past = datetime(2020, 1, 1, tzinfo=UTC)
    timer = sa.Timer(lambda armed: past if armed else None, lambda armed: False)
    alarm = sa.State(
        "alarm", bool, partitioned=True, initial=False, timer=timer, reducers={bool: max}
    )
    async with empty_root("sqlite", [alarm]) as root:
        start = time.perf_counter()
        await root.dispatch_many(alarm, [(name(i), True) for i in range(count)])
        await settle(root)
        assert root.statistics().timers_fired == count
        return count / (time.perf_counter() - start)


async def consume(root, records):
    seen = []
    async with trio.open_nursery() as nursery:
        start = time.perf_counter()
        await nursery.start(root.consume, "audit", lambda c: seen.append(c.current.revision))
        await settle(root)
        nursery.cancel_scope.cancel()
    assert len(seen) == records
    return records / (time.perf_counter() - start)


def once(call):
    async def measure(root, records):
        return records / await timed(call(root, [name(i) for i in range(records)]))

    return measure


async def loads(count, **refresh):
    async def number(load):
        return 1

    loader = sa.fan_in(type(account.initial), balance=number)
    state = sa.State(
        "loaded", account.type, partitioned=True, loader=loader, refresh=sa.Refresh(**refresh)
    )
    async with empty_root("sqlite", [state]) as root:
        return count / await timed(root.get_many(state, map(name, range(count))))


def features():
    plain = {"plain updates": trial(updates, "sqlite", 256, 256)}
    many = effort.sized(100_000)
    pruned = trial(updates, "sqlite", 256, 256, retention=sa.Retention(revisions=10))
    log = {"eventsourcing": partial(peers.eventsourcing_catch_up, many)}
    short = {"100 revisions": trial(on_filled, 100, 1, as_of_reads)}
    race(
        "Features, on SQLite",
        [
            Race("Updates with `revisions=10`", pruned, plain, 0.8),
            Race("Transfers among 256 accounts", trial(transfers, 256), plain, 0.33),
            Race("Transfers between 2 accounts", trial(transfers, 2), plain, 0.33),
            Race("Writes with idempotency keys", trial(keyed_writes), plain, 0.5),
            Race("Feed catch-up, values decoded", trial(on_filled, many, 100, catch_up), log, 2),
            Race(
                "Feed catch-up by `pages()`, values decoded",
                trial(on_filled, many, 100, catch_up_by_pages),
                log,
                1.2,
            ),
            Race("For scale: a bare Trio checkpoint, one task", trial(checkpoints, 1), log),
            Race(
                "A commit to 1,000 watchers",
                trial(watchers),
                {"bare channels": trial(bare_channels)},
                0.5,
            ),
            Race(
                f"As-of among {many:,} revisions",
                trial(on_filled, many, 1, as_of_reads),
                short,
                0.5,
            ),
        ],
    )
    _in_bulk([100, effort.sized(20_000)])


def _in_bulk(sizes):
    def filled(measure):
        return lambda count: trial(on_filled, count, count, measure)

    jobs = {
        "`get_many`": filled(once(lambda root, names: root.get_many(account, names))),
        "`get_many` with fan-in loads": partial(trial, loads),
        "The same, `across_processes`": partial(trial, loads, across_processes=True),
        "`dispatch_many`": filled(
            once(lambda r, names: r.dispatch_many(account, [(n, Deposit(1)) for n in names]))
        ),
        "`partitions`": filled(
            once(lambda root, names: root.partitions(account, limit=len(names)))
        ),
        "`invalidate`": filled(once(lambda root, _: root.invalidate(account))),
        "`revert`": filled(once(lambda root, _: root.revert(account, to=0))),
        "`consume`": filled(consume),
        "Timers, set and fired": partial(trial, timers),
    }
    trials = {title: [make(count) for count in sizes] for title, make in jobs.items()}
    rate = medians([each for row in trials.values() for each in row])
    rows = [[title, *(rate[each] for each in row)] for title, row in trials.items()]
    table("Partitions a second, on SQLite", ["Call", *(f"{n:,} partitions" for n in sizes)], rows)
