"""Deleting partitions: they read as never written, really leave, and never come back."""

import contextlib
import datetime
import io
import pathlib

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors._runtime.upkeep import leftovers, pruner
from statesman_actors.testing import settle
from tests.ledger.tables import query
from tests.living.domain import Add, Alarm, account, alarm, note, opened
from tests.runtime.sources import Source, begin, seen

NAME, SECRET = "ada-lovelace", "analytical-engine"
LENIENT = sa.Read.CACHED, sa.Read.CURRENT, sa.Read.REFRESH_IF_STALE


async def exported(provider):
    await sa.export(provider, file := io.BytesIO())
    return file.getvalue()


async def remove(root, handle):
    await handle.delete()
    await root.prune()


async def assert_sound(provider):
    assert (await sa.verify(provider)).problems == ()


@pytest.mark.parametrize("pruned", [False, True])
async def test_a_deleted_partition_reads_as_never_written(provider, mock_clock, pruned):
    async with opened(provider, account) as root:
        a, never = root.handle(account, "a"), root.handle(account, "never")
        await never.get()  # until then, a cached read shows no initial value
        await a.set(5)
        await root.handle(account, "b").set(6)
        assert (await a.delete()).operation is sa.Operation.DELETED
        if pruned:
            await root.prune()
        for handle in (a, never):
            found = [await handle.get(mode) for mode in LENIENT]
            with pytest.raises(sa.StateUnavailableError):
                await handle.get(sa.Read.FRESH)
            found += [handle.cached, (await root.capture(handle))[handle]]
            found += (await root.get_many(account, [handle.partition])).values()
            for snapshot in found:
                assert seen(snapshot) == ("ABSENT", 0)
                assert (snapshot.revision, snapshot.position, snapshot.operation) == (0, 0, None)
            assert await handle.history() == []
        assert await root.partitions(account) == ["b"]
        await assert_sound(provider)


async def test_deleting_what_was_never_written_stores_nothing(provider):
    async with opened(provider, note) as root:
        before = await exported(provider)
        assert (await root.handle(note, NAME).delete()).revision == 0
        assert await root.delete(note, partition_prefix=NAME) == 0
        await root.transact([h := root.handle(note, NAME)], lambda tx: tx.delete(h))
        assert (await exported(provider)).count(b"\n") == before.count(b"\n")


async def by_handle(root, handle):
    await handle.delete()


async def by_transaction(root, handle):
    await root.transact([handle], lambda tx: tx.delete(handle))


async def by_prefix(root, handle):
    assert await root.delete(handle.state, partition_prefix=handle.partition) == 1


each_way = pytest.mark.parametrize("delete", [by_handle, by_transaction, by_prefix])


@attrs.frozen
class Rename:
    to: str


async def load_secret(_):
    return SECRET


@each_way
async def test_the_value_goes_at_once_and_the_name_with_pruning(storage, mock_clock, delete):
    reducers = {Rename: lambda _, command: sa.Step(command.to, reply=command.to)}
    user = sa.State("user", str, partitioned=True, loader=load_secret, reducers=reducers)
    async with opened(provider := storage.provider(), user) as root:
        handle = root.handle(user, NAME)
        await root.handle(user, "stays").set("here")
        await handle.get()
        await handle.set(SECRET + "1", idempotency_key="set", metadata={"by": SECRET})
        await handle.ask(Rename(SECRET + "2"), idempotency_key="ask")
        await handle.send(Rename(SECRET + "3"), after=60, idempotency_key="send")
        await root.transact([handle], lambda tx: tx.set(handle, SECRET), idempotency_key="tx")
        await root.invalidate(user, NAME)

        async def traces():
            files = pathlib.Path(storage.location).parent.iterdir() if on_disk else ()
            stored = b"".join([await exported(provider), *(f.read_bytes() for f in files)])
            return {text for text in (NAME, SECRET) if text.encode() in stored}

        on_disk = storage.kind == "sqlite"
        assert await traces() == {NAME, SECRET}
        await delete(root, handle)
        assert await traces() == {NAME}
        await root.prune()
        assert await traces() == set()
        assert (await root.handle(user, "stays").get()).value == "here"
        await assert_sound(provider)


