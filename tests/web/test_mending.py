"""The actions, and that the root which mounts the inspector notices them."""

import asyncio

import httpx
import pytest
import trio

import statesman_actors as sa
from statesman_actors.web import Access, inspector
from tests.actors.domain import until
from tests.web.servers import client_for, do, looking_at, read
from tests.web.shop import AWKWARD, Charge


@pytest.fixture
def alone(storage):
    """A root that is the only writer looks for no commits of others."""
    return storage.provider(**{} if storage.kind == "memory" else {"single_writer": True})


async def test_the_root_sees_an_invalidation_and_loads_after_a_signal(shop, alone):
    async with shop.open(alone, stocked=False) as root, looking_at(root) as client:
        tea, jam = (root.handle(shop.price, name) for name in ("tea", AWKWARD))
        await tea.get(), await jam.get()
        assert await do(client, "invalidate", state="shop/price", prefix="te") == {"invalidated": 1}
        assert (tea.cached.status, jam.cached.status) == ("invalidated", "ready")
        await do(client, "invalidate", state="shop/price", partition=AWKWARD)
        assert jam.cached.status == "invalidated"
        await do(client, "signal", name="prices", partition="tea")
        await until(lambda: tea.cached.status == "ready")
        assert shop.loaded == ["tea", AWKWARD, "tea"]
        assert (await do(client, "signal", name="prices"))["states"] == {"shop/price": 1}
        await until(lambda: jam.cached.status == "ready")
        for body in {"partition": ""}, {"partition": 5}, {"partition": "a", "prefix": "b"}:
            answer = await client.post("api/invalidate", json={"state": "shop/price"} | body)
            assert answer.status_code == 400


async def test_the_root_takes_up_retried_work_and_a_skipped_change(shop, alone):
    async with shop.open(alone) as root, looking_at(root) as client:
        ids = {item.partition: item.id for item in await root.stuck()}
        moved = await client.post("api/skip", json={"consumer": "mailer", "position": 4})
        assert moved.status_code == 400
        await do(client, "skip", consumer="mailer", position=3)
        await until(lambda: "cy" in shop.handled)
        assert "bob" not in shop.handled
        shop.broken = False
        await do(client, "discard", id=ids["api"])
        for name in "cy", AWKWARD:
            await do(client, "retry", id=ids[name])
        shipped = root.handle(shop.order, AWKWARD)
        await until(lambda: shop.charged and "shipped" in shipped.cached.value.items)
        assert await root.stuck() == []
        assert (await client.post("api/retry", json={"id": ids["api"]})).status_code == 404
        await do(client, "forget", consumer="mailer")
        await until(lambda: root.statistics().subscribers == 0)
        assert await read(client, "consumers") == {"consumers": []}


async def test_a_retry_ends_a_failing_effects_pause(shop, autojump_clock):
    state = sa.State("s", int, initial=0, effects={Charge: shop.charge})
    async with sa.open_root("r", [state], sa.MemoryProvider()) as root:
        await root.handle(state).update(lambda n: sa.Step(n, effects=[Charge("x")]))
        await trio.sleep(3600)
        (before,) = await root.stuck()
        while await root.stuck() == [before]:
            await trio.sleep(1)
        shop.broken = False
        transport = httpx.ASGITransport(inspector(root, authorize=lambda _: Access.OPERATE))
        async with client_for("http://localhost/", transport=transport) as client:
            await do(client, "retry", id=before.id)
        await until(lambda: shop.charged, seconds=2)


async def test_a_follower_shows_the_writers_data_and_refuses_actions(shop, shared):
    async with (
        shop.open(shared.provider(), failing=False),
        sa.open_root("shop", [shop.price], shared.provider(read_only=True)) as follower,
        looking_at(follower) as client,
    ):
        assert (await read(client, "session"))["read_only"]
        assert (await read(client, "head", state="shop/order", partition="ada"))["revision"] == 2
        assert sum(state["partitions"] for state in (await read(client, "states"))["states"]) == 7
        answer = await client.post("api/signal", json={"name": "prices"})
        assert (answer.status_code, "read-only" in answer.text) == (409, True)


def test_under_asyncio_in_fastapi_on_uvicorn(shop, storage, monkeypatch):
    import uvicorn
    from fastapi import FastAPI

    monkeypatch.setattr("statesman_actors.web.long_reads.NEAR_STEPS", 1)

    async def authorize(request):
        await asyncio.sleep(0)
        return request.app.state.access

    async def use(client, root):
        await root.handle(shop.price, "tea").get()
        assert (await read(client, "states"))["states"][2]["counts"]["ready"] == 1
        async with client.stream("GET", "api/tail") as answer:
            await do(client, "invalidate", state="shop/price")
            async for line in answer.aiter_lines():
                if '"operation":"invalidated"' in line:
                    break
        assert root.handle(shop.price, "tea").cached.status == "invalidated"
        assert (await read(client, "health"))["ok"]

    async def main():
        async with sa.open_root("shop", shop.states, storage.provider()) as root:
            app = FastAPI()
            app.state.access = Access.OPERATE
            app.mount("/a/b", inspector(root, authorize=authorize))
            server = uvicorn.Server(uvicorn.Config(app, "127.0.0.1", 0, log_config=None))
            running = asyncio.create_task(server.serve())
            while not server.started:
                await asyncio.sleep(0.01)
            port = server.servers[0].sockets[0].getsockname()[1]
            async with client_for(httpx.URL(f"http://127.0.0.1:{port}/a/b/")) as client:
                await use(client, root)
            server.should_exit = True
            async with asyncio.timeout(30):  # it waits for the stream, whose client has left
                await running

    asyncio.run(main())
