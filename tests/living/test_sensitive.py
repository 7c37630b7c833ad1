import contextlib
import logging
import pickle
import sqlite3
import traceback

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.domain import Add, Alarm, Source, account, alarms, background, opened

SECRET = "hunter" + str(2)  # tracebacks quote source lines, so no line holds it whole
token = sa.State("token", str, partitioned=True, sensitive=True)


def shown(error):
    return repr(error) + "".join(traceback.format_exception(error))


def dump(path):
    with contextlib.closing(sqlite3.connect(path)) as connection:
        return "\n".join(connection.iterdump())


@pytest.mark.parametrize("how", ["set", "batch", "transact", "invalidate", "group", "clear"])
async def test_only_the_head_is_kept(provider, mock_clock, how):
    async with opened(provider, token) as root:
        t = root.handle(token, "t")

        async def batch():
            async with trio.open_nursery() as nursery:
                for value in "abc":
                    nursery.start_soon(t.set, value)

        await t.set(SECRET)
        await {
            "set": lambda: t.set("new"),
            "batch": batch,
            "transact": lambda: root.transact([t], lambda tx: tx.set(t, "new")),
            "invalidate": t.invalidate,
            "group": lambda: root.invalidate(token),
            "clear": t.clear,
        }[how]()
        assert await t.history() == [await t.get()]
        with pytest.raises(sa.HistoryNotRetainedError):
            await t.as_of(position=1)


async def test_reverting_a_first_write_keeps_no_trace_of_it(provider, mock_clock):
    async with opened(provider, token) as root:
        t = root.handle(token, "t")
        await t.set(SECRET)
        await root.revert(token, to=0)
        assert [snapshot.has_value for snapshot in await t.history()] == [False]


async def test_the_value_is_in_no_repr(provider):
    contexts = []

    async def load(context):
        contexts.append(context)
        return sa.Loaded(SECRET, 60)

    state = sa.State("token", str, loader=load, sensitive=True)
    async with opened(provider, state, deps=SECRET) as root, root.feed(state) as feed:
        t = root.handle(state)
        await t.get()
        things = [await anext(feed), await t.refresh(), t, t.cached, root, state, contexts]
        things += [await root.transact([t], lambda tx: tx.get(t)), await t.history()]
        things += [pickle.loads(pickle.dumps(t.cached)), await load(None), await root.health()]
        assert t.cached.value == SECRET
        assert SECRET not in f"{things!r} {[str(thing) for thing in things]}"


async def test_the_initial_value_is_in_no_manifest_or_error():
    state = sa.State("token", str, initial=SECRET, sensitive=True)
    async with opened(sa.MemoryProvider(), state) as root:
        assert SECRET not in root.manifest.to_json() + repr(root.manifest)
    with pytest.raises(sa.DeclarationError) as refused:
        sa.State("token", str, initial=SECRET, validate=int, sensitive=True)
    assert SECRET not in shown(refused.value)


async def test_a_faults_message_is_in_no_log_event_error_or_traceback(provider, caplog):
    source, events = Source(SECRET), []
    state = source.state(type=str, sensitive=True)
    caplog.set_level(logging.DEBUG)
    async with opened(provider, state, instruments=[events.append]) as root:
        t = root.handle(state, "t")
        await t.get()
        source.error = PermissionError(f"{SECRET} was refused")
        fault = await t.refresh()
        with pytest.raises(sa.StateUnavailableError, match="PermissionError") as refused:
            await t.get(sa.Read.FRESH)
        seen = [fault, fault.error, str(fault.error), events, await root.health(), caplog.text]
    assert "PermissionError" in caplog.text
    assert SECRET not in repr(seen) + shown(refused.value)


@pytest.mark.parametrize("why", ["faulted", "invalidated"])
async def test_a_pickled_error_carries_neither_value_nor_message(provider, why):
    source = Source(SECRET)
    state = source.state(type=str, sensitive=True) if why == "faulted" else token
    async with opened(provider, state) as root:
        t, source.error = root.handle(state, "t"), PermissionError(SECRET)
        await t.set(SECRET), await t.invalidate()
        with pytest.raises(sa.StateUnavailableError) as refused:
            await t.get(sa.Read.FRESH)
    pickled = pickle.dumps(refused.value)
    assert pickle.loads(pickled).snapshot.status == why
    assert SECRET.encode() not in pickled


