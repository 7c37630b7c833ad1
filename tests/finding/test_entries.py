"""What an index stores, what that costs, and how it is built, checked and removed."""

import io
import itertools
from functools import partial
from pathlib import Path

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors._ledger import entries
from statesman_actors._ledger.search import Search
from statesman_actors._runtime import finding
from statesman_actors.providers import Cell
from statesman_actors.providers.memory import MemoryStore
from statesman_actors.testing import FaultyProvider, settle
from tests.finding.devices import Device, device, devices, names, unindexed
from tests.living.domain import background, opened
from tests.storages import MemoryStorage

by_level = devices(["level"], initial=Device())
DAY = 86_400


async def cells(provider, *kinds):
    found = await provider.read(lambda tx: tx.scan("", None, 10**6))
    return [cell for cell in found if cell.key.startswith(kinds or ("entry", "ranks"))]


async def exported(storage):
    await sa.export(storage.twin(), file := io.BytesIO())
    return file.getvalue()


def on_disk(storage):
    files = Path(storage.location).parent.glob("ledger.db*") if storage.kind == "sqlite" else ()
    return b"".join(path.read_bytes() for path in files)


async def spread(root, state, count):
    await root.dispatch_many(state, [(f"d{n}", Device(level=n)) for n in range(count)])


@pytest.mark.parametrize("eraser", [device, unindexed], ids=["indexed", "unindexed"])
async def test_erasing_leaves_no_indexed_value(storage, eraser):
    async with opened(storage.provider(), device) as root:
        for tag in ("zebrafirst", "zebrasecond"):
            await root.handle(device, "a").set(Device(site=tag, tags=(tag,)))
            await settle(root)
        await root.invalidate(device, where={"tags": "zebrasecond"})
    assert b"Szebrasecond" in await exported(storage)
    async with opened(storage.provider(), eraser) as root:
        await root.handle(eraser, "a").erase()
    assert b"zebra" not in await exported(storage) + on_disk(storage)


@pytest.mark.parametrize("how", ["delete", "prefix", "expiry"])
async def test_a_partition_that_is_gone_is_not_found_and_leaves_no_name(storage, mock_clock, how):
    state = devices(expire_after=100)
    async with opened(storage.provider(), state) as root:
        await root.handle(state, "zebraname").set(Device(site="zebravalue"))
        mock_clock.jump(60)
        await root.handle(state, "zz").set(Device())
        await settle(root)
        assert b"Szebravalue" in await exported(storage)
        if how == "delete":
            await root.handle(state, "zebraname").delete()
        elif how == "prefix":
            await root.delete(state, partition_prefix="zeb")
        else:
            mock_clock.jump(40)
        assert await names(root, state, {"level": 0}) == ["zz"]
        assert [s.partition for s in await root.scan(state, limit=1)] == ["zz"]
        await root.prune()
    assert b"zebra" not in await exported(storage) + on_disk(storage)
    assert (await sa.verify(storage.twin())).problems == ()


async def test_a_follower_skips_what_has_expired_and_is_still_stored(shared, mock_clock):
    state = devices(initial=Device(), expire_after=100)
    async with opened(shared.provider(), state) as root:
        await spread(root, state, 5)
        await settle(root)
    async with opened(shared.provider(read_only=True), state) as root:
        for count in (5, 0):
            assert await root.count(state, {"site": "s"}) == len(await root.scan(state)) == count
            mock_clock.jump(100)


@pytest.mark.parametrize("method", ["erase", "delete"])
async def test_entries_that_were_worked_out_before_an_erasure_are_not_stored(storage, method):
    async with opened(storage.provider(), unindexed) as other:
        faulty = FaultyProvider(storage.twin())
        async with opened(faulty, device) as root:
            await settle(root)
            pause = faulty.pause("write")
            await other.handle(unindexed, "a").set(Device(site="zebra"))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(settle, root)
                await pause.reached.wait()
                await getattr(other.handle(unindexed, "a"), method)()
                await other.prune()
                faulty.fail("write", times=None)  # so that no later page mends it
                pause.resume()
            assert b"zebra" not in await exported(storage)


