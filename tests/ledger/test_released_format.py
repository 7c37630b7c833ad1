"""The root "shop" in the ledger and export of each released format, which must open whole."""

# ruff: noqa: F811 (the fixtures are imported)

import contextlib
import sqlite3
from datetime import timedelta

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.ledger.format_1 import states as s
from tests.ledger.old_release import load_dump, old_release  # noqa: F401
from tests.ledger.released import FORMAT_1, FORMAT_2, lines, released, source  # noqa: F401

WRITTEN = s.START + timedelta(seconds=1)
RECORDS = {FORMAT_1: 29, FORMAT_2: 63}

HISTORIES = {
    (s.price, None): [(1, "set", 300)],
    (s.account, "first"): [(3, "set", 10), (4, "updated", 15), (5, "updated", 11)],
    (s.account, "second"): [(6, "updated", 4)],
    (s.account, "gone"): [(7, "erased", 0), (8, "erased", 0)],
    (s.account, "naïve\t/'%"): [(9, "set", 1), (10, "cleared", 0)],
    (s.limit, "a"): [(2, "set", None)],
    (s.limit, "b"): [(11, "set", 1), (12, "set", 2), (14, "reverted", 1)],
    (s.limit, "c"): [(13, "set", 3), (15, "reverted", ...)],
    (s.rate, "stale"): [(16, "refreshed", 1.5)],
    (s.rate, "lasting"): [(17, "refreshed", 2.5)],
    (s.rate, "void"): [(18, "refreshed", 3.5), (21, "invalidated", 3.5)],
    (s.rate, "failed"): [(19, "refreshed", 4.5), (20, "faulted", 4.5)],
    (s.profile, None): [(26, "set", s.PROFILE)],
    (s.secret, None): [(28, "set", "new")],
    (s.recent, None): [(31, "set", 3), (32, "set", 4)],
}
"""Position, operation and value of each record, oldest first. `...` stands for no value."""


@pytest.fixture(params=RECORDS, ids=lambda folder: folder.name)
def folder(request):
    return request.param


def opened(provider):
    return sa.open_root("shop", s.STATES, provider, deps={"void": 9.5})


async def test_it_verifies_and_every_history_is_whole(released, folder):
    verification = await sa.verify(released)
    assert (verification.problems, verification.records) == ((), RECORDS[folder])
    async with opened(released) as root:
        for (state, partition), wanted in HISTORIES.items():
            history = reversed(await root.handle(state, partition).history())
            found = [(h.position, h.operation, h.value if h.has_value else ...) for h in history]
            assert found == wanted
        opening = (await root.handle(s.account, "first").history())[-1]
        assert (opening.metadata, opening.committed_at) == ({"by": "teller"}, WRITTEN)
    assert (await sa.verify(released)).problems == ()


async def test_freshness_and_faults_are_as_they_were_stored(released):
    async with opened(released) as root:
        handles = [root.handle(s.rate, p) for p in ("stale", "lasting", "void", "failed")]
        stale, lasting, void, failed = await root.capture(*handles)
        assert (stale.status, stale.fresh_until) == ("stale", WRITTEN + timedelta(seconds=60))
        assert (lasting.status, void.status, failed.status) == ("ready", "invalidated", "faulted")
        assert (failed.error.type, failed.error.message) == ("LookupError", "no quote")
        reloaded = await root.handle(s.rate, "void").get()
        assert (reloaded.value, reloaded.revision) == (9.5, 3)
        assert reloaded.position > 32


async def test_the_past_is_exact_or_refused(released):
    async with opened(released) as root:
        both = root.handle(s.account, "first"), root.handle(s.account, "second")
        for position, balances in {4: [15, 0], 5: [15, 0], 6: [11, 4]}.items():
            assert [x.value for x in await root.capture(*both, as_of=position)] == balances
        with pytest.raises(sa.HistoryNotRetainedError):
            await root.handle(s.recent).as_of(position=30)
        with pytest.raises(sa.HistoryNotRetainedError):
            await root.feed(s.recent, after=29).__aenter__()


