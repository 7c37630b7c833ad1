"""What a root reports about itself: events for instruments, statistics and health."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

import attrs

from .records import Operation


@attrs.frozen
class Event:
    """The base of what an instrument receives. No event holds a value."""

    root: str


@attrs.frozen
class PartitionEvent(Event):
    path: str
    partition: str | None


@attrs.frozen
class CommitEvent(PartitionEvent):
    """A record became durable, `seconds` after it was built."""

    operation: Operation
    revision: int
    position: int
    seconds: float


@attrs.frozen
class ConflictEvent(PartitionEvent):
    """Another writer had moved the head to `revision`, so local writes run again."""

    revision: int


@attrs.frozen
class LoadEvent(PartitionEvent):
    """A loader ran for `seconds`. `error_type` names its exception's class, if it failed."""

    seconds: float
    error_type: str | None


@attrs.frozen
class FaultEvent(PartitionEvent):
    """A load failed for the `failures`-th time in a row."""

    error_type: str
    message: str
    failures: int


@attrs.frozen
class ActivationEvent(PartitionEvent):
    """A partition's actor started."""


@attrs.frozen
class EvictionEvent(PartitionEvent):
    """A partition's actor ended. `reason` is "idle", "capacity" or "closed"."""

    reason: str


@attrs.frozen
class StorageErrorEvent(Event):
    """A call to storage failed."""

    error_type: str
    message: str


Instrument = Callable[[Event], object]


@attrs.frozen
class Statistics:
    """Gauges, then counters since the root opened."""

    active_partitions: int
    pending_writes: int
    loads_in_flight: int
    subscribers: int
    commits: int
    batches: int
    conflicts: int
    head_checks: int
    loads: int
    faults: int
    activations: int
    evictions: int
    timers_fired: int
    storage_errors: int


@attrs.frozen
class FailingLoads:
    """The live partitions of one state whose last load failed."""

    path: str
    partitions: int
    since: datetime
    error_type: str


@attrs.frozen
class ConsumerLag:
    """How far a consumer is behind: positions and age, from the first commit it has not handled.

    While its handler fails or hangs, in any process, `error` says how.
    """

    name: str
    position: int
    lag: int
    seconds: float
    error: str | None = None
    failing_since: datetime | None = None


@attrs.frozen
class Problem:
    """Something that keeps failing. `subject` says what: a provider or a partition, for example."""

    kind: Literal[
        "rewound",
        "writes",
        "upkeep",
        "timer",
        "index",
        "consumer",
        "schema",
        "damaged",
        "stuck",
        "paused",
        "derived",
    ]
    subject: str
    error: str
    since: datetime


@attrs.frozen
class Health:
    """Whether a root can do its work. `storage_error` is `None` when storage answers."""

    storage_error: str | None
    writer_ok: bool
    failing_loads: tuple[FailingLoads, ...]
    consumers: tuple[ConsumerLag, ...]
    problems: tuple[Problem, ...] = ()

    @property
    def storage_ok(self) -> bool:
        return self.storage_error is None

    @property
    def ok(self) -> bool:
        """Storage answers, the root may write as it was opened to, and nothing is failing."""
        return self.storage_ok and self.writer_ok and not (self.failing_loads or self.problems)
