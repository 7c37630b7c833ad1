"""The migration's locks and rights, beside sessions that use the tables."""

import threading

import psycopg
import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers import Busy
from statesman_actors.providers.postgres import schema
from tests.postgres_cluster import sql, with_parameters

VIEW = "CREATE VIEW statesman_current AS SELECT name AS namespace, root FROM statesman_namespaces"


@pytest.fixture
def old(postgres):
    """The URL of empty tables of format 1."""
    for statement in schema._FORMAT_1:
        sql(postgres.location, statement)
    sql(postgres.location, f"{VIEW}, statesman_heads")
    sql(postgres.location, "INSERT INTO statesman_namespaces (id, name) VALUES (0, 'default')")
    return postgres.location


def version(url):
    return sql(url, "SELECT version FROM statesman_format")[0][0]


async def migrate(url):
    async with sa.open_root("app", [], sa.PostgresProvider(url)):
        pass


async def test_a_long_reader_delays_the_migration_and_nobody_else(old):
    async def attempt():
        with pytest.raises(Busy, match=f"long transaction.*{export.info.backend_pid}"):
            await sa.PostgresProvider(old).open()
        nursery.cancel_scope.cancel()

    with psycopg.connect(old) as export, psycopg.connect(old, autocommit=True) as writer:
        export.execute("SELECT FROM statesman_namespaces, statesman_records")
        writer.execute("SET lock_timeout = 1")
        with trio.fail_after(30):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(attempt)
                while True:
                    writer.execute("UPDATE statesman_namespaces SET session = session + 1")
                    await trio.sleep(0.005)
        assert version(old) == 1
    await migrate(old)
    assert version(old) == 2


async def test_sessions_that_take_the_tables_in_any_order_meet_no_deadlock(old):
    def use(first, second, started):
        with psycopg.connect(old) as session:
            while not done.is_set():
                session.execute(f"SELECT FROM statesman_{first}")
                started.set()
                done.wait(0.05)
                session.execute(f"SELECT FROM statesman_{second}")
                session.commit()
                done.wait(0.2 if first == "records" else 0)

    done = threading.Event()
    orders = [("namespaces", "records"), ("records", "namespaces"), ("current", "records")]
    async with trio.open_nursery() as nursery:
        try:
            for first, second in orders:
                started = threading.Event()
                nursery.start_soon(trio.to_thread.run_sync, use, first, second, started)
                await trio.to_thread.run_sync(started.wait)
            await migrate(old)
        finally:
            done.set()
    assert version(old) == 2


async def test_the_migration_yields_to_a_session_that_it_would_deadlock_with(old):
    with psycopg.connect(old) as reader:
        reader.execute("SELECT FROM statesman_records")
        with trio.fail_after(60):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(migrate, old)
                await trio.sleep(0.3)
                await trio.to_thread.run_sync(reader.execute, "SELECT FROM statesman_namespaces")
                reader.commit()
    assert version(old) == 2


async def test_a_role_that_does_not_own_the_tables_is_told_who_can_migrate(old):
    [(name,)] = sql(old, "SELECT current_schema()")
    role = f"{name}_role"
    sql(
        old,
        f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {name} TO {role}; "
        f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA {name} TO {role}",
    )
    url = with_parameters(old, options=f"-csearch_path={name} -crole={role}")
    try:
        with pytest.raises(sa.ProviderError, match=r"belong to.*`statesman-actors migrate STORE`"):
            await migrate(url)
        assert version(old) == 1
        await migrate(old)
        await migrate(url)
    finally:
        sql(old, f"DROP OWNED BY {role}; DROP ROLE {role}")


async def test_a_follower_migrates_nothing_and_is_told_of_an_absent_namespace(old):
    follower = sa.PostgresProvider(old, read_only=True)
    await follower.open()
    await follower.close()
    with pytest.raises(sa.ProviderError, match="has no namespace 'absent'"):
        await sa.PostgresProvider(old, namespace="absent", read_only=True).open()
    assert version(old) == 1
