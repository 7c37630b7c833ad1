"""A running application follows what the command, as another process, does to its storage."""

import contextlib
import json
from datetime import timedelta
from functools import partial

import attrs
import pytest
import trio
from trio.testing import MockClock

import statesman_actors as sa
from statesman_actors._admin import actions
from statesman_actors._ledger import entries
from statesman_actors._ledger.ledger import Ledger
from statesman_actors.testing import settle
from tests.cli.desk import PATIENCE, Order, as_json, order, until
from tests.cli.terminal import Terminal
from tests.ledger.shop import SECRET


@pytest.fixture(scope="module")
def terminal():
    with contextlib.closing(Terminal()) as terminal:
        yield terminal


@pytest.fixture
def run(terminal, shared):
    return partial(terminal.run, shared.location)


@pytest.fixture
def clock():
    return MockClock(rate=1)


async def test_watchers_derived_states_consumers_indexes_and_timers_follow_set(shared, run):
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
            await run("set", "order", "a", "--value", "-", stdin=as_json(7))
            with trio.fail_after(PATIENCE):
                while (await anext(plain)).value.cents != 7:
                    pass
                while (await anext(derived)).value != 14:
                    pass
        assert [s.partition for s in await root.find(order, {"cents": 7})] == ["a"]
        overdue = as_json(8, due="2020-01-01T00:00:00Z")
        await run("set", "order", "a", "--value", overdue)
        await until(has_consumed)
        assert [each.cents for each in consumed] == [1, 7, 8, 0]
        nursery.cancel_scope.cancel()
    assert (await sa.verify(shared.provider())).ok


async def test_all_that_runs_follows_each_command_that_drops_a_value(shared, run, clock):
    def fire(value):
        fired.add(value.zip)
        return attrs.evolve(value, due=None)

    async def compute(context):
        found = []
        for name in names:
            with contextlib.suppress(sa.StateUnavailableError):
                found.append((await context.get(job, name)).zip)
        return found

    async def listed():
        """The lists that hold each partition. A search would be right even without its entries."""
        addresses = [("desk", "job", name) for name in names]
        async with Ledger.visit(shared.provider()) as ledger:
            found = await ledger.read(lambda tx: entries.ranks_of(tx, addresses))
        return {address[2]: len(lists) for address, lists in found.items()}

    async def all_have_followed():
        return len(consumed) == len(dropped) and await listed() == {"kept": 2}

    async def has_fired():
        return fired

    async def watch(handle, done, task_status):
        async with handle.watch() as snapshots:
            task_status.started()
            while not done(await anext(snapshots)):
                pass

    def consume(change):
        if not change.current.has_value:
            consumed[change.current.partition] = change.current.operation.value

    timer = {"late": sa.Timer(lambda value: value.due, fire)}
    job = sa.State("job", Order, partitioned=True, indexes=["cents"], timer=timer)
    left = sa.Derived("left", list[str], compute=compute)
    dropped = {"c": "cleared", "e": "erased", "d": "deleted", "p1": "deleted", "p2": "deleted"}
    names, fired, consumed = [*dropped, "kept"], set(), {}
    async with sa.open_root("desk", [job, left], shared.provider()) as root:
        for name in names:
            await root.handle(job, name).set(Order(1, zip=name, due=root.now() + timedelta(days=1)))
        await settle(root)
        assert await listed() == dict.fromkeys(names, 2)
        async with trio.open_nursery() as consumers:
            await consumers.start(root.consume, "c", consume, job)
            with trio.fail_after(PATIENCE):
                async with trio.open_nursery() as watchers:
                    for name in dropped:
                        await watchers.start(
                            watch, root.handle(job, name), lambda s: not s.has_value
                        )
                    await watchers.start(watch, root.handle(left), lambda s: s.value == ["kept"])
                    for line in (
                        "clear job c",
                        "erase job e",
                        "delete job d",
                        "delete job --prefix p",
                    ):
                        await run(*line.split(), "--yes")
            await until(all_have_followed)
            consumers.cancel_scope.cancel()
        assert consumed == dropped
        assert [each.partition for each in await root.find(job, {"cents": 1})] == ["kept"]
        clock.jump(2 * 86_400)
        await until(has_fired)
        await settle(root)
        assert fired == {"kept"}
    assert (await sa.verify(shared.provider())).ok


