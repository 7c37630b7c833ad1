"""Each route at each access level, and the checks of origins and bodies."""

import httpx
import pytest
import trio

import statesman_actors as sa
from statesman_actors.web import Access, app, inspector
from statesman_actors.web.source import RootSource
from tests.web.servers import at, client_for, events, looking_at, read
from tests.web.shop import HUGE, PRIVATE, SECRET, Ship, World

READS = [
    "",
    "page/main.js",
    *(
        f"api/{name}"
        for name in ["session", "manifest", "health", "states", "rate", "stuck", "consumers"]
    ),
    *(f"api/partitions?state={path}" for path in ("shop/order", "shop/price", "shop/token")),
    *(
        f"api/{route}?state={place}"
        for route in ("head", "history")
        for place in (
            "shop/order&partition=ada",
            "shop/price&partition=bad",
            "shop/token&partition=api",
            "motto",
        )
    ),
]
SEARCH = 'api/partitions?state=shop/order&where={"site":"berlin"}'
ACTIONS = "signal", "invalidate", "retry", "discard", "skip", "forget"


async def first_page_of_tail(client, headers):
    text = ""
    async with client.stream("GET", "api/tail?after=0", headers=headers) as answer:
        async for name, data in events(answer):
            text += data
            if name == "tick":
                break
    return answer.status_code, text


async def position(client):
    return (await read(client, "states", counts=0))["position"]


def test_these_tests_name_every_route():
    assert {path.partition("?")[0] for path in READS[2:]} == set(app._READS)
    assert {f"api/{name}" for name in ACTIONS} == set(app._ACTIONS)


async def test_each_level_sees_only_what_it_may_and_no_read_loads_or_writes(shop, provider):
    async with shop.open(provider) as root, looking_at(root) as client:
        before = await position(client), len(shop.loaded)
        for level in Access:
            texts = {}
            for path in READS:
                raised = f"{path}{'&' if '?' in path else '?'}access=OPERATE&sensitive=0"
                answer = await client.get(raised, headers=at(level))
                assert answer.status_code == (200 if level else 403), path
                assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
                assert answer.headers["Cache-Control"] == "no-store"
                texts[path] = answer.text
            status, texts["tail"] = await first_page_of_tail(client, at(level))
            assert status == (200 if level else 403)
            search = await client.get(SEARCH, headers=at(level))
            assert search.status_code == (200 if level >= Access.VALUES else 403)
            assert [path for path, text in texts.items() if SECRET in text] == []
            private = {
                path.partition("?")[0]
                for path, text in texts.items()
                if PRIVATE in text or str(HUGE) in text
            }
            names = "health", "stuck", "consumers", "partitions", "head", "history"
            every = {"tail", *(f"api/{name}" for name in names)}
            assert private == (every if level >= Access.VALUES else set())
        assert (await position(client), len(shop.loaded)) == before


async def test_every_read_works_where_nothing_can_be_written(shop, shared):
    async with (
        shop.open(shared.provider()),
        sa.open_root("shop", shop.states, shared.provider(read_only=True)) as follower,
        looking_at(follower) as client,
    ):
        loaded = list(shop.loaded)
        for path in *READS, SEARCH, "api/head?state=shop/price&partition=never-loaded":
            answer = await client.get(path)
            assert (answer.status_code, SECRET in answer.text) == (200, False), path
        assert shop.loaded == loaded


async def test_metadata_has_the_types_of_errors_but_no_deadlines(shop):
    async with shop.open(sa.MemoryProvider()) as root, looking_at(root) as client:
        client.headers.update(at(Access.METADATA))
        bad = await read(client, "head", state="shop/price", partition="bad")
        assert (bad["status"], bad["error"]) == (
            "faulted",
            {"type": "TimeoutError", "message": None},
        )
        ada = await read(client, "head", state="shop/order", partition="ada")
        assert (ada["revision"], ada["timers"], ada["metadata"]) == (2, None, None)


