"""What only PostgresProvider has to get right: secrets, server defaults, and its lock."""

import contextlib
import logging
import secrets
import subprocess
import sys
import threading
import traceback
from hashlib import shake_128

import psycopg
import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers import Busy, Cell, Tip, Uncertain
from statesman_actors.providers.postgres import limits
from statesman_actors.providers.sql import batches
from tests.postgres_cluster import Cluster, sql, with_parameters
from tests.storages import SharedStorage

note = sa.State("note", str, partitioned=True)

SECRET = "7f3a" + "hidden"  # in two parts, since a traceback shows source lines


@contextlib.asynccontextmanager
async def opened(provider):
    await provider.open()
    try:
        yield provider
    finally:
        await provider.close()


def configured(postgres, **settings):
    """The same storage, for clients whose sessions start with these settings."""
    options = psycopg.conninfo.conninfo_to_dict(postgres.location)["options"]
    options += "".join(f" -c{name}={value}" for name, value in settings.items())
    return SharedStorage(with_parameters(postgres.location, options=options))


def everything_in(error):
    """Its traceback, and every exception that it holds, shown or not."""
    text = "".join(traceback.format_exception(error))
    while error is not None:
        assert not isinstance(error, psycopg.Error), "it would carry the connection's parameters"
        text += repr(error) + repr(vars(error))
        error = error.__cause__ or error.__context__
    return text


async def until_waiting(postgres, count):
    waiters = (
        "SELECT COUNT(*) FROM pg_locks WHERE NOT granted "
        "AND classid = CAST('statesman_namespaces' AS regclass)"
    )
    while sql(postgres.location, waiters) != [(count,)]:
        await trio.sleep(0.005)


def test_without_psycopg_the_error_says_what_to_install():
    program = (
        "import sys; sys.modules['psycopg'] = None\n"
        "import statesman_actors as sa; print('imported'); sa.PostgresProvider('')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "imported\n"
    assert "pip install 'statesman-actors[postgres]'" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    "conninfo",
    [
        "postgresql://ada:{}@db.invalid/app",
        "postgresql://db.invalid/app?password={0}&sslpassword={0}",
        "host=db.invalid dbname=app password='{}'",
    ],
)
def test_a_repr_names_the_server_without_the_password(conninfo):
    shown = repr(sa.PostgresProvider(conninfo.format(SECRET)))
    assert "host=db.invalid dbname=app" in shown
    assert SECRET not in shown


@pytest.mark.parametrize(
    "conninfo",
    [
        "postgresql://ada:x@{}@db.invalid/app",
        "postgresql://ada:{}/x@db.invalid/app",
        "postgresql://ada:12/{}@db.invalid/app",
        "postgresql://ada:x@y/{}@db.invalid/app",
        "postgresql://ada:{}%zz@db.invalid/app",
        "postgresql://ada:{}%ff@db.invalid/app",
        "postgresql://ada:{}@[::1/app",
        "postgresql+psycopg://ada:{}@db.invalid/app",
        "dbname=postgresql://ada:{}@db.invalid/app",
        "host=db.invalid password=two {}",
        "host=db.invalid password='{}",
        "host=db.invalid password={}\0",
        "host=db.invalid password={}\ud800",
    ],
    ids=ascii,
)
def test_a_malformed_conninfo_is_refused_without_being_quoted(conninfo):
    with pytest.raises(ValueError, match="conninfo is malformed") as caught:
        sa.PostgresProvider(conninfo.format(SECRET))
    assert SECRET not in everything_in(caught.value)


async def test_no_password_is_in_the_errors_or_logs_of_a_failing_server(postgres_installed, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "psycopg")
    with Cluster(durable=False) as cluster:
        wrong = sa.PostgresProvider(with_parameters(cluster.url, password=SECRET))
        with pytest.raises(sa.ProviderError, match="password authentication failed") as refused:
            await wrong.open()
        async with sa.open_root("app", [note], sa.PostgresProvider(cluster.url)) as root:
            cluster.stop()
            with pytest.raises(sa.ProviderError, match="Cannot connect") as down:
                await root.handle(note, "a").set("x")
            shown = repr(root)
    shown += everything_in(refused.value) + everything_in(down.value) + caplog.text
    assert str(cluster.port) in caplog.text
    assert SECRET not in shown
    assert cluster.password not in shown


