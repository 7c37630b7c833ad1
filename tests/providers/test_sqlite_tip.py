"""The tip that a SQLite provider remembers is never taken for a later commit's."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers.sqlite.connection import SQLiteConnection
from statesman_actors.testing import settle
from tests.runtime.writers import Add, counter, open_app


@pytest.mark.parametrize("then", ["get", "dispatch"])
@pytest.mark.parametrize("own", ["refusal", "write"])
async def test_a_commit_that_comes_right_behind_its_own_is_seen(tmp_path, monkeypatch, own, then):
    """A refusal's commit changes no page, so SQLite does not count it."""
    path, execute = tmp_path / "app.db", SQLiteConnection.execute

    async def add_elsewhere():
        async with open_app(sa.SQLiteProvider(path)) as other:
            ready.set()
            await trio.to_thread.run_sync(go.wait)
            await other.handle(counter, "a").dispatch(Add())
            done.set()

    def overtaken(connection, sql, parameters=()):
        rows = execute(connection, sql, parameters)
        if sql == "COMMIT" and not go.is_set():
            go.set()
            done.wait(30)
        return rows

    ready, go, done = Event(), Event(), Event()
    async with open_app(sa.SQLiteProvider(path)) as root:
        a = root.handle(counter, "a")
        await a.dispatch(Add())
        with ThreadPoolExecutor(1) as thread:
            rival = thread.submit(trio.run, add_elsewhere)
            try:
                await trio.to_thread.run_sync(ready.wait, 30)
                await root.handle(counter, "b").dispatch(Add())
                await settle(root)
                monkeypatch.setattr(SQLiteConnection, "execute", overtaken)
                if own == "write":
                    await root.handle(counter, "b").dispatch(Add())
                else:
                    with pytest.raises(sa.ConcurrencyError):
                        await a.set(7, expected_revision=99)
            finally:
                go.set()
            await trio.to_thread.run_sync(rival.result)
        if then == "get":
            assert (await a.get()).value == 2
        else:
            assert (await a.dispatch(Add())).value == 3
    assert (await sa.verify(sa.SQLiteProvider(path))).ok
