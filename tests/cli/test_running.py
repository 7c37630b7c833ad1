"""A running application follows what the command, as another process, does to its storage."""

import json

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors._admin import actions
from statesman_actors._ledger.ledger import Ledger
from statesman_actors.testing import settle
from tests.cli.desk import PATIENCE, Order, as_json, in_a_process, in_a_thread, order, until
from tests.ledger.shop import SECRET


async def test_watchers_derived_states_consumers_indexes_and_timers_follow_set(shared):
    async def double(context):
        return 2 * (await context.get(order, "a")).cents

    doubled, consumed = sa.Derived("doubled", int, compute=double), []

    async def has_consumed():
        return len(consumed) == 4

    async with (
        sa.open_root("desk", [order, doubled], shared.provider()) as root,
        trio.open_nursery() as nursery,
    ):
        handle = root.handle(order, "a")
        await handle.set(Order(1))
        await nursery.start(root.consume, "c", lambda c: consumed.append(c.current.value), order)
        async with handle.watch() as plain, root.handle(doubled).watch() as derived:
            await in_a_process(
                shared, "set", "order", "a", "--value", "-", stdin=as_json(7).encode()
            )
            with trio.fail_after(PATIENCE):
                while (await anext(plain)).value.cents != 7:
                    pass
                while (await anext(derived)).value != 14:
                    pass
        assert [s.partition for s in await root.find(order, {"cents": 7})] == ["a"]
        overdue = as_json(8, due="2020-01-01T00:00:00Z")
        await in_a_thread(shared, "set", "order", "a", "--value", overdue)
        await until(has_consumed)
        assert [each.cents for each in consumed] == [1, 7, 8, 0]
        nursery.cancel_scope.cancel()
    assert (await sa.verify(shared.provider())).ok


@pytest.mark.parametrize("repeatable", [True, False])
async def test_no_load_in_flight_is_stored_over_a_repair(shared, repeatable):
    began, go = [], trio.Event()

    async def load(load):
        began.append(load.partition)
        if began.count(load.partition) > 1:
            return "second"
        await go.wait()
        return "first"

    refresh = sa.Refresh(repeatable=repeatable, timeout=PATIENCE)
    token = sa.State("token", str, partitioned=True, loader=load, refresh=refresh)
    repairs = {
        "set": ["set", "token", "set", "--value", '"mended"'],
        "erase": ["erase", "token", "erase"],
        "delete": ["delete", "token", "delete"],
        "group": ["delete", "token", "--prefix", "g"],
    }

    async def all_began():
        return len(began) == len(repairs)

    async with sa.open_root("desk", [token], shared.provider()) as root:
        async with trio.open_nursery() as nursery:
            for name in repairs:
                nursery.start_soon(root.handle(token, name).get)
            await until(all_began)
            for arguments in repairs.values():
                await in_a_thread(shared, *arguments, "--yes")
            go.set()
        stored_values = {s.value for s in await root.scan(token) if s.has_value}
        assert stored_values - {"second"} == {"mended"}


@attrs.frozen
class Add:
    n: int


@attrs.frozen
class Mail:
    n: int


async def test_an_idle_root_takes_up_a_retried_message(shared, capsys, monkeypatch):
    # Its housekeeping would count as use, and make it look by chance.
    monkeypatch.setattr("statesman_actors._runtime.mail.lookout.Lookout.notice_use", lambda *_: 0)
    broken, applied = True, trio.Event()

    def add(total, command):
        if broken:
            raise KeyError(SECRET)
        applied.set()
        return total + command.n

    count = sa.State("count", int, initial=0, reducers={Add: add}, sensitive=True)

    async def both_parked():
        await in_a_thread(shared, "stuck", "--json")
        listed = json.loads(capsys.readouterr().out)["stuck"]
        return len(listed) == 2 and listed

    async with sa.open_root("desk", [count], shared.provider()) as root:
        await root.handle(count).send(Add(1))
        await root.handle(count).send(Add(10))
        first, second = await until(both_parked)
        assert (first["name"], first["error"]["message"]) == ("Add", "<sensitive>")
        await in_a_thread(shared, "stuck")
        assert "KeyError: <sensitive>" in capsys.readouterr().out
        await in_a_thread(shared, "discard", first["id"], status=1)
        assert "This removes the message Add for desk:count" in capsys.readouterr().out
        await in_a_thread(shared, "discard", first["id"], "--yes")
        await in_a_thread(shared, "retry", first["id"], status=1)
        broken = False
        await in_a_process(shared, "retry", second["id"])
        with trio.fail_after(PATIENCE):
            await applied.wait()
        await settle(root)
        assert ((await root.handle(count).get()).value, await root.stuck()) == (10, [])


