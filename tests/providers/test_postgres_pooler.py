"""Behind PgBouncer in transaction mode, with fewer sessions than clients."""

import os
import shutil
import subprocess
import time

import psycopg
import pytest
import trio

import statesman_actors as sa
from tests.postgres_cluster import (
    Cluster,
    free_port,
    sql,
    unprivileged,
    with_parameters,
)

counter = sa.State("counter", int, initial=0)
text = sa.State("text", str, partitioned=True)

CONFIGURATION = """
[databases]
postgres = host=127.0.0.1 port={cluster.port} pool_size=2
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = transaction
server_round_robin = 1
"""


@pytest.fixture
def pooled(postgres_installed):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        pytest.skip("pgbouncer is not installed")
    with Cluster(durable=False, synchronous_commit="off") as cluster:
        sql(cluster.url, "CREATE SCHEMA state; ALTER ROLE statesman SET search_path = state")
        port, folder = free_port(), cluster.folder
        (folder / "users").write_text(f'"statesman" "{cluster.password}"\n')
        (folder / "pooler.ini").write_text(CONFIGURATION.format(cluster=cluster, port=port))
        with subprocess.Popen([program, "pooler.ini"], cwd=folder, **unprivileged()) as pooler:
            try:
                yield when_up(with_parameters(cluster.url, port=port), pooler)
            finally:
                pooler.kill()


def when_up(url, pooler):
    while pooler.poll() is None:
        try:
            sql(url, "SELECT")
            return url
        except psycopg.OperationalError:
            time.sleep(0.02)
    pytest.fail("pgbouncer did not start")


async def test_many_clients_share_two_sessions_and_leave_nothing_in_them(pooled):
    async def work(name):
        provider = sa.PostgresProvider(pooled)
        async with sa.open_root("app", [counter, text], provider) as root, root.feed(text):
            for size in range(1, 21):
                counts.append((await root.handle(counter).update(lambda n: n + 1)).value)
                await root.handle(text, name).set(name * 2**size)
                assert (await root.handle(counter).get()).value >= size
            assert len((await root.handle(text, name).history(1))[0].value) == 2**20
            shown = "SELECT current_setting('synchronous_commit'), current_setting('jit')"
            assert await provider.write(lambda tx: tx._connection.execute(shown)) == [("on", "off")]

    counts = []
    async with trio.open_nursery() as nursery:
        for name in "abcd":
            nursery.start_soon(work, name)
    assert sorted(counts) == list(range(1, 81))
    assert sql(pooled, "SELECT value FROM state.statesman_current WHERE path = 'counter'") == [
        ("80",)
    ]
    left = (
        "SELECT name FROM pg_settings WHERE source = 'session' "
        "AND name NOT IN ('application_name', 'client_encoding') "  # which PgBouncer sets itself
        "UNION ALL SELECT name FROM pg_prepared_statements "
        "UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'"
    )
    with psycopg.connect(pooled) as one, psycopg.connect(pooled) as other:
        assert one.execute(left).fetchall() == other.execute(left).fetchall() == []


async def test_a_provider_stays_with_its_ledger_in_every_session(pooled):
    def opened():
        return sa.open_root("app", [counter], sa.PostgresProvider(pooled))

    with psycopg.connect(pooled) as one, psycopg.connect(pooled) as other:
        for session in one, other:  # these two are the whole pool
            session.execute("SET search_path = early, state")
    async with opened() as root:
        await root.handle(counter).set(1)
    sql(pooled, "CREATE SCHEMA early")
    async with opened() as root:
        assert (await root.handle(counter).get()).value == 1
        for table in "format", "namespaces", "heads", "records", "cells":
            sql(pooled, f"CREATE TABLE early.statesman_{table} AS TABLE state.statesman_{table}")
        for expected in 2, 3:
            assert (await root.handle(counter).update(lambda n: n + 1)).value == expected
    assert sql(pooled, "SELECT value FROM state.statesman_current") == [("3",)]
    with pytest.raises(sa.ProviderError, match="schemas early and state"):
        await sa.PostgresProvider(pooled).open()
