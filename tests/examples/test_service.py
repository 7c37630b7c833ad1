"""The example service and its upstream, on real hypercorn servers on loopback."""

import json
import logging
import os
import signal
import subprocess
import sys
import time
from email.utils import formatdate
from urllib.parse import quote

import httpx
import pytest
import trio
from trio.testing import MockClock, wait_all_tasks_blocked

import statesman_actors as sa
from examples.service import admin_routes, credentials
from examples.service.__main__ import start
from examples.service.account_states import LOGIN_SECONDS
from examples.service.app import MAX_BODY_BYTES, create_app
from examples.service.tenant_states import DEFAULT_PAUSE, LONGEST_PAUSE, pause_for
from examples.service.upstream import Upstream
from statesman_actors.testing import FaultyProvider
from tests.pages import REPOSITORY

TEAM = {"plan": "team", "seats": 25}
SETTINGS, NOTICE = "/tenants/acme/settings", "/tenants/acme/notice"
WEBHOOK = "/webhooks/settings-changed/acme"
PASSWORD = "correct horse battery"


@pytest.fixture(autouse=True)
def quick_hashes(monkeypatch):
    """The test of the command pays for the real ones."""
    monkeypatch.setattr(credentials, "SCRYPT_COST", 2)


@pytest.fixture
def clock():
    """It runs, since the sockets are real, and a test can make it jump."""
    return MockClock(rate=1)


@pytest.fixture
def upstream():
    return Upstream({"acme": TEAM})


@pytest.fixture
def faulty(tmp_path):
    return FaultyProvider(sa.SQLiteProvider(tmp_path / "service.db"))


@pytest.fixture
async def client(upstream, faulty):
    """It is logged in as the admin, and keeps no connection that a jump of the clock could end."""
    stop = trio.Event()
    async with trio.open_nursery() as nursery:
        upstream_url = await start(nursery, upstream.app(), 0, stop)
        url = await start(nursery, create_app(faulty, upstream_url, PASSWORD), 0, stop)
        async with httpx.AsyncClient(
            base_url=url, trust_env=False, timeout=30, headers={"Connection": "close"}
        ) as client:
            client.headers.update(await log_in(client, "admin"))
            yield client
        stop.set()


async def log_in(client, name):
    answer = await client.post("/login", json={"name": name, "password": PASSWORD})
    return {"Authorization": f"Bearer {answer.raise_for_status().json()['token']}"}


async def add_user(client, name, *roles):
    body = {"password": PASSWORD, "roles": roles}
    (await client.post(f"/admin/users/{name}", json=body)).raise_for_status()


async def reader(client, name):
    await client.put("/admin/roles/reader", json=["read"])
    await add_user(client, name, "reader")
    return await log_in(client, name)


async def status_for(client, headers):
    return (await client.get(NOTICE, headers=headers)).status_code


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


async def test_the_inspector_is_behind_the_services_permissions(client):
    async def access(headers=None, **options):
        answer = await client.get("/inspector/api/session", headers=headers, **options)
        return answer.json().get("access", answer.status_code)

    assert await access() == "OPERATE"
    ada = await reader(client, "ada")
    assert await access(ada) == 403
    for permission, level in ("monitor", "METADATA"), ("inspect", "VALUES"):
        await client.put("/admin/roles/reader", json=["read", permission])
        assert await access(ada) == level
    assert await access(auth=("", ada["Authorization"].removeprefix("Bearer "))) == "VALUES"
    user = await client.get("/inspector/api/head?state=user&partition=ada")
    assert (user.json()["has_value"], user.json()["value"]) == (True, None)
    await client.delete("/login", headers=ada)
    for headers in ada, {"Authorization": ""}, {"Authorization": "Basic ?"}:
        refusal = await client.get("/inspector/", headers=headers)
        assert (refusal.status_code, refusal.headers["WWW-Authenticate"][:5]) == (401, "Basic")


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
    faulty.fail("write", times=None)  # the indexes and the pruner write too
    assert (await put(client, "x", '"0"')).status_code == 503
    faulty.heal()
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


async def test_cold_tenants_share_requests_to_the_upstream(client, upstream, faulty):
    upstream.tenants.update({f"t{n}": {"plan": "team", "seats": n} for n in range(30)})
    seats = {}

    async def read(n):
        seats[n] = (await client.get(f"/tenants/t{n}/settings")).json()["value"]["seats"]

    pause = faulty.pause("read")  # so that the requests, once they have all come, go on together
    async with trio.open_nursery() as nursery:
        for n in range(30):
            nursery.start_soon(read, n)
        await pause.reached.wait()
        await wait_all_tasks_blocked(0.02)
        pause.resume()
    assert seats == {n: n for n in range(30)}
    assert upstream.requests < 30