async def test_a_refused_or_undecodable_value_is_in_no_error(storage):
    @attrs.frozen
    class Pin:
        digits: str = attrs.field(validator=attrs.validators.matches_re(r"\d+"))

    before = sa.State("token", dict[str, str], sensitive=True)
    async with opened(storage.provider(), before) as root:
        with pytest.raises(sa.InvalidValueError) as invalid:
            await root.handle(before).set({SECRET: 1})
        await root.handle(before).set({"digits": SECRET})
    later = sa.State("token", Pin, sensitive=True)
    async with opened(storage.provider(), later) as root:
        with pytest.raises(sa.SchemaError) as undecodable:
            await root.handle(later).get()
    for error in (invalid.value, undecodable.value):
        assert SECRET not in shown(error) + repr(pickle.dumps(error)) + repr(error.__context__)


async def test_a_failing_timer_logs_no_message(provider, caplog):
    state = alarms(lambda value: int(SECRET), sensitive=True)
    async with opened(provider, state) as root:
        await root.handle(state, "a").set(Alarm(root.now()))
        await settle(root)
    assert "ValueError" in caplog.text
    assert SECRET not in caplog.text


async def test_feeds_and_consumers_leave_it_out(provider):
    seen = []
    async with opened(provider, token, account) as root, background() as nursery:
        await root.handle(token, "t").set(SECRET)
        await root.handle(account, "a").set(1)
        await nursery.start(root.consume, "all", seen.append)
        await settle(root)
        async with root.feed() as changes:
            assert [c.current.path for c in (*seen, await anext(changes))] == ["account"] * 2
        with pytest.raises(ValueError, match="sensitive"):
            await root.consume("secrets", seen.append, token)


async def test_a_repeat_shows_the_value_only_while_it_is_the_head(storage):
    async with opened(storage.provider(), token) as root:
        await root.handle(token, "t").set(SECRET, idempotency_key="k")
    async with opened(storage.provider(), token) as root:
        t = root.handle(token, "t")
        assert (await t.set(SECRET, idempotency_key="k")).value == SECRET
        await t.set("new")
        again = await t.set(SECRET, idempotency_key="k")
        assert (again.replayed, again.revision, again.has_value) == (True, 1, False)
        with pytest.raises(sa.IdempotencyMismatchError) as mismatch:
            await t.set(SECRET + "!", idempotency_key="k")
        assert SECRET not in shown(mismatch.value)


@pytest.mark.parametrize("use", ["list", "read", "set"])
async def test_a_transaction_on_it_is_replayed_with_its_result_and_checked(provider, use):
    async with opened(provider, token, account) as root:
        t, a = root.handle(token, "t"), root.handle(account, "a")
        await t.set(SECRET)

        def charge(amount):
            def function(tx):
                if use == "set":
                    tx.set(t, "new")
                return tx.dispatch(a, Add(amount + (len(tx.get(t)) if use == "read" else 0)))

            return root.transact([t, a], function, idempotency_key="k")

        first, again = await charge(1), await charge(1)
        assert (again.replayed, again.result, again[t]) == (True, first.result, first[t])
        with pytest.raises(sa.IdempotencyMismatchError):
            await charge(2)


async def test_a_replay_that_would_need_a_replaced_value_has_no_result(provider):
    async with opened(provider, token) as root:
        t = root.handle(token, "t")
        await t.set(SECRET)

        def rotate(tx):
            old = tx.get(t)
            tx.set(t, "new")
            return old

        first, again = [await root.transact([t], rotate, idempotency_key="k") for _ in range(2)]
        assert (first.result, again.result, again.replayed) == (SECRET, None, True)
        assert (await t.get()).revision == 2


async def test_receipts_keep_no_replaced_value(tmp_path):
    async with opened(sa.SQLiteProvider(tmp_path / "db"), token, account) as root:
        t, a = root.handle(token, "t"), root.handle(account, "a")
        await t.set(SECRET, idempotency_key="set")
        await root.transact([t, a], lambda tx: tx.set(a, len(tx.get(t))), idempotency_key="read")
        await root.transact([t], lambda tx: tx.set(t, tx.get(t) + "!"), idempotency_key="write")
        assert SECRET in dump(tmp_path / "db")
        await t.set("new")
        assert SECRET not in dump(tmp_path / "db")


async def test_the_sqlite_view_shows_neither_value_nor_message(tmp_path):
    source = Source(SECRET)
    state = source.state(type=str, sensitive=True)
    async with opened(sa.SQLiteProvider(tmp_path / "db"), state) as root:
        await root.handle(state, "t").get()
        source.error = PermissionError(SECRET)
        await root.handle(state, "t").refresh()
    with contextlib.closing(sqlite3.connect(tmp_path / "db")) as connection:
        rows = repr(connection.execute("SELECT * FROM statesman_current").fetchall())
    assert "PermissionError" in rows
    assert SECRET not in rows
