"""What `scan`, `find` and `count` answer, and what they and the declarations refuse."""

import dataclasses
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Annotated, Any
from uuid import UUID

import attrs
import pytest
import trio
import trio.testing
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors._admin import indexes, stored
from statesman_actors._ledger import search
from statesman_actors.testing import FaultyProvider, settle
from tests.finding.devices import NOON, Device, all_pages, device, devices, names, unindexed
from tests.living.domain import Source, account, fill, opened
from tests.storages import MemoryStorage


async def test_scan_pages_through_stored_heads_and_loads_nothing(provider, mock_clock):
    source = Source(1)
    state = source.state(freshness=sa.Freshness(fresh_for=10))
    async with opened(provider, state) as root:
        for name in ["b/2", "a/1", "b/1", "b%", "é"]:
            await root.handle(state, name).set(5)
        await root.handle(state, "b/2").clear()
    mock_clock.jump(60)
    async with opened(provider, state) as root:
        found = await all_pages(partial(root.scan, state), 2)
        assert [s.partition for s in found] == ["a/1", "b%", "b/1", "b/2", "é"]
        assert [s.status for s in await root.scan(state, "b/")] == ["stale", "cleared"]
        assert [s.partition for s in await root.scan(state, "b", after="b%", limit=1)] == ["b/1"]
        assert (source.calls, root.statistics().activations) == ({}, 0)


async def test_a_scan_longer_than_one_read_is_whole():
    async with opened(sa.MemoryProvider(), account) as root:
        await fill(root, 2100)
        found = await root.scan(account, limit=2050)
        assert [s.partition for s in found] == [f"p{n:06}" for n in range(2050)]


async def test_a_small_scan_is_one_read_also_past_deleted_partitions(mock_clock):
    provider = FaultyProvider(sa.MemoryProvider())
    async with opened(provider, account) as root:
        await fill(root, 30)
        await root.delete(account, partition_prefix="p00000")
        await wait_all_tasks_blocked()
        provider.fail("read", skip=1)
        found = await root.scan(account, limit=2)
        assert [s.partition for s in found] == ["p000010", "p000011"]


async def test_a_page_goes_on_from_a_snapshot_whose_partition_has_changed(provider):
    async with opened(provider, device) as root:
        await root.dispatch_many(device, [(f"d{n}", Device(level=n)) for n in range(5)])
        where = {"level": sa.Between(0, None)}
        _, last = await root.find(device, where, limit=2)
        await root.handle(device, "d1").erase()
        assert [s.value.level for s in await root.find(device, where, after=last)] == [2, 3, 4]
        with pytest.raises(ValueError, match="after does not match"):
            await root.find(device, {"level": 4}, after=last)
        with pytest.raises(TypeError, match="last Snapshot"):
            await root.find(device, where, after="d1")


@pytest.mark.parametrize("sensitive", [False, True])
async def test_a_page_goes_on_from_a_partition_if_where_has_the_whole_index(provider, sensitive):
    state = devices([("tags", "level")], initial=Device(), sensitive=sensitive)
    async with opened(provider, state) as root:
        await root.dispatch_many(
            state, [(f"d{n}", Device(level=n % 2, tags=("a", "b"))) for n in range(8)]
        )
        await root.handle(state, "d3").delete()
        await root.prune()
        where = {"tags": "b", "level": 1}
        for after, rest in [("", "157"), ("d1", "57"), ("d3", "57"), ("d6", "7"), ("d7", "")]:
            found = await root.find(state, where, after=after)
            assert [s.partition for s in found] == [f"d{n}" for n in rest]
        with pytest.raises(TypeError, match="every field of an index"):
            await root.find(state, {"tags": "b"}, after="d1")
        with pytest.raises(TypeError, match="after"):
            await root.find(state, where, after=1)


async def test_a_partition_that_is_removed_during_a_search_is_left_out(mock_clock):
    storage = MemoryStorage()
    state, faulty = devices(["tags"]), FaultyProvider(storage.provider())
    async with opened(storage.twin(), state) as other, opened(faulty, state) as root:
        # The first read meets only entries of "a", so a second one follows.
        await other.handle(state, "a").set(Device(tags=("a", "b")))
        await other.handle(state, "b").set(Device(tags=("c",)))
        await settle(other)
        await settle(root)
        pause = faulty.pause("read", after=True)

        async def remove():
            await pause.reached.wait()
            await other.handle(state, "a").delete()
            await other.prune()
            pause.resume()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(remove)
            found = await root.find(state, {"tags": sa.Between()}, limit=2)
        assert [s.partition for s in found] == ["b"]


