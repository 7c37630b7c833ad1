"""Eight processes on one storage, with a feed reader beside them."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers.sqlite.connection import WAL_BYTES
from tests.processes import many_roles as roles
from tests.processes.many import children, gather, release
from tests.processes.many_roles import blob, counter, increment, open_app
from tests.storages import SharedStorage


@pytest.fixture
def start(shared):
    with children(shared) as start:
        yield start


async def follow(provider, state, seen, task_status):
    async with open_app(provider) as root, root.feed(state) as feed:
        task_status.started()
        async for change in feed:
            seen.append(change.current)


async def until_seen(seen, count):
    with trio.fail_after(60):
        while len(seen) < count:
            await trio.sleep(0.01)


async def stop_counting(writers):
    assert await gather(writers) == ["quota"] * len(writers)
    for writer in writers:
        writer.send("stop")
    return [value for values in await gather(writers) for value in values]


async def test_eight_processes_open_empty_storage_together(start):
    group = [start(roles.open_and_write, f"namespace {number % 2}") for number in range(8)]
    await release(group)
    assert sorted(await gather(group)) == [1, 1, 2, 2, 3, 3, 4, 4]


async def test_eight_processes_increment_one_partition_and_a_feed_sees_it_all(
    shared, start, nursery
):
    seen = []
    await nursery.start(follow, shared.provider(), counter, seen)
    writers = [start(roles.count_until_told, 25) for _ in range(8)]
    await release(writers)
    values = await stop_counting(writers)
    every = list(range(1, len(values) + 1))
    assert sorted(values) == every
    await until_seen(seen, len(values))
    assert [(s.value, s.revision, s.position) for s in seen] == [(n, n, n) for n in every]
    assert (await sa.verify(shared.provider(read_only=True))).problems == ()


@pytest.mark.parametrize("fate", ["goes on", "dies"])
async def test_a_feed_skips_nothing_when_a_writer_stalls_in_its_transaction(
    shared, start, nursery, fate
):
    seen, values = [], []
    await nursery.start(follow, shared.provider(), counter, seen)
    async with open_app(shared.provider()) as root:
        values.append((await increment(root)).value)
        writers = [start(roles.count_until_told, 10) for _ in range(3)]
        staller = start(roles.stall_in_transaction)
        assert await staller.receive() == "stalled"
        await release(writers)
        with trio.move_on_after(0.5) as waiting:  # the others run into the lock meanwhile
            await increment(root)
        assert waiting.cancelled_caught
        assert (await root.handle(counter).get()).value == 1
    await until_seen(seen, 1)
    assert len(seen) == 1
    if fate == "dies":
        staller.kill()
    else:
        staller.send()
        values += await gather([staller, staller])
    values += await stop_counting(writers)
    await until_seen(seen, len(values))
    assert [s.value for s in seen] == sorted(values) == list(range(1, len(values) + 1))
    assert [s.value for s in seen if s.metadata] == ([] if fate == "dies" else [2])


async def test_on_sqlite_no_checkpoint_races_a_commit_and_the_wal_stays_bounded(tmp_path, nursery):
    storage, seen = SharedStorage(tmp_path / "ledger.db"), []
    count, size = 100, 2 * WAL_BYTES // 100
    await nursery.start(follow, storage.provider(), blob, seen)
    with children(storage) as start:
        writers = [start(roles.fill_the_wal, name, count, size) for name in "abcd"]
        await release(writers)
        largest, races = zip(*await gather(writers), strict=True)
    assert max(largest) < 3 * WAL_BYTES  # of the 8 that were written
    assert {race for each in races for race in each} == {False}
    await until_seen(seen, 4 * (count + 2))
    assert (await sa.verify(storage.provider(read_only=True))).problems == ()
