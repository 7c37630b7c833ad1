"""A message that went with its partition must not have the partition loaded again."""

import contextlib

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.domain import Add, add, opened
from tests.living.machines import client, until


class Source:
    """It has one place, and answers nobody until it may `proceed`."""

    def __init__(self, kind):
        self.started, self.proceed, self.asked = trio.Event(), trio.Event(), []
        refresh = sa.Refresh(max_concurrent=1, across_processes=kind == "leased")
        loader = sa.batched(self._load_many) if kind == "batched" else self._load
        options = {"reducers": {Add: add}, "refresh": refresh, "sensitive": kind == "sensitive"}
        self.state = sa.State("quote", int, partitioned=True, loader=loader, **options)
        self.plain = sa.State("quote", int, partitioned=True, sensitive=kind == "sensitive")

    async def _load(self, context):
        return (await self._load_many([context]))[context.partition]

    async def _load_many(self, contexts):
        self.asked += [context.partition for context in contexts]
        self.started.set()
        await self.proceed.wait()
        return {context.partition: 10 for context in contexts}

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