async def test_retry_ends_an_effects_pause_and_discard_frees_its_lane(shared, monkeypatch):
    monkeypatch.setattr("statesman_actors._runtime.mail.effects.backoff", lambda *_: 29)
    tries = []

    async def post(mail, context):
        tries.append(mail.n)
        if mail.n == 1:
            raise OSError("down")

    effects = {Mail: post}
    step = {Add: lambda _, add: sa.Step(add.n, effects=[Mail(add.n)])}
    outbox = sa.State("outbox", int, initial=0, reducers=step, effects=effects)

    async def tried(*wanted):
        async def so_far():
            return tries == list(wanted)

        with trio.fail_after(25):  # before the pause would end by itself
            await until(so_far)

    async with sa.open_root("desk", [outbox], shared.provider()) as root:
        await root.handle(outbox).dispatch(Add(1))
        await root.handle(outbox).dispatch(Add(2))
        (failing,) = await until(root.stuck)
        await in_a_thread(shared, "retry", failing.id)
        await tried(1, 1)
        await in_a_thread(shared, "discard", failing.id, "--yes")
        await tried(1, 1, 2)


async def failing_consumer(root, nursery, handled):
    """It fails on the second and fourth of four changes. The first three are one commit."""

    def handle(change):
        if change.current.value.cents % 2 == 0:
            raise ValueError("even")
        handled.append(change.current.value.cents)

    handles = [root.handle(order, name) for name in "abc"]
    await root.transact(handles, lambda tx: [tx.set(h, Order(n)) for n, h in enumerate(handles, 1)])
    await handles[0].set(Order(4))
    await nursery.start(root.consume, "mailer", handle, order)


async def fails(root):
    async def error():
        return (await root.health()).consumers[0].error

    await until(error)


async def test_skip_passes_one_change_and_forget_ends_the_consumer(shared, capsys):
    handled = []
    async with sa.open_root("desk", [order], shared.provider()) as root:
        with trio.fail_after(PATIENCE):
            async with trio.open_nursery() as nursery:
                await failing_consumer(root, nursery, handled)
                await fails(root)
                shown = await in_a_process(shared, "skip", "mailer", "--yes")
                assert "position 2, desk:order['b']: ValueError: even" in shown
                await fails(root)
                assert handled == [1, 3]
                await in_a_thread(shared, "skip", "mailer", "--position", "2", "--yes", status=1)
                assert "at position 4, not 2" in capsys.readouterr().err
                for unconfirmed in ("skip", "forget"):
                    await in_a_thread(shared, unconfirmed, "mailer", status=1)
                await in_a_thread(shared, "forget", "mailer", "--yes")
        assert not (await root.health()).consumers


async def test_a_consumers_error_does_not_show_a_sensitive_value(shared, capsys):
    def fail(change):
        raise ValueError(change.current.value)

    plain, secret = sa.State("key", str), sa.State("key", str, sensitive=True)
    async with sa.open_root("r", [plain], shared.provider()) as old, trio.open_nursery() as nursery:
        await old.handle(plain).set(SECRET)
        await nursery.start(old.consume, "copy", fail)
        await fails(old)
        async with sa.open_root("r", [secret], shared.provider()):
            await in_a_thread(shared, "info")
            await in_a_thread(shared, "skip", "copy", status=1)
        shown = capsys.readouterr().out
        assert (shown.count("ValueError"), SECRET in shown) == (2, False)
        nursery.cancel_scope.cancel()


async def test_a_consumer_heeds_a_skip_on_its_own_provider(provider):
    handled = []
    async with (
        sa.open_root("desk", [order], provider) as root,
        Ledger.visit(provider) as ledger,
        trio.open_nursery() as nursery,
    ):
        await failing_consumer(root, nursery, handled)
        for position in (2, 4):
            await fails(root)
            assert (await actions.skip_change(ledger, "desk", "mailer")).position == position
        with pytest.raises(ValueError, match="not failing"):
            await actions.skip_change(ledger, "desk", "mailer")
        await root.handle(order, "a").set(Order(5))

        async def done():
            return handled == [1, 3, 5]

        await until(done)
        nursery.cancel_scope.cancel()


async def test_a_signal_invalidates_the_states_that_listen(shared):
    async def load(load):
        return 1

    listens = {"loader": load, "refresh": sa.Refresh(on_signals=["changed"])}
    one, many = sa.State("one", int, **listens), sa.State("many", int, partitioned=True, **listens)
    async with (
        sa.open_root("desk", [one, many, order], shared.provider()) as root,
        Ledger.visit(shared.provider()) as ledger,
    ):
        for handle in (root.handle(one), root.handle(many, "a"), root.handle(many, "b")):
            await handle.get()
        assert await actions.signal(ledger, "desk", "changed", "a") == {"many": 1, "one": 1}
        assert [(await root.handle(many, name).get()).revision for name in "ab"] == [3, 1]
        with pytest.raises(ValueError, match="No state"):
            await actions.signal(ledger, "desk", "other")
