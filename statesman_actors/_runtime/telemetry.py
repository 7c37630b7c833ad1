"""A root's counters, its log, and the events that it hands to instruments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from .._ledger.draft import Appended
from .._model import events
from .._model.records import OPERATIONS, Address, Record, describe
from .._model.snapshots import HIDDEN, fault_message
from .failures import FailureLog, logger
from .partition import Partition


def _where(address: Address) -> tuple[str, str, str | None]:
    root, path, partition = address
    return root, path, partition or None


class Telemetry:
    def __init__(
        self, root: str, instruments: Sequence[events.Instrument], now: Callable[[], int]
    ) -> None:
        self._root, self._instruments, self._now = root, instruments, now
        self._broken: set[int] = set()
        self.failures = FailureLog()
        self.commits = self.batches = self.conflicts = self.head_checks = self.loads = 0
        self.faults = self.activations = self.evictions = 0
        self.timers_fired = self.storage_errors = 0

    def committed(
        self, count: int, parts: Iterable[tuple[Sequence[Record | Appended], int]]
    ) -> None:
        """One storage transaction appended `count` records. Each part has the time it was built."""
        self.commits += count
        self.batches += count > 0
        for records, built_at in parts if self._instruments else ():
            seconds = max(0, self._now() - built_at) / 1e6
            for record in records:
                made = OPERATIONS[record.operation], record.revision, record.position
                self._emit(events.CommitEvent(*_where(record.address), *made, seconds))

    def conflict(self, head: Record) -> None:
        self.conflicts += 1
        if self._instruments:
            self._emit(events.ConflictEvent(*_where(head.address), head.revision))

    def checked_heads(self) -> None:
        self.head_checks += 1

    def fired_timer(self) -> None:
        self.timers_fired += 1

    def loaded(self, partition: Partition, seconds: float, error: BaseException | None) -> None:
        self.loads += 1
        if self._instruments:
            error_type = None if error is None else type(error).__name__
            self._emit(events.LoadEvent(*_where(partition.address), seconds, error_type))

    def fault(self, partition: Partition, error: BaseException, failures: int) -> None:
        self.faults += 1
        self.failed("Loading", partition, error)
        if self._instruments:
            message = HIDDEN if partition.state.sensitive else fault_message(error)
            fault = type(error).__name__, message, failures
            self._emit(events.FaultEvent(*_where(partition.address), *fault))

    def failed(self, doing: str, partition: Partition, error: BaseException) -> None:
        state, what = partition.state, f"{doing} {describe(partition.address)} failed"
        self.failures.add(f"{doing} {state.path}", what, error, sensitive=state.sensitive)

    def activated(self, partition: Partition) -> None:
        self.activations += 1
        if self._instruments:
            self._emit(events.ActivationEvent(*_where(partition.address)))

    def evicted(self, partition: Partition, reason: str) -> None:
        self.evictions += 1
        if self._instruments:
            self._emit(events.EvictionEvent(*_where(partition.address), reason))

    def storage_error(self, error: Exception) -> None:
        self.storage_errors += 1
        if self._instruments:
            self._emit(events.StorageErrorEvent(self._root, type(error).__name__, str(error)))

    def _emit(self, event: events.Event) -> None:
        for index, instrument in enumerate(self._instruments):
            try:
                instrument(event)
            except Exception:
                if index not in self._broken:
                    self._broken.add(index)
                    logger.exception("Instrument %r failed; this is logged only once", instrument)