@each_way
async def test_rows_leave_in_the_background(shared, mock_clock, delete):
    async with opened(shared.provider(), note) as root:
        await (handle := root.handle(note, NAME)).set(SECRET)
        await delete(root, handle)
        await until_empty(shared, mock_clock)


async def until_empty(storage, clock):
    while query(storage, "SELECT 1 FROM statesman_heads"):
        clock.jump(1)
        await wait_all_tasks_blocked(0.005)
    assert not query(storage, "SELECT 1 FROM statesman_records")


async def test_the_next_opener_removes_what_was_left(shared, mock_clock):
    async with opened(shared.provider(), note) as root:
        await (handle := root.handle(note, NAME)).set(SECRET)
        await handle.delete()
    assert query(shared, "SELECT 1 FROM statesman_heads")
    assert not query(shared, "SELECT 1 FROM statesman_current")
    async with opened(shared.provider(), note):
        await until_empty(shared, mock_clock)


@each_way
@pytest.mark.parametrize("pruned", [False, True])
async def test_no_revision_is_used_again(storage, mock_clock, delete, pruned):
    async with (
        opened(storage.provider(), account) as root,
        opened(storage.twin(), account) as other,
    ):
        handle, held = root.handle(account, "a"), other.handle(account, "a")
        revisions = []
        for _ in range(3):
            revisions.append((await handle.set(100, expected_revision=0)).revision)
            revisions.append((await held.dispatch(Add(1))).revision)
            await delete(root, handle)
            if pruned:
                await root.prune()
            with pytest.raises(sa.ConcurrencyError):
                await held.set(1, expected_revision=revisions[-1])
        assert revisions == sorted(set(revisions))
        await assert_sound(storage.provider())


@pytest.mark.parametrize("made_again", [False, True])
@pytest.mark.parametrize("how", ["dispatch", "transact"])
async def test_a_process_with_the_old_head_never_writes_on_it(storage, mock_clock, how, made_again):
    async with (
        opened(storage.provider(), account) as root,
        opened(storage.twin(), account) as other,
    ):
        handle, held = root.handle(account, "a"), other.handle(account, "a")
        await held.set(100)
        await remove(root, handle)
        if made_again:
            await handle.set(7)
        if how == "dispatch":
            await held.dispatch(Add(1))
        else:
            await other.transact([held], lambda tx: tx.dispatch(held, Add(1)))
        assert (await handle.get()).value == (8 if made_again else 1)


async def test_a_process_that_saw_nothing_starts_above_a_life_that_it_missed(storage, mock_clock):
    async with opened(storage.provider(), note) as root, opened(storage.twin(), note) as other:
        handle, held = root.handle(note, "a"), other.handle(note, "a")
        for _ in range(2):
            assert (await held.get()).revision == 0
            missed = await handle.set("missed")
            await remove(root, handle)
            assert (await held.set("new", expected_revision=0)).revision > missed.revision + 1
            await remove(other, held)


async def test_a_restored_copy_reuses_no_revision_and_goes_on_removing(provider, mock_clock):
    async with opened(provider, note) as root:
        first, second = root.handle(note, "first"), root.handle(note, NAME)
        last = [await first.set(text) for text in "abc"][-1]
        await second.set(SECRET)
        await remove(root, first)
        await second.delete()
    await sa.restore(copy := sa.MemoryProvider(), io.BytesIO(await exported(provider)))
    async with opened(copy, note) as root:
        await root.prune()
        assert NAME.encode() not in await exported(copy)
        assert (await root.handle(note, "first").set("d")).revision > last.revision
    await sa.restore(again := sa.MemoryProvider(), io.BytesIO(await exported(copy)))
    await assert_sound(again)


