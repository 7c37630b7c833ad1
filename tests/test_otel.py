"""The OpenTelemetry instrument, with the real SDK."""

import importlib
import sys

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import statesman_actors as sa
from statesman_actors.otel import OpenTelemetry
from tests.ledger.shop import open_shop, price


async def test_spans_name_the_partition_and_metrics_never_do():
    spans, reader, tracers = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    otel = OpenTelemetry(tracer_provider=tracers, meter_provider=MeterProvider([reader]))
    async with open_shop(sa.MemoryProvider(), instruments=[otel]) as root:
        await root.handle(price, "bad").refresh()
    load, commit = spans.get_finished_spans()
    assert (load.name, load.status.is_ok) == ("load shop/price", False)
    assert (commit.name, commit.attributes["statesman.partition"]) == ("commit shop/price", "bad")
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    points = {metric.name: metric.data.data_points[0] for metric in metrics}
    assert points["statesman.commit.duration"].count == points["statesman.faults"].value == 1
    assert points["statesman.load.duration"].attributes["error.type"] == "OSError"
    assert points["statesman.partition.active"].value == 0
    assert not any("bad" in point.attributes.values() for point in points.values())


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    monkeypatch.delitem(sys.modules, "statesman_actors.otel")
    with pytest.raises(ImportError, match=r"statesman-actors\[otel\]"):
        importlib.import_module("statesman_actors.otel")