async def test_what_was_sensitive_stays_so_for_an_opener_that_does_not_say_it(released):
    careless = sa.State(s.secret.path, str)
    async with sa.open_root("shop", [careless], released) as root:
        secret = await root.handle(careless).get()
    assert (secret.value, "new" in repr(secret)) == ("new", False)


async def test_only_the_overdue_timer_fires(released, folder):
    async with opened(released) as root:
        await settle(root)
        alarms = await root.get_many(s.alarm, ["fired", "overdue", "later"])
        assert [(x.value.rings, x.revision) for x in alarms.values()] == [(1, 2), (1, 2), (0, 1)]
        assert alarms["overdue"].position == lines(folder, "end")[0]["position"] + 1


async def test_receipts_still_answer_repeats(released):
    async with opened(released) as root:
        first, gone = root.handle(s.account, "first"), root.handle(s.account, "gone")
        repeats = [
            await first.set(10, idempotency_key="opening"),
            await first.dispatch(s.Deposit(5), idempotency_key="deposit"),
            await gone.set(99, idempotency_key="erased"),
            await root.handle(s.secret).set("new", idempotency_key="secret"),
        ]
        assert all(repeat.replayed for repeat in repeats)
        assert [(x.position, x.value) for x in repeats] == [(3, 10), (4, 15), (7, 0), (28, "new")]
        transfer = await s.transfer(root)
        assert (transfer.replayed, transfer.position, transfer.result) == (True, 6, (4, None))
        with pytest.raises(sa.IdempotencyMismatchError):
            await first.dispatch(s.Deposit(6), idempotency_key="deposit")


async def test_a_consumer_goes_on_from_its_cursor_past_a_dead_holders_lease(released):
    send, receive = trio.open_memory_channel(0)
    async with opened(released) as root, trio.open_nursery() as nursery:
        await nursery.start(root.consume, "outbox", send.send, s.account)
        changes = [await receive.receive() for _ in range(6)]
        nursery.cancel_scope.cancel()
    assert [change.current.position for change in changes] == [5, 6, 7, 8, 9, 10]
    assert changes[0].previous.value == 15


async def test_the_stored_retention_and_a_second_namespaces_claim_still_hold(tmp_path, folder):
    path = load_dump(tmp_path / "ledger.db", folder)
    with pytest.raises(sa.DeclarationError, match="revisions=50"):
        await opened(sa.SQLiteProvider(path)).__aenter__()
    claimed = {"namespace": "claimed", "retention": s.RETENTION}
    async with sa.open_root("shop", [s.account], sa.SQLiteProvider(path, **claimed)) as root:
        with pytest.raises(sa.WriterChangedError):
            await root.handle(s.account, "first").set(0)
    successor = sa.SQLiteProvider(path, single_writer=True, **claimed)
    async with sa.open_root("shop", [s.account], successor) as root:
        snapshot = await root.handle(s.account, "first").dispatch(s.Deposit(1))
        assert (snapshot.value, snapshot.revision, snapshot.position) == (1001, 2, 2)


def test_format_1s_fixture_covers_its_tables_operations_and_kinds_of_cell(tmp_path):
    with contextlib.closing(sqlite3.connect(load_dump(tmp_path / "ledger.db"))) as connection:
        names = connection.execute(
            "SELECT name FROM sqlite_master WHERE type != 'index'"
        ).fetchall()
        assert len(names) == 6
        assert all(connection.execute(f"SELECT 1 FROM {name}").fetchone() for (name,) in names)
    assert len({line["operation"] for line in lines(FORMAT_1, "record")}) == 8
    kinds = {line["key"].split("\t")[0] for line in lines(FORMAT_1, "cell")}
    wanted = "consumer epoch lease manifest pruned receipt retention sensitive sweep"
    assert sorted(kinds) == wanted.split()