async def test_an_idle_root_keeps_a_deadline_that_set_gave_it(shared, run):
    fired = trio.Event()
    timer = sa.Timer(lambda value: value.due, lambda _: fired.set() or Order(0))
    async with sa.open_root(
        "desk", [sa.State("job", Order, timer=timer)], shared.provider()
    ) as root:
        await settle(root)
        await run("set", "job", "--value", as_json(due="2020-01-01T00:00:00Z"))
        with trio.fail_after(PATIENCE):
            await fired.wait()


async def test_a_cached_value_is_loaded_again_after_each_command_that_ends_it(shared, run):
    async def load(load):
        loads.append(load.partition)
        return len(loads)

    loads, price = [], sa.State("price", int, partitioned=True, loader=load)
    lines = ["invalidate price a", "invalidate price --prefix a", "invalidate price"]
    lines += [f"{verb} price a --yes" for verb in ("clear", "erase", "delete")]
    async with sa.open_root("desk", [price], shared.provider()) as root:
        handle = root.handle(price, "a")
        before = await handle.get()
        for line in *lines, "delete price --prefix a --yes":
            await run(*line.split())
            after = await handle.get()
            assert (after.value, after.revision > before.revision) == (before.value + 1, True), line
            before = after


async def test_release_displaces_a_single_writer_and_lets_the_commands_in(shared, run):
    async with sa.open_root("desk", [order], shared.provider(single_writer=True)) as root:
        await root.handle(order, "a").set(Order(1))
        await run("clear", "order", "a", "--yes", status=1)
        await run("release")
        await run("clear", "order", "a", "--yes")
        with pytest.raises(sa.WriterChangedError):
            await root.handle(order, "a").set(Order(2))


@pytest.mark.parametrize("repeatable", [True, False])
async def test_no_load_in_flight_is_stored_over_a_repair(shared, run, repeatable):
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
                await run(*arguments, "--yes")
            go.set()
        stored_values = {s.value for s in await root.scan(token) if s.has_value}
        assert stored_values - {"second"} == {"mended"}


@attrs.frozen
class Add:
    n: int


@attrs.frozen
class Mail:
    n: int


async def test_an_idle_root_takes_up_a_retried_message(shared, run, monkeypatch):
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
        listed = json.loads(await run("stuck", "--json"))["stuck"]
        return len(listed) == 2 and listed

    async with sa.open_root("desk", [count], shared.provider()) as root:
        await root.handle(count).send(Add(1))
        await root.handle(count).send(Add(10))
        first, second = await until(both_parked)
        assert (first["name"], first["error"]["message"]) == ("Add", "<sensitive>")
        assert "KeyError: <sensitive>" in await run("stuck")
        unconfirmed = await run("discard", first["id"], status=1)
        assert "This removes the message Add for desk:count" in unconfirmed
        await run("discard", first["id"], "--yes")
        await run("retry", first["id"], status=1)
        broken = False
        await run("retry", second["id"])
        with trio.fail_after(PATIENCE):
            await applied.wait()
        await settle(root)
        assert ((await root.handle(count).get()).value, await root.stuck()) == (10, [])


async def test_retry_ends_an_effects_pause_and_discard_frees_its_lane(shared, run, monkeypatch):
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
        await run("retry", failing.id)
        await tried(1, 1)
        await run("discard", failing.id, "--yes")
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


async def test_skip_passes_one_change_and_forget_ends_the_consumer(shared, run):
    handled = []
    async with sa.open_root("desk", [order], shared.provider()) as root:
        with trio.fail_after(PATIENCE):
            async with trio.open_nursery() as nursery:
                await failing_consumer(root, nursery, handled)
                await fails(root)
                shown = await run("skip", "mailer", "--yes")
                assert "position 2, desk:order['b']: ValueError: even" in shown
                await fails(root)
                assert handled == [1, 3]
                shown = await run("skip", "mailer", "--position", "2", "--yes", status=1)
                assert "at position 4, not 2" in shown
                for unconfirmed in ("skip", "forget"):
                    await run(unconfirmed, "mailer", status=1)
                await run("forget", "mailer", "--yes")
        assert not (await root.health()).consumers


async def test_a_consumers_error_does_not_show_a_sensitive_value(shared, run):
    def fail(change):
        raise ValueError(change.current.value)

    plain, secret = sa.State("key", str), sa.State("key", str, sensitive=True)
    async with sa.open_root("r", [plain], shared.provider()) as old, trio.open_nursery() as nursery:
        await old.handle(plain).set(SECRET)
        await nursery.start(old.consume, "copy", fail)
        await fails(old)
        async with sa.open_root("r", [secret], shared.provider()):
            shown = await run("info") + await run("skip", "copy", status=1)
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
