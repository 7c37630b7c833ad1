"""Long reads and streams hold up nobody, are shared, and end with their clients."""

import asyncio
import json
import threading

import httpx
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors._admin import scans
from statesman_actors._admin.tail import PAGE
from statesman_actors._ledger import lags
from statesman_actors.testing import FaultyProvider
from statesman_actors.web import Access, app, inspector, long_reads, records, tail
from tests.benchmarks.bank import Account, account, fill
from tests.storages import MemoryStorage
from tests.web.servers import client_for, do, events, looking_at, read
from tests.web.shop import AWKWARD


class Client:
    """One request to an ASGI application. It reads only when asked, and can leave."""

    def __init__(self, nursery, application, route, query=""):
        self._send, self.messages = trio.open_memory_channel(0)
        self.gone, self.ended = trio.Event(), trio.Event()
        scope = {"type": "http", "method": "GET", "path": f"/api/{route}", "headers": []}
        nursery.start_soon(self._run, application, scope | {"query_string": query.encode()})

    async def _run(self, application, scope):
        await application(scope, self._receive, self._send.send)
        self.ended.set()

    async def _receive(self):
        await self.gone.wait()
        return {"type": "http.disconnect"}

    async def body(self):
        while "body" not in (message := await self.messages.receive()):
            pass
        return message["body"]


def mounted(root):
    return inspector(root, authorize=lambda request: Access.VALUES)


def count_steps(monkeypatch, on_step=lambda: None):
    steps, step = [], scans.Census.step

    def counted(self, tx, rows):
        steps.append(tx)
        on_step()
        return step(self, tx, rows)

    monkeypatch.setattr(scans.Census, "step", counted)
    return steps


async def test_a_count_is_shared_yields_and_stops_with_its_last_client(monkeypatch):
    storage = MemoryStorage()
    await fill(storage, 20 * scans.OWN_ROWS, 20 * scans.OWN_ROWS)
    steps = count_steps(monkeypatch)
    monkeypatch.setattr(long_reads, "_COSTLY", 1e9)

    async def after_steps(count):
        while len(steps) < count:
            await trio.lowlevel.checkpoint()

    async with (
        sa.open_root("bank", [account], storage.provider()) as root,
        trio.open_nursery() as n,
    ):
        application = mounted(root)
        first = Client(n, application, "states")
        await after_steps(3)
        others = [Client(n, application, "states") for _ in range(3)]
        await after_steps(12)
        first.gone.set()
        for other in others:
            assert json.loads(await other.body())["states"][0]["partitions"] == 20 * scans.OWN_ROWS
        assert len(steps) == 41  # 20 pages of heads, an empty one that ends them, 20 of the log
        leaving = Client(n, application, "states")
        await after_steps(44)
        leaving.gone.set()
        await leaving.ended.wait()
        await wait_all_tasks_blocked()
        assert len(steps) < 50


@pytest.mark.parametrize("query", ["status=faulted", 'where={"owner":"nobody"}'])
async def test_a_list_that_must_look_at_every_partition_reads_few_at_a_time(query, monkeypatch):
    storage, most = MemoryStorage(), [0]
    indexed = sa.State(account.path, Account, partitioned=True, indexes=["owner"])
    async with (
        sa.open_root("bank", [account], storage.provider()) as root,
        trio.open_nursery() as n,
    ):
        async with sa.open_root("bank", [indexed], storage.twin()):
            pass  # it declares the index, and leaves nobody to build it
        for start in range(0, 3000, 500):
            handles = [root.handle(account, f"a{start + number}") for number in range(500)]
            await root.transact(handles, lambda tx, h=handles: [tx.set(e, Account()) for e in h])
        read, reader = sa.MemoryProvider.read, await storage.provider().read(type)

        def heads(tx, wanted, real=reader.heads):
            most[-1] += len(wanted)
            return real(tx, wanted)

        monkeypatch.setattr(reader, "heads", heads)
        monkeypatch.setattr(sa.MemoryProvider, "read", lambda *a: most.append(0) or read(*a))
        monkeypatch.setattr(records, "LISTING_SECONDS", 60)
        client = Client(n, mounted(root), "partitions", f"state={account.path}&{query}")
        assert json.loads(await client.body())["partitions"] == []
        assert sum(most) >= 3000 and max(most) < sum(most) / 3


def test_a_stream_and_an_action_work_under_asyncio(shop, monkeypatch):
    monkeypatch.setattr(app, "STREAM_SECONDS", tail.POLL)

    async def main():
        async with sa.open_root("shop", shop.states, sa.MemoryProvider()) as root:
            await root.handle(shop.price, "tea").get()
            transport = httpx.ASGITransport(inspector(root, authorize=lambda _: Access.OPERATE))
            async with client_for("http://localhost/", transport=transport) as client:
                await do(client, "invalidate", state="shop/price")
                assert (await read(client, "states"))["position"] == 2
                return (await client.get("api/tail?after=0")).text

    assert asyncio.run(main()).count("event: commit") == 2


