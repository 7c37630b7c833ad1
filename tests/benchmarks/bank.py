"""The value that most benchmarks update, and the storage that they run on."""

import contextlib
import itertools
import random
import tempfile
import time
from functools import partial
from pathlib import Path

import attrs

import statesman_actors as sa
from statesman_actors.providers import Record, Tip
from tests.benchmarks import server
from tests.benchmarks.harness import in_tasks
from tests.storages import MemoryStorage, SharedStorage


@attrs.frozen
class Account:
    owner: str = "ada"
    balance: int = 0


@attrs.frozen
class Deposit:
    amount: int


def increment(value):
    return Account(value.owner, value.balance + 1)


def deposit(value, command):
    return Account(value.owner, value.balance + command.amount)


account = sa.State(
    "bank/account", Account, partitioned=True, initial=Account(), reducers={Deposit: deposit}
)


def name(index):
    return f"account-{index:07}"


@contextlib.contextmanager
def empty_storage(kind):
    if kind == "postgres":
        with server.schema() as location:
            yield SharedStorage(location)
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield MemoryStorage() if kind == "memory" else SharedStorage(Path(folder, "bench.db"))


@contextlib.asynccontextmanager
async def empty_root(kind, states=(account,), **options):
    with empty_storage(kind) as storage:
        async with sa.open_root("bank", states, storage.provider(**options)) as root:
            yield root


async def update_rate(root, tasks, partitions):
    """Also checks that every update counted is in storage."""
    handles = [root.handle(account, name(task % partitions)) for task in range(tasks)]
    rate = await in_tasks([partial(handle.update, increment) for handle in handles])
    for snapshot in await root.capture(*handles):
        assert snapshot.value.balance == snapshot.revision
    return rate


async def updates(kind, tasks, partitions, **options):
    async with empty_root(kind, **options) as root:
        return await update_rate(root, tasks, partitions)


async def fill(storage, records, partitions):
    """Lay down a large ledger of accounts quickly, through the provider protocol."""
    provider, now = storage.provider(), time.time_ns() // 1000
    async with sa.open_root("bank", [account], provider):
        pass
    offsets = [0] * partitions

    def append(positions, tx):
        page = []
        for position in positions:
            earlier, index = divmod(position - 1, partitions)
            value = f'{{"owner":"ada","balance":{earlier + 1}}}'
            address, sizes = ("bank", account.path, name(index)), (offsets[index], len(value))
            page.append(Record(address, earlier + 1, 0, now, *sizes, value, position=position))
            offsets[index] += len(value)
        tx.append(page)
        tx.set_tip(Tip(positions[-1], now))

    await provider.open()
    for start in range(1, records + 1, 50_000):
        await provider.write(partial(append, range(start, min(start + 50_000, records + 1))))
    await provider.close()


async def on_storage(storage, work, *arguments, states=(account,)):
    async with sa.open_root("bank", states, storage.provider()) as root:
        return await work(root, *arguments)


async def on_filled(records, partitions, measure):
    with empty_storage("sqlite") as storage:
        await fill(storage, records, partitions)
        return await on_storage(storage, measure, records)


async def catch_up(root, records):
    start = time.perf_counter()
    async with root.feed(account) as changes:
        async for change in changes:
            if change.current.value and change.current.position == records:
                break
    return records / (time.perf_counter() - start)


def keys(count, *, skewed):
    """An endless, seeded stream of names: uniform, or Zipfian with YCSB's exponent."""
    rng = random.Random(count)
    weights = [*itertools.accumulate(1 / n**0.99 for n in range(1, count + 1))] if skewed else None
    ranks = rng.choices(range(count), cum_weights=weights, k=200_000)
    return itertools.cycle([name(rank * 7919 % count) for rank in ranks])
