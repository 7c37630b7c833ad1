"""The root "depot" of format 2's fixture, which every later version must be able to use."""

# ruff: noqa: F811 (the fixtures are imported)

import contextlib
from datetime import timedelta

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.ledger.format_1.states import START
from tests.ledger.format_2 import states as d
from tests.ledger.released import FORMAT_2, released, source  # noqa: F401


@pytest.fixture
def folder():
    return FORMAT_2


@contextlib.asynccontextmanager
async def opened(provider, *states, outside=None):
    """Whatever a test has done, the ledger is sound afterwards."""
    async with sa.open_root("depot", states, provider, deps=outside or d.Outside()) as root:
        yield root
    assert (await sa.verify(provider)).problems == ()


async def values(root, state, *partitions):
    return [found.value for found in (await root.get_many(state, partitions)).values()]


async def test_receipts_answer_from_records_copies_and_replies(released):
    async with opened(released, d.stock, d.token) as root:
        tea, token = root.handle(d.stock, "tea"), root.handle(d.token, "ada")
        pruned = await tea.set(7, idempotency_key="pruned")
        kept = await tea.dispatch(d.Add(2), idempotency_key="kept")
        assert [(x.replayed, x.value) for x in (pruned, kept)] == [(True, 7), (True, 10)]
        assert await tea.ask(d.Add(1), idempotency_key="ask") == 7
        assert await token.ask(d.Rename("ada"), idempotency_key="rename") == "eve"
        assert [(x.revision, x.value) for x in await tea.history()] == [(3, 10)]
        with pytest.raises(sa.IdempotencyMismatchError):
            await tea.ask(d.Add(2), idempotency_key="ask")

        await tea.set(0)
        await tea.set(0)
        await root.prune()
        assert [x.revision for x in await tea.history()] == [5, 4]
        assert (await tea.dispatch(d.Add(2), idempotency_key="kept")).value == 10


async def test_waiting_work_is_done_once_and_in_order_and_parked_work_when_retried(released):
    outside = d.Outside()
    async with opened(released, d.stock, d.inbox, d.order, outside=outside) as root:
        await root.handle(d.stock, "delayed").send(d.Add(1), idempotency_key="send")
        await root.handle(d.stock, "delayed").send(d.Add(10))
        await settle(root)
        assert await values(root, d.inbox, "waiting") == [("loaded", "first", "second")]
        assert await values(root, d.stock, "delayed", "jam") == [11, 0]
        assert await values(root, d.order, "running", "failing", "parked") == [
            ("placed", "Ship tea", "Ship jam"),
            ("placed", "Ship tea"),
            ("placed",),
        ]
        stuck = await root.stuck()
        assert sorted((x.kind, x.name, x.attempts, x.parked, str(x.error)) for x in stuck) == [
            ("effect", "Refund", 1, True, "ConnectionError: no route"),
            ("message", "Add", 1, True, "ValueError: out of stock"),
        ]

        await root.handle(d.stock, "jam").set(5)
        assert [await root.retry(item.id) for item in stuck] == [True, True]
        await settle(root)
        assert await values(root, d.stock, "jam") == [4]
        assert await values(root, d.order, "parked") == [("placed", "Refund tea")]
        assert await root.stuck() == []
    assert sorted(outside.calls) == ["failing", "parked", "running", "running", "waiting"]


async def test_a_result_that_older_code_left_is_applied_without_another_call(released):
    outside, parcel = d.Outside(), d.parcel(d.carry_out, 2)
    async with opened(released, parcel, outside=outside) as root:
        await settle(root)
        assert ((await root.handle(parcel).get()).value, outside.calls) == (
            ("packed", "Ship tea"),
            [],
        )


async def test_overdue_timers_fire_in_order_and_served_ones_do_not(released):
    async with opened(released, d.device, d.reminders) as root:
        await settle(root)
        devices = await values(root, d.device, "fired", "overdue", "later")
        assert [x.events for x in devices] == [("offline", "report"), ("report", "offline"), ()]
        assert [len(x) for x in await values(root, d.reminders, "unlisted", "equal")] == [1, 0]


async def test_searches_find_every_kind_of_field(released):
    async def found(state, where):
        return [x.partition for x in await root.find(state, where)]

    async with opened(released, d.device, d.token, d.specimen) as root:
        low = {"site": "oslo", "battery": sa.Between(None, 20)}
        assert await found(d.device, low) == ["later", "overdue"]
        assert await found(d.device, {"tags": "beta"}) == ["fired", "later"]
        assert await found(d.token, {"owner": "ada"}) == ["ada"]
        assert await found(d.token, {"owner": "eve"}) == []
        for name, value in attrs.asdict(d.Specimen(), recurse=False).items():
            assert name == "empty" or await found(d.specimen, {name: value}) == ["one"], name
        await root.handle(d.device, "later").delete()
        assert await found(d.device, {"tags": "beta"}) == ["fired"]


async def test_what_is_gone_stays_gone_and_no_revision_is_used_again(released):
    async with opened(released, d.member, d.login, d.token) as root:
        removed = root.handle(d.member, "removed")
        assert await root.partitions(d.member) == ["ahead", "kept", "nobody"]
        assert await root.partitions(d.login) == []
        assert not (await removed.get()).has_value
        assert (await removed.set("new", expected_revision=0)).revision == 5
        assert await root.delete(d.token, partition_prefix="guest") == 0
        assert await values(root, d.token, "guest 0") == [d.Token("new")]

        send, receive = trio.open_memory_channel(0)
        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "audit", send.send, d.login)
            changes = [(await receive.receive()).current for _ in range(12)]
            nursery.cancel_scope.cancel()
        assert [x.value for x in changes if x.has_value] == ["expired", "back", "skewed", "unswept"]
        deleted = [x.partition for x in changes if x.operation == "deleted"]
        assert sorted(deleted) == ["again", "again", "deleted", "expired", "skewed", "unswept"]

        await root.forget_consumer("audit")
        await root.prune()
        assert (await root.handle(d.login, "deleted").set("new")).revision == 5


async def test_declarations_and_clocks_are_remembered(released):
    async with opened(released, d.plain_label, d.member) as root:
        await root.handle(d.plain_label).update(lambda _: d.PlainLabel("this way up"))
        kept = root.handle(d.member, "kept")
        assert (await kept.as_of(time=START + timedelta(hours=1))).value == "kept"
        with pytest.raises(sa.HistoryNotRetainedError, match="clocks"):
            await root.handle(d.member, "ahead").as_of(time=START + timedelta(seconds=500))
    async with opened(released, d.label, d.ratio, d.specimen) as root:
        assert (await root.handle(d.label).get()).value == d.Label("this way up", "red")
        assert (await root.handle(d.ratio).get()).value == 1 + 2j
        (specimen,) = await values(root, d.specimen, "one")
        assert (specimen, specimen.aware.tzinfo) == (d.Specimen(), specimen.zone)