async def test_nor_are_they_if_it_expired_first_and_its_deletion_needed_no_record(mock_clock):
    storage, indexed, other_code = MemoryStorage(), devices(), devices([], expire_after=100)
    async with opened(storage.provider(), other_code) as other:
        faulty = FaultyProvider(storage.twin())
        async with opened(faulty, indexed) as root, trio.open_nursery() as nursery:
            await settle(root)
            pause = faulty.pause("write")
            await other.handle(other_code, "a").set(Device(site="zebra"))
            nursery.start_soon(settle, root)
            await pause.reached.wait()
            mock_clock.jump(100)
            await settle(other)
            await other.handle(other_code, "a").delete()
            faulty.fail("write", times=None)
            pause.resume()
        assert b"zebra" not in await exported(storage)


async def test_a_root_from_before_a_state_was_sensitive_stores_no_plain_entries(storage):
    secret = devices(["level", "site"], sensitive=True)
    async with opened(storage.provider(), careless := devices(["level", "site"])) as earlier:
        await earlier.handle(careless, "a").set(Device(site="zebra"))
        await settle(earlier)
        async with opened(storage.twin(), secret) as root:
            await settle(root)
        await earlier.handle(careless, "b").set(Device(site="zebra"))
        await settle(earlier)
        assert b"Szebra" not in await exported(storage)
        assert await names(earlier, careless, {"site": "zebra"}) == ["a", "b"]
        (problem,) = (await earlier.health()).problems
        assert "has become sensitive" in str(problem)


async def test_invalidation_by_tag_can_be_cancelled_while_its_index_is_built(mock_clock):
    faulty = FaultyProvider(sa.MemoryProvider())
    async with opened(faulty, unindexed) as root:
        await spread(root, unindexed, 3000)
    async with opened(faulty, by_level) as root:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(partial(root.invalidate, by_level, where={"level": 7}))
            while len(await cells(faulty, "entry")) < 1000:
                await trio.lowlevel.checkpoint()
            nursery.cancel_scope.cancel()
        assert len(await cells(faulty, "entry")) < 3000
        assert (await root.handle(by_level, "d7").get()).status == "ready"
        assert await cells(faulty, "epoch") == []


async def test_a_sensitive_state_is_found_by_hashes_and_its_plain_entries_go(provider):
    secret = devices(sensitive=True)
    async with opened(provider, device) as root:
        await root.handle(device, "a").set(Device(site="zebra", level=3))
        await root.handle(device, "b").set(Device(site="other", level=9))
        await settle(root)
    for state in (secret, device):  # the second opener is careless
        async with opened(provider, state) as root:
            await settle(root)
            assert "zebra" not in repr(await cells(provider, ""))
            assert await names(root, state, {"site": "zebra"}) == ["a"]
            assert await names(root, state, {"level": sa.Between(4, None)}) == ["b"]
            assert "zebra" not in repr(await root.find(state, {"site": "zebra"}))
    assert (await sa.verify(provider)).problems == ()


@pytest.fixture
def heads_read(monkeypatch):
    counts, heads = [], MemoryStore.heads
    monkeypatch.setattr(MemoryStore, "heads", lambda tx, k: counts.append(len(k)) or heads(tx, k))
    return counts


async def test_a_search_reads_no_more_heads_than_it_returns(heads_read):
    async with opened(sa.MemoryProvider(), by_level) as root:
        await spread(root, by_level, 3000)
        await settle(root)
        heads_read.clear()
        assert len(await root.find(by_level, {"level": sa.Between(1500, None)}, limit=100)) == 100
        assert await root.count(by_level, {"level": sa.Between(10, 29)}) == 20
        assert sum(heads_read) == 120


async def test_a_follower_looks_through_an_unlisted_log_about_once(monkeypatch):
    writer, spans, touched = sa.MemoryProvider(), [], MemoryStore.touched
    async with opened(writer, unindexed) as root:
        await spread(root, unindexed, 5000)

    def counted(tx, after, upto, root):
        spans.append(upto - after)
        return touched(tx, after, upto, root)

    monkeypatch.setattr(MemoryStore, "touched", counted)
    follower = sa.MemoryProvider()
    follower._store, follower.read_only = writer._store, True
    async with opened(follower, by_level) as root:
        assert await names(root, by_level, {"level": 7}) == ["d7"]
    assert 5000 <= sum(spans) < 7500