async def test_closing_leaves_no_thread_and_no_connection(postgres):
    name, threads = secrets.token_hex(8), set(threading.enumerate())
    sessions = "SELECT COUNT(*) FROM pg_stat_activity WHERE application_name = %s"
    provider = sa.PostgresProvider(with_parameters(postgres.location, application_name=name))
    async with sa.open_root("app", [note], provider) as root:
        await root.handle(note, "a").set("x")
        assert sql(postgres.location, sessions, [name]) == [(2,)]
    assert set(threading.enumerate()) <= threads
    with trio.fail_after(30):
        while sql(postgres.location, sessions, [name]) != [(0,)]:
            await trio.sleep(0.01)


async def test_a_database_that_is_not_utf8_is_refused(postgres):
    name = f"statesman_test_{secrets.token_hex(6)}"
    create = f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0"
    sql(postgres.location, create)
    try:
        with pytest.raises(sa.ProviderError, match=r"encoding LATIN1.*UTF8"):
            await sa.PostgresProvider(with_parameters(postgres.location, dbname=name)).open()
    finally:
        sql(postgres.location, f"DROP DATABASE {name}")


async def test_a_newer_format_is_refused_untouched(postgres):
    async with opened(postgres.provider()):
        sql(postgres.location, "UPDATE statesman_format SET version = 99")
    with pytest.raises(sa.ProviderError, match="storage format 99"):
        await postgres.provider(namespace="other").open()
    assert sql(postgres.location, "SELECT name FROM statesman_namespaces") == [("default",)]


async def test_a_follower_creates_nothing_and_needs_no_right_to_write(postgres):
    follower = configured(postgres, default_transaction_read_only="on").provider(read_only=True)
    with pytest.raises(sa.ProviderError, match="holds no ledger"):
        await follower.open()
    async with sa.open_root("app", [note], postgres.provider()) as root:
        await root.handle(note, "a").set("x")
    async with sa.open_root("app", [note], follower) as root:
        assert (await root.handle(note, "a").get()).value == "x"


async def test_once_the_tables_exist_a_writer_needs_only_rights_on_their_rows(postgres):
    async with opened(postgres.provider()):
        [(schema,)] = sql(postgres.location, "SELECT current_schema()")
    role, rights = f"{schema}_role", "SELECT, INSERT, UPDATE, DELETE"
    sql(
        postgres.location,
        f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {schema} TO {role}; "
        f"GRANT {rights} ON ALL TABLES IN SCHEMA {schema} TO {role}",
    )
    try:
        provider = configured(postgres, role=role).provider(namespace="new")
        async with sa.open_root("app", [note], provider) as root:
            await root.handle(note, "a").set("x")
            assert (await root.handle(note, "a").erase()).revision == 2
            user = await provider.read(lambda tx: tx._connection.execute("SELECT current_user"))
        assert user == [(role,)]
    finally:
        sql(postgres.location, f"DROP OWNED BY {role}; DROP ROLE {role}")


async def test_a_search_path_without_a_schema_is_a_clear_error(postgres):
    with pytest.raises(sa.ProviderError, match="no schema has been selected"):
        await configured(postgres, search_path="statesman_test_missing").provider().open()


@pytest.mark.parametrize(
    ("default", "used"), [("off", "on"), ("local", "on"), ("remote_apply", "remote_apply")]
)
async def test_commits_are_durable_whatever_the_default(postgres, default, used):
    async with opened(configured(postgres, synchronous_commit=default).provider()) as provider:
        shown = await provider.write(lambda tx: tx._connection.execute("SHOW synchronous_commit"))
    assert shown == [(used,)]


async def test_writers_take_the_lock_in_order_of_arrival_and_see_past_their_wait(
    postgres, monkeypatch
):
    def take_turn(tx):
        tx.set_tip(Tip(tx.tip().position + 1))
        released.wait()
        return tx.tip().position

    async def write(number):
        turns[number] = await providers[number].write(take_turn)

    monkeypatch.setattr(limits, "LOCK_ATTEMPT", 60)
    strict = configured(postgres, default_transaction_isolation="serializable")
    released, held, turns = threading.Event(), threading.Event(), {}
    async with contextlib.AsyncExitStack() as stack:
        providers = [await stack.enter_async_context(opened(strict.provider())) for _ in range(7)]
        async with trio.open_nursery() as nursery:
            stack.callback(released.set)
            nursery.start_soon(providers[0].write, lambda tx: (held.set(), take_turn(tx)))
            await trio.to_thread.run_sync(held.wait)
            for number in range(1, 7):
                nursery.start_soon(write, number)
                await until_waiting(postgres, number)
            released.set()
    assert turns == {number: number + 1 for number in range(1, 7)}


