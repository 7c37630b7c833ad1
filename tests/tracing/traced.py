"""The real SDK with in-memory exporters, and a small application. As a program, it is a sender."""

import json
import sys

import attrs
import trio
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import statesman_actors as sa
from statesman_actors.otel import OpenTelemetry
from tests.storages import SharedStorage


class Observed:
    def __init__(self, **options):
        self.exporter, self.reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracers, self.meters = TracerProvider(), MeterProvider([self.reader])
        self.tracers.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.tracers.get_tracer("app").start_as_current_span
        self.otel = self.instrument(**options)

    def instrument(self, **options):
        return OpenTelemetry(tracer_provider=self.tracers, meter_provider=self.meters, **options)

    def open(self, states, provider, opener=sa.open_root):
        return opener("app", states, provider, instruments=[self.otel])

    def call(self, name):
        """A span in a trace of its own, as a request has."""
        return self.span(name, trace.set_span_in_context(trace.INVALID_SPAN))

    def mark(self, name):
        with self.span(name):
            pass

    def all(self, name=None):
        return [s for s in self.exporter.get_finished_spans() if name in (None, s.name)]

    def one(self, name):
        (span,) = self.all(name)
        return span

    def parent(self, name):
        parent = self.one(name).parent
        return parent and self._named(parent)

    def links(self, span):
        span = self.one(span) if isinstance(span, str) else span
        return sorted(self._named(link.context) for link in span.links)

    def work(self, gauge="items"):
        """By status, kind and path."""
        data = self.reader.get_metrics_data()
        metrics = data.resource_metrics[0].scope_metrics[0].metrics if data else ()
        points = [
            p for m in metrics if m.name == f"statesman.work.{gauge}" for p in m.data.data_points
        ]
        names = "statesman.status", "statesman.kind", "statesman.path"
        return {tuple(map(point.attributes.get, names)): point.value for point in points}

    def _named(self, context):
        ids = context.trace_id, context.span_id
        (name,) = (s.name for s in self.all() if (s.context.trace_id, s.context.span_id) == ids)
        return name


@attrs.frozen
class Place:
    pass


@attrs.frozen
class Reserve:
    note: str = ""


@attrs.frozen
class Charge:
    pass


@attrs.frozen
class Paid:
    pass


def shop(seen, *, works=True):
    """An order sends a message and has an effect. Unless it `works`, it leaves that to others."""

    def reserve(count, command):
        seen.mark("in reducer")
        return count + 1

    async def charge(effect, ctx):
        seen.mark("in handler")
        return Paid()

    def place(status, command):
        return sa.Step("placed", send=[sa.Send(stock, "tea", Reserve())], effects=[Charge()])

    stock = sa.State("stock", int, partitioned=True, initial=0, reducers={Reserve: reserve})
    reducers = {Place: place, Paid: lambda status, _: "paid"}
    effects = {Charge: charge if works else None}
    orders = sa.State(
        "order", str, partitioned=True, initial="", reducers=reducers, effects=effects
    )
    return orders, stock


async def place_an_order(location):
    seen = Observed()
    orders, stock = shop(seen, works=False)
    async with seen.open([orders, stock], SharedStorage(location).provider()) as root:
        with seen.call("request") as request:
            await root.handle(orders, "17").dispatch(Place())
    print(json.dumps(request.get_span_context()[:2]))


if __name__ == "__main__":
    trio.run(place_an_order, sys.argv[1])
