"""An instrument that turns a root's events into OpenTelemetry spans and metrics."""

from __future__ import annotations

from importlib.metadata import version
from time import time_ns

from ._model import events

try:
    from opentelemetry import metrics, trace
    from opentelemetry.context import Context
except ImportError as error:
    raise ImportError(
        "statesman_actors.otel needs OpenTelemetry: pip install 'statesman-actors[otel]'"
    ) from error

__all__ = ["OpenTelemetry"]

_SCOPE = "statesman_actors"
_BUCKETS = (0.0001, 0.0005, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1, 5, 10, 30)  # seconds


class OpenTelemetry:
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
