"""Loads, messages and effects have current spans of their own, linked to what caused them."""

import asyncio
import dataclasses
import io
import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

import attrs
import pytest
import trio
from opentelemetry import trace

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.tracing.traced import Charge, Observed, Paid, Place, Reserve, shop


@pytest.fixture
def seen(caplog):
    yield Observed()
    assert not [r for r in caplog.get_records("call") if r.name.startswith("opentelemetry")]


def priced(seen, **options):
    async def load(context):
        seen.mark("in loader")
        return 1

    return sa.State("price", int, partitioned=True, loader=load, **options)


def outcomes(spans):
    return [(s.attributes["statesman.outcome"], s.attributes.get("error.type")) for s in spans]


async def all_three(seen, root, price, orders):
    with seen.call("read"):
        await root.handle(price, "tea").get(sa.Read.FRESH)
    with seen.call("write"):
        await root.handle(orders, "17").dispatch(Place())
    await settle(root)


def check_all_three(seen):
    for inner, outer, cause in [
        ("in loader", "load price", "read"),
        ("in reducer", "message stock", "write"),
        ("in handler", "effect order", "write"),
    ]:
        assert (seen.parent(inner), seen.parent(outer), seen.links(outer)) == (outer, None, [cause])
        assert outcomes(seen.all(outer)) == [("done", None)]
    assert seen.links("message order") == ["effect order"]
    opening = seen.one("opening").context.trace_id
    assert [s.name for s in seen.all() if s.context.trace_id == opening] == ["opening"]


async def test_each_piece_of_work_has_a_current_span_that_is_linked_to_its_cause(seen, provider):
    price, (orders, stock) = priced(seen), shop(seen)
    with seen.span("opening"):
        async with seen.open([price, orders, stock], provider) as root:
            await all_three(seen, root, price, orders)
    check_all_three(seen)
    message = seen.one("message stock")
    assert (message.attributes["statesman.name"], message.attributes["statesman.partition"]) == (
        "Reserve",
        "tea",
    )


def test_it_is_the_same_under_asyncio(seen, provider):
    price, (orders, stock) = priced(seen), shop(seen)

    async def main():
        with seen.span("opening"):
            async with seen.open([price, orders, stock], provider) as root:
                await all_three(seen, root, price, orders)

    asyncio.run(main())
    check_all_three(seen)


def test_it_is_the_same_through_a_portal(seen, provider):
    price, (orders, stock) = priced(seen), shop(seen)
    with (
        seen.span("opening"),
        seen.open([price, orders, stock], provider, sa.open_portal) as portal,
    ):
        with seen.call("read"):
            portal.call(portal.root.handle(price, "tea").get, sa.Read.FRESH)
        with seen.call("write"):
            portal.call(portal.root.handle(orders, "17").dispatch, Place())
        portal.call(settle, portal.root)
    check_all_three(seen)


async def test_a_load_is_linked_to_those_who_join_it_while_it_runs_up_to_a_limit(seen):
    began, go = trio.Event(), trio.Event()

    async def load(context):
        began.set()
        await go.wait()
        return 1

    async def read(name):
        with seen.call(name):
            await root.handle(price).get(sa.Read.FRESH)

    price = sa.State("price", int, loader=load)
    async with seen.open([price], sa.MemoryProvider()) as root, trio.open_nursery() as nursery:
        nursery.start_soon(read, "first")
        await began.wait()
        for _ in range(200):
            nursery.start_soon(read, "later")
        await trio.testing.wait_all_tasks_blocked()
        go.set()
    assert seen.links("load price") == ["first"] + ["later"] * 127


async def test_a_refresh_an_edit_and_a_stale_read_are_causes_too(seen, autojump_clock):
    price = priced(seen, freshness=sa.Freshness(fresh_for=5, stale_while_revalidate=60))
    async with seen.open([price], sa.MemoryProvider()) as root:
        with seen.call("refresh"):
            await root.handle(price, "a").refresh(idempotency_key="k")
        with seen.call("edit"):
            await root.handle(price, "b").update(lambda n: n + 1)
        await trio.sleep(6)
        with seen.call("stale read"):
            await root.handle(price, "a").get()
        await settle(root)
    assert [seen.links(s) for s in seen.all("load price")] == [
        ["refresh"],
        ["edit"],
        ["stale read"],
    ]


@attrs.frozen
class Both:
    amount: int


@pytest.mark.parametrize("nested", [False, True])
async def test_a_batch_function_runs_in_one_span_with_the_links_of_all(seen, provider, nested):
    async def load_all(loads):
        seen.mark("in batch")
        return {load.partition: 1 for load in loads}

    loader = sa.batched(load_all)
    if nested:
        price = sa.State("price", Both, partitioned=True, loader=sa.fan_in(Both, amount=loader))
    else:
        price = sa.State("price", int, partitioned=True, loader=loader)
    async with seen.open([price], provider) as root:
        with seen.call("read"):
            await root.get_many(price, ["a", "b", "c"], sa.Read.FRESH)
    name = "batch price" if nested else "load price"
    assert seen.parent("in batch") == name
    assert seen.links(name) == ["load price"] * 3 * nested + ["read"]
    assert seen.one(name).attributes["statesman.batch.size"] == 3
    assert "statesman.partition" not in seen.one(name).attributes