async def test_a_locked_namespace_is_busy_and_holds_up_no_reader_or_neighbour(postgres):
    async with (
        opened(postgres.provider()) as provider,
        opened(postgres.provider(namespace="other")) as neighbour,
    ):
        with psycopg.connect(postgres.location) as holder:
            holder.execute("SELECT FROM statesman_namespaces WHERE name = 'default' FOR UPDATE")
            with pytest.raises(Busy):
                await provider.write(pytest.fail)
            assert await provider.read(lambda tx: tx.tip()) == Tip()
            await neighbour.write(lambda tx: tx.set_tip(Tip(5)))
        assert await provider.write(lambda tx: tx.tip()) == Tip()


async def test_a_statement_that_fails_on_its_way_to_commit_is_not_uncertain(postgres):
    def write(tx):
        tx.set_tip(Tip(1))
        tx.put([Cell("key", f'"{SECRET}"')])

    async with opened(postgres.provider()) as provider:
        sql(postgres.location, "ALTER TABLE statesman_cells ADD CHECK (key <> 'key')")
        with pytest.raises(sa.ProviderError, match="check constraint") as caught:
            await provider.write(write)
        assert not isinstance(caught.value, Uncertain)
        assert SECRET not in everything_in(caught.value)
        assert await provider.write(lambda tx: tx.tip()) == Tip()


async def test_the_longest_names_fit_in_an_index(postgres):
    def noise(seed, count):
        return "".join(chr(0x20000 + 131 * byte) for byte in shake_128(seed).digest(count))

    state = sa.State("p" + shake_128(b"path").hexdigest(99), str, partitioned=True)
    provider = postgres.provider(namespace=noise(b"namespace", 100))
    async with sa.open_root(noise(b"root", 100), [state], provider) as root:
        await root.handle(state, noise(b"partition", 256)).set("\0", idempotency_key="k")
        assert await root.partitions(state) == [noise(b"partition", 256)]


async def test_a_batch_too_large_for_one_parameter_is_split(shared, monkeypatch):
    monkeypatch.setattr(batches, "_INPUT_LENGTH", 100)
    cells = [Cell(f"key {number:02}", f'"{"x" * 10 * number}"') for number in range(20)]
    async with opened(shared.provider()) as provider:
        await provider.write(lambda tx: tx.put(cells))
        assert sorted(await provider.read(lambda tx: tx.cells([c.key for c in cells]))) == cells


async def test_the_view_shows_heads_and_hides_what_is_sensitive(postgres):
    async def fail(_):
        raise OSError(SECRET)

    token = sa.State("token", str, sensitive=True, loader=fail)
    async with sa.open_root("app", [note, token], postgres.provider()) as root:
        await root.handle(note, "a").set("old")
        written = await root.handle(note, "a").set("new")
        await root.handle(token).set(SECRET)
        await root.handle(token).refresh()
    shown = "SELECT path, partition, status, value, error FROM statesman_current ORDER BY path"
    assert sql(postgres.location, shown) == [
        ("note", "a", "ready", '"new"', None),
        ("token", None, "faulted", None, '{"type":"OSError"}'),
    ]
    times = "SELECT committed_at FROM statesman_current WHERE path = 'note'"
    assert sql(postgres.location, times) == [(written.committed_at,)]


async def test_an_unread_error_of_an_abandoned_write_does_not_hit_the_next(postgres):
    def abandoned(tx):
        tx.put([Cell("key", f'"{"x" * 500_000}"')])  # large enough to be sent at once
        raise KeyError

    async with opened(postgres.provider()) as provider:
        sql(postgres.location, "ALTER TABLE statesman_cells ADD CHECK (key <> 'key')")
        with pytest.raises(KeyError):
            await provider.write(abandoned)
        assert await provider.write(lambda tx: tx.tip()) == Tip()
