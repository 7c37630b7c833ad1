"""A record that does not decode: a loader replaces it, and it spoils no other record's read."""

import pytest

import statesman_actors as sa
from tests.deploys.versions import frozen, running
from tests.living.domain import Source

LOADING = [sa.Read.CURRENT, sa.Read.REFRESH_IF_STALE, sa.Read.FRESH]
WINDOWS = sa.Freshness(60, stale_while_revalidate=60)


@pytest.mark.parametrize("repeatable", [True, False])
async def test_every_read_and_edit_loads_over_it(storage, repeatable):
    source = Source(7)
    state = source.state("s", freshness=WINDOWS, refresh=sa.Refresh(repeatable=repeatable))
    async with running(str, state, storage=storage) as (old, new):
        handle = new()

        async def many():
            return (await new.root.get_many(state, ["a"]))["a"]

        async def transact():
            done = await new.root.transact([handle], lambda tx: tx.set(handle, tx.get(handle)))
            return done[handle]

        calls = [lambda mode=mode: handle.get(mode) for mode in LOADING]
        calls += [many, transact, lambda: handle.update(abs), lambda: handle.wait_for(bool)]
        for count, call in enumerate(calls, 1):
            await old().set("text")
            assert ((await call()).value, source.calls["a"]) == (7, count)
        assert (await new.root.health()).ok


async def test_a_failed_load_leaves_the_content_in_place(storage):
    source = Source(7)
    source.error = OSError("down")
    async with running(str, source.state("s", freshness=WINDOWS), storage=storage) as (old, new):
        await old().set("text")
        snapshot = await new().get(allow_last_known_on_fault=True)
        assert (snapshot.status, snapshot.has_value) == (sa.Status.FAULTED, False)
        for call in (lambda: new().get(sa.Read.FRESH), lambda: new().update(abs)):
            with pytest.raises(sa.StateUnavailableError, match="down"):
                await call()
        assert (await old().get(allow_last_known_on_fault=True)).value == "text"
        source.error = None
        assert (await new().get(sa.Read.FRESH)).value == 7


async def test_the_loader_cannot_take_it_for_a_value():
    async def load(context):
        with pytest.raises(sa.SchemaError):
            _ = context.previous.value
        return int(context.previous.has_value)

    async with running(str, sa.State("s", int, partitioned=True, loader=load)) as (old, new):
        await old().set("text")
        assert await new.value() == 0


async def test_a_read_that_may_not_load_still_raises(shared):
    state = Source().state("s")
    async with running(str, storage=shared) as (old,):
        await old().set("text")
    async with sa.open_root("app", [state], shared.provider(read_only=True)) as root:
        for mode in (*LOADING, sa.Read.CACHED):
            with pytest.raises(sa.SchemaError):
                await root.handle(state, "a").get(mode)


async def test_in_get_many_and_a_capture_only_its_own_value_raises(storage):
    async with running(str, int, storage=storage) as (old, new):
        await new("good").set(1)
        position = (await old("bad").set("text")).position
        handles = new("good"), new("bad")
        pairs = [await new.root.capture(*handles, as_of=at) for at in (None, position)]
        for mode in sa.Read:
            pairs.append((await new.root.get_many(new.state, ["good", "bad"], mode)).values())
        for good, bad in pairs:
            assert (good.value, bad.has_value, bad.revision) == (1, False, 1)
            with pytest.raises(sa.SchemaError, match=r"app:s\['bad'\] revision 1"):
                _ = bad.value


async def test_so_in_a_scan_and_a_search(storage):
    kinds = frozen("Device", site=str, n=str), frozen("Device", site=str, n=int)
    states = (sa.State("s", kind, partitioned=True, indexes=["site"]) for kind in kinds)
    async with running(*states, storage=storage) as (old, new):
        await old("bad").set(kinds[0]("ulm", "text"))
        await new("good").set(kinds[1]("ulm", 1))
        pairs = await new.root.scan(new.state), await new.root.find(new.state, {"site": "ulm"})
        for bad, good in pairs:
            assert (good.value.n, bad.has_value, bad.partition) == (1, False, "bad")
            with pytest.raises(sa.SchemaError, match=r"app:s\['bad'\] revision 1"):
                _ = bad.value