async def test_spans_end_at_a_timeout_and_when_the_root_closes(seen, autojump_clock):
    async def hang(*_):
        await trio.sleep_forever()

    price = sa.State("price", int, loader=hang, refresh=sa.Refresh(timeout=5))
    reducers = {Place: lambda n, _: sa.Step(n, effects=[Charge()])}
    effects = {Charge: sa.Effect(hang, timeout=5)}
    job = sa.State("job", int, initial=0, reducers=reducers, effects=effects)
    async with seen.open([price, job], sa.MemoryProvider()) as root:
        with seen.call("write"):
            await root.handle(job).dispatch(Place())
        await root.handle(price).refresh()
        with trio.move_on_after(3):
            await root.handle(price).refresh()
    expected = [("failed", "TooSlowError"), ("cancelled", None)]
    assert outcomes(seen.all("load price")) == outcomes(seen.all("effect job")) == expected
    attempts = [(s.attributes["statesman.attempt"], seen.links(s)) for s in seen.all("effect job")]
    assert attempts == [(1, ["write"]), (2, ["write"])]


async def test_each_of_many_messages_and_effects_keeps_its_own_cause(seen, provider):
    orders, stock = shop(seen)

    async def call(n):
        with seen.call(f"call {n}"):
            if n % 2:
                await order.send(Place())
            else:
                await root.transact([order], lambda tx: tx.dispatch(order, Place()))

    async with seen.open([orders, stock], provider) as root:
        order = root.handle(orders, "17")
        async with trio.open_nursery() as nursery:
            for n in range(6):
                nursery.start_soon(call, n)
        await settle(root)

    def causes(name, cls):
        spans = [s for s in seen.all(name) if s.attributes["statesman.name"] == cls]
        done = [s for s in spans if s.attributes["statesman.outcome"] == "done"]
        assert len({s.links[0].context.span_id for s in done}) == len(done)
        return sorted(link for s in done for link in seen.links(s))

    assert causes("message order", "Place") == ["call 1", "call 3", "call 5"]
    onward = ["call 0", "call 2", "call 4"] + ["message order"] * 3
    assert causes("message stock", "Reserve") == causes("effect order", "Charge") == onward
    assert causes("message order", "Paid") == ["effect order"] * 6


async def test_a_link_survives_a_restart_an_export_and_a_delay(seen, storage):
    orders, stock = shop(seen, works=False)
    state = trace.TraceState([("vendor", "a b")])
    remote = trace.NonRecordingSpan(trace.SpanContext(7, 9, True, trace.TraceFlags(1), state))
    async with seen.open([orders, stock], storage.provider()) as root:
        with trace.use_span(remote):
            await root.handle(orders, "17").dispatch(Place())
            await root.handle(orders, "18").send(Paid(), after=0.05)
    assert (await sa.verify(storage.provider())).ok
    await sa.export(storage.provider(), file := io.BytesIO())
    await sa.restore(copy := sa.MemoryProvider(), io.BytesIO(file.getvalue()))
    for provider in (storage.provider(), copy):
        later = Observed()
        orders, stock = shop(later)
        async with later.open([orders, stock], provider) as root:
            for name in ("17", "18"):
                await root.handle(orders, name).wait_for(lambda now: now.value == "paid")
        delayed = [s for s in later.all("message order") if "18" in s.attributes.values()]
        for span in (later.one("effect order"), *delayed):
            assert [link.context for link in span.links] == [remote.get_span_context()]


async def test_a_link_reaches_another_process(seen, shared):
    orders, stock = shop(seen)
    async with seen.open([orders, stock], shared.provider()) as root:
        command = [sys.executable, "-m", "tests.tracing.traced", shared.location]
        sender = await trio.run_process(command, capture_stdout=True, cwd=Path(__file__).parents[2])
        await root.handle(orders, "17").wait_for(lambda now: now.value == "paid")
    (link,) = seen.one("effect order").links
    assert [link.context.trace_id, link.context.span_id] == json.loads(sender.stdout)


@pytest.mark.parametrize("traced", [False, True])
async def test_a_context_is_stored_only_by_a_root_that_is_traced(seen, traced):
    orders, stock = shop(seen, works=False)
    provider, instruments = sa.MemoryProvider(), [seen.otel if traced else lambda event: None]
    async with sa.open_root("app", [orders, stock], provider, instruments=instruments) as root:
        with seen.call("write"):
            await root.handle(orders, "17").dispatch(Place())
        (cell,) = await provider.read(lambda tx: tx.scan("effect\t", None, 10))
    assert ("trace" in json.loads(cell.value)) == traced


