"""The same work on other libraries, each set up at its best and as durable as we are."""

import asyncio
import itertools
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

import aiocache
import async_lru
import cashews
import diskcache
import psycopg
import pykka
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from tests.benchmarks import server
from tests.benchmarks.bank import Account, increment, name
from tests.benchmarks.harness import effort, in_threads

THREADS = (1, 4, 8)


def threaded(label, function, *arguments):
    return {
        f"{label}, {count} thread{'s' * (count > 1)}": partial(function, *arguments, count)
        for count in THREADS
    }


def _share_out(operation, keys, threads):
    """Each thread cycles through keys of its own, so that the peer meets no conflict.

    One key is therefore one for each thread, which flatters the peer.
    """
    shares = [itertools.cycle(keys[thread::threads]) for thread in range(threads)]
    return in_threads([lambda share=share: operation(next(share)) for share in shares])


def durable_cache(folder):
    return diskcache.Cache(folder, sqlite_synchronous=2, eviction_policy="none")


def filled_cache(folder, count):
    cache = durable_cache(folder)
    with cache.transact():
        for index in range(count):
            cache[name(index)] = Account()
    return cache


def _update(cache, key):
    with cache.transact():
        cache[key] = increment(cache.get(key, Account()))


def diskcache_updates(partitions, threads):
    with tempfile.TemporaryDirectory() as folder, durable_cache(folder) as cache:
        names = [name(i) for i in range(max(partitions, threads))]
        return _share_out(partial(_update, cache), names, threads)


def diskcache_updates_with_slow_syncs(seconds, threads):
    """The wait comes while it holds the write lock, as a sync does."""

    def update(key):
        with cache.transact():
            cache[key] = increment(cache.get(key, Account()))
            time.sleep(seconds)

    with tempfile.TemporaryDirectory() as folder, durable_cache(folder) as cache:
        return _share_out(update, [name(i) for i in range(threads)], threads)


def diskcache_random_gets(cache, names, threads):
    return in_threads([lambda: cache[next(names)]] * threads)


def diskcache_random_updates(cache, names, threads):
    return in_threads([lambda: _update(cache, next(names))] * threads)


def diskcache_fills(threads):
    with tempfile.TemporaryDirectory() as folder, durable_cache(folder) as cache:
        numbers = itertools.count()

        def miss_and_fill():
            if cache.get(key := name(next(numbers))) is None:
                cache[key] = Account()

        return in_threads([miss_and_fill] * threads)


class Ledger(Aggregate):
    def __init__(self):
        self.balance = 0

    @event("Deposited")
    def deposit(self, amount):
        self.balance += amount


class Bank(Application):
    log_section_size = 1000


def _bank(environment):
    cached = {
        "AGGREGATE_CACHE_MAXSIZE": "0",
        "AGGREGATE_CACHE_FASTFORWARD": "n",
        "DEEPCOPY_FROM_AGGREGATE_CACHE": "n",
    }
    return Bank(env=cached | environment)


def _on_sqlite(folder):
    """Its SQLite module sets WAL and leaves `synchronous` at the default, FULL."""
    path = str(Path(folder, "events.db"))
    return {
        "PERSISTENCE_MODULE": "eventsourcing.sqlite",
        "SQLITE_DBNAME": path,
        "SQLITE_LOCK_TIMEOUT": "60",
    }


def _on_postgres():
    parts = psycopg.conninfo.conninfo_to_dict(server.url())
    schema = f"events_{uuid.uuid4().hex}"
    with psycopg.connect(server.url()) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    wanted = {key: str(parts.get(key, "unused")) for key in ("dbname", "host", "port", "user")}
    wanted |= {"password": parts.get("password", "unused"), "schema": schema, "pool_size": "8"}
    settings = {f"POSTGRES_{key.upper()}": value for key, value in wanted.items()}
    return {"PERSISTENCE_MODULE": "eventsourcing.postgres", **settings}


def eventsourcing_updates(kind, partitions, threads):
    with tempfile.TemporaryDirectory() as folder:
        where = {"memory": dict, "sqlite": partial(_on_sqlite, folder), "postgres": _on_postgres}
        with _bank(where[kind]()) as bank:
            ledgers = [Ledger() for _ in range(max(partitions, threads))]
            bank.save(*ledgers)

            def update(key):
                ledger = bank.repository.get(key)
                ledger.deposit(1)
                bank.save(ledger)

            return _share_out(update, [ledger.id for ledger in ledgers], threads)


def eventsourcing_catch_up(count):
    with tempfile.TemporaryDirectory() as folder, _bank(_on_sqlite(folder)) as bank:
        ledgers = [Ledger() for _ in range(100)]
        for index in range(count - len(ledgers)):
            ledgers[index % len(ledgers)].deposit(1)
        bank.save(*ledgers)
        start, position = time.perf_counter(), 0
        while page := bank.notification_log.select(position + 1, bank.log_section_size):
            for notification in page:
                bank.mapper.to_domain_event(notification)
            position = page[-1].id
        return position / (time.perf_counter() - start)


class _Teller(pykka.ThreadingActor):
    value = Account()

    def on_receive(self, message):
        self.value = message(self.value)
        return self.value


def pykka_updates(partitions, threads):
    try:
        tellers = [_Teller.start() for _ in range(partitions)]
        return _share_out(lambda teller: teller.ask(increment), tellers, threads)
    finally:
        pykka.ActorRegistry.stop_all()


def _hits(cache, tasks):
    clock, done = time.perf_counter, 0

    async def repeat(key, deadline):
        nonlocal done
        while clock() < deadline:
            await cache.get(key)
            done += 1

    async def run():
        for task in range(tasks):
            await cache.set(name(task), Account(), 3600)
        start = clock()
        await asyncio.gather(*(repeat(name(i), start + effort.seconds) for i in range(tasks)))
        return done / (clock() - start)

    return asyncio.run(run())


def aiocache_hits(tasks):
    return _hits(aiocache.SimpleMemoryCache(), tasks)


def cashews_hits(tasks):
    cache = cashews.Cache()
    cache.setup("mem://")
    return _hits(cache, tasks)


def async_lru_hits(count):
    @async_lru.alru_cache(maxsize=1024)
    async def lookup(key):
        return Account()

    async def run():
        await lookup("ada")
        start = time.perf_counter()
        for _ in range(count):
            await lookup("ada")
        return count / (time.perf_counter() - start)

    return asyncio.run(run())


def one_select_per_read(threads):
    with server.schema() as location:
        connections = [psycopg.connect(location, autocommit=True) for _ in range(threads)]
        connections[0].execute("CREATE TABLE kv (key text PRIMARY KEY, value text)")
        connections[0].execute("INSERT INTO kv VALUES ('ada', '{}')")
        query = "SELECT value FROM kv WHERE key = %s"
        rate = in_threads([lambda c=c: c.execute(query, ["ada"]).fetchone() for c in connections])
        for connection in connections:
            connection.close()
        return rate
