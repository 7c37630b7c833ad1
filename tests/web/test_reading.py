"""What the routes answer, on every provider."""

import json
from datetime import datetime, timedelta

import pytest
import trio
from trio.testing import MockClock

import statesman_actors as sa
from statesman_actors._admin import scans
from statesman_actors._cli import main
from statesman_actors.testing import FaultyProvider
from statesman_actors.web import Access, long_reads, records
from statesman_actors.web.source import RootSource
from tests.web.servers import at, looking_at, read
from tests.web.shop import AWKWARD, HUGE, LONG, PRIVATE, Order


@pytest.fixture
def small_steps(monkeypatch):
    monkeypatch.setattr(scans, "OWN_ROWS", 3)
    for name, size in ("NEAR_STEPS", 1), ("NEAR_ROWS", 2), ("SQL_ROWS", 3), ("_COSTLY", 1e9):
        monkeypatch.setattr(long_reads, name, size)


async def every_partition(client, **filters):
    names, after = [], {}
    while True:
        page = await read(client, "partitions", **filters, **after)
        names += [row["partition"] for row in page["partitions"]]
        if page["next_after"] is None:
            return names
        after = {"after": page["next_after"]}


async def test_states_have_counts_and_bytes(shop, provider, small_steps):
    async with shop.open(provider, stocked=False) as root, looking_at(root) as client:
        await root.get_many(shop.price, [f"p{n}" for n in range(10)])
        await root.handle(shop.price, "p1").invalidate()
        await root.handle(shop.price, "p2").clear()
        await root.handle(shop.motto).set("é", metadata={"é": "b"})
        await root.handle(shop.order, "gone").set(Order())
        await root.handle(shop.order, "gone").erase()
        states = {state["path"]: state for state in (await read(client, "states"))["states"]}
        price = states["shop/price"]
        assert price["counts"] == {
            "ready": 8,
            "stale": 0,
            "invalidated": 1,
            "cleared": 1,
            "faulted": 0,
        }
        assert (price["partitions"], price["records"], price["bytes"]) == (10, 12, 33)
        assert states["motto"]["bytes"] == len('"é"{"é":"b"}'.encode())
        assert (states["shop/order"]["bytes"], states["shop/token"]["sensitive"]) == (0, True)
        assert "counts" not in (await read(client, "states", counts=0))["states"][0]
        assert await read(client, "manifest") == json.loads(root.manifest.to_json())


async def test_info_has_the_same_bytes_and_the_consumers_error(shop, shared, capsys):
    async with shop.open(shared.provider()) as root, looking_at(root) as client:
        await trio.to_thread.run_sync(main, ["info", shared.location, "--json"])
        (info,) = json.loads(capsys.readouterr().out)["roots"]
        assert info["states"] == (await read(client, "states"))["states"]
        await trio.to_thread.run_sync(main, ["info", shared.location])
        assert {"BYTES", "kB", "OSError:", PRIVATE} <= set(capsys.readouterr().out.split())


@pytest.mark.parametrize("seconds", [0, 60])
async def test_pages_hold_each_partition_once(shop, provider, small_steps, monkeypatch, seconds):
    monkeypatch.setattr(records, "LISTING_SECONDS", seconds)
    names = sorted([AWKWARD, LONG, "a%", "a_", "é", "😀", *(f"a{n}" for n in range(12))])
    async with shop.open(provider, stocked=False) as root, looking_at(root) as client:
        await root.get_many(shop.price, [*names, "a55"])
        await root.handle(shop.price, "a55").delete()
        await root.invalidate(shop.price, "a1")
        for filters, expected in [
            ({}, names),
            ({"prefix": "a%"}, ["a%"]),
            ({"prefix": "a"}, [name for name in names if name[0] == "a"]),
            ({"status": "invalidated"}, ["a1", "a10", "a11"]),
            ({"status": "faulted"}, []),
        ]:
            assert await every_partition(client, state="shop/price", limit=2, **filters) == expected


async def test_partitions_are_found_by_index(shop, provider):
    async with shop.open(provider, failing=False) as root, looking_at(root) as client:
        for where, expected in [
            ({"site": "007"}, {AWKWARD, LONG}),
            ({"site": "berlin", "total": HUGE}, {"ada"}),
            ({"site": "berlin", "total": {"high": HUGE - 1}}, set()),
            ({"price": {"low": "0.05", "high": "0.1"}}, {"ada"}),
        ]:
            found = await every_partition(
                client, state="shop/order", where=json.dumps(where), limit=1
            )
            assert (set(found), len(found)) == (expected, len(expected))


async def test_a_head_has_timers_and_an_etag_and_its_history_has_diffs(shop, provider):
    ada = {"state": "shop/order", "partition": "ada"}
    async with shop.open(provider, failing=False) as root, looking_at(root) as client:
        first = await client.get("api/head", params=ada)
        ((timer,), value) = first.json()["timers"], first.json()["value"]
        assert (timer["name"], value["total"], value["price"]) == ("remind", HUGE, "0.10")
        assert datetime.fromisoformat(timer["due"]) == datetime.fromisoformat(value["remind_at"])

        async def status(headers=()):
            known = {"If-None-Match": first.headers["ETag"], **dict(headers)}
            return (await client.get("api/head", params=ada, headers=known)).status_code

        assert (await status(), await status(at(Access.METADATA))) == (304, 200)
        await root.handle(shop.order, "ada").clear()
        assert await status() == 200
        page = await read(client, "history", **ada, limit=2)
        assert ([each["revision"] for each in page["revisions"]], page["next_before"]) == (
            [3, 2],
            2,
        )
        assert page["revisions"][1]["changes"][0] == {
            "field": "$.total",
            "before": 3,
            "after": HUGE,
        }
        page = await read(client, "history", **ada, before=3)
        assert ([each["revision"] for each in page["revisions"]], page["next_before"]) == (
            [2, 1],
            None,
        )