@pytest.mark.parametrize("pace", [entries.PAGE - 16, entries.PAGE + 16])
async def test_a_search_overtakes_writers_who_keep_pace_with_its_pages(pace, autojump_clock):
    storage = MemoryStorage()
    follower = storage.twin()
    follower.read_only = True
    slow = FaultyProvider(follower)

    async def write_once_a_read():
        for batch in itertools.count():
            await trio.sleep(1)
            await writer.dispatch_many(unindexed, [(f"{batch}/{n}", Device()) for n in range(pace)])

    async with opened(storage.provider(), unindexed) as writer:
        await spread(writer, unindexed, 4 * entries.PAGE)
        async with opened(slow, by_level) as root, background() as nursery:
            slow.delay("read", 1, times=None)
            nursery.start_soon(write_once_a_read)
            with trio.fail_after(15):  # with pages of one size, it takes a hundred or never ends
                assert await root.count(by_level, {"level": 7}) == 1


async def test_adding_an_index_takes_short_commits_and_writers_go_between(monkeypatch):
    provider, puts, put = sa.MemoryProvider(), [], MemoryStore.put
    async with opened(provider, unindexed) as root:
        await spread(root, unindexed, 3000)
    monkeypatch.setattr(MemoryStore, "put", lambda tx, new: puts.append(len(new)) or put(tx, new))
    async with opened(provider, by_level) as root:
        progress = set()
        while (built := len(await cells(provider, "entry"))) < 3000:
            progress.add(built)
            await root.handle(by_level, "d0").set(Device(level=2999))
        assert len(progress) >= 5
        assert max(puts) <= 1025
        assert await names(root, by_level, {"level": 2999}) == ["d0", "d2999"]


async def test_a_state_without_indexes_stores_no_entries(provider):
    async with opened(provider, unindexed) as root:
        await spread(root, unindexed, 10)
        await settle(root)
        assert await cells(provider, "entry", "ranks", "listed", "unwanted") == []
        assert "indexes" not in root.manifest.to_json()


@pytest.mark.parametrize("still_used", [False, True])
async def test_an_index_goes_a_day_after_the_last_code_that_declares_it(mock_clock, still_used):
    provider = sa.MemoryProvider()
    async with opened(provider, by_level) as root:
        await spread(root, by_level, 600)
    for state in (by_level, unindexed, by_level if still_used else unindexed, unindexed):
        async with opened(provider, state) as root:
            await settle(root)
            left = len(await cells(provider, "entry"))
            described = "indexes" in (await cells(provider, "manifest"))[0].value
        mock_clock.jump(DAY * 0.6)
    assert (left, described) == ((600, True) if still_used else (0, False))
    async with opened(provider, by_level) as root:
        assert await root.count(by_level, {"level": sa.Between()}) == 600
    assert (await sa.verify(provider)).problems == ()


async def test_an_index_follows_a_new_default(provider):
    def release(**fields):
        added = {name: attrs.field(type=str, default=value) for name, value in fields.items()}
        cls = attrs.make_class("User", {"age": attrs.field(type=int), **added}, frozen=True)
        return sa.State("user", cls, partitioned=True, indexes=list(fields))

    async with opened(provider, first := release()) as root:
        await root.handle(first, "a").set(first.type(7))
    for plan in ("free", "trial"):
        async with opened(provider, state := release(plan=plan)) as root:
            await settle(root)
            assert await names(root, state, {"plan": plan}) == ["a"]


async def test_a_head_that_old_code_could_not_read_is_found_by_new_code(provider):
    def release(kind):
        cls = attrs.make_class("User", {"age": attrs.field(type=int), "x": attrs.field(type=kind)})
        return sa.State("user", cls, partitioned=True, indexes=["age"])

    old, new = release(int), release(int | str)
    async with opened(provider, new) as root:
        await root.handle(new, "a").set(new.type(7, "text"))
    for state in (old, new):
        async with opened(provider, state) as root:
            await settle(root)
            (found,) = await root.find(state, {"age": 7})
            assert found.has_value == (state is new)


async def test_an_index_that_cannot_be_stored_shows_in_health_and_still_answers(provider):
    faulty = FaultyProvider(provider)
    async with opened(provider, unindexed) as root:
        await spread(root, unindexed, 1100)
    faulty.fail("write", skip=1, times=None)
    async with opened(faulty, by_level) as root:
        assert await names(root, by_level, {"level": 5}) == ["d5"]
        await settle(root)
        assert "index" in {problem.kind for problem in (await root.health()).problems}
        faulty.heal()
        await settle(root)
        assert (await root.health()).ok


