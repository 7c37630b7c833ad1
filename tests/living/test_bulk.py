"""get_many, dispatch_many and partitions."""

import pytest
import trio
from trio.testing import assert_checkpoints, wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.living.domain import Add, Overdraft, Source, account, background, fill, note, opened


async def test_get_many_takes_one_storage_read(storage):
    async with opened(storage.provider(), account) as root:
        await fill(root, 1500)
    faulty, names = FaultyProvider(storage.provider()), [f"p{n:06}" for n in range(1501)][::-1]
    async with opened(faulty, account, max_active=10) as root:
        assert not (await root.get_many(account, names, sa.Read.CACHED))[names[1]].has_value
        faulty.fail("read", skip=1)
        found = await root.get_many(account, [*names, names[0]])
        assert list(found) == names
        assert [(s.partition, s.value) for s in found.values()] == [
            (name, int(name != names[0])) for name in names
        ]
        assert root.statistics().active_partitions <= 10


async def test_get_many_sees_the_commits_of_another_writer(shared):
    async with (
        opened(shared.provider(), account) as root,
        opened(shared.provider(), account) as far,
    ):
        await root.handle(account, "a").set(1)
        await far.handle(account, "a").set(2)
        assert (await root.get_many(account, ["a"]))["a"].value == 2


async def test_get_many_loads_in_parallel_only_what_needs_it(provider, autojump_clock):
    async def load(context):
        await trio.sleep(1)
        return 10 // int(context.partition)

    loaded = sa.State("loaded", int, partitioned=True, loader=load)
    async with opened(provider, loaded) as root:
        await root.handle(loaded, "1").set(-1)
        found = await root.get_many(loaded, ["1", "2", "5", "0"])
        assert trio.current_time() == 1
        assert [s.value if s.has_value else s.status for s in found.values()] == [
            -1,
            5,
            2,
            "faulted",
        ]
        with pytest.raises(sa.StateUnavailableError, match="'0'"):
            await root.get_many(loaded, ["1", "0"], sa.Read.FRESH)


async def test_cancelling_get_many_leaves_its_loads_running(provider, mock_clock):
    source = Source()
    loaded = source.state()
    async with opened(provider, loaded) as root:
        source.block()
        with trio.CancelScope() as scope:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(root.get_many, loaded, ["a", "b"])
                await wait_all_tasks_blocked()
                scope.cancel()
        source.unblock()
        await root.get_many(loaded, ["a", "b"], sa.Read.FRESH)
        assert (scope.cancelled_caught, source.calls) == (True, {"a": 1, "b": 1})


@pytest.mark.parametrize("mailbox_size", [1, 2, 100])
async def test_dispatch_many_gives_each_commands_snapshot_or_exception(provider, mailbox_size):
    async with opened(provider, account, mailbox_size=mailbox_size) as root:
        amounts = [("a", 5), ("b", -1), ("a", -9), ("a", -5), ("b", 2), ("a", 1)]
        results = await root.dispatch_many(account, ((name, Add(n)) for name, n in amounts))
        outcomes = [type(r) if isinstance(r, Exception) else r.value for r in results]
        assert outcomes == [5, Overdraft, Overdraft, 0, 2, 1]


async def test_dispatch_many_loads_first_where_there_is_a_loader(provider):
    source = Source(10)
    loaded = source.state(reducers=account.reducers)
    async with opened(provider, loaded) as root:
        results = await root.dispatch_many(loaded, [(name, Add(1)) for name in "aba"])
        assert ([s.value for s in results], source.calls) == ([11, 11, 12], {"a": 1, "b": 1})


@pytest.mark.parametrize("mailbox_size", [3, 100])
async def test_cancelled_dispatch_many_reports_exactly_the_first_commands_as_written(
    provider, mailbox_size
):
    async with opened(provider, account, mailbox_size=mailbox_size) as root:
        for steps in range(16):
            handle, results = root.handle(account, str(steps)), []
            await handle.get()

            async def dispatch(name=handle.partition, results=results):
                results += await root.dispatch_many(account, [(name, Add(1))] * 12)

            async with background() as nursery:
                nursery.start_soon(dispatch)
                for _ in range(steps):
                    await trio.lowlevel.checkpoint()
            written = (await handle.dispatch(Add(0))).value
            assert [s.value for s in results[:written]] == [*range(1, written + 1)]
            assert all("cancelled" in str(error) for error in results[written:])
            assert len(results) == (12 if written else 0)


async def test_dispatch_many_says_what_was_written_when_the_root_closes(provider):
    faulty, results = FaultyProvider(provider), []

    async def dispatch(root):
        results.extend(await root.dispatch_many(account, [("a", Add(1))] * 3))

    async with trio.open_nursery() as nursery, opened(faulty, account, mailbox_size=2) as root:
        pause = faulty.pause("write", after=True)
        nursery.start_soon(dispatch, root)
        await pause.reached.wait()
        pause.resume()
    async with opened(provider, account) as root:
        written = (await root.handle(account, "a").get()).value
    assert [type(r) for r in results] == (
        [sa.Snapshot] * written + [trio.ClosedResourceError] * (3 - written)
    )


async def test_bulk_calls_check_their_arguments_before_they_write(provider):
    single = sa.State("single", int)
    async with opened(provider, account, single) as root:
        for call, error in [
            (lambda: root.dispatch_many(account, [("a", Add(1)), ("b", "add")]), TypeError),
            (lambda: root.dispatch_many(account, [("a", Add(1)), ("", Add(1))]), ValueError),
            (lambda: root.get_many(account, "abc"), TypeError),
            (lambda: root.get_many(account, ["a"], "fresh"), TypeError),
            (lambda: root.get_many(single, ["a"]), ValueError),
            (lambda: root.get_many(note, ["a"]), ValueError),
            (lambda: root.partitions(account, limit=-1), ValueError),
            (lambda: root.invalidate(single, "a"), ValueError),
        ]:
            with pytest.raises(error):
                await call()
        assert await root.partitions(account) == []


async def test_bulk_calls_on_nothing_are_still_checkpoints(provider):
    async with opened(provider, account) as root:
        for call in (root.get_many, root.dispatch_many):
            with assert_checkpoints():
                assert not await call(account, [])


async def test_partitions_come_in_sorted_pages_and_start_no_actor(storage):
    names = sorted(["b", "B", "a", "a b", "a%", "a/1", "a/2", "a_", "é", "\uffff", "😀"])
    async with opened(storage.provider(), account, note) as root:
        await root.dispatch_many(account, [(name, Add(1)) for name in reversed(names)])
        await root.handle(account, "only read").get()
        await root.handle(note, "other state").set("text")
    async with opened(storage.provider(), account) as root:
        pages = [await root.partitions(account, limit=4)]
        while pages[-1]:
            pages.append(await root.partitions(account, after=pages[-1][-1], limit=4))
        assert pages == [names[:4], names[4:8], names[8:], []]
        assert await root.partitions(account, "a%") == ["a%"]
        assert await root.partitions(account, "a/", after="a/1") == ["a/2"]
        assert await root.partitions(account, "a/", after="B") == ["a/1", "a/2"]
        assert root.statistics().activations == 0
