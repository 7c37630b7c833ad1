"""Stored retention, pruning, and what is left on disk."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle

NOTE = sa.State("note", str, partitioned=True)
TWO = sa.Retention(revisions=2)


async def fill(handle, count=5):
    for turn in range(count):
        await handle.set(str(turn))


async def test_another_retention_is_refused_unless_it_replaces(shared):
    async with sa.open_root("app", [NOTE], shared.provider()) as old:
        await fill(old.handle(NOTE, "a"))
        with pytest.raises(sa.DeclarationError, match="replace_retention"):
            async with sa.open_root("app", [NOTE], shared.provider(retention=TWO)):
                pass
        assert (await old.handle(NOTE, "a").as_of(position=1)).value == "0"
        provider = shared.provider(retention=TWO, replace_retention=True)
        async with sa.open_root("app", [NOTE], provider):
            with pytest.raises(sa.HistoryNotRetainedError):
                await old.handle(NOTE, "a").as_of(position=1)


async def test_no_default_cuts_history(provider, mock_clock):
    async def load(ctx):
        return 0

    cache = sa.State("cache", int, loader=load, freshness=sa.Freshness(fresh_for=60))
    async with sa.open_root("app", [NOTE, cache], provider) as root:
        handles = root.handle(NOTE, "a"), root.handle(cache)
        async with trio.open_nursery() as nursery:
            for turn in range(1100):
                nursery.start_soon(handles[0].set, str(turn))
                nursery.start_soon(handles[1].set, turn)
        mock_clock.jump(10 * 365 * 86400)
        await settle(root)
        await root.prune()
        assert [len(await handle.history(2000)) for handle in handles] == [1100, 1100]


async def test_a_state_that_keeps_less_is_pruned_in_the_background(provider, autojump_clock):
    short = sa.State("short", str, retention=TWO)
    async with sa.open_root("app", [NOTE, short], provider) as root:
        handles = root.handle(NOTE, "a"), root.handle(short)
        for handle in handles:
            await fill(handle)
        await trio.sleep(5)
        assert [len(await handle.history()) for handle in handles] == [5, 2]
        with pytest.raises(sa.HistoryNotRetainedError):
            await root.capture(*handles, as_of=6)
        with pytest.raises(sa.HistoryNotRetainedError):
            await root.revert(NOTE, short, to=3)
        assert (await handles[0].get()).revision == 5


async def test_pruning_that_overtakes_a_read_makes_it_refuse(storage):
    provider = FaultyProvider(storage.provider(retention=TWO))
    async with sa.open_root("app", [NOTE], provider) as root, trio.open_nursery() as nursery:
        handle = root.handle(NOTE, "a")
        await fill(handle, 2)

        async def read():
            with pytest.raises(sa.HistoryNotRetainedError):
                await handle.as_of(position=1)

        await trio.testing.wait_all_tasks_blocked(0.05)
        pause = provider.pause("read")
        nursery.start_soon(read)
        await pause.reached.wait()
        await fill(handle)
        await root.prune()
        pause.resume()


async def test_reads_that_race_another_writers_pruning_are_exact_or_refused(shared):
    async with (
        sa.open_root("app", [NOTE], shared.provider(retention=TWO)) as root,
        sa.open_root("app", [NOTE], shared.provider(retention=TWO, read_only=True)) as follower,
        trio.open_nursery() as nursery,
    ):

        async def churn():
            for position in range(2, 100):
                await root.handle(NOTE, "a").set(str(position))
                await root.prune()

        await root.handle(NOTE, "a").set("1")
        handle, position = follower.handle(NOTE, "a"), 1
        nursery.start_soon(churn)
        while position < 98:
            try:
                assert (await handle.as_of(position=position)).value == str(position)
            except sa.HistoryNotRetainedError as error:
                position = error.retained.start


async def test_a_follower_neither_writes_nor_loads(shared):
    async def load(_):
        return "loaded"

    state = sa.State("loaded", str, loader=load)
    async with (
        sa.open_root("app", [state], shared.provider(single_writer=True)) as writer,
        sa.open_root("app", [state], shared.provider(read_only=True)) as root,
    ):
        handle = root.handle(state)
        assert (await handle.get()).status is sa.Status.ABSENT
        for call in (lambda: handle.set("x"), handle.erase, handle.refresh, root.prune):
            with pytest.raises(sa.ReadOnlyError):
                await call()
        await writer.handle(state).get()
        assert (await handle.get()).value == "loaded"


async def test_erase_removes_the_bytes_from_the_file_and_its_wal(tmp_path):
    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir())

    async with sa.open_root("app", [NOTE], sa.SQLiteProvider(tmp_path / "db")) as root:
        handle, other = root.handle(NOTE, "a"), root.handle(NOTE, "b")
        for size in (1, 50, 9000):
            await handle.set("secret" * size, metadata={"by": "secret"}, idempotency_key=str(size))
            await other.set("public")
        assert b"secret" in on_disk()
        await handle.erase()
        assert b"secret" not in on_disk()
        await root.revert(NOTE, to=2)
        assert not (await handle.get()).has_value
        assert (await other.get()).value == "public"


async def test_the_file_and_its_wal_stop_growing(tmp_path, autojump_clock):
    provider = sa.SQLiteProvider(tmp_path / "db", retention=sa.Retention(revisions=10))
    sizes = []
    async with sa.open_root("app", [NOTE], provider) as root:
        for _ in range(90):
            async with trio.open_nursery() as nursery:
                for name in range(200):
                    nursery.start_soon(root.handle(NOTE, str(name % 20)).set, "x" * 3000)
            await trio.sleep(2)
            sizes.append(sum(file.stat().st_size for file in tmp_path.iterdir()))
    assert max(sizes[45:]) <= 1.1 * max(sizes[:45]) < 90 * 200 * 3000 / 3