@pytest.mark.parametrize(
    ("lost", "complaint"),
    [
        (["entry"], "an entry of it is missing"),
        (["ranks"], "not among the entries of its partition"),
        (["entry", "ranks"], "the index 'site' disagrees with its head"),
    ],
)
async def test_verify_finds_lost_entries_and_quotes_no_value(provider, lost, complaint):
    async with opened(provider, state := devices(["site"])) as root:
        await root.handle(state, "a").set(Device(site="zebra"))
        await settle(root)
        doomed = [Cell(cell.key, None) for cell in await cells(provider, *lost)]
        await provider.write(lambda tx: tx.put(doomed))
    problems = "\n".join((await sa.verify(provider)).problems)
    assert complaint in problems
    assert "zebra" not in problems


async def test_a_displaced_writer_stores_no_entries_and_still_answers(shared, mock_clock):
    async with opened(shared.provider(single_writer=True), by_level) as old:
        await settle(old)
        async with opened(shared.provider(single_writer=True), unindexed) as new:
            await spread(new, unindexed, 5)
            await settle(old)
            assert await names(old, by_level, {"level": 3}) == ["d3"]
            with pytest.raises(sa.StatesmanError, match="writer"):
                await old.invalidate(by_level, where={"level": 3})
            assert (await new.handle(unindexed, "d3").get()).status == "ready"
            assert b'"entry' not in await exported(shared)


async def test_a_search_does_not_wait_for_another_index_to_be_built(monkeypatch, autojump_clock):
    monkeypatch.setattr(entries, "PAGE", 8)
    monkeypatch.setattr(finding, "_LONG_TAIL", 16)
    provider = FaultyProvider(sa.MemoryProvider())
    async with opened(provider, by_level) as root:
        await spread(root, by_level, 800)
        await settle(root)
    async with opened(provider, unindexed) as root:
        await spread(root, unindexed, 30)  # the old index trails, as it does under load
    provider.delay("read", 0.1, times=None)
    async with opened(provider, state := devices(["level", "site"], initial=Device())) as root:
        with trio.fail_after(5):  # the new one takes a hundred reads
            assert await root.count(state, {"level": 7}) == 1


async def test_a_search_does_not_wait_for_an_index_that_falls_behind(monkeypatch, autojump_clock):
    monkeypatch.setattr(entries, "PAGE", 8)
    monkeypatch.setattr(finding, "_LONG_TAIL", 16)
    provider = FaultyProvider(sa.MemoryProvider())
    async with opened(provider, unindexed) as root:
        await spread(root, unindexed, 800)

    async def load():
        for batch in itertools.count():
            await root.dispatch_many(by_level, [(f"{batch}/{n}", Device()) for n in range(40)])

    provider.delay("write", 1, times=None)
    async with opened(provider, by_level) as root, background() as nursery:
        nursery.start_soon(load)
        with trio.fail_after(20):  # the index takes a hundred commits, and is then further behind
            assert await root.count(by_level, {"level": 7}) == 1


async def test_searches_behind_busy_writers_do_not_each_read_the_backlog(
    monkeypatch, autojump_clock
):
    monkeypatch.setattr(entries, "PAGE", 8)
    monkeypatch.setattr(finding, "_LONG_TAIL", 16)
    provider, judged = FaultyProvider(sa.MemoryProvider()), []
    async with opened(provider, unindexed) as root:
        await spread(root, unindexed, 400)

    async def search():
        assert await root.count(by_level, {"level": 7}) == 1

    note = Search.note
    monkeypatch.setattr(Search, "note", lambda *a: judged.extend(a[1].names) or note(*a))
    provider.delay("read", 0.1, times=None)
    async with opened(provider, by_level) as root, trio.open_nursery() as nursery:
        for _ in range(10):
            nursery.start_soon(search)
        await trio.sleep(0.2)
        await root.dispatch_many(by_level, [(f"new/{n}", Device()) for n in range(40)])
    assert 400 <= len(judged) < 3 * 400


async def test_an_index_is_well_again_soon_after_a_long_outage(autojump_clock):
    provider = FaultyProvider(sa.MemoryProvider())
    async with opened(provider, by_level) as root:
        for _ in range(5):
            await spread(root, by_level, 1)
            provider.fail("read", times=None)
            await trio.sleep(100)
            provider.heal()
            await trio.sleep(3)
            assert (await root.health()).ok