async def test_large_values_make_short_pages_and_no_previews(shop, provider):
    async with shop.open(provider, stocked=False) as root, looking_at(root) as client:
        for size in 150_000, 150_001, 150_002, 150_003, 400_000:
            await root.handle(shop.motto).set("x" * size)
        (row,) = (await read(client, "partitions", state="motto"))["partitions"]
        assert (row["bytes"], row["preview"]) == (400_002, None)
        page = await read(client, "history", state="motto")
        assert len(page["revisions"]) < 3 and page["next_before"]
        assert page["revisions"][0]["changes"] is None


async def test_stuck_work_is_paged_and_a_consumer_names_its_change(shop, provider):
    async with shop.open(provider) as root, looking_at(root) as client:
        first = await read(client, "stuck", limit=2)
        rest = await read(client, "stuck", after=first["next_after"])
        ids = [item["id"] for item in first["stuck"] + rest["stuck"]]
        assert (len(ids), ids) == (3, [item.id for item in await root.stuck()])
        (mailer,) = (await read(client, "consumers"))["consumers"]
        assert mailer["failing_on"] == {"position": 3, "path": "shop/order", "partition": "bob"}
        health = await read(client, "health")
        assert {problem["kind"] for problem in health["problems"]} == {"stuck", "consumer"}


@pytest.fixture
def clock():
    return MockClock(rate=1)


async def test_the_rate_and_the_statuses_go_by_the_roots_clock(shop, provider, clock):
    async with shop.open(provider, stocked=False) as root:
        await root.handle(shop.price, "tea").get()
        clock.jump(4000)
        await root.get_many(shop.price, ["a", "b"])
        clock.jump(63)
        async with looking_at(root) as client:
            samples = (await read(client, "rate"))["samples"]
            positions = [sample["position"] for sample in samples]
            assert (positions[0], positions[-11:], set(positions)) == (1, [3] * 11, {1, 3})
            first, last = (datetime.fromisoformat(samples[n]["now"]) for n in (0, -1))
            assert last - first == timedelta(minutes=2)
            assert await every_partition(client, state="shop/price", status="stale") == ["tea"]


async def test_bad_input_is_refused_with_its_cause(shop):
    order = "state=shop/order"
    async with shop.open(sa.MemoryProvider(), failing=False) as root, looking_at(root) as client:
        for path, status, words in [
            ("partitions", 400, "state is missing"),
            ("head?state=nope", 404, "no state 'nope'"),
            ("tail?state=nope", 404, "no state 'nope'"),
            ("tail?after=999", 400, "past the head"),
            (f"head?{order}", 400, "is partitioned"),
            (f"head?{order}&partition=a%00", 400, "NUL"),
            ("history?state=motto&partition=a", 400, "has no partitions"),
            (f"partitions?{order}&limit=501", 400, "limit must be"),
            (f"partitions?{order}&limit={'0' * 19}1000000", 400, "limit must be"),
            (f"history?state=motto&before={'0' * 19}{'9' * 30}", 400, "before must be"),
            (f"partitions?{order}&limit=-1", 400, "limit must be"),
            (f"partitions?{order}&status=absent", 400, "one of"),
            (f"partitions?{order}&where=[", 400, "JSON object"),
            (f'partitions?{order}&where={{"items":1}}', 400, "no index"),
            (f'partitions?{order}&where={{"site":1}}', 400, "cannot be compared"),
            ('partitions?state=shop/token&where={"a":1}', 400, "sensitive"),
            ("stuck?after=1", 400, "not the id"),
        ]:
            answer = await client.get(f"api/{path}")
            assert (answer.status_code, words in answer.json()["error"]) == (status, True), path


async def test_an_outage_and_a_closed_root_are_503_and_health_tries_no_write(shop):
    faulty = FaultyProvider(sa.MemoryProvider())
    roots = []
    async with looking_at(lambda request: roots[-1]) as client:
        async with shop.open(faulty, stocked=False) as root:
            roots.append(root)
            faulty.fail("write")
            with pytest.raises(sa.ProviderError):
                await root.handle(shop.motto).set("x")
            assert [p["kind"] for p in (await read(client, "health"))["problems"]] == ["writes"]
            faulty.fail("read", times=None, error=sa.ProviderError(PRIVATE))
            for level in Access.METADATA, Access.VALUES:
                for route, status in ("states", 503), ("health", 200):
                    answer = await client.get(f"api/{route}", headers=at(level))
                    shown = answer.status_code, PRIVATE in answer.text
                    assert shown == (status, level is Access.VALUES)
            faulty.heal()
        assert (await client.get("api/states")).status_code == 503
        async with shop.open(faulty, stocked=False) as root:
            roots.append(root)
            assert (await read(client, "health"))["ok"]


async def test_health_keeps_its_report_if_storage_fails_right_after_the_check(shop, monkeypatch):
    faulty = FaultyProvider(sa.MemoryProvider())

    async def then_fail(source, real=RootSource.health):
        report = await real(source)
        faulty.fail("read", times=None)
        return report

    async with shop.open(faulty) as root, looking_at(root) as client:
        monkeypatch.setattr(RootSource, "health", then_fail)
        problems = (await read(client, "health"))["problems"]
        faulty.heal()
    assert {problem["error"] for problem in problems} == {"<sensitive>"}
