"""A message that went with its partition must not have the partition loaded again."""

import contextlib

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors._ledger import queue
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Add, add, background, opened
from tests.living.machines import client, until
from tests.storages import MemoryStorage


@attrs.frozen
class Ping:
    pass


def ping(value, _):
    return sa.Step(value, effects=[Ping()])


class Source:
    """It has one place, and answers nobody until it may `proceed`."""

    def __init__(self, kind):
        self.started, self.proceed, self.asked = trio.Event(), trio.Event(), []
        self.answer, self.slow = trio.Event(), {}  # the effect, and some partitions, wait too
        refresh = sa.Refresh(max_concurrent=1, across_processes=kind == "leased")
        loader = sa.batched(self._load_many) if kind == "batched" else self._load
        options = {"refresh": refresh, "sensitive": kind == "sensitive"}
        options |= {"reducers": {Add: add, Ping: ping}, "effects": {Ping: self._pong}}
        self.state = sa.State("quote", int, partitioned=True, loader=loader, **options)
        self.plain = sa.State("quote", int, partitioned=True, sensitive=kind == "sensitive")

    async def _load(self, context):
        return (await self._load_many([context]))[context.partition]

    async def _load_many(self, contexts):
        self.asked += [context.partition for context in contexts]
        self.started.set()
        await self.slow.get(contexts[0].partition, self.proceed).wait()
        return {context.partition: 10 for context in contexts}

    async def _pong(self, effect, context):
        await self.answer.wait()
        return Add(1)

    @contextlib.asynccontextmanager
    async def with_a_message_waiting(self, root):
        """The message to "ada" waits for a place until the block ends."""
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.handle(self.state, "busy").get)
            await self.started.wait()
            await root.handle(self.state, "ada").send(Add(1))
            await until(lambda: root.statistics().loads_in_flight == 2)
            yield nursery
            self.proceed.set()
        await settle(root)


@pytest.fixture(params=["plain", "batched", "leased", "sensitive"])
def source(request):
    return Source(request.param)


@pytest.mark.parametrize("written", [False, True])
@pytest.mark.parametrize(
    ("wipe", "by_peer"), [("delete", False), ("delete", True), ("erase", True)]
)
async def test_nothing_is_loaded_for_a_message_that_has_gone(
    storage, source, wipe, written, by_peer
):
    async with (
        opened(client(storage), source.state) as root,
        opened(client(storage), source.plain) as peer,
    ):
        own, others = root.handle(source.state, "ada"), peer.handle(source.plain, "ada")
        if written:
            await own.set(5)
            await own.invalidate()
        async with source.with_a_message_waiting(root):
            await getattr(others if by_peer else own, wipe)()
        assert source.asked == ["busy"]
        assert not (await others.get()).has_value


async def test_nor_after_a_deletion_by_prefix(storage, source):
    async with opened(client(storage), source.state) as root:
        async with source.with_a_message_waiting(root):
            await root.delete(source.state, partition_prefix="a")
        assert source.asked == ["busy"]


async def test_a_load_that_the_deletion_overtook_is_not_run_again(storage, source):
    async with opened(client(storage), source.state) as root:
        handle = root.handle(source.state, "ada")
        await handle.send(Add(1))
        await source.started.wait()
        await handle.delete()
        source.proceed.set()
        await settle(root)
        assert source.asked == ["ada"]
        assert await root.scan(source.state) == []


async def test_a_message_that_is_sent_after_the_deletion_has_its_load(storage, source):
    async with opened(client(storage), source.state) as root:
        handle = root.handle(source.state, "ada")
        async with source.with_a_message_waiting(root):
            await handle.delete()
            await handle.send(Add(2))
        assert source.asked == ["busy", "ada"]
        assert (await handle.get()).value == 12


async def test_a_reader_who_shares_the_load_still_gets_a_value(storage, source):
    async def read():
        values.append((await handle.get()).value)

    values = []
    async with opened(client(storage), source.state) as root:
        handle = root.handle(source.state, "ada")
        async with source.with_a_message_waiting(root) as nursery:
            await handle.delete()
            nursery.start_soon(read)
        assert values == [10]
        assert (await handle.get()).value == 10


