"""This root's runs of failed loads, and when each partition may be tried again."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from ..._model.heads import Head
from ..._model.times import backoff, micros
from ..._model.writes import Fetched
from ..partition import Partition
from ..telemetry import Telemetry


class Outage(NamedTuple):
    """It lasts while the partition's head is at `revision`."""

    revision: int
    failures: int
    since: int
    first_backoff: float
    retry_at: int
    error_type: str


class Outages:
    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._outages: WeakKeyDictionary[Partition, Outage] = WeakKeyDictionary()

    def current(self) -> Iterator[tuple[Partition, Outage]]:
        for partition, outage in self._outages.items():
            if outage.revision == partition.head.revision:
                yield partition, outage

    def retry_at(self, partition: Partition) -> int:
        """When a fault's backoff ends. One that another process stored gets the shortest."""
        outage, record = self._outages.get(partition), partition.head.record
        if outage is not None and outage.revision == record.revision:
            return outage.retry_at
        return record.written_at + micros(partition.state.refresh.backoff)

    def note(self, partition: Partition, base: Head, head: Head, fetched: Fetched) -> None:
        """A load has led from `base` to `head`: end the outage, or go on with it.

        A fault that this root has not seen backs off by its age, which is about where doubling
        would have got to, so that neither eviction nor a restart makes it start over.
        """
        before = self._outages.pop(partition, None) if self._outages else None
        if fetched.error is None:
            return
        policy, record = partition.state.refresh, base.record
        if before is None or record.error is None:
            age = 0 if record.error is None else (fetched.at - record.written_at) / 1e6
            before = Outage(0, 0, fetched.at, max(policy.backoff, age), 0, "")
        failures, first = before.failures + 1, before.first_backoff
        retry_at = fetched.at + micros(backoff(failures, first, policy.max_backoff))
        name = type(fetched.error).__name__
        outage = Outage(head.revision, failures, before.since, first, retry_at, name)
        self._outages[partition] = outage
        self._telemetry.fault(partition, fetched.error, failures)
