"""Export and restore, as library calls."""

import io
import json
import os
import tracemalloc

import pytest
import trio
from trio.lowlevel import current_trio_token

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.ledger import shop
from tests.ledger.shop import Cart, contents, exported, open_shop, stock
from tests.ledger.test_backup_format import sealed

counter = sa.State("counter", int, partitioned=True, initial=0)


@pytest.fixture
async def backup():
    source = sa.MemoryProvider()
    await stock(source)
    return await exported(source)


async def many(provider, count=5000):
    async with sa.open_root("many", [counter], provider) as root:
        handles = [root.handle(counter, str(n)) for n in range(count)]
        await root.transact(handles, lambda tx: [tx.set(handle, 1) for handle in handles])


async def histories(provider):
    async with open_shop(provider) as root:
        handles = [root.handle(shop.motto)]
        for state in (shop.cart, shop.price, shop.token, shop.hold):
            handles += [root.handle(state, name) for name in await root.partitions(state)]
        return [
            (s, s.position, s.operation, s.committed_at, s.fresh_until, s.error, dict(s.metadata))
            for handle in handles
            for s in await handle.history()
        ]


async def test_a_restored_ledger_exports_what_it_was_restored_from(provider, backup):
    done = await sa.restore(provider, io.BytesIO(backup))
    assert (done.position, done.records) == (19, 16)
    assert contents(await exported(provider)) == contents(backup)
    assert (await sa.verify(provider)).problems == ()


async def test_sqlite_to_postgres_and_back_gives_identical_histories(postgres, tmp_path):
    first, last = sa.SQLiteProvider(tmp_path / "first.db"), sa.SQLiteProvider(tmp_path / "last.db")
    await stock(first)
    for source, target in (first, postgres.provider()), (postgres.provider(), last):
        await sa.export(source, tmp_path / "moving.jsonl")
        await sa.restore(target, tmp_path / "moving.jsonl")
    expected = await histories(first)
    assert len(expected) == 16
    assert await histories(postgres.provider()) == await histories(last) == expected
    assert contents(await exported(last)) == contents(await exported(first))


async def test_receipts_cursors_and_positions_go_on_where_they_were(provider, backup):
    await sa.restore(provider, io.BytesIO(backup))
    async with open_shop(provider) as root, trio.open_nursery() as nursery:
        ada, seen = root.handle(shop.cart, "ada"), []
        again = await ada.set(Cart(("tea",), 3), idempotency_key="first")
        assert (again.replayed, again.revision) == (True, 1)
        written = await ada.set(Cart())
        assert (written.revision, written.position) == (4, 20)
        await nursery.start(root.consume, "mailer", seen.append, shop.cart)
        await settle(root)
        assert [change.current.position for change in seen] == [2, 3, 4, 5, 6, 7, 20]
        nursery.cancel_scope.cancel()


async def test_a_restored_timer_fires(provider, backup, mock_clock):
    await sa.restore(provider, io.BytesIO(backup))
    mock_clock.jump(200 * 365 * 86_400)
    async with open_shop(provider) as root:
        await settle(root)
        fired = await root.handle(shop.hold, "seat").get()
        assert (fired.value, fired.revision) == (None, 2)


async def test_a_claim_and_leases_stay_behind_and_tokens_go_on(shared):
    target = {"namespace": "copy"}
    async with open_shop(shared.provider(single_writer=True)) as root, trio.open_nursery() as tasks:
        await root.handle(shop.cart, "ada").set(Cart())
        handled = trio.Event()
        await tasks.start(root.consume, "mailer", lambda change: handled.set())
        await handled.wait()
        backup = await exported(shared.provider(read_only=True))
        tasks.cancel_scope.cancel()
    assert b'"key":"lease' in backup
    await sa.restore(shared.provider(**target), io.BytesIO(backup))
    assert b'"key":"lease' not in await exported(shared.provider(**target))
    async with open_shop(shared.provider(**target)) as root:
        await root.handle(shop.cart, "ada").set(Cart())
    async with open_shop(shared.provider(**target, single_writer=True)) as root:
        end = json.loads((await exported(shared.provider(**target))).splitlines()[-1])
    assert (end["token"], end["claimed"] > 0) == (2, True)


async def test_an_export_is_one_snapshot_while_a_writer_runs(shared):
    await many(shared.provider())
    before, file, trio_token = await exported(shared.provider()), io.BytesIO(), current_trio_token()
    async with sa.open_root("many", [counter], shared.provider()) as root:

        async def write():
            await root.handle(counter, "999").set(2)
            await root.handle(counter, "new").set(1, idempotency_key="k")

        def between_pages(share):
            trio.from_thread.run(write, trio_token=trio_token)

        await sa.export(shared.provider(read_only=True), file, progress=between_pages)
        assert (await root.handle(counter, "999").get()).revision > 2
    assert file.getvalue() == before


async def test_storage_that_is_not_empty_is_refused_untouched(provider, backup):
    await many(provider, 1)
    before = await exported(provider)
    with pytest.raises(ValueError, match="is not empty"):
        await sa.restore(provider, io.BytesIO(backup))
    assert await exported(provider) == before


async def test_a_refused_file_creates_no_database(tmp_path, backup):
    with pytest.raises(ValueError, match="cut off"):
        await sa.restore(sa.SQLiteProvider(tmp_path / "new.db"), io.BytesIO(backup[:-20]))
    assert list(tmp_path.iterdir()) == []


