import io
import tracemalloc

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.actors.domain import (
    REDUCERS,
    Note,
    Poison,
    doing,
    inbox,
    inboxes,
    noted,
    notes,
    queue_cells,
)
from tests.living.domain import Source, opened


@attrs.frozen
class Ball:
    left: int


def hit(hits, ball, ctx):
    other = {"a": "b", "b": "a"}.get(ctx.partition, ctx.partition)
    return sa.Step(hits + 1, send=[sa.Send(player, other, Ball(ball.left - 1))] * bool(ball.left))


player = sa.State("player", int, partitioned=True, initial=0, reducers={Ball: hit})


@attrs.frozen
class Novel:
    text: str


newer = inboxes(reducers=REDUCERS | {Novel: noted})


async def test_messages_arrive_once_in_order_and_leave_nothing_behind(provider):
    texts = tuple(map(str, range(100)))
    async with opened(provider, inbox) as root:
        for text in texts[:20]:
            await root.handle(inbox, "from a task").send(Note(text))
        for part in texts[:50], texts[50:]:
            sends = [sa.Send(inbox, "from an actor", Note(text)) for text in part]
            await root.handle(inbox, "sender").update(doing(send=sends))
        await settle(root)
        assert await notes(root, "from a task") == texts[:20]
        assert await notes(root, "from an actor") == texts
        assert await queue_cells(provider) == []
        assert (await root.health()).ok


async def test_actors_message_each_other_in_a_cycle(provider):
    async with opened(provider, player, max_active=1) as root:
        await root.handle(player, "a").send(Ball(99))
        await settle(root)
        assert [await notes(root, name, player) for name in "ab"] == [50, 50]


async def test_actors_that_message_themselves_for_ever_starve_no_one(provider):
    async with opened(provider, player) as root:
        await root.dispatch_many(player, [(f"loop {n}", Ball(10**9)) for n in range(1100)])
        await root.handle(player, "a").send(Ball(1))
        await root.handle(player, "b").wait_for(lambda seen: seen.value == 1)
        await root.handle(player, "loop 0").erase()


async def test_more_messages_than_memory_holds_are_all_delivered(provider):
    names = [f"p{n}" for n in range(6000)]
    async with opened(provider, inbox, max_active=100) as root:
        await root.handle(inbox, "a").update(
            doing(send=[sa.Send(inbox, n, Note(n)) for n in names])
        )
        await root.handle(inbox, names[-1]).wait_for(lambda seen: seen.value)
        await settle(root)
        assert {s.value == (name,) for name, s in (await root.get_many(inbox, names)).items()} == {
            True
        }


async def test_large_messages_keep_their_order_among_small_ones(provider):
    sizes = sa.State(
        "sizes", list[int], initial=[], reducers={Note: lambda seen, c: [*seen, len(c.text)]}
    )
    wanted = [1, 3_000_000, 2, 20_000, 3_000_000, 3_000_000, 3_000_000, 3]
    async with opened(provider, sizes, inbox) as root:
        sends = [sa.Send(sizes, None, Note("x" * size)) for size in wanted]
        await root.handle(inbox, "a").update(doing(send=sends))
        await settle(root)
        assert await notes(root, None, sizes) == wanted


async def test_a_delayed_message_waits_through_a_restart(storage, mock_clock):
    async with opened(storage.provider(), inbox) as root:
        await root.handle(inbox, "a").send(Note("last"), after=100)
        await root.handle(inbox, "b").update(
            doing(send=[sa.Send(inbox, "a", Note("50"), after=50)])
        )
        await root.handle(inbox, "a").send(Note("first"))
        mock_clock.jump(49.9)
        await settle(root)
        assert await notes(root) == ("first",)
    mock_clock.jump(60)
    async with opened(provider := storage.provider(), inbox) as root:
        await root.handle(inbox, "a").wait_for(lambda seen: len(seen.value) == 3)
        assert await notes(root) == ("first", "50", "last")
        assert await queue_cells(provider) == []


async def test_a_delayed_message_arrives_when_it_is_due(autojump_clock):
    async with opened(sa.MemoryProvider(), inbox) as root:
        handle = root.handle(inbox, "a")
        await handle.send(Note("later"), after=86_400)
        await handle.send(Note("soon"), after=5)
        await handle.wait_for(lambda seen: seen.value)
        assert trio.current_time() == pytest.approx(5, abs=0.001)
        await handle.wait_for(lambda seen: len(seen.value) == 2)
        assert trio.current_time() == pytest.approx(86_400, abs=0.001)