async def test_the_upstream_is_left_alone_for_as_long_as_it_asks(clock, client, upstream):
    upstream.fail_every, upstream.retry_after = 1, "200"
    assert (await client.get("/tenants/first/settings")).status_code == 503
    upstream.fail_every = None
    clock.jump(100)
    assert (await client.get(SETTINGS)).status_code == 503
    assert upstream.requests == 1
    clock.jump(100)
    assert (await client.get(SETTINGS)).json()["value"] == TEAM


def test_retry_after_is_seconds_or_a_date_and_is_capped():
    assert [pause_for(text) for text in ("7", "9" * 5000)] == [7, LONGEST_PAUSE]
    assert {pause_for(text) for text in ("", "soon", "-1", "nan")} == {DEFAULT_PAUSE}
    past, near, far = (formatdate(time.time() + s, usegmt=True) for s in (-60, 200, 10**6))
    assert (pause_for(past), pause_for(far)) == (0, LONGEST_PAUSE)
    assert 100 < pause_for(near) <= 200


async def test_a_login_expires_and_so_do_cached_settings(clock, client, upstream):
    await client.get(SETTINGS)
    clock.jump(LOGIN_SECONDS - 600)
    assert await status_for(client, {}) == 200
    clock.jump(600)
    assert await status_for(client, {}) == 401
    clock.jump(86_400)
    upstream.fail_every = 1
    assert (await client.get(SETTINGS, headers=await log_in(client, "admin"))).status_code == 503


async def test_logging_out_ends_only_that_login(client):
    phone, laptop = await reader(client, "ada"), await log_in(client, "ada")
    assert (await client.delete("/login", headers=phone)).status_code == 204
    assert [await status_for(client, one) for one in (phone, laptop)] == [401, 200]


@pytest.mark.parametrize(
    ("name", "password", "status"),
    [("admin", "wrong", 401), ("nobody", PASSWORD, 401), ("admin\n", PASSWORD, 400)],
)
async def test_wrong_credentials_get_no_token(client, name, password, status):
    answer = await client.post("/login", json={"name": name, "password": password})
    assert answer.status_code == status


async def test_every_route_but_two_needs_a_login_and_its_own_permission(client, faulty):
    await add_user(client, "ada", "almost")
    ada, checked = await log_in(client, "ada"), 0
    for route in create_app(faulty, "", PASSWORD).routes:
        mounted = route.path == "/inspector"
        method = "GET" if mounted else min(route.methods)
        path = route.path.format(tenant="acme", name="bob", role="reader") + "/" * mounted
        if (method, path) in [("POST", "/login"), ("GET", "/health")]:
            continue
        for header in ("", "Bearer a/b", "Bearer admin.guess"):
            answer = await client.request(method, path, headers={"Authorization": header})
            assert answer.status_code == 401, path
        if path != "/login":
            by_path = {"admin": "admin", "inspector": "admin", "webhooks": "invalidate"}
            needed = by_path.get(path.split("/")[1]) or ("read" if method == "GET" else "edit")
            others = list({"read", "edit", "invalidate", "admin"} - {needed})
            (await client.put("/admin/roles/almost", json=others)).raise_for_status()
            assert (await client.request(method, path, headers=ada)).status_code == 403, path
            checked += 1
    assert checked == 11


async def test_permissions_follow_roles_and_grants_at_once(client):
    ada = await reader(client, "ada")
    assert await status_for(client, ada) == 200
    for path, body, status in [
        ("/admin/roles/reader", [], 403),
        ("/admin/users/ada/roles", ["reader", "admin"], 200),
        ("/admin/users/ada/roles", [], 403),
    ]:
        assert (await client.put(path, json=body)).status_code == 204
        assert await status_for(client, ada) == status


async def test_an_event_stream_tells_nothing_more_after_a_logout(client):
    ada = await reader(client, "ada")
    async with client.stream("GET", f"{SETTINGS}/events", headers=ada) as response:
        lines = response.aiter_lines()
        number, _, _ = [await anext(lines) for _ in range(3)]
        assert number == "id: 1"
        await client.delete("/login", headers=ada)
        await client.post(WEBHOOK)
        assert [line async for line in lines] == []