async def test_an_export_may_end_with_a_removal(provider, mock_clock):
    async with opened(provider, note) as root:
        await (handle := root.handle(note, "a")).set("x")
        await remove(root, handle)
        position = (await root.capture()).position
    await sa.restore(copy := sa.MemoryProvider(), io.BytesIO(await exported(provider)))
    async with opened(copy, note) as root:
        assert (await root.handle(note, "a").set("y")).position == position + 1


async def test_expected_revision_guards_a_deletion(provider):
    async with opened(provider, note) as root:
        handle = root.handle(note, "a")
        await handle.set("one")
        for wrong in (0, 2):
            with pytest.raises(sa.ConcurrencyError):
                await handle.delete(expected_revision=wrong)
        assert (await handle.get()).value == "one"
        await handle.delete(expected_revision=1)
        await handle.delete(expected_revision=0)


async def test_a_repeated_key_does_not_bring_it_back(provider, mock_clock):
    async with opened(provider, account) as root:
        handle = root.handle(account, "a")
        await handle.dispatch(Add(5), idempotency_key="once")
        await remove(root, handle)
        repeat = await handle.dispatch(Add(5), idempotency_key="once")
        assert (repeat.replayed, repeat.partition) == (True, "a")
        assert seen(await handle.get()) == ("ABSENT", 0)


async def test_a_transaction_deletes_with_its_other_writes_or_not_at_all(provider, mock_clock):
    async with opened(provider, account) as root:
        old, new = root.handle(account, "old"), root.handle(account, "new")
        await old.set(5)

        def move(tx):
            tx.set(new, tx.get(old))
            tx.delete(old)
            return tx.get(old)

        with pytest.raises(ZeroDivisionError):
            await root.transact([old, new], lambda tx: 1 / move(tx))
        with pytest.raises(ValueError, match="is deleted by this transaction"):
            await root.transact([old, new], lambda tx: tx.set(old, move(tx)))
        assert await root.partitions(account) == ["old"]
        for replayed in (False, True):
            done = await root.transact([old, new], move, idempotency_key="move")
            assert (done[new].value, done[new].replayed) == (5, replayed)
            assert await root.partitions(account) == ["new"]
        await root.prune()
        await assert_sound(provider)


async def test_a_prefix_deletes_many_pages_and_nothing_else(provider, mock_clock):
    async with opened(provider, account, note) as root:
        await root.dispatch_many(account, [(f"t1/{n}", Add(1)) for n in range(1200)])
        await root.dispatch_many(account, [(name, Add(1)) for name in ("t1", "t10/a", "t2/a")])
        await root.handle(note, "t1/0").set("other state")
        await root.handle(account, "t1/7").delete()
        held = root.handle(account, "t1/5")
        await held.get()
        assert await root.delete(account, partition_prefix="t1/") == 1199
        assert seen(held.cached) == ("ABSENT", 0)
        assert await root.partitions(account, limit=2) == ["t1", "t10/a"]
        assert await root.partitions(note) == ["t1/0"]
        await root.prune()
        assert (await sa.verify(provider)).partitions == 4


@each_way
async def test_its_messages_and_timer_go_with_it(provider, mock_clock, delete):
    async with opened(provider, alarm) as root:
        handle = root.handle(alarm, "a")
        await handle.set(Alarm(root.now() + datetime.timedelta(seconds=5)))
        await handle.send(Alarm(rang=9), after=5)
        await delete(root, handle)
        mock_clock.jump(10)
        await settle(root)
        assert await root.partitions(alarm) == []


@each_way
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("elsewhere", [False, True])
@pytest.mark.parametrize("repeatable", [False, True])
async def test_a_load_in_flight_does_not_bring_it_back(
    storage, mock_clock, delete, stored, elsewhere, repeatable
):
    if elsewhere and storage.kind == "memory":
        pytest.skip("no other process reaches it")
    source = Source()
    state = source.state(partitioned=True, refresh=sa.Refresh(repeatable=repeatable))
    async with (
        opened(storage.provider(), state) as root,
        opened(storage.twin(), state) as other,
        trio.open_nursery() as nursery,
    ):
        handle, deleter = root.handle(state, "a"), other if elsewhere else root
        if stored:
            await handle.set("old")
        source.holding = True
        nursery.start_soon(handle.refresh)
        while not source.held:
            await wait_all_tasks_blocked(0.001)
        with contextlib.suppress(AssertionError):  # a prefix counts none if none is stored
            await delete(deleter, deleter.handle(state, "a"))
        await deleter.prune()
        source.holding = False
        await source.finish()
    async with opened(storage.provider(), state) as root:
        assert "load 1" not in [s.value for s in await root.handle(state, "a").history()]


