"""A capture shows several partitions as they stood at one position."""

import pytest
import trio

import statesman_actors as sa
from tests.runtime.writers import Add, client, counter, hung, open_app, quota, start


async def test_a_capture_hydrates_its_handles_and_names_its_position(storage):
    async with open_app(storage.provider()) as root:
        await root.handle(counter, "a").set(1)
        await root.handle(quota, "a").set(2)
        last = await root.handle(counter, "elsewhere").set(3)
    async with open_app(storage.provider()) as root:
        handles = [root.handle(counter, "a"), root.handle(quota, "a"), root.handle(counter, "new")]
        capture = await root.capture(*handles, handles[0])
        await handles[0].set(9)
        assert capture.position == last.position
        assert [capture[handle].value for handle in handles] == [1, 2, 0]
        assert capture[root.handle(counter, "new")].status is sa.Status.ABSENT
        assert handles[1].cached.value == 2


async def test_a_capture_runs_no_loader_and_waits_for_none(provider, nursery, mock_clock):
    async with open_app(provider) as root:
        absent, invalid, loading = map(root.handle, [quota, quota, hung], "abc")
        await invalid.set(5)
        await invalid.invalidate()
        await start(nursery, loading.get)
        capture = await root.capture(absent, invalid, loading)
        await trio.testing.wait_all_tasks_blocked()
        assert [capture[handle].has_value for handle in (absent, invalid, loading)] == [0, 1, 0]
        assert capture[invalid].status is sa.Status.INVALIDATED
        assert root.statistics().loads == 0


async def test_staleness_is_worked_out_at_the_capture(provider, mock_clock):
    state = sa.State("aging", int, freshness=sa.Freshness(fresh_for=10))
    async with sa.open_root("app", [state], provider) as root:
        await (handle := root.handle(state)).set(1)
        early = await root.capture(handle)
        mock_clock.jump(11)
        late = await root.capture(handle)
    assert (early[handle].status, late[handle].status) == (sa.Status.READY, sa.Status.STALE)


async def test_a_capture_takes_only_this_roots_handles_and_shows_only_those_given(provider):
    async with open_app(provider) as root, open_app(provider, "other") as other:
        with pytest.raises(ValueError, match="another root"):
            await root.capture(other.handle(counter, "a"))
        with pytest.raises(TypeError, match="handle"):
            await root.capture(counter)
        capture = await root.capture(root.handle(counter, "a"))
        with pytest.raises(KeyError, match=r"counter\['b'\]"):
            capture[root.handle(counter, "b")]


@pytest.mark.parametrize("after", [False, True], ids=["not yet stored", "not yet acknowledged"])
async def test_a_commit_under_way_is_seen_whole_or_not_at_all(storage, nursery, mock_clock, after):
    async with open_app(faulty := client(storage)) as root:
        a, b = root.handle(counter, "a"), root.handle(counter, "b")
        pause = faulty.pause("write", after=after)
        await start(nursery, root.transact, [a, b], lambda tx: (tx.set(a, 1), tx.set(b, 1)))
        await a.get()
        capture = await root.capture(a, b)
        pause.resume()
    assert (capture[a].value, capture[b].value, capture.position) == (after, after, 2 * after)


@pytest.mark.parametrize("after", [False, True], ids=["before its read", "after its read"])
async def test_a_slow_capture_stops_no_writer_and_mixes_no_positions(
    storage, nursery, mock_clock, after
):
    async with open_app(faulty := client(storage)) as root, open_app(client(storage)) as other:
        a, b = root.handle(counter, "a"), root.handle(counter, "b")
        await a.set(1)
        pause = faulty.pause("read", after=after)
        call = await start(nursery, root.capture, a, b)
        await other.handle(counter, "b").set(1)
        await a.set(2)
        pause.resume()
        capture = await call.end()
        seen = capture[a].value, capture[b].value, capture.position
        assert seen == ((1, 0, 1) if after else (2, 1, 3))
        assert a.cached.value == 2


async def test_every_capture_amid_two_clients_writes_is_the_ledger_at_its_position(storage):
    async def write(root, partition):
        for _ in range(25):
            written.append(await root.handle(counter, partition).dispatch(Add()))

    written, captures = [], []
    async with open_app(client(storage)) as ours, open_app(client(storage)) as theirs:
        handles = [ours.handle(counter, partition) for partition in "abc"]
        async with trio.open_nursery() as nursery:
            for root, partition in [(ours, "a"), (ours, "b"), (theirs, "b"), (theirs, "c")]:
                nursery.start_soon(write, root, partition)
            while nursery.child_tasks:
                acknowledged = max((snapshot.position for snapshot in written), default=0)
                captures.append(await ours.capture(*handles))
                assert captures[-1].position >= acknowledged
    assert len({capture.position for capture in captures}) > 3
    for capture in captures:
        earlier = [s.partition for s in written if s.position <= capture.position]
        assert [capture[h].value for h in handles] == [earlier.count(p) for p in "abc"]