async def test_an_action_needs_operate_its_own_origin_and_a_json_post(shop):
    async with shop.open(sa.MemoryProvider()) as root, looking_at(root) as client:
        work = [item["id"] for item in (await read(client, "stuck"))["stuck"]]
        bodies = {"name": "prices"}, {"state": "shop/price"}, {"id": work[0]}, {"id": work[1]}
        bodies += {"consumer": "mailer", "position": 3}, {"consumer": "mailer"}
        own = f"http://{client.base_url.netloc.decode()}"
        refused = [
            *map(at, (Access.NONE, Access.METADATA, Access.VALUES)),
            *({"Origin": origin} for origin in ("null", "http://127.0.0.1:1", f"{own}.example")),
            *({"Origin": own, "Sec-Fetch-Site": site} for site in ("cross-site", "same-site")),
        ]
        before = await position(client), await read(client, "stuck")
        for route, body in zip(ACTIONS, bodies, strict=True):
            url = f"api/{route}"
            for headers in refused:
                assert (await client.post(url, json=body, headers=headers)).status_code == 403
            assert (await client.get(url, params=body)).status_code == 405
            assert (await client.post(url, data=body)).status_code == 415
            assert (await client.post(url, json=body | {"partiton": "a"})).status_code == 400
            assert (await client.post(url, json={"id": "x" * 20_000})).status_code == 413
        assert (await position(client), await read(client, "stuck")) == before
        behind_a_proxy = {"Origin": "https://ops.example", "Sec-Fetch-Site": "same-origin"}
        allowed = [{"Origin": own}, behind_a_proxy] * 3
        for route, body, headers in zip(ACTIONS, bodies, allowed, strict=True):
            answer = await client.post(f"api/{route}", json=body, headers=headers)
            assert answer.status_code == 200, answer.text


async def test_authorize_is_required_may_be_async_and_must_give_an_access(shop):
    async def later(request):
        return True if "yes" in request.query_params else Access.METADATA

    async with shop.open(sa.MemoryProvider(), stocked=False) as root:
        with pytest.raises(TypeError, match="authorize"):
            inspector(root, authorize=Access.OPERATE)
        with pytest.raises(TypeError, match="expected a Root"):
            inspector("shop", authorize=later)
        transport = httpx.ASGITransport(inspector(root, authorize=later))
        async with client_for("http://localhost/", transport=transport) as client:
            assert (await read(client, "session"))["access"] == "METADATA"
            with pytest.raises(TypeError, match="must return an Access, not bool"):
                await client.get("api/session?yes")


async def test_a_stream_ends_when_its_access_does(shop):
    level = Access.VALUES
    async with (
        shop.open(sa.MemoryProvider(), stocked=False) as root,
        looking_at(root, lambda request: level) as client,
        client.stream("GET", "api/tail") as answer,
    ):
        async for name, _ in events(answer):  # noqa: B007
            level = Access.NONE
        assert name == "failed"


async def test_a_state_is_hidden_whoever_calls_it_sensitive(shared, monkeypatch):
    def fail(change):
        raise ValueError(change.current.value)

    plain, secret = (
        sa.State("key", str, reducers={Ship: World().ship}, sensitive=hide)
        for hide in (False, True)
    )
    async with sa.open_root("r", [plain], shared.provider()) as old, trio.open_nursery() as nursery:
        await old.handle(plain).set(SECRET)
        await nursery.start(old.consume, "copy", fail)
        await old.handle(plain).send(Ship(SECRET))
        while {problem.kind for problem in (await old.health()).problems} != {"consumer", "stuck"}:
            await trio.sleep(0.01)

        async def check(root):
            async with looking_at(root) as client:
                routes = "head", "history", "partitions", "consumers", "health", "stuck"
                texts = [str(await read(client, route, state="key")) for route in routes]
                texts.append((await first_page_of_tail(client, {}))[1])
                assert [text for text in texts if SECRET in text] == []

        async with sa.open_root("r", [secret], shared.provider(read_only=True)) as follower:
            await check(follower)
        async with sa.open_root("r", [secret], shared.provider()):
            await check(old)
            check_health = RootSource.health

            async def and_then_forget(source):
                report = await check_health(source)
                await old.forget_consumer("copy")
                return report

            monkeypatch.setattr(RootSource, "health", and_then_forget)
            async with looking_at(old) as client:
                found = await read(client, "health")
            assert "consumer" in str(found["problems"]) and SECRET not in str(found)
        nursery.cancel_scope.cancel()


async def test_only_the_pages_own_files_are_served(shop):
    async with shop.open(sa.MemoryProvider(), stocked=False) as root, looking_at(root) as client:
        for path in "page/%2e%2e/app.py", "page/", "api", "page/main.js/":
            assert (await client.get(path)).status_code == 404
        without_slash = str(client.base_url)[:-1]
        assert "<title>" in (await client.get(without_slash, follow_redirects=True)).text
