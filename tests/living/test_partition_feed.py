"""`handle.feed`, and `pages()` on either kind of feed."""

import contextlib

import pytest
import trio
from trio.testing import assert_checkpoints, wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.providers.sql.reader import SqlReader
from statesman_actors.testing import settle
from tests.ledger.tables import query
from tests.living.domain import Add, Source, account, background, note, opened, take

short = sa.State("short", int, partitioned=True, initial=0, retention=sa.Retention(revisions=2))
secret = sa.State("secret", str, sensitive=True)


def steps(changes):
    return [(change.previous.value, change.current.value) for change in changes]


async def count_to(root, count, *names):
    await root.dispatch_many(account, [(name, Add(1)) for _ in range(count) for name in names])


@pytest.fixture
def records_read(monkeypatch):
    """The partition of each record that SQL storage returns."""
    seen, whole = [], SqlReader._with_large_values

    def noting(self, records):
        seen.extend(record.address[2] for record in records)
        return whole(self, records)

    monkeypatch.setattr(SqlReader, "_with_large_values", noting)
    return seen


async def test_it_gives_every_commit_of_its_partition_and_then_goes_on_live(provider):
    async with opened(provider, account) as root:
        await count_to(root, 3, "a", "b")
        a = root.handle(account, "a")
        async with a.feed() as changes, a.feed(after=2) as later, root.feed() as everything:
            stored = await take(changes, 3)
            assert steps(stored) == [(0, 1), (1, 2), (2, 3)]
            assert (stored[0].previous.status, changes.position) == (sa.Status.ABSENT, 3)
            same = [c.id for c in await take(everything, 6) if c.current.partition == "a"]
            assert [change.id for change in stored] == same
            done = 3
            for burst in (1, 1, 5, 31, 32, 100):
                await count_to(root, burst, "b", "a")
                expected = [(n, n + 1) for n in range(done, done + burst)]
                assert steps(await take(changes, burst)) == expected
                done += burst
                assert changes.position == done
            assert steps(await take(later, done - 2)) == [(n, n + 1) for n in range(2, done)]


async def test_it_sees_another_process_also_as_a_follower(shared):
    async with (
        opened(shared.provider(), account) as writer,
        opened(shared.provider(read_only=True), account) as root,
        root.handle(account, "a").feed() as changes,
    ):
        await count_to(writer, 1, "a")
        assert steps(await take(changes, 1)) == [(0, 1)]
        await count_to(writer, 50, "a", "b")
        assert steps(await take(changes, 50)) == [(n, n + 1) for n in range(1, 51)]


async def test_it_reads_each_of_its_own_records_about_once_and_no_others(shared, records_read):
    async with opened(shared.provider(), account) as root:
        await count_to(root, 2500, "a", "b")
        records_read.clear()
        async with root.handle(account, "a").feed() as changes:
            for value in range(1, 2501):
                assert (await anext(changes)).current.value == value
                if value % 500 == 0:
                    await root.handle(account, "never read").erase()
    assert "b" not in records_read
    assert 2500 <= records_read.count("a") < 2520


async def test_a_commit_wakes_only_the_feeds_of_its_partition():
    class Steps(trio.abc.Instrument):
        def before_task_step(self, task):
            woken.add(task.name)

    async def follow(name):
        async with root.handle(account, name).feed() as changes:
            async for change in changes:
                got.append(change.current.partition)

    woken, got = set(), []
    async with opened(sa.MemoryProvider(), account) as root, background() as nursery:
        for number in range(2000):
            nursery.start_soon(follow, str(number), name=f"follower {number}")
        await wait_all_tasks_blocked()
        trio.lowlevel.add_instrument(Steps())
        await root.handle(account, "7").set(1)
        await wait_all_tasks_blocked()
        assert [name for name in woken if name.startswith("follower")] == ["follower 7"]
        assert got == ["7"]


async def test_it_refuses_a_gap_and_a_start_past_the_head(provider):
    async with opened(provider, short) as root:
        a = root.handle(short, "a")
        async with a.feed() as overtaken:
            for value in range(1, 41):
                await a.set(value)
            await root.prune()
            with pytest.raises(sa.HistoryNotRetainedError):
                await anext(overtaken)
        with pytest.raises(sa.HistoryNotRetainedError, match="Start after 38") as refusal:
            await a.feed(after=37).__aenter__()
        assert (refusal.value.reason, refusal.value.retained) == ("outside-window", range(38, 41))
        for after in (38, None):
            async with a.feed(after=after) as changes:
                first, second = await take(changes, 2)
                assert (first.previous, first.current.value, second.previous.value) == (
                    None,
                    39,
                    39,
                )
        with pytest.raises(ValueError, match="revision 41 is past the head"):
            await a.feed(after=41).__aenter__()
        with pytest.raises(ValueError, match="after"):
            a.feed(after=-1)
        assert root.statistics().subscribers == 0


