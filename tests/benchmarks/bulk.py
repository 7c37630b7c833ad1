"""Calls on many cold partitions, against the same work in single calls."""

import time
from datetime import timedelta
from functools import partial

import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.benchmarks.bank import Deposit, account, empty_root, empty_storage, name, on_filled
from tests.benchmarks.cold import loaded
from tests.benchmarks.features import once
from tests.benchmarks.harness import Race, effort, race, timed, trial

_DEPOSIT = Deposit(1)


async def _singly(state, call, root, names):
    async def work(left):
        for partition in left:
            await call(root.handle(state, partition))

    left = iter(names)
    async with trio.open_nursery() as nursery:
        for _ in range(256):
            nursery.start_soon(work, left)


async def _loads(call, count):
    async with empty_root("sqlite", [loaded]) as root:
        return count / await timed(call(root, [name(index) for index in range(count)]))


async def _timers(count):
    """One root stores deadlines that pass only once it has closed, and the next fires them."""
    due = None
    timer = sa.Timer(lambda armed: due if armed else None, lambda armed: False)
    alarm = sa.State(
        "alarm", bool, partitioned=True, initial=False, timer=timer, reducers={bool: max}
    )
    with empty_storage("sqlite") as storage:
        async with sa.open_root("bank", [alarm], storage.provider()) as root:
            due = root.now() + timedelta(seconds=1 + count / 7000)
            await root.dispatch_many(alarm, [(name(index), True) for index in range(count)])
        await trio.sleep(max(0, due.timestamp() - time.time()))
        start = time.perf_counter()
        async with sa.open_root("bank", [alarm], storage.provider()) as root:
            await settle(root)
            return root.statistics().timers_fired / (time.perf_counter() - start)


def bulk():
    count = effort.sized(20_000)

    def filled(call):
        return trial(on_filled, count, count, once(call))

    gets = {"`get()`": filled(partial(_singly, account, sa.Handle.get))}
    writes = {"`dispatch`": filled(partial(_singly, account, lambda h: h.dispatch(_DEPOSIT)))}
    loads = {"`get()`": trial(_loads, partial(_singly, loaded, sa.Handle.get), count)}
    get_many = filled(lambda root, names: root.get_many(account, names))
    dispatch_many = filled(
        lambda root, names: root.dispatch_many(account, [(n, _DEPOSIT) for n in names])
    )
    load_many = trial(_loads, lambda root, names: root.get_many(loaded, names), count)
    race(
        f"{count:,} cold partitions on SQLite, against 256 tasks that make single calls",
        [
            Race("`get_many`", get_many, gets, 1),
            Race("`get_many` that loads", load_many, loads, 1),
            Race("`dispatch_many`", dispatch_many, writes, 1),
            Race("Timers fired", trial(_timers, count), writes, 1),
        ],
    )
