"""The example service and its upstream, on real hypercorn servers on loopback."""

import json
import signal
import subprocess
import sys
from urllib.parse import quote

import httpx
import pytest
import trio

import statesman_actors as sa
from examples.service.__main__ import start
from examples.service.app import MAX_BODY_BYTES, create_app
from examples.service.upstream import Upstream
from statesman_actors.testing import FaultyProvider
from tests.pages import REPOSITORY

TEAM = {"plan": "team", "seats": 25}
SETTINGS, NOTICE = "/tenants/acme/settings", "/tenants/acme/notice"
WEBHOOK = "/webhooks/settings-changed/acme"


@pytest.fixture
def upstream():
    return Upstream({"acme": TEAM})


@pytest.fixture
def faulty(tmp_path):
    return FaultyProvider(sa.SQLiteProvider(tmp_path / "service.db"))


@pytest.fixture
async def client(upstream, faulty):
    stop = trio.Event()
    async with trio.open_nursery() as nursery:
        upstream_url = await start(nursery, upstream.app(), 0, stop)
        url = await start(nursery, create_app(faulty, upstream_url), 0, stop)
        async with httpx.AsyncClient(base_url=url, trust_env=False, timeout=30) as client:
            yield client
        stop.set()


async def put(client, text, etag):
    return await client.put(NOTICE, json={"text": text}, headers={"If-Match": etag})


async def test_concurrent_readers_share_one_upstream_request(client, upstream):
    answers = []

    async def read():
        answers.append((await client.get(SETTINGS)).json())

    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(read)
    assert answers == [{"status": "ready", "value": TEAM}] * 20
    assert upstream.requests == 1


async def test_the_webhook_makes_the_next_read_load_again(client, upstream):
    before = await client.get(SETTINGS)
    upstream.tenants["acme"] = {"plan": "large", "seats": 500}
    assert (await client.get(SETTINGS)).json()["value"] == TEAM
    assert (await client.post(WEBHOOK)).status_code == 204
    after = await client.get(SETTINGS)
    assert after.json()["value"] == {"plan": "large", "seats": 500}
    assert (before.headers["ETag"], after.headers["ETag"]) == ('"1"', '"3"')


async def test_an_outage_shows_the_last_known_settings_or_503(client, upstream):
    await client.get(SETTINGS)
    upstream.fail_every = 1
    await client.post(WEBHOOK)
    assert (await client.get(SETTINGS)).json() == {"status": "faulted", "value": TEAM}
    assert (await client.get("/tenants/new/settings")).status_code == 503
    assert (await client.get("/health")).json()["ok"] is False
    upstream.fail_every = None
    await client.post(WEBHOOK)
    assert (await client.get(SETTINGS)).json() == {"status": "ready", "value": TEAM}


async def test_an_unknown_tenant_is_404_and_is_remembered(client, upstream):
    for _ in range(2):
        assert (await client.get("/tenants/nobody/settings")).status_code == 404
    assert upstream.requests == 1


async def test_a_tenants_name_reaches_the_upstream_as_text(client, upstream):
    name = "x&tenant=acme#\r\né"
    upstream.tenants[name] = {"plan": "odd", "seats": 1}
    answer = await client.get(f"/tenants/{quote(name)}/settings")
    assert answer.json()["value"] == {"plan": "odd", "seats": 1}


@pytest.mark.parametrize("name", ["a%00b", "x" * 1025], ids=["NUL", "long"])
async def test_a_name_that_is_no_partition_is_400(client, name):
    assert (await client.get(f"/tenants/{name}/settings")).status_code == 400


async def test_of_two_edits_from_one_etag_the_second_is_412(client):
    etag = (await client.get(NOTICE)).headers["ETag"]
    first, second = await put(client, "first", etag), await put(client, "second", etag)
    assert (first.status_code, first.headers["ETag"], second.status_code) == (200, '"1"', 412)
    assert (await client.get(NOTICE)).json()["value"] == {"text": "first"}


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({}, b'{"text": "x"}', 428),
        ({"If-Match": "0"}, b'{"text": "x"}', 412),
        ({"If-Match": f'"{10**30}"'}, b'{"text": "x"}', 412),
        ({"If-Match": '"0"'}, b'{"text": 1}', 400),
        ({"If-Match": '"0"'}, b'{"text": "\xff"}', 400),
        ({"If-Match": '"0"'}, b" " * (MAX_BODY_BYTES + 1), 413),
    ],
    ids=["no tag", "unquoted tag", "huge tag", "wrong type", "not UTF-8", "too large"],
)
async def test_a_bad_edit_is_refused_and_writes_nothing(client, headers, body, status):
    assert (await client.put(NOTICE, content=body, headers=headers)).status_code == status
    assert (await client.get(NOTICE)).headers["ETag"] == '"0"'


async def test_a_storage_failure_is_503_and_the_edit_can_be_repeated(client, faulty):
    faulty.fail("write")
    assert (await put(client, "x", '"0"')).status_code == 503
    assert (await put(client, "x", '"0"')).status_code == 200


async def test_events_follow_a_webhook_and_end_with_their_client(client, upstream):
    forged = {"plan": "x\r\n\r\nid: 99\ndata: forged", "seats": 1}
    async with client.stream("GET", f"{SETTINGS}/events") as response:
        lines = response.aiter_lines()

        async def event():
            number, data, blank = [await anext(lines) for _ in range(3)]
            assert blank == ""
            return number, json.loads(data.removeprefix("data: "))

        assert await event() == ("id: 1", {"status": "ready", "value": TEAM})
        upstream.tenants["acme"] = forged
        await client.post(WEBHOOK)
        assert await event() == ("id: 2", {"status": "invalidated", "value": TEAM})
        assert await event() == ("id: 3", {"status": "ready", "value": forged})
        assert (await client.get("/health")).json()["subscribers"] == 1
    with trio.fail_after(30):
        while (await client.get("/health")).json()["subscribers"]:
            pass


def test_the_command_serves_a_flaky_upstream_and_stops_on_ctrl_c(tmp_path):
    command = [sys.executable, "-m", "examples.service", "--port=0", "--database", tmp_path / "db"]
    with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().removeprefix("Try ").removesuffix(f"{SETTINGS}\n")
            with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
                statuses = []
                for _ in range(4):
                    client.post(WEBHOOK)
                    statuses.append(client.get(SETTINGS).json()["status"])
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
        finally:
            server.kill()
    assert statuses == ["ready", "ready", "faulted", "ready"]