async def test_waiting_messages_take_no_memory(tmp_path):
    async def send(start):
        sends = [sa.Send(inbox, str(start + n), Note("x"), after=3600) for n in range(2000)]
        await root.handle(inbox, "a").update(doing(send=sends))
        await root.handle(inbox, "a").set(())

    async with opened(sa.SQLiteProvider(tmp_path / "ledger.db"), inbox) as root:
        tracemalloc.start()
        try:
            for start in range(0, 6000, 2000):  # caches fill
                await send(start)
            before = tracemalloc.get_traced_memory()[0]
            for start in range(6000, 16_000, 2000):
                await send(start)
            await settle(root)
            assert (
                tracemalloc.get_traced_memory()[0] - before < 10_000 * 100
            )  # an item takes over 400
        finally:
            tracemalloc.stop()


async def test_a_keyed_send_is_stored_once(provider):
    async with opened(provider, inbox) as root:
        handle = root.handle(inbox, "a")

        async def send():
            await handle.send(Note("x"), idempotency_key="k")

        async with trio.open_nursery() as nursery:
            for _ in range(5):
                nursery.start_soon(send)
        await settle(root)
        await send()
        with pytest.raises(sa.IdempotencyMismatchError):
            await handle.send(Note("y"), idempotency_key="k")
        await settle(root)
        assert await notes(root) == ("x",)
        assert (await sa.verify(provider)).ok


async def test_a_message_whose_reducer_raises_is_parked_and_later_ones_go_on(storage):
    async with opened(storage.provider(), inbox) as root:
        commands = Note("1"), Poison("first"), Poison("second"), Note("2")
        await root.handle(inbox, "b").update(doing(send=[sa.Send(inbox, "a", c) for c in commands]))
        await settle(root)
        assert await notes(root) == ("1", "2")
        first, second = await root.stuck()
        assert (first.path, first.partition, first.attempts, first.parked) == (
            "inbox",
            "a",
            1,
            True,
        )
        assert (first.kind, first.name) == ("message", "Poison")
        assert first.error == sa.Fault("ValueError", "first")
        assert await root.stuck(limit=1) == [first]
        assert await root.stuck(after=first.id) == await root.stuck(first) == [second]
        (problem,) = (await root.health()).problems
        assert (problem.kind, problem.subject) == ("stuck", "app:inbox['a']")
        assert await root.retry(first.id)
        await settle(root)
        assert [each.id for each in await root.stuck()] == [first.id, second.id]
    mended = inboxes(reducers=REDUCERS | {Poison: noted})
    async with opened(provider := storage.provider(), mended) as root:
        assert (await root.retry(first.id), await root.discard(second.id)) == (True, True)
        await settle(root)
        assert (await root.retry(first.id), await root.discard(second.id)) == (False, False)
        assert await notes(root, "a", mended) == ("1", "2", "first")
        assert await queue_cells(provider) == []
        assert (await root.health()).ok
        with pytest.raises(ValueError, match="not the id"):
            await root.discard("")


async def stored_unapplied(provider, state, *commands, name="a"):
    """Leave messages in a lane, as a process does that dies after sending them."""
    faulty = FaultyProvider(provider)
    async with opened(faulty, state) as root:
        await root.handle(state, "sender").get()
        faulty.fail("read", times=None)
        sends = [sa.Send(state, name, command) for command in commands]
        await root.handle(state, "sender").update(doing(send=sends))


async def test_a_message_that_this_code_does_not_know_waits_with_those_behind_it(
    storage, mock_clock
):
    await stored_unapplied(storage.provider(), newer, Note("1"), Novel("2"), Note("3"))
    mock_clock.jump(1)
    async with opened(storage.provider(), inbox) as root:
        await root.handle(inbox, "a").send(Note("4"))
        await root.handle(inbox, "other").send(Note("free"))
        await settle(root)
        assert (await notes(root), await notes(root, "other")) == (("1",), ("free",))
        assert (await root.stuck(), (await root.health()).ok) == ([], True)
        mock_clock.jump(61)
        (problem,) = (await root.health()).problems
        assert "No process has taken the message Novel" in problem.error
    async with opened(storage.provider(), newer) as root:
        await settle(root)
        assert await notes(root, "a", newer) == ("1", "2", "3", "4")


async def test_a_command_with_a_field_that_this_code_does_not_know_waits(storage):
    wider = attrs.make_class("Note", {"text": attrs.field(type=str), "by": attrs.field(type=str)})
    state = inboxes(reducers={wider: lambda seen, c: (*seen, c.by)})
    await stored_unapplied(storage.provider(), state, wider("x", "ada"))
    async with opened(provider := storage.provider(), inbox) as root:
        await settle(root)
        assert (await notes(root), await root.stuck()) == ((), [])
        (problem,) = (await root.health()).problems
        assert "Note for inbox does not decode" in problem.error
        (key,) = await queue_cells(provider)
        assert problem.error.startswith(key.rpartition("\t")[2])
    async with opened(storage.provider(), state) as root:
        await settle(root)
        assert await notes(root, "a", state) == ("ada",)


