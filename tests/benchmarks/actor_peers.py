"""Messages on Redis and workflows on DBOS, each as durable as we are."""

import asyncio
import contextlib
import socket
import sqlite3
import subprocess
import tempfile
import time
from functools import partial

import redis
import redis.asyncio
from dbos import DBOS

from tests.benchmarks import server
from tests.benchmarks.harness import effort, in_threads
from tests.postgres_cluster import free_port

WIDTH = 64  # pairs of actors, or partitions with effects

# Apply the message, remove it, and send the answer, as one step.
_HIT = """
redis.call('INCR', KEYS[1])
redis.call('XDEL', KEYS[2], ARGV[1])
redis.call('XADD', KEYS[3], '*', 'back_to', KEYS[2])
"""


@contextlib.contextmanager
def redis_server():
    """Debian's `redis-server` on loopback, syncing before each answer. Yields its port."""
    port = free_port()
    settings = "--bind", "127.0.0.1", "--port", str(port), "--save", ""
    durable = "--appendonly", "yes", "--appendfsync", "always"
    with tempfile.TemporaryDirectory() as folder:
        command = "redis-server", *settings, *durable, "--dir", folder
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None and not _listens(port):
                    time.sleep(0.05)
                yield port
            finally:
                process.terminate()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _serve(port):
    """Give each pair its first message."""
    with redis.Redis("127.0.0.1", port) as client:
        client.flushall()
        for n in range(WIDTH):
            client.xadd(f"a{n}", {"back_to": f"b{n}"})


def _arguments(read):
    """The script's keys and arguments for the message that XREAD returned."""
    ((stream, ((message, fields),)),) = read
    return [b"hits " + stream, stream, fields[b"back_to"]], [message]


def redis_hops_in_tasks(port):
    """One task for each pair, which spares Redis the work of waking a blocked reader."""

    async def pair(n, deadline):
        async with redis.asyncio.Redis(
            host="127.0.0.1", port=port, single_connection_client=True
        ) as client:
            hit, done = client.register_script(_HIT), 0
            while time.perf_counter() < deadline:
                await hit(*_arguments(await client.xread({f"a{n}": 0, f"b{n}": 0}, 1)))
                done += 1
            return done

    async def main():
        started = time.perf_counter()
        done = await asyncio.gather(*(pair(n, started + effort.seconds) for n in range(WIDTH)))
        return sum(done) / (time.perf_counter() - started)

    _serve(port)
    return asyncio.run(main())


def redis_hops_in_threads(port):
    def hop(client, hit, n):
        hit(*_arguments(client.xread({f"a{n}": 0, f"b{n}": 0}, 1)))

    _serve(port)
    with contextlib.ExitStack() as stack:
        new = partial(redis.Redis, "127.0.0.1", port, single_connection_client=True)
        clients = [stack.enter_context(new()) for _ in range(WIDTH)]
        return in_threads(
            [partial(hop, c, c.register_script(_HIT), n) for n, c in enumerate(clients)]
        )


@DBOS.step()
def _step(calls):
    return calls + 1


@DBOS.workflow()
def _workflow():
    return _step(0)


def dbos_workflows(kind, threads):
    with tempfile.TemporaryDirectory() as folder:
        url = server.url() if kind == "postgres" else f"sqlite:///{folder}/dbos.db"
        with contextlib.closing(sqlite3.connect(f"{folder}/dbos.db")) as connection:
            connection.execute("PRAGMA journal_mode = WAL")  # the file keeps this
        quiet = {"enable_otlp": False, "log_level": "ERROR"}
        DBOS(config={"name": "bench", "system_database_url": url, **quiet})
        DBOS.launch()
        try:
            return in_threads([_workflow] * threads)
        finally:
            DBOS.destroy()