async def test_verify_finds_a_damaged_context_and_the_work_is_done_without_a_link(seen):
    provider = sa.MemoryProvider()
    orders, stock = shop(seen, works=False)
    async with seen.open([orders, stock], provider) as root:
        with seen.call("write"):
            await root.handle(orders, "17").dispatch(Place())
        (cell,) = await provider.read(lambda tx: tx.scan("effect\t", None, 10))
        damaged = type(cell)(cell.key, json.dumps(json.loads(cell.value) | {"trace": "junk"}))
        await provider.write(lambda tx: tx.put([damaged]))
    assert "trace context" in str((await sa.verify(provider)).problems)
    async with seen.open(shop(seen), provider) as root:
        await settle(root)
    assert (seen.links("effect order"), outcomes(seen.all("effect order"))) == (
        [],
        [("done", None)],
    )


async def test_nothing_else_joins_the_trace_of_open_root(seen):
    async def compute(ctx):
        seen.mark("in compute")
        return 1

    def fire(value):
        seen.mark("in timer")
        return False

    timer = sa.Timer(lambda armed: datetime(2000, 1, 1, tzinfo=UTC) if armed else None, fire)
    alarm, total = (
        sa.State("alarm", bool, initial=False, timer=timer),
        sa.Derived("t", int, compute),
    )
    with seen.span("opening"):
        async with seen.open([alarm, total], sa.MemoryProvider()) as root:
            async with trio.open_nursery() as nursery:
                await nursery.start(root.consume, "c", lambda _: seen.mark("in consumer"))
                await root.handle(alarm).update(lambda _: seen.mark("in update") or True)
                await root.handle(total).get()
                await settle(root)
                nursery.cancel_scope.cancel()
            seen.mark("in the block")
    inner = {(s.name, s.parent is None) for s in seen.all() if s.name.startswith("in ")}
    apart = {(f"in {name}", True) for name in ("compute", "timer", "consumer", "update")}
    assert inner == {*apart, ("in the block", False)}


@dataclasses.dataclass(frozen=True)
class RefusedError(Exception):
    text: str


@pytest.mark.parametrize("partitions", [False, True])
async def test_failures_give_their_class_but_no_text_and_names_can_be_kept_out(partitions):
    seen = Observed(partitions=partitions)

    def refuse(value, command):
        raise RefusedError("SECRET")

    async def fail(*_):
        raise OSError("SECRET")

    place = lambda n, _: sa.Step(n, effects=[Reserve("SECRET")])  # noqa: E731
    price = sa.State("price", str, partitioned=True, loader=fail)
    options = {"reducers": {Place: place, Reserve: refuse}, "initial": "SECRET"}
    job = sa.State(
        "job", str, partitioned=True, effects={Reserve: sa.Effect(fail, attempts=1)}, **options
    )
    async with seen.open([price, job], sa.MemoryProvider()) as root:
        await root.handle(price, "NAME").refresh()
        await root.handle(job, "NAME").dispatch(Place())
        await root.handle(job, "NAME").send(Reserve("SECRET"))
        await settle(root)
        stuck, metrics = await root.stuck(), seen.reader.get_metrics_data().to_json()
    failed = [seen.one(name) for name in ("load price", "effect job", "message job")]
    assert outcomes(failed) == [("failed", e) for e in ("OSError", "OSError", "RefusedError")]
    assert not any(span.status.is_ok for span in failed)
    spans = "".join(span.to_json() for span in seen.all())
    assert "SECRET" not in spans + metrics and "NAME" not in metrics
    assert [text in spans for text in ("NAME", stuck[0].id, stuck[1].id)] == [partitions] * 3


@pytest.mark.parametrize("method", ["start", "end"])
async def test_a_tracer_that_raises_breaks_nothing(method, caplog):
    span = trace.NonRecordingSpan(trace.INVALID_SPAN_CONTEXT)
    span.end = mock.Mock(side_effect=OSError)
    start = mock.Mock(return_value=span, side_effect=OSError if method == "start" else None)
    seen = Observed()
    seen.tracers = mock.Mock(**{"get_tracer.return_value.start_span": start})
    seen.otel = seen.instrument()
    quiet = Observed()
    price, (orders, stock) = priced(quiet), shop(quiet)
    async with seen.open([price, orders, stock], sa.MemoryProvider()) as root:
        await all_three(quiet, root, price, orders)
        assert root.handle(price, "tea").cached.value == root.handle(stock, "tea").cached.value == 1
        assert root.handle(orders, "17").cached.value == "paid"
    assert 1 <= caplog.text.count("logged only once") <= 2  # for spans, and for events


async def test_an_instrument_that_is_passed_events_still_makes_one_span_for_a_load(seen):
    price, events = priced(Observed()), []
    instruments = [events.append, lambda event: seen.otel(event)]
    async with sa.open_root("app", [price], sa.MemoryProvider(), instruments=instruments) as root:
        await root.handle(price, "tea").refresh()
    assert [span.name for span in seen.all()] == ["load price", "commit price"]
    assert sum(isinstance(event, sa.LoadEvent) for event in events) == 1