async def test_a_message_for_a_value_that_this_code_cannot_read_waits_until_it_can(autojump_clock):
    provider, second = sa.MemoryProvider(), inboxes(version=2, migrations={1: lambda data: data})
    async with opened(provider, second) as root:
        await root.handle(second, "a").set(("new",))
    async with opened(provider, inbox) as root:
        await root.handle(inbox, "a").send(Note("x"))
        await trio.sleep(100)
        assert await root.stuck() == []
        await root.handle(inbox, "a").set(("mended",))
        await trio.sleep(31)
        assert await notes(root) == ("mended", "x")
        assert (await root.health()).ok


async def test_a_subclass_of_a_command_arrives_as_itself(storage):
    @attrs.frozen
    class Base:
        pass

    @attrs.frozen
    class Derived(Base):
        text: str

    state = inboxes(reducers={Base: noted})
    async with opened(storage.provider(), state) as root:
        await root.handle(state, "a").send(Derived("x"))
        await settle(root)
        assert await notes(root, "a", state) == ("x",)
        with pytest.raises(TypeError, match="two classes named Base"):
            await root.handle(state, "a").send(attrs.make_class("Base", {}, (Base,))())


async def test_a_message_waits_for_its_receivers_load_through_an_outage(autojump_clock):
    source = Source(10)
    state = source.state(reducers={Ball: lambda value, ball: value + ball.left})
    source.error = OSError("down")
    async with opened(sa.MemoryProvider(), state) as root:
        await root.handle(state, "a").send(Ball(1))
        await trio.sleep(10)
        assert await root.stuck() == []
        source.error = None
        await trio.sleep(31)
        assert root.handle(state, "a").cached.value == 11


@pytest.mark.parametrize("trouble", ["read", "write", "lost", "lost and undone"])
@pytest.mark.parametrize("skip", range(3))
async def test_storage_trouble_neither_loses_nor_repeats_a_message(
    monkeypatch, autojump_clock, trouble, skip
):
    if trouble == "read":  # or no lane would be read
        monkeypatch.setattr("statesman_actors._runtime.mail.lanes._SMALL", 0)
    provider = FaultyProvider(sa.MemoryProvider())
    async with opened(provider, player) as root:
        await root.handle(player, "a").dispatch(Ball(9))
        if trouble.startswith("lost"):
            provider.lose_answer(committed=trouble == "lost", skip=skip)
        else:
            provider.fail(trouble, times=3, skip=skip)
        await trio.sleep(60)
        assert [await notes(root, name, player) for name in "ab"] == [5, 5]
        assert await queue_cells(provider) == []


async def test_two_processes_apply_each_message_once_and_in_order(shared):
    async with opened(shared.provider(), inbox) as one, opened(shared.provider(), inbox) as other:
        async with trio.open_nursery() as nursery:
            for n in range(60):
                root = (one, other)[n % 2]
                sends = [sa.Send(inbox, name, Note(str(n))) for name in "abc"]
                await root.handle(inbox, "sender").update(doing(send=sends))
                nursery.start_soon(settle, (other, one)[n % 2])
        await settle(one)
        for name in "abc":
            assert await notes(one, name) == tuple(map(str, range(60)))


async def test_a_root_in_use_delivers_what_a_dead_process_left(shared):
    async with opened(shared.provider(), inbox) as root:
        async with opened(shared.provider(), inbox) as brief:
            await brief.handle(inbox, "a").send(Note("x"), after=0.2)
        with trio.fail_after(20):
            await root.handle(inbox, "a").wait_for(lambda seen: seen.value == ("x",))


async def test_an_idle_root_delivers_what_a_dead_process_left(shared, monkeypatch):
    monkeypatch.setattr("statesman_actors._runtime.mail.lookout._IDLE_POLL", 0.1)
    applied = trio.Event()
    events = [lambda event: isinstance(event, sa.CommitEvent) and applied.set()]
    async with opened(shared.provider(), inbox, instruments=events) as root:
        async with opened(shared.provider(), inbox) as brief:
            await brief.handle(inbox, "a").send(Note("x"), after=0.5)
        with trio.fail_after(20):
            await applied.wait()
        assert await notes(root, "a") == ("x",)