def cancelling(scope):
    """A progress callback that cancels, from whichever thread it is called on."""
    trio_token = current_trio_token()

    async def cancel():
        scope.cancel()
        for _ in range(5):  # until the cancelled tasks have run
            await trio.lowlevel.cancel_shielded_checkpoint()

    def progress(share):
        if trio.lowlevel.in_trio_task():
            scope.cancel()
        else:
            trio.from_thread.run(cancel, trio_token=trio_token)

    return progress


async def test_a_cancelled_restore_stores_nothing_and_can_be_repeated(provider):
    source = sa.MemoryProvider()
    await many(source)
    backup = await exported(source)
    with trio.CancelScope() as scope:
        await sa.restore(provider, io.BytesIO(backup), progress=cancelling(scope))
    assert scope.cancelled_caught
    assert await sa.verify(provider) == sa.Verification(0, 0, 0, ())
    shares = []
    assert (await sa.restore(provider, io.BytesIO(backup), progress=shares.append)).records == 5000
    assert 0 < shares[0] < shares[-1] == 1


async def test_a_path_is_replaced_only_by_a_whole_export(provider, tmp_path):
    await many(provider)
    (folder := tmp_path / "backups").mkdir()
    path = folder / "nightly.jsonl"
    path.write_text("yesterday's")
    with trio.CancelScope() as scope:
        await sa.export(provider, path, progress=cancelling(scope))
    assert scope.cancelled_caught
    assert (list(folder.iterdir()), path.read_text()) == ([path], "yesterday's")
    await sa.export(provider, path)
    assert path.read_bytes() == await exported(provider)
    assert path.stat().st_mode & 0o077 == 0


async def test_the_file_is_synced_before_its_rename_and_the_folder_after(tmp_path, monkeypatch):
    path, fsync, synced = tmp_path / "nightly.jsonl", os.fsync, []

    def spy(descriptor):
        synced.append((os.fstat(descriptor).st_ino, path.exists()))
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", spy)
    await sa.export(sa.MemoryProvider(), path)
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@pytest.mark.parametrize("session", [0, 77])
async def test_a_restore_keeps_the_session_and_skew_and_never_leaves_no_session(
    provider, backup, session
):
    documents = [json.loads(line) for line in backup.splitlines()]
    documents[1]["skew"], documents[-1]["session"] = 5, session
    await sa.restore(provider, io.BytesIO(sealed(documents)))
    _, first, *_, end = map(json.loads, (await exported(provider)).splitlines())
    assert (first["skew"], end["position"], end["since"]) == (5, 19, 19)
    assert end["session"] == session if session else end["session"] > 0


async def test_a_file_that_changes_after_its_check_is_rolled_back(provider):
    source = sa.MemoryProvider()
    await many(source)
    file = io.BytesIO(await exported(source))
    size = len(file.getvalue())
    with pytest.raises(ValueError, match="cut off"):
        await sa.restore(provider, file, progress=lambda share: file.truncate(size - 10))
    assert (await sa.verify(provider)).records == 0


async def test_a_restore_whose_answer_is_lost_learns_its_fate(provider, backup):
    faulty = FaultyProvider(provider)
    faulty.lose_answer(committed=False)
    with pytest.raises(sa.ProviderError, match="did not happen"):
        await sa.restore(faulty, io.BytesIO(backup))
    faulty.lose_answer(committed=True)
    await sa.restore(faulty, io.BytesIO(backup))
    assert contents(await exported(provider)) == contents(backup)


async def test_memory_does_not_grow_with_large_values_and_receipts(shared, tmp_path):
    text, count, size = sa.State("text", str, partitioned=True), 20, 4 * 2**20
    async with sa.open_root("r", [text], shared.provider(), max_active=1) as root:
        for n in range(count):
            await root.handle(text, "p").set(str(n % 10) * size, idempotency_key=str(n))
    tracemalloc.start()
    try:
        await sa.export(shared.provider(), tmp_path / "large.jsonl")
        done = await sa.restore(shared.provider(namespace="copy"), tmp_path / "large.jsonl")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert done.records == count
    assert peak < count * size  # half of the file


@pytest.mark.parametrize("call", [sa.export, sa.restore])
async def test_a_file_in_text_mode_is_refused(call):
    with pytest.raises(TypeError, match="binary mode"):
        await call(sa.MemoryProvider(), io.StringIO())


@pytest.mark.parametrize("call", [exported, sa.verify])
async def test_looking_creates_neither_storage_nor_a_namespace(shared, tmp_path, call):
    with pytest.raises(sa.ProviderError, match=r"does not exist|holds no ledger"):
        await call(shared.provider())
    assert list(tmp_path.iterdir()) == []
    await many(shared.provider(), 1)
    with pytest.raises(sa.ProviderError, match="no namespace 'typo'"):
        await call(shared.provider(namespace="typo"))


async def test_a_root_reads_on_while_its_own_provider_is_exported(shared):
    provider, trio_token, seen = shared.provider(), current_trio_token(), []
    await many(provider, 1)
    async with sa.open_root("many", [counter], provider) as root:

        async def read():
            with trio.fail_after(10):
                seen.append(len(await root.handle(counter, "0").history()))

        def between_pages(share):
            trio.from_thread.run(read, trio_token=trio_token)

        await sa.export(provider, io.BytesIO(), progress=between_pages)
        assert (await root.handle(counter, "0").set(2)).revision == 2
    assert seen == [1, 1]
