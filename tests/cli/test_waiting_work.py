"""What `info` says of the messages and effects that are stored."""

import json

import trio

from statesman_actors._cli import main
from statesman_actors._ledger import backlog
from statesman_actors.testing import settle
from tests.actors.domain import Note, Poison, calling, inbox
from tests.living.domain import opened


async def test_info_counts_work_that_no_worker_takes(shared, capsys, monkeypatch):
    async def info(*options):
        assert await trio.to_thread.run_sync(main, ["info", shared.location, *options]) == 0
        return capsys.readouterr().out

    async with opened(shared.provider(), inbox) as root:
        assert "OLDEST" not in await info()
        for name in "abc":
            await root.handle(inbox, name).update(calling("1", "2"))
        await root.handle(inbox, "a").send(Note("later"), after=3600)
        await root.handle(inbox, "a").send(Poison())
        await settle(root)
    work = json.loads(await info("--json"))["roots"][0]["work"]
    assert {(w["path"], w["kind"], w["status"]): (w["items"], w["capped"]) for w in work} == {
        ("inbox", "effect", "waiting"): (6, False),
        ("inbox", "message", "parked"): (1, False),
        ("", "message", "delayed"): (1, False),
    }
    assert "inbox effects waiting 6 " in " ".join((await info()).split())
    monkeypatch.setattr(backlog, "PAGE", 2)
    monkeypatch.setattr(backlog, "PAGES", 2)
    assert "inbox effects waiting ≥ 4 " in " ".join((await info()).split())
