"""The simulation's troubles, with every root traced."""

from collections import Counter

from opentelemetry.sdk.trace import SpanProcessor

from statesman_actors._runtime.tracing import Tracing
from tests.proof.simulation.runner import simulate
from tests.tracing.traced import Observed


class Starts(SpanProcessor):
    count = 0

    def on_start(self, span, parent_context=None):
        self.count += 1


def test_tracing_breaks_no_promise_and_every_span_ends(monkeypatch):
    seen, starts = Observed(), Starts()
    seen.tracers.add_span_processor(starts)
    monkeypatch.setattr(Tracing, "of", lambda root, instruments: Tracing(root, [seen.otel]))
    for seed in range(10):
        simulate(seed, ["values", "actors"])
    ended = Counter((s.name.split()[0], s.attributes["statesman.outcome"]) for s in seen.all())
    assert ended.total() == starts.count
    assert {("load", "failed"), ("effect", "failed"), ("message", "left")} <= ended.keys()
