"""An instrument that turns a root's events into OpenTelemetry spans and metrics."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from time import time_ns
from typing import Any, NamedTuple

from ._model import events
from ._model.tracing import Backlog, Subject, Trace, Tracer

try:
    from opentelemetry import context, metrics, trace
    from opentelemetry.context import Context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError as error:
    raise ImportError(
        "statesman_actors.otel needs OpenTelemetry: pip install 'statesman-actors[otel]'"
    ) from error

__all__ = ["OpenTelemetry"]

_SCOPE = "statesman_actors"
_BUCKETS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30)  # seconds
_LONGEST_STATE = 512  # characters of `tracestate` that W3C asks to have passed on
_W3C = TraceContextTextMapPropagator()

_GAUGES: Sequence[tuple[str, str, str, Callable[[Backlog], float]]] = (
    ("items", "{item}", "Messages and effects that are stored.", lambda b: b.items),
    ("age", "s", "Time that the oldest has had its status for.", lambda b: b.age),
    ("capped", "1", "1 if there are more than were looked at.", lambda b: int(b.capped)),
)


class _Report(NamedTuple):
    provider: metrics.MeterProvider | None
    root: str
    backlogs: Sequence[Backlog]


_reports: dict[object, _Report] = {}
"""Of all instruments, since a meter keeps only the callbacks of the first gauge with a name."""


def _observe(
    provider: metrics.MeterProvider | None, measure: Callable[[Backlog], float], _: object
) -> Iterator[metrics.Observation]:
    """It is called on an exporter's thread."""
    default = metrics.get_meter_provider()
    for report in _reports.copy().values():
        if (report.provider or default) is (provider or default):
            for each in report.backlogs:
                names = {"root": report.root, "path": each.path}
                names |= {"kind": each.kind, "status": each.status}
                labels = {f"statesman.{key}": name for key, name in names.items() if name}
                yield metrics.Observation(measure(each), labels)


def _as_cause(span: trace.Span) -> str | None:
    found = span.get_span_context()
    if not found.is_valid:
        return None
    parent = f"00-{found.trace_id:032x}-{found.span_id:016x}-{found.trace_flags:02x}"
    state = found.trace_state.to_header() if found.trace_state else ""
    return f"{parent} {state}" if 0 < len(state) <= _LONGEST_STATE else parent


def _from_cause(cause: str) -> trace.SpanContext:
    parent, _, state = cause.partition(" ")
    headers = {"traceparent": parent, "tracestate": state} if state else {"traceparent": parent}
    return trace.get_current_span(_W3C.extract(headers, Context())).get_span_context()


class _Trace(Trace):
    def __init__(self, span: trace.Span) -> None:
        self.span = span

    def cause(self) -> str | None:
        return _as_cause(self.span)

    def link(self, cause: str) -> None:
        if self.span.is_recording():
            self.span.add_link(_from_cause(cause))

    def end(self, outcome: str, error_type: str | None) -> None:
        self.span.set_attribute("statesman.outcome", outcome)
        if error_type is not None:
            self.span.set_attribute("error.type", error_type)
            self.span.set_status(trace.StatusCode.ERROR)
        self.span.end()