@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("written_again", [False, True])
async def test_what_it_has_read_ahead_is_dropped_by_an_erase(shared, elsewhere, written_again):
    async with opened(shared.provider(), note) as root, opened(shared.provider(), note) as other:
        a = root.handle(note, "a")
        for text in "xyz":
            await a.set(text)
        async with a.feed() as changes:
            await anext(changes)
            eraser = other.handle(note, "a") if elsewhere else a
            await eraser.erase()
            if written_again:
                await eraser.set("new")
            await settle(root)
            for change in await take(changes, 3):
                assert change.current.operation is change.previous.operation is sa.Operation.ERASED


async def test_a_sensitive_state_gives_no_value_that_was_replaced(provider):
    async with opened(provider, secret) as root, root.handle(secret).feed() as changes:
        for text in "ab":
            await root.handle(secret).set(text)
            change = await anext(changes)
            assert change.current.value == text
        assert change.previous is None
        assert "'b'" not in repr(change)
        for text in "cd":
            await root.handle(secret).set(text)
        with pytest.raises(sa.HistoryNotRetainedError, match="sensitive"):
            await anext(changes)


async def test_it_runs_no_loader(provider):
    source = Source()
    async with opened(provider, state := source.state()) as root:
        a = root.handle(state, "a")
        async with a.feed() as changes:
            await a.set(5)
            await a.invalidate()
            await settle(root)
            assert (await take(changes, 2))[1].current.status is sa.Status.INVALIDATED
        assert not source.calls


async def test_a_missing_record_is_not_skipped_and_shows_in_health(shared):
    async with opened(shared.provider(), account) as root:
        await count_to(root, 8, "a")
        query(shared, "DELETE FROM statesman_records WHERE revision = 7")
        async with root.handle(account, "a").feed() as changes, background() as nursery:
            nursery.start_soon(take, changes, 8)
            with trio.fail_after(30):
                while not (problems := (await root.health()).problems):
                    await trio.lowlevel.checkpoint()
            assert problems[0].kind == "damaged"
            assert changes.position < 7


@pytest.fixture(params=["root", "handle"])
def feed(request):
    return lambda root: root.feed() if request.param == "root" else root.handle(account, "a").feed()


async def test_pages_give_the_same_changes_with_the_position_after_each(provider, feed):
    async with opened(provider, account) as root, feed(root) as changes:
        await count_to(root, 2100, "a")
        seen, lists = [await anext(changes)], 0
        async for page in changes.pages():
            seen += page
            lists += 1
            assert changes.position == page[-1].current.value
            if len(seen) == 2100:
                break
            seen.append(await anext(changes))
        assert steps(seen) == [(n, n + 1) for n in range(2100)]
        assert lists < 20
        for value in (1, 2, 3):
            await root.handle(account, "a").set(value)
            with assert_checkpoints():
                assert [c.current.value for c in await anext(changes.pages())] == [value]


async def test_a_cancelled_page_loses_nothing(feed):
    async def cancel_after(passes):
        for _ in range(passes):
            await trio.lowlevel.checkpoint()
        scope.cancel()

    async with opened(sa.MemoryProvider(), account) as root:
        await count_to(root, 1100, "a")
        for passes in range(16):
            async with feed(root) as changes, background() as nursery:
                pages, seen = changes.pages(), []
                with trio.CancelScope() as scope:
                    nursery.start_soon(cancel_after, passes)
                    async for page in pages:
                        seen += page
                assert changes.position == len(seen)
                while len(seen) < 1100:
                    seen += await anext(pages)
                assert [change.current.value for change in seen] == list(range(1, 1101))


async def test_a_page_that_was_read_ahead_is_dropped_by_an_erase(provider, feed):
    async with opened(provider, account) as root, feed(root) as changes:
        await count_to(root, 1100, "a")
        while changes.position < 1000:
            await anext(changes.pages())
        await root.handle(account, "a").erase()
        page = await anext(changes.pages())
        assert {change.current.operation for change in page} == {sa.Operation.ERASED}


async def test_pages_have_one_reader_and_end_with_the_root(feed):
    async def drain():
        ended.append([page async for page in changes.pages()])

    ended = []
    async with (
        contextlib.AsyncExitStack() as stack,
        trio.open_nursery() as nursery,
        opened(sa.MemoryProvider(), account) as root,
    ):
        with pytest.raises(RuntimeError, match="async with"):
            feed(root).pages()
        changes = await stack.enter_async_context(feed(root))
        nursery.start_soon(drain)
        await wait_all_tasks_blocked()
        with pytest.raises(trio.BusyResourceError):
            await anext(changes)
    assert ended == [[]]
