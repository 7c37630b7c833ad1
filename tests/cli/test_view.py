"""The view and the commands say what a root reads."""

import json
import math
from collections import Counter
from datetime import datetime
from typing import Literal

import pytest
import trio

import statesman_actors as sa
from statesman_actors._cli import main
from tests.ledger.shop import AWKWARD, SECRET
from tests.ledger.tables import query

HOUR = 3600
LOADED = {"loaded": 1, "lasting": sa.Loaded(1, 10**10 + 0.000001), "brief": sa.Loaded(1, 0.001)}
LOADED |= {"endless": sa.Loaded(1, math.inf), "faulted": 1}


async def load(context):
    return context.deps[context.partition]


def quote(fresh_for):
    freshness = sa.Freshness(fresh_for)
    return sa.State("quote", int | None, partitioned=True, loader=load, freshness=freshness)


async def fill(storage, state):
    async with sa.open_root("fx", [state], storage.provider(), deps=(source := {**LOADED})) as root:
        for partition in LOADED:
            await root.handle(state, partition).refresh()
        del source["faulted"]
        for partition in "faulted", "never loaded":
            await root.handle(state, partition).refresh()
        for partition in "set", "cleared", "erased", "invalidated", "emptied", "skewed":
            await root.handle(state, partition).set(None)
        for partition in "cleared", "emptied":
            await root.handle(state, partition).clear()
        for partition in "invalidated", "emptied":
            await root.handle(state, partition).invalidate()
        await root.handle(state, "erased").erase()
    skewed = "SELECT id FROM statesman_heads WHERE partition = 'skewed'"
    query(storage, f"UPDATE statesman_records SET skew = {2 * HOUR}000000 WHERE head = ({skewed})")


def moment(shown):
    return datetime.fromisoformat(shown) if isinstance(shown, str) else shown


@pytest.mark.parametrize(
    ("written_under", "read_under"),
    [
        (math.inf, math.inf),
        (HOUR, HOUR),
        (math.inf, HOUR + 0.000001),
        (HOUR, 0.001),
        (0.001, HOUR),
        (HOUR, 0),
        (math.inf, 1e305),
    ],
)
async def test_status_and_times_agree_with_a_root(shared, capsys, written_under, read_under):
    async def printed(command, *arguments):
        line = [command, shared.location, *arguments, "--root", "fx", "--json"]
        assert await trio.to_thread.run_sync(main, line) == 0
        return json.loads(capsys.readouterr().out)

    await fill(shared, quote(written_under))
    async with sa.open_root("other", [quote(7)], shared.provider()):
        await trio.sleep(0.003)  # SQLite's clock counts milliseconds
    async with sa.open_root("fx", [state := quote(read_under)], shared.provider()) as root:
        handles = [root.handle(state, name) for name in await root.partitions(state)]
        read = {
            s.partition: (s.status, s.committed_at, s.fresh_until)
            for s in await root.capture(*handles)
        }
    assert len(read) == 12

    columns = "partition", "status", "committed_at", "fresh_until"
    viewed = query(shared, f"SELECT {', '.join(columns)} FROM statesman_current")
    got = [map((await printed("get", "quote", name)).get, columns) for name in read]
    for rows in viewed, got:
        assert len(rows) == len(read)
        assert {name: (status, *map(moment, times)) for name, status, *times in rows} == read
    statuses = {name: status for name, (status, *_) in read.items()}
    listed = (await printed("ls", "quote"))["partitions"]
    assert {head["partition"]: head["status"] for head in listed} == statuses
    counts = (await printed("info"))["roots"][0]["states"][0]["counts"]
    assert Counter(counts) == Counter(statuses.values())


async def test_odd_text_in_a_fault_or_a_manifest_does_not_break_the_view(shared):
    messages = ["\0", "\\u0000", "\\\0", "\\", "\ud800", '","type":"', AWKWARD, "\uffff"]

    async def fail(context):
        raise type(f"Odd{AWKWARD}\\u0000", (Exception,), {})(
            messages[int(context.partition)] + SECRET
        )

    states = [
        sa.State(path, Literal["\0", "\\u0000"], partitioned=True, loader=fail, sensitive=hidden)
        for path, hidden in (("hidden", True), ("shown", False))
    ]
    async with sa.open_root("é'\"\\u0000", states, shared.provider()) as root:
        faults = [
            (await root.handle(state, str(number)).refresh()).error
            for state in states
            for number in range(len(messages))
        ]
    rows = query(shared, "SELECT error FROM statesman_current ORDER BY position")
    assert [json.loads(error) for (error,) in rows] == [
        *({"type": fault.type} for fault in faults[: len(messages)]),
        *({"type": fault.type, "message": fault.message} for fault in faults[len(messages) :]),
    ]