class OpenTelemetry(Tracer):
    """Pass one to `open_root(instruments=[...])`. Without arguments it uses the global providers.

    No metric has a partition among its attributes. A span has one unless `partitions` is false.
    """

    def __init__(
        self,
        *,
        tracer_provider: trace.TracerProvider | None = None,
        meter_provider: metrics.MeterProvider | None = None,
        partitions: bool = True,
    ) -> None:
        release = version("statesman-actors")
        self._tracer = trace.get_tracer(_SCOPE, release, tracer_provider)
        self._partitions = partitions
        self._meter_provider = meter_provider
        self._traced: list[str] = []  # the roots that start their loads' spans themselves
        meter = metrics.get_meter(_SCOPE, release, meter_provider)
        self._commits = meter.create_histogram(
            "statesman.commit.duration",
            "s",
            "Time from building a record until it is durable.",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )
        self._loads = meter.create_histogram(
            "statesman.load.duration",
            "s",
            "Time that a loader ran for.",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )
        self._conflicts = meter.create_counter(
            "statesman.conflicts", "{conflict}", "Times that another writer had moved a head."
        )
        self._faults = meter.create_counter("statesman.faults", "{fault}", "Loads that failed.")
        self._active = meter.create_up_down_counter(
            "statesman.partition.active", "{partition}", "Partitions that have an actor."
        )
        self._evictions = meter.create_counter(
            "statesman.evictions", "{eviction}", "Actors that ended."
        )
        self._storage_errors = meter.create_counter(
            "statesman.storage.errors", "{error}", "Calls to storage that failed."
        )
        for name, unit, meaning, measure in _GAUGES:
            observe = partial(_observe, meter_provider, measure)
            meter.create_observable_gauge(f"statesman.work.{name}", [observe], unit, meaning)

    def __call__(self, event: events.Event) -> None:
        labels = {"statesman.root": event.root}
        if isinstance(event, events.PartitionEvent):
            labels["statesman.path"] = event.path
        match event:
            case events.CommitEvent():
                labels["statesman.operation"] = event.operation.value
                self._commits.record(event.seconds, labels)
                place = {"statesman.revision": event.revision, "statesman.position": event.position}
                self._span("commit", event, {**labels, **place})
            case events.LoadEvent():
                if event.error_type is not None:
                    labels["error.type"] = event.error_type
                self._loads.record(event.seconds, labels)
                if event.root not in self._traced:  # another instrument passes events on to this
                    self._span("load", event, {**labels})
            case events.ConflictEvent():
                self._conflicts.add(1, labels)
            case events.FaultEvent():
                self._faults.add(1, labels | {"error.type": event.error_type})
            case events.ActivationEvent():
                self._active.add(1, labels)
            case events.EvictionEvent():
                self._active.add(-1, labels)
                self._evictions.add(1, labels | {"statesman.eviction.reason": event.reason})
            case events.StorageErrorEvent():
                self._storage_errors.add(1, labels | {"error.type": event.error_type})

    def _span(
        self,
        verb: str,
        event: events.CommitEvent | events.LoadEvent,
        attributes: dict[str, str | int],
    ) -> None:
        """Many callers share a commit or a load, so its span is the child of none of them."""
        if self._partitions and event.partition is not None:
            attributes["statesman.partition"] = event.partition
        end = time_ns()
        start = end - round(event.seconds * 1e9)
        name = f"{verb} {event.path}"
        span = self._tracer.start_span(name, Context(), attributes=attributes, start_time=start)
        if "error.type" in attributes:
            span.set_status(trace.StatusCode.ERROR)
        span.end(end)

    @contextlib.contextmanager
    def _tracing(self, root: str) -> Iterator[None]:
        self._traced.append(root)
        try:
            yield
        finally:
            self._traced.remove(root)

    def _cause(self) -> str | None:
        return _as_cause(trace.get_current_span())

    def _start(self, subject: Subject, causes: Sequence[str]) -> Trace:
        details = {"root": subject.root, "path": subject.path, **subject.details}
        if self._partitions:
            names = {"partition": subject.partition, "id": subject.id}
            details |= {key: name for key, name in names.items() if name}
        attributes = {f"statesman.{key}": value for key, value in details.items()}
        links = [trace.Link(found) for found in map(_from_cause, causes) if found.is_valid]
        name = f"{subject.verb} {subject.path}"
        return _Trace(self._tracer.start_span(name, Context(), attributes=attributes, links=links))

    def _enter(self, current: Trace | None) -> object:
        span = current.span if isinstance(current, _Trace) else trace.INVALID_SPAN
        return context.attach(trace.set_span_in_context(span))

    def _leave(self, token: Any) -> None:
        context.detach(token)

    def _report(self, source: object, root: str, backlogs: Sequence[Backlog]) -> None:
        if backlogs:
            _reports[self, source] = _Report(self._meter_provider, root, backlogs)
        else:
            _reports.pop((self, source), None)