async def test_a_partition_that_is_removed_during_a_count_is_left_out(
    storage, mock_clock, monkeypatch
):
    monkeypatch.setattr(search, "PAGE", 2)
    state, faulty = devices(["level"], initial=Device()), FaultyProvider(storage.provider())
    async with opened(storage.twin(), state) as other, opened(faulty, state) as root:
        await other.dispatch_many(state, [(name, Device()) for name in "abc"])
        await settle(other)
        await settle(root)
        pause = faulty.pause("read", after=True)

        async def replace_one():
            await pause.reached.wait()
            await other.handle(state, "a").delete()
            await other.prune()
            await other.handle(state, "d").set(Device())
            pause.resume()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(replace_one)
            assert await root.count(state, {"level": 0}) == 3  # there never were four


async def test_only_stored_values_match_and_initial_does_not(provider):
    async with opened(provider, device) as root:
        for name in "abc":
            await root.handle(device, name).set(Device())
        await root.handle(device, "a").clear()
        await root.handle(device, "b").invalidate()
        assert await names(root, device, {"level": 0}) == ["b", "c"]


async def test_long_texts_that_begin_alike_are_told_apart(provider):
    texts = {name: "é" * 3000 + name for name in "abc"}
    async with opened(provider, device) as root:
        await root.dispatch_many(device, [(n * 1024, Device(tags=(t,))) for n, t in texts.items()])
        await settle(root)
        assert await names(root, device, {"tags": texts["b"]}) == ["b" * 1024]
        assert await root.count(device, {"tags": sa.Between(texts["b"], None)}) == 2


@pytest.mark.parametrize(
    ("where", "error", "message"),
    [
        ({"online": True}, ValueError, r"Add 'online' to State\(indexes"),
        ({"level": sa.Between(1, 2), "site": "s"}, ValueError, r"Add \('site', 'level'\) to"),
        ({"site": sa.Between("a", "b"), "online": True}, ValueError, r"Add \('online', 'site'\)"),
        ({"plan": sa.Between(), "level": sa.Between()}, ValueError, "only one field"),
        ({}, ValueError, "use root.scan"),
        ("level", TypeError, "must be a dict"),
        ({"level": "7"}, TypeError, "has int in level, which cannot be compared with str"),
        ({"level": None}, TypeError, "cannot be compared with NoneType"),
        ({"tags": ["a"]}, TypeError, "cannot be compared with list"),
        ({"seen": date(2030, 1, 1)}, TypeError, "cannot be compared with date"),
        ({"seen": sa.Between(NOON.replace(tzinfo=None), NOON)}, TypeError, "with each other"),
        ({"load": float("nan")}, ValueError, "NaN"),
    ],
)
async def test_a_where_that_cannot_be_answered_is_refused(where, error, message):
    async with opened(sa.MemoryProvider(), device) as root:
        for call in (root.find, root.count, lambda s, where: root.invalidate(s, where=where)):
            with pytest.raises(error, match=message):
                await call(device, where)


@attrs.frozen
class Wide:
    one: list[int]
    two: set[str]
    inner: Device


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"indexes": ["inner.levle"]}, "has no field 'levle'; it has: .*level"),
        ({"indexes": ["inner"]}, "Device cannot be indexed"),
        ({"indexes": [("one", "two")]}, "Keep one collection"),
        ({"indexes": "one"}, "must be a list"),
        ({"indexes": [()]}, "1 to 6 different fields"),
        ({"indexes": ["one", ("one",)]}, "listed twice"),
        ({"indexes": [7]}, "a field's name"),
        ({"indexes": ["one"], "partitioned": False}, "partitioned=True"),
    ],
)
def test_indexes_are_checked_against_the_type(options, message):
    with pytest.raises(sa.DeclarationError, match=message):
        sa.State("wide", Wide, **{"partitioned": True} | options)


@dataclasses.dataclass
class Line:
    sku: str


@dataclasses.dataclass
class Lowered:
    name: str

    def __post_init__(self):
        self.name = self.name.lower()


AS_TEXT = sa.Codec(lambda n: json.dumps(str(n)).encode(), lambda data: Fraction(json.loads(data)))


