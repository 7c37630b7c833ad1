"""SQLite's files are deleted, moved or replaced while a root has them open."""

import os
import shutil

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers.protocol import Uncertain
from statesman_actors.providers.sqlite import upkeep
from tests.providers.test_sqlite_processes import add, deposit, get, run
from tests.runtime.writers import counter, open_app

GONE = "deleted, moved or replaced"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data" / "ledger.db"


def delete(file):
    os.unlink(file)


def move(file):
    os.rename(file, f"{file}.moved")


def replace(file):
    shutil.copy(file, f"{file}.copy")
    os.replace(f"{file}.copy", file)


async def refuses(root, provider):
    handle = root.handle(counter, "a")
    assert provider.peek() is None
    assert [GONE in str(setback.error) for setback in provider.setbacks()] == [True]
    for call in lambda: handle.set(2), lambda: handle.set(3), handle.get:
        with pytest.raises(sa.ProviderError, match=GONE):
            await call()
    assert not (await root.health()).ok


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
@pytest.mark.parametrize("mishap", [delete, move, replace])
async def test_nothing_is_acknowledged_once_a_file_is_gone(path, mishap, suffix, caplog):
    async with open_app(provider := sa.SQLiteProvider(path)) as root:
        await root.handle(counter, "a").set(1)
        mishap(f"{path}{suffix}")
        await refuses(root, provider)
    assert [GONE in r.getMessage() for r in caplog.records if r.levelname == "ERROR"] == [True]
    if (mishap, suffix) == (move, ""):
        path = path.with_name("ledger.db.moved")
    if (mishap, suffix) != (delete, ""):
        assert await add(path) == 2


async def test_a_deletion_is_noticed_in_a_folder_that_had_long_been_unchanged(path):
    async with open_app(provider := sa.SQLiteProvider(path)) as root:
        await trio.sleep(0.06)
        await root.handle(counter, "a").set(1)
        path.with_name("unrelated").touch()
        await trio.sleep(0.06)
        await root.handle(counter, "a").set(1)
        delete(path)
        await refuses(root, provider)


async def test_a_moved_folder_keeps_its_commits_and_takes_no_more(path):
    async with open_app(provider := sa.SQLiteProvider(path)) as root:
        await root.handle(counter, "a").set(1)
        move(path.parent)
        path.parent.mkdir()
        await refuses(root, provider)
    assert os.listdir(path.parent) == []
    assert await add(f"{path.parent}.moved/ledger.db") == 2


async def test_a_follower_does_not_go_on_serving_a_deleted_file(path):
    await add(path)
    async with open_app(sa.SQLiteProvider(path, read_only=True)) as root:
        assert (await root.handle(counter, "a").get()).value == 1
        delete(path)
        with pytest.raises(sa.ProviderError, match=GONE):
            await root.handle(counter, "a").get()


async def test_a_file_that_goes_during_a_write_makes_its_outcome_unknown(path):
    def work(tx):
        tx.set_tip(tx.tip()._replace(position=1))
        delete(path)

    await (provider := sa.SQLiteProvider(path)).open()
    try:
        with pytest.raises(Uncertain, match=GONE):
            await provider.write(work)
    finally:
        await provider.close()


async def test_an_idle_writer_saves_the_commits_of_a_deleted_wal(path, tmp_path):
    async with open_app(sa.SQLiteProvider(path)) as root:
        await root.handle(counter, "a").set(123456789)
        delete(f"{path}-wal")
        delete(f"{path}-shm")
        with trio.fail_after(30):
            while b"123456789" not in path.read_bytes():
                await trio.sleep(0.01)
    assert await get(path) == 123456789


async def test_closing_keeps_what_a_later_process_wrote_through_a_new_shm(path, monkeypatch):
    monkeypatch.setattr(upkeep, "INTERVAL", 3600)
    async with open_app(sa.SQLiteProvider(path)) as root:
        await root.handle(counter, "a").set(1)
        delete(f"{path}-shm")
        assert run(deposit, path) == "2"
        with pytest.raises(sa.ProviderError, match=GONE):  # it would get the old -shm file
            await add(path)
    assert await add(path) == 3


async def test_a_link_that_is_turned_elsewhere_disturbs_no_open_root(path, tmp_path):
    text = sa.State("text", str)
    (link := tmp_path / "link.db").symlink_to(path)
    async with sa.open_root("app", [text], sa.SQLiteProvider(link)) as root:
        link.unlink()
        for number in range(8):
            await root.handle(text).set(str(number).ljust(2**20))
        assert path.stat().st_size > upkeep.WAL_BYTES // 2
        assert not link.exists()