@pytest.mark.parametrize("wipe", ["delete", "erase"])
async def test_nothing_is_loaded_for_the_result_of_an_effect_that_has_gone(storage, source, wipe):
    async with opened(client(storage), source.state) as root, trio.open_nursery() as nursery:
        handle = root.handle(source.state, "ada")
        await handle.set(5)
        await handle.dispatch(Ping())
        await handle.invalidate()
        nursery.start_soon(root.handle(source.state, "busy").get)
        await source.started.wait()
        source.answer.set()
        await until(lambda: root.statistics().loads_in_flight == 2)
        await getattr(handle, wipe)()
        source.proceed.set()
        await settle(root)
        assert source.asked == ["busy"]


async def test_a_reader_who_has_left_does_not_keep_the_load(mock_clock, source):
    async with opened(client(MemoryStorage()), source.state) as root:
        handle = root.handle(source.state, "ada")
        async with background() as nursery:
            nursery.start_soon(root.handle(source.state, "busy").get)
            await source.started.wait()
            await handle.send(Add(1))
            async with background() as readers:
                readers.start_soon(handle.get)
                await wait_all_tasks_blocked()
            await handle.delete()
            source.proceed.set()
            await settle(root)
        assert source.asked == ["busy"]


@contextlib.asynccontextmanager
async def about_to_look(source):
    """The message's load gets its place, and reads storage, when the source may `proceed`."""
    faulty = FaultyProvider(MemoryStorage().provider())
    async with opened(faulty, source.state) as root, trio.open_nursery() as nursery:
        nursery.start_soon(root.handle(source.state, "busy").get)
        await source.started.wait()
        await root.handle(source.state, "ada").send(Add(1))
        await wait_all_tasks_blocked()
        yield root, faulty, nursery


@pytest.mark.parametrize("kind", ["plain", "sensitive"])
async def test_a_load_looks_again_if_an_erasure_came_during_its_look(mock_clock, kind):
    async with about_to_look(source := Source(kind)) as (root, faulty, _):
        look = faulty.pause("read", after=True)
        source.proceed.set()
        await look.reached.wait()
        await root.handle(source.state, "ada").erase()
        look.resume()
        await settle(root)
        assert source.asked == ["busy"]


@pytest.mark.parametrize("wipe", ["erase", "invalidate"])
async def test_and_if_a_write_came_while_it_waited_for_its_batch(mock_clock, wipe):
    async with about_to_look(source := Source("batched")) as (root, faulty, nursery):
        look, others = faulty.pause("read", after=True), faulty.pause("read")
        source.proceed.set()
        await look.reached.wait()
        nursery.start_soon(root.handle(source.state, "bob").get)  # the batch waits for this read
        await wait_all_tasks_blocked()
        look.resume()
        await others.reached.wait()
        await wait_all_tasks_blocked()
        await getattr(handle := root.handle(source.state, "ada"), wipe)()
        others.resume()
        await settle(root)
        assert source.asked.count("ada") == (wipe == "invalidate")
        assert handle.cached.has_value == (wipe == "invalidate")


async def test_a_load_that_begins_between_the_pages_of_a_deletion_is_not_stored(
    mock_clock, source, monkeypatch
):
    monkeypatch.setattr(queue, "_PAGE", 2)
    storage, source.slow["ada"] = MemoryStorage(), trio.Event()
    async with (
        opened(client(storage), source.state) as root,
        opened(faulty := FaultyProvider(client(storage)), source.plain) as peer,
    ):
        for _ in range(3):  # these fill the first page
            await root.handle(source.state, "bob").send(Add(1), after=3600)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(root.handle(source.state, "busy").get)
            await source.started.wait()
            await root.handle(source.state, "ada").send(Add(1))
            await wait_all_tasks_blocked()
            second_page = faulty.pause("write", skip=1)
            nursery.start_soon(lambda: peer.delete(source.plain, partition_prefix="a"))
            await second_page.reached.wait()
            source.proceed.set()
            await wait_all_tasks_blocked()
            assert source.asked == ["busy", "ada"]
            second_page.resume()
        source.slow["ada"].set()
        await settle(root)
        assert await root.partitions(source.state) == ["busy"]


async def test_a_load_goes_on_for_a_reader_who_leaves_during_its_look(mock_clock):
    source, faulty = Source("plain"), FaultyProvider(MemoryStorage().provider())
    async with opened(faulty, source.state) as root:
        async with background() as readers:
            readers.start_soon(root.handle(source.state, "busy").get)
            await source.started.wait()
            readers.start_soon(root.handle(source.state, "ada").get)
            await wait_all_tasks_blocked()
            look = faulty.pause("read")
            source.proceed.set()
            await look.reached.wait()
        look.resume()
        await settle(root)
        assert await root.partitions(source.state) == ["ada", "busy"]