async def test_bad_admin_requests_are_refused(client):
    for method, path, body, status in [
        ("POST", "/admin/users/admin", {"password": PASSWORD}, 409),
        ("POST", "/admin/users/ada", {"password": "short"}, 400),
        ("POST", "/admin/users/a.b", {"password": PASSWORD}, 400),
        ("POST", "/admin/users/ada", {"password": PASSWORD, "roles": [""]}, 400),
        ("PUT", "/admin/users/ada/roles", [], 404),
        ("PUT", "/admin/roles/reader", ["fly"], 400),
        ("GET", "/admin/roles/reader/users?after=%00", None, 400),
    ]:
        assert (await client.request(method, path, json=body)).status_code == status, path


async def test_a_listing_goes_on_after_a_user_who_has_been_deleted(client, monkeypatch):
    monkeypatch.setattr(admin_routes, "PAGE", 2)
    for name in ("eve", "bob", "dan", "ada", "cy"):
        await add_user(client, name, "staff", name)
    pages, params = [], {}
    for _ in range(3):
        page = (await client.get("/admin/roles/staff/users", params=params)).json()
        pages.append([found["name"] for found in page["users"]])
        params = {"after": page["next"]}
        await client.delete(f"/admin/users/{pages[-1][-1]}")
    assert pages == [["ada", "bob"], ["cy", "dan"], ["eve"]]
    assert page == {"users": [{"name": "eve", "roles": ["eve", "staff"]}], "next": None}


async def exported(tmp_path):
    await sa.export(sa.SQLiteProvider(tmp_path / "service.db"), tmp_path / "export")
    return (tmp_path / "export").read_text()


async def test_a_deleted_user_leaves_with_their_logins(clock, client, tmp_path):
    logins = [await reader(client, "ada-l"), await log_in(client, "ada-l")]
    neighbour = await reader(client, "ada-l2")
    assert '"ada-l/' in await exported(tmp_path)
    assert (await client.delete("/admin/users/ada-l")).status_code == 204
    assert [await status_for(client, one) for one in (*logins, neighbour)] == [401, 401, 200]
    with trio.fail_after(3600):
        while "ada-l" in (await exported(tmp_path)).replace("ada-l2", ""):
            clock.jump(5)


async def test_a_login_that_outlives_its_user_is_no_use_to_a_namesake(client, monkeypatch):
    async def fail(*args, **kwargs):
        raise sa.ProviderError("down")

    old = await reader(client, "ada")
    monkeypatch.setattr(sa.Root, "delete", fail)
    assert (await client.delete("/admin/users/ada")).status_code == 503
    new = await reader(client, "ada")
    assert [await status_for(client, one) for one in (old, new)] == [401, 200]


async def test_no_token_or_password_is_stored_or_logged(client, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    ada = await reader(client, "ada")
    assert await status_for(client, ada) == 200
    kept = await exported(tmp_path) + caplog.text
    assert '"ada/' in kept
    assert ada["Authorization"].split(".")[1] not in kept
    assert PASSWORD not in kept


def test_the_command_has_no_default_password(tmp_path):
    command = [sys.executable, "-m", "examples.service", "--port=0", "--database", tmp_path / "db"]
    env = os.environ | {"ADMIN_PASSWORD": ""}
    done = subprocess.run(command, cwd=REPOSITORY, env=env, capture_output=True, timeout=60)
    assert (done.returncode, b"set ADMIN_PASSWORD" in done.stderr) == (2, True)


def test_the_command_serves_a_flaky_upstream_and_stops_on_ctrl_c(tmp_path):
    command = [sys.executable, "-m", "examples.service", "--port=0", "--database", tmp_path / "db"]
    env = os.environ | {"ADMIN_PASSWORD": PASSWORD}
    with subprocess.Popen(
        command, cwd=REPOSITORY, env=env, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            url = server.stdout.readline().removeprefix("Listening on ").strip()
            with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
                answer = client.post("/login", json={"name": "admin", "password": PASSWORD})
                client.headers["Authorization"] = f"Bearer {answer.json()['token']}"
                statuses = []
                for _ in range(4):
                    client.post(WEBHOOK)
                    statuses.append(client.get(SETTINGS).json()["status"])
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
        finally:
            server.kill()
    assert statuses == ["ready", "ready", "faulted", "ready"]
