"""The commands and the view on partitions that are deleted, removed, expired or made again."""

import json

import pytest
import trio

import statesman_actors as sa
from statesman_actors._cli import main
from tests.ledger.tables import query

HOUR = 3600
GONE = "deleted", "removed", "expired"

login = sa.State("login", str, partitioned=True, expire_after=HOUR)


@pytest.fixture
async def run(shared, capsys, monkeypatch):
    monkeypatch.setattr("statesman_actors._runtime.upkeep.pruner._DELAY", HOUR)
    async with sa.open_root("site", [login], shared.provider()) as root:
        for name in ("live", "again", *GONE):
            await root.handle(login, name).set(f"{name} value")
        for name in ("removed", "again"):
            await root.handle(login, name).delete()
        await root.prune()
        await root.handle(login, "again").set("second life")
        await root.handle(login, "deleted").delete()
    head = "SELECT id FROM statesman_heads WHERE partition = 'expired'"
    query(shared, f"UPDATE statesman_records SET value_at = 1 WHERE head = ({head})")

    async def run(command, *arguments, status=0):
        found = await trio.to_thread.run_sync(main, [command, shared.location, *arguments])
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else json.loads(out) if arguments[-1:] == ("--json",) else out

    return run


async def test_they_are_not_listed_or_counted(run, shared):
    listed = (await run("ls", "login", "--json"))["partitions"]
    assert [head["partition"] for head in listed] == ["again", "live"]
    (root,) = (await run("info", "--json"))["roots"]
    assert sum(root["states"][0]["counts"].values()) == 2
    rows = query(shared, "SELECT partition, revision FROM statesman_current ORDER BY partition")
    assert rows == [("again", 3), ("live", 1)]
    assert (await run("verify", "--json"))["ok"]


async def test_each_reads_as_never_written(run):
    never = await run("get", "login", "never", "--json")
    assert (never["status"], never["revision"]) == ("absent", 0)
    for name in GONE:
        assert await run("get", "login", name, "--json") == never | {"partition": name}
        assert await run("history", "login", name, "--json") == []
    assert "outside the retained" in await run("get", "login", "removed", "--as-of", "5", status=1)


async def test_history_starts_with_the_present_life(run):
    (only,) = await run("history", "login", "again", "--diff", "--json")
    assert (only["revision"], only["changes"]) == (3, [{"field": "$", "after": "second life"}])


async def test_tail_shows_a_deletion_without_what_was_deleted(run):
    lines = (await run("tail", "--after", "0", "--limit", "5")).splitlines()
    assert "['deleted']  revision 2  deleted" in lines[-1]
    assert not any("deleted value" in line or "removed" in line for line in lines)


async def test_invalidating_brings_none_back(run):
    for name in GONE:
        assert "0 partitions" in await run("invalidate", "login", name)
    assert "2 partitions" in await run("invalidate", "login")