@pytest.mark.parametrize(
    ("kind", "field", "hit", "miss", "wanted", "readable"),
    [
        (UUID, "f", UUID(int=1), UUID(int=2), UUID(int=1), True),
        (bytes, "f", b"\0", b"", b"\0", True),
        (timedelta, "f", timedelta(-1), timedelta(0), sa.Between(None, timedelta(0, -1)), True),
        (Decimal, "f", Decimal("2.50"), Decimal(3), 2.5, True),
        (Any, "f", 1, True, 1, True),
        (int | str, "f", "1", 1, "1", True),
        (list[Line], "f.sku", [Line("x"), Line("y")], [], "y", True),
        (dict[str, int], "f", {"x": 1}, {"y": 1}, "x", False),
        (Lowered, "f.name", Lowered("X"), Lowered("Y"), "x", False),
        (Annotated[Fraction, AS_TEXT], "f", Fraction(1, 4), Fraction(1), 0.25, False),
    ],
)
async def test_each_kind_of_field_is_found_with_and_without_the_application(
    kind, field, hit, miss, wanted, readable
):
    cls, provider = dataclasses.make_dataclass("Holder", [("f", kind)]), sa.MemoryProvider()
    state = sa.State("holder", cls, partitioned=True, indexes=[field])

    async def by_a_tool():
        def read(tx):
            return indexes.find(tx, stored.states(tx)[0], {field: wanted}, None, 10, 0)

        heads, _, unsure = await provider.read(read)
        return [head.address[2] for head in heads], unsure

    async with opened(provider, state):
        pass
    async with opened(provider, old := sa.State("holder", cls, partitioned=True)) as root:
        await root.handle(old, "hit").set(cls(hit))
        await root.handle(old, "miss").set(cls(miss))
        assert await by_a_tool() == ((["hit"], 0) if readable else ([], 2))
    async with opened(provider, state) as root:
        assert await names(root, state, {field: wanted}) == ["hit"]
        await settle(root)
        assert await by_a_tool() == (["hit"], 0)
    assert (await sa.verify(provider)).problems == ()


async def test_a_tool_may_give_a_value_in_its_stored_form_and_cannot_search_secrets():
    provider, secret = sa.MemoryProvider(), devices(sensitive=True)

    def read(tx):
        where = {"seen": sa.Between("2030-01-01T13:00:00+01:00", None)}
        return indexes.find(tx, stored.states(tx)[0], where, None, 10, 0).heads

    async with opened(provider, device) as root:
        await root.handle(device, "early").set(Device(seen=datetime(2029, 1, 1, tzinfo=UTC)))
        await root.handle(device, "noon").set(Device(seen=NOON))
        assert [head.address[2] for head in await provider.read(read)] == ["noon"]
    async with opened(provider, secret):
        with pytest.raises(ValueError, match="is sensitive"):
            await provider.read(read)


async def test_a_follower_finds_what_no_writer_has_indexed(shared):
    async with opened(shared.provider(), unindexed) as writer:
        await writer.dispatch_many(unindexed, [(f"d{n}", Device(level=n)) for n in range(1200)])
        async with opened(shared.provider(read_only=True), device) as follower:
            assert await names(follower, device, {"level": sa.Between(8, 10)}) == [
                "d8",
                "d9",
                "d10",
            ]
            with pytest.raises(sa.ReadOnlyError):
                await follower.invalidate(device, where={"level": 8})


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_invalidation_by_tag_takes_the_matches_and_their_loads_in_flight(storage, elsewhere):
    tags = {"stored": "t", "first": "t", "gains": "u", "loses": "t", "other": "u", "idle": "u"}
    calls, gate, all_in = [], None, trio.Event()
    source = 1

    async def load(context):
        value = Device(level=source, tags=(tags[context.partition],))
        if gate is not None:
            calls.append(context.partition)
            if len(calls) == 4:
                all_in.set()
            await gate.wait()
        return value

    state, flying = devices(loader=load), ["first", "gains", "loses", "other"]
    async with opened(storage.provider(), state) as root, opened(storage.twin(), state) as second:
        await root.get_many(state, tags.keys() - {"first"})
        held, gate = root.handle(state, "stored"), trio.Event()
        await held.get()
        tags |= {"gains": "t", "loses": "u"}
        async with trio.open_nursery() as nursery:
            for name in flying:
                nursery.start_soon(root.handle(state, name).refresh)
            await all_in.wait()
            source = 2
            await (second if elsewhere else root).invalidate(state, where={"tags": "t"})
            assert elsewhere or held.cached.status == "invalidated"
            gate.set()
        assert {s.partition: (s.status, s.value.level) for s in await root.scan(state)} == {
            "stored": ("invalidated", 1),
            "idle": ("ready", 1),
            "other": ("ready", 1),
            **dict.fromkeys(["first", "gains", "loses"], ("ready", 2)),
        }
    assert (await sa.verify(storage.twin())).problems == ()


async def test_invalidation_takes_a_prefix_and_a_where_together(provider):
    async with opened(provider, device) as root:
        pairs = [(f"{'ab'[n % 2]}/{n}", Device(level=n)) for n in range(700)]
        await root.dispatch_many(device, pairs)
        await root.invalidate(device, "a/", where={"level": sa.Between(100, None)})
        found = {s.value.level for s in await root.scan(device) if s.status == "invalidated"}
        assert found == set(range(100, 700, 2))


async def test_invalidation_by_tag_does_not_put_off_expiry(provider, mock_clock):
    state = devices(["tags"], expire_after=100)
    async with opened(provider, state) as root:
        await root.handle(state, "a").set(Device(tags=("t",)))
        mock_clock.jump(60)
        await root.invalidate(state, where={"tags": "t"})
        assert await root.count(state, {"tags": "t"}) == 1
        mock_clock.jump(41)
        assert await root.count(state, {"tags": "t"}) == 0
