"""The tip that a SQLite provider remembers is never taken for a later commit's."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers.sqlite.connection import SQLiteConnection
from statesman_actors.providers.sqlite.upkeep import Upkeep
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


async def test_a_commit_between_an_erase_and_its_scrub_is_seen(tmp_path, monkeypatch):
    path, after_erase = tmp_path / "app.db", Upkeep.after_erase
    state = sa.State("number", int, partitioned=True, initial=0)

    async def write_elsewhere():
        async with sa.open_root("app", [state], sa.SQLiteProvider(path)) as other:
            await other.handle(state, "b").set(7)

    def overtaken(self, patience):
        trio.run(write_elsewhere)
        after_erase(self, patience)

    async with sa.open_root("app", [state], sa.SQLiteProvider(path)) as root:
        a, b = root.handle(state, "a"), root.handle(state, "b")
        await b.set(1)
        monkeypatch.setattr(Upkeep, "after_erase", overtaken)
        monkeypatch.setattr(Upkeep, "tend", lambda self: None)  # or the other does the scrub
        await a.erase()
        assert (await b.get()).value == 7
        assert (await b.update(lambda n: n + 1)).value == 8