@each_way
async def test_removing_another_does_not_cost_an_unrepeatable_load(storage, mock_clock, delete):
    source = Source()
    state = source.state(partitioned=True, sensitive=True)
    async with opened(storage.provider(), state) as root, trio.open_nursery() as nursery:
        await (other := root.handle(state, "other")).set("old")
        source.holding = True
        call = await begin(nursery, root.handle(state, "a").get)
        while not source.held:
            await wait_all_tasks_blocked(0.001)
        await delete(root, other)
        await root.prune()
        source.holding = False
        await source.finish()
    assert (call.result.value, source.loads) == ("load 1", 1)


async def test_the_past_is_exact_or_refused(provider, mock_clock):
    async with opened(provider, note) as root:
        a, b = root.handle(note, "a"), root.handle(note, "b")
        await b.set("b1")
        alive = (await a.set("a1")).position
        deleted = (await a.delete()).position
        await b.set("b2")
        assert (await a.as_of(position=alive)).operation is sa.Operation.ERASED
        assert (await a.as_of(position=deleted)).revision == 0
        await root.prune()
        for made_again in (False, True):
            with pytest.raises(sa.HistoryNotRetainedError):
                await a.as_of(position=alive)
            with pytest.raises(sa.HistoryNotRetainedError):
                await root.revert(note, to=alive)
            assert (await a.as_of(position=deleted)).revision == 0
            assert (await b.as_of(position=alive)).value == "b1"
            if not made_again:
                again = await a.set("a2")
        assert await a.as_of(position=again.position) == again
        assert await a.history() == [again]


async def test_revert_brings_no_deleted_partition_back(provider, mock_clock):
    async with opened(provider, note) as root:
        a, b = root.handle(note, "a"), root.handle(note, "b")
        await a.set("a1")
        then = (await b.set("b1")).position
        await a.delete()
        await b.set("b2")
        assert await root.revert(note, to=then) == 1
        assert [seen(await h.get()) for h in (a, b)] == [("ABSENT", None), ("READY", "b1")]


async def test_a_follower_cannot_delete_and_sees_it(shared, mock_clock):
    async with opened(shared.provider(), note) as root:
        await (handle := root.handle(note, "a")).set("x")
        async with opened(shared.provider(read_only=True), note) as follower:
            theirs = follower.handle(note, "a")
            for delete in (by_handle, by_transaction, by_prefix):
                with pytest.raises(sa.ReadOnlyError):
                    await delete(follower, theirs)
            assert (await theirs.get()).value == "x"
            await remove(root, handle)
            assert seen(await theirs.get()) == ("ABSENT", None)


@pytest.mark.parametrize("in_use", [False, True])
async def test_an_open_root_removes_what_a_process_that_ended_had_deleted(
    shared, monkeypatch, in_use
):
    monkeypatch.setattr(leftovers, "_AFTER" if in_use else "_IDLE", 0.05)
    monkeypatch.setattr(pruner, "_DELAY", 0)
    async with opened(provider := shared.provider(), account) as root:
        with monkeypatch.context() as patch:
            patch.setattr(pruner.Pruner, "notice", lambda *_: None)  # it ends before it removes
            async with opened(shared.provider(), account) as brief:
                await brief.handle(account, NAME).set(1)
                await brief.handle(account, NAME).delete()
        if in_use:
            await root.handle(account, "other").get()
        with trio.fail_after(30):
            while await provider.read(lambda tx: tx.partitions("app", account.path, "", None, 1)):
                await trio.sleep(0.02)