async def test_under_a_mock_clock_an_idle_root_leaves_storage_alone(tmp_path, mock_clock):
    class Counting(sa.SQLiteProvider):
        calls = 0

        async def read(self, work):
            self.calls += 1
            return await super().read(work)

        def peek(self):
            self.calls += 1
            return super().peek()

    async with opened(provider := Counting(tmp_path / "ledger.db"), inbox) as root:
        await root.handle(inbox, "a").send(Note("x"))
        for _ in range(2):
            await settle(root)
        before = provider.calls
        for _ in range(20):
            mock_clock.jump(10)
            await trio.testing.wait_all_tasks_blocked(0.001)
        assert provider.calls == before


async def test_erasing_removes_what_waits_for_the_partition_and_only_that(storage, mock_clock):
    await stored_unapplied(storage.provider(), newer, Poison("secret"), Novel("secret"))
    async with opened(provider := storage.provider(), inbox) as root:
        await root.handle(inbox, "a").send(Note("secret"), after=10)
        await root.handle(inbox, "a").update(doing(send=[sa.Send(inbox, "b", Note("x"), after=10)]))
        await settle(root)
        assert len(await root.stuck()) == 1
        await root.handle(inbox, "a").erase()
        assert "secret" not in repr(await provider.read(lambda tx: tx.scan("", None, 100)))
        mock_clock.jump(11)
        await settle(root)
        assert (await notes(root), await notes(root, "b")) == ((), ("x",))
        assert await queue_cells(provider) == []


async def test_revert_sends_and_unsends_nothing(provider, mock_clock):
    relay = inboxes("relay")
    async with opened(provider, inbox, relay) as root:
        sends = [sa.Send(inbox, "a", Note("now")), sa.Send(inbox, "a", Note("later"), after=5)]
        sent = await root.handle(relay, "a").update(doing(send=sends))
        await settle(root)
        await root.revert(relay, to=0)
        await root.revert(relay, to=sent.position)
        mock_clock.jump(5)
        await settle(root)
        assert await notes(root) == ("now", "later")


async def test_an_export_carries_waiting_delayed_and_parked_messages(storage, mock_clock):
    await stored_unapplied(storage.provider(), newer, Poison(), Novel("waiting"))
    async with opened(storage.provider(), inbox) as root:
        await root.handle(inbox, "a").send(Note("delayed"), after=10)
        await settle(root)
        stuck = await root.stuck()
    assert (await sa.verify(storage.provider())).ok
    await sa.export(storage.provider(), file := io.BytesIO())
    await sa.restore(copy := sa.MemoryProvider(), io.BytesIO(file.getvalue()))
    mock_clock.jump(10)
    async with opened(copy, newer) as root:
        await settle(root)
        assert (await notes(root, "a", newer), await root.stuck()) == (
            ("waiting", "delayed"),
            stuck,
        )


async def test_a_damaged_message_holds_up_only_its_lane_and_is_reported(storage):
    await stored_unapplied(storage.provider(), inbox, Note("x"))
    async with opened(provider := storage.provider(), inboxes(reducers={})):
        (cell,) = await provider.read(lambda tx: tx.scan("mail\t", None, 9))
        await provider.write(lambda tx: tx.put([cell._replace(value="{}")]))
    async with opened(provider := storage.provider(), inbox) as root:
        await root.handle(inbox, "b").send(Note("y"))
        await settle(root)
        assert await notes(root, "b") == ("y",)
        assert "is damaged" in (await root.health()).problems[0].error
        assert "wrong form" in (await sa.verify(provider)).problems[0]
        assert await root.discard(cell.key.rpartition("\t")[2])
        assert (await root.health()).ok


async def test_a_sensitive_states_errors_are_hidden(provider, caplog):
    secret = inboxes(sensitive=True)
    async with opened(provider, secret) as root:
        await root.handle(secret, "a").send(Poison("hunter2"))
        with pytest.raises(sa.InvalidValueError) as refused:
            await root.handle(secret, "a").send(Note(b"hunter2"))
        await settle(root)
        shown = [await root.stuck(), await root.health(), refused.value, refused.value.__cause__]
        assert "ValueError" in repr(shown)
        assert "hunter2" not in repr(shown) + caplog.text


async def test_a_follower_and_a_displaced_writer_deliver_nothing(shared):
    await stored_unapplied(shared.provider(), newer, Novel("x"))
    async with opened(shared.provider(read_only=True), newer) as root:
        await settle(root)
        for write in (root.handle(newer, "a").send(Note("")), root.discard("0" * 59)):
            with pytest.raises(sa.ReadOnlyError):
                await write
    async with (
        opened(shared.provider(single_writer=True), inbox),
        opened(shared.provider(), newer) as root,
    ):
        await settle(root)
        with pytest.raises(sa.WriterChangedError):
            await root.handle(newer, "a").send(Note(""))
        assert await notes(root, "a", newer) == ()