async def test_a_long_count_has_a_connection_of_its_own(shared, monkeypatch):
    await fill(shared, 50, 50)
    monkeypatch.setattr(long_reads, "NEAR_STEPS", 0)
    reached, resume = threading.Event(), threading.Event()
    count_steps(monkeypatch, lambda: (reached.set(), resume.wait(30)))
    async with sa.open_root("bank", [account], shared.provider()) as root, trio.open_nursery() as n:
        slow = Client(n, application := mounted(root), "states")
        await trio.to_thread.run_sync(reached.wait)
        try:
            with trio.fail_after(20):
                await root.handle(account, "new").invalidate()
                assert len(await root.scan(account, limit=3)) == 3
                assert b"account" in await Client(n, application, "states", "counts=0").body()
        finally:
            resume.set()
        assert json.loads(await slow.body())["states"][0]["records"] == 50


@pytest.mark.parametrize("route", ["health", "consumers", None])
async def test_a_stopped_consumers_lag_is_found_in_short_reads(shop, provider, monkeypatch, route):
    monkeypatch.setattr(lags, "STEP", 8)
    async with shop.open(provider, stocked=False) as root, looking_at(root) as client:
        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "stopped", lambda change: None, shop.motto)
            nursery.cancel_scope.cancel()
        await root.get_many(shop.price, [f"p{n}" for n in range(150)])
        await root.handle(shop.motto).set("at last")
        await root.handle(shop.price, "tea").get()
        spans, reader = [], await provider.read(type)

        def log(tx, after, upto, *rest, real=reader.log):
            spans.append(upto - after)
            return real(tx, after, upto, *rest)

        monkeypatch.setattr(reader, "log", log)
        await (read(client, route) if route else root.health())
        assert max(spans) <= 8
        spans.clear()
        assert (await read(client, "consumers"))["consumers"][0]["lag"] == 2
        assert len(spans) <= 2


async def test_a_costly_count_is_kept_until_an_action(shop, monkeypatch):
    monkeypatch.setattr(long_reads, "_COSTLY", 0)
    monkeypatch.setattr(long_reads, "_KEPT", 1e9)
    async with shop.open(sa.MemoryProvider(), failing=False) as root, looking_at(root) as client:
        first = await read(client, "states")
        assert (await read(client, "states"))["counted_at"] == first["counted_at"]
        await client.post("api/invalidate", json={"state": "motto"})
        assert (await read(client, "states"))["states"][0]["counts"]["invalidated"] == 1


async def test_a_client_that_does_not_read_costs_one_page_and_then_skips(autojump_clock):
    state, faulty = sa.State("n", int, partitioned=True), FaultyProvider(sa.MemoryProvider())
    async with sa.open_root("r", [state], faulty) as root, trio.open_nursery() as nursery:
        client = Client(nursery, mounted(root), "tail")
        await client.body()
        await wait_all_tasks_blocked()
        for number in range(tail.BEHIND + 1):
            await root.handle(state, "a").set(number)
        await trio.sleep(10)
        assert b"commit" not in await client.body()  # it was read before the writes
        page = await client.body()
        assert page.count(b"event: commit") == PAGE
        assert f'{{"positions":{tail.BEHIND + 1 - PAGE}}}'.encode() in page
        await trio.sleep(1)
        client.gone.set()
        await client.ended.wait()


async def test_a_stream_has_each_commit_of_its_root_and_resumes(shop, provider, monkeypatch):
    monkeypatch.setattr("statesman_actors._admin.tail.PAGE", 2)
    monkeypatch.setattr(tail, "POLL", 0.01)

    async def commits(count, **options):
        found = []
        async with client.stream("GET", "api/tail", **options) as answer:
            async for name, data in events(answer):
                found += [json.loads(data)] if name == "commit" else []
                if len(found) == count:
                    break
        return [(each["position"], each["partition"]) for each in found]

    async with (
        shop.open(provider, stocked=False) as root,
        sa.open_root("other", [shop.motto], provider) as other,
        looking_at(root) as client,
    ):
        await other.handle(shop.motto).set("theirs")
        await root.handle(shop.motto).set("ours")
        for name in "a", "b", f"\n\nevent: commit\ndata: {AWKWARD}":
            await root.handle(shop.price, name).set(1)
        assert await commits(4, params={"after": 0}) == [(2, None), (3, "a"), (4, "b"), (5, name)]
        assert await commits(1, params={"state": "shop/price", "recent": 9}) == [(3, "a")]
        assert await commits(1, params={"after": 0}, headers={"Last-Event-ID": "3"}) == [(4, "b")]
        monkeypatch.setattr(app, "STREAM_SECONDS", 0.05)
        assert await commits(1) == []
