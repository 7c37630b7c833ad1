"""A loader that spends a single-use token runs once, and what it returns is stored."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors._cli import main
from statesman_actors.testing import settle
from tests.living.domain import Add, add, opened
from tests.living.machines import HOUR, Clock, client, until
from tests.living.tokens import (
    EDITS,
    INVALIDATIONS,
    LEASE,
    REPLACEMENTS,
    Issuer,
    loading,
    start,
    stored,
)
from tests.living.tokens import rival as rival


@pytest.mark.parametrize("first", [False, True], ids=["later load", "first load"])
@pytest.mark.parametrize("how", INVALIDATIONS)
async def test_an_invalidation_leaves_the_value_stored_for_the_next_load(
    storage, rival, autojump_clock, how, first
):
    issuer, (provider, open_rival) = Issuer(), rival
    state, token = issuer.state(), 0 if first else 100
    async with (
        loading(provider, issuer, state, first=first) as (root, ada),
        open_rival(root, state) as other,
    ):
        await INVALIDATIONS[how](other, other.handle(state, "ada"))
        issuer.gate.set()
        await settle(root)
        assert await stored(storage) == ("INVALIDATED", token + 100)
        assert (await ada.get(sa.Read.FRESH)).value == token + 200
    assert issuer.spent == [token, token + 100]


@pytest.mark.parametrize("partition", [["ada"], []], ids=["one", "all"])
async def test_an_invalidation_on_the_command_line_leaves_the_value_stored(shared, partition):
    issuer = Issuer()
    async with loading(shared.provider(), issuer, issuer.state()):
        command = ["invalidate", shared.location, "login", *partition]
        assert await trio.to_thread.run_sync(main, command) == 0
        issuer.gate.set()
    assert (issuer.spent, await stored(shared)) == ([100], ("INVALIDATED", 200))


@pytest.mark.parametrize("partition", ["ada", None])
async def test_a_signal_loads_again_from_the_new_value(storage, rival, autojump_clock, partition):
    issuer, (provider, open_rival) = Issuer(), rival
    state = issuer.state()
    async with loading(provider, issuer, state) as (root, _), open_rival(root, state) as other:
        await other.handle(state, "ada").get()
        await other.signal("401", partition)
        await trio.sleep(0.2)
        issuer.gate.set()
        await settle(root)
        await settle(other)
    assert (issuer.spent, await stored(storage)) == ([100, 200], ("READY", 300))


@pytest.mark.parametrize("how", EDITS)
async def test_an_edit_waits_for_the_load(storage, rival, autojump_clock, nursery, how):
    issuer, (provider, open_rival) = Issuer(), rival
    state = issuer.state()
    async with loading(provider, issuer, state) as (root, _), open_rival(root, state) as other:
        edit = start(nursery, EDITS[how], other, other.handle(state, "ada"))
        await trio.sleep(0.3)
        assert not edit.done
        issuer.gate.set()
        await until(lambda: edit.done)
    assert (edit.error, issuer.spent, await stored(storage)) == (None, [100], ("READY", 201))


@pytest.mark.parametrize("how", EDITS)
@pytest.mark.parametrize("why", ["sensitive", "repeatable=False"])
async def test_an_opener_with_neither_loader_nor_sensitive_waits_too(
    storage, autojump_clock, nursery, how, why
):
    issuer, plain = Issuer(), sa.State("login", int, partitioned=True, reducers={Add: add})
    state = issuer.state() if why == "sensitive" else issuer.state(False, repeatable=False)
    async with loading(client(storage), issuer, state):
        await stored(storage)  # an earlier opener like it makes storage forget nothing
        async with opened(client(storage), plain) as script:
            edit = start(nursery, EDITS[how], script, script.handle(plain, "ada"))
            await trio.sleep(0.3)
            issuer.gate.set()
            await until(lambda: edit.done)
    assert (edit.error, await stored(storage)) == (None, ("READY", 201))


async def test_a_timer_of_an_opener_without_the_loader_does_not_drop_the_value(
    storage, autojump_clock
):
    issuer = Issuer()
    timer = sa.Timer(lambda n: moment if n == 100 else None, lambda n: n + 1)
    loaded = sa.State(
        "login", int, partitioned=True, loader=issuer.rotate, timer=timer, sensitive=True
    )
    plain = sa.State("login", int, partitioned=True, timer=timer, sensitive=True)
    async with Clock(HOUR).opened(client(storage), plain) as sweeper:
        moment = sweeper.now().replace(microsecond=0)
    async with loading(client(storage), issuer, loaded):
        async with Clock(HOUR).opened(client(storage), plain) as sweeper:
            await settle(sweeper)
        assert await stored(storage) == ("READY", 101)
        issuer.gate.set()
    assert await stored(storage) == ("READY", 200)


@pytest.mark.parametrize("key", [None, "k"])
async def test_another_refresh_never_spends_the_same_token(
    storage, rival, autojump_clock, nursery, key
):
    issuer, (provider, open_rival) = Issuer(), rival
    state = issuer.state()
    async with loading(provider, issuer, state) as (root, _), open_rival(root, state) as other:
        refresh = start(nursery, lambda: other.handle(state, "ada").refresh(idempotency_key=key))
        await trio.sleep(0.3)
        issuer.gate.set()
        await until(lambda: refresh.done)
    assert issuer.spent == ([100, 200] if key else [100])
    assert (
        await stored(storage) == ("READY", refresh.result.value) == ("READY", 300 if key else 200)
    )


async def test_a_keyed_refresh_that_is_invalidated_is_stored_and_replayed(
    provider, autojump_clock, nursery
):
    issuer = Issuer()
    state = issuer.state()
    async with opened(provider, state) as root:
        ada = root.handle(state, "ada")
        refresh = start(nursery, lambda: ada.refresh(idempotency_key="k"))
        await until(lambda: issuer.spent)
        await ada.invalidate()
        issuer.gate.set()
        await until(lambda: refresh.done)
        again = await ada.refresh(idempotency_key="k")
    assert (refresh.result.status, refresh.result.value) == (sa.Status.INVALIDATED, 100)
    assert (again.replayed, again.value, issuer.spent) == (True, 100, [0])


@pytest.mark.parametrize("then", [None, "invalidate", "group"])
@pytest.mark.parametrize("how", REPLACEMENTS)
async def test_a_new_login_or_a_logout_wins(storage, rival, autojump_clock, caplog, how, then):
    issuer, (provider, open_rival), (replace, left) = Issuer(), rival, REPLACEMENTS[how]
    state = issuer.state()
    async with loading(provider, issuer, state) as (root, _), open_rival(root, state) as other:
        await replace(other.handle(state, "ada"))
        if then:
            await INVALIDATIONS[then](other, other.handle(state, "ada"))
        issuer.gate.set()
        await settle(root)
        assert ((await stored(storage))[1], issuer.spent) == (left, [100])
        with trio.fail_after(1):  # the lease was given back
            await other.handle(state, "ada").refresh()
    assert not caplog.records


@pytest.mark.parametrize(
    ("sensitive", "repeatable", "kept"),
    [(False, False, 200), (True, True, 100), (False, None, 100)],
)
async def test_repeatable_decides_whatever_sensitive_says(storage, sensitive, repeatable, kept):
    issuer = Issuer()
    state = issuer.state(sensitive, repeatable=repeatable)
    async with loading(storage.provider(), issuer, state) as (root, ada):
        await ada.invalidate()
        issuer.gate.set()
        await settle(root)
    assert await stored(storage) == ("INVALIDATED", kept)


async def test_code_with_the_loader_can_make_its_loads_repeatable_again(storage):
    issuer = Issuer()
    async with opened(storage.provider(), issuer.state(False, repeatable=False)):
        pass
    async with loading(storage.provider(), issuer, issuer.state(False)) as (root, ada):
        await ada.invalidate()
        issuer.gate.set()
        await settle(root)
    assert await stored(storage) == ("INVALIDATED", 100)


@pytest.mark.parametrize("ahead", [0, 2 * HOUR, -2 * HOUR])
async def test_a_long_load_keeps_its_lease_whatever_the_rivals_clock_says(
    storage, autojump_clock, nursery, ahead
):
    issuer = Issuer()
    state = issuer.state()
    async with (
        loading(client(storage), issuer, state, first=True),
        Clock(ahead).opened(client(storage), state) as other,
    ):
        read = start(nursery, other.handle(state, "ada").get, sa.Read.FRESH)
        await trio.sleep(LEASE + 2)
        issuer.gate.set()
        await until(lambda: read.done)
    assert (read.result.value, issuer.spent) == (100, [0])
