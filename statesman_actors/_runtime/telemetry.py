"""A root's counters, its log, and the events that it hands to instruments."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from .._ledger.ledger import Appended
from .._model import events
from .._model.records import OPERATIONS, Record, describe
from .._model.snapshots import HIDDEN, fault_message
from .failures import FailureLog, logger

if TYPE_CHECKING:
    from .flight import Flight
    from .slot import Slot


def _where(slot: Slot) -> tuple[str, str, str | None]:
    root, path, partition = slot.address
    return root, path, partition or None


class Telemetry:
    def __init__(
        self, root: str, instruments: Sequence[events.Instrument], now: Callable[[], int]
    ) -> None:
        self._root, self._instruments, self._now = root, instruments, now
        self.failures = FailureLog()
        self._broken: set[int] = set()
        self.commits = self.batches = self.conflicts = self.head_checks = self.loads = 0
        self.faults = self.activations = self.evictions = 0
        self.timers_fired = self.storage_errors = 0

    def committed(self, flights: Sequence[Flight], records: int) -> None:
        self.commits += records
        self.batches += records > 0
        if self._instruments:
            for flight in flights:
                self._emit_commits(flight.records, flight.now)

    def rewritten(self, records: Sequence[Appended], built: int) -> None:
        """A commit that went past the actors."""
        self.committed((), len(records))
        if self._instruments:
            self._emit_commits(records, built)

    def conflict(self, slot: Slot) -> None:
        self.conflicts += 1
        if self._instruments:
            self._emit(events.ConflictEvent(*_where(slot), slot.head.revision))

    def loaded(self, slot: Slot, seconds: float, error: BaseException | None) -> None:
        self.loads += 1
        if self._instruments:
            error_type = None if error is None else type(error).__name__
            self._emit(events.LoadEvent(*_where(slot), seconds, error_type))

    def fault(self, slot: Slot, error: BaseException, failures: int) -> None:
        self.faults += 1
        sensitive = slot.state.sensitive
        self.failed("Loading", slot, error)
        if self._instruments:
            message = HIDDEN if sensitive else fault_message(error)
            self._emit(events.FaultEvent(*_where(slot), type(error).__name__, message, failures))

    def failed(self, doing: str, slot: Slot, error: BaseException) -> None:
        kind, what = f"{doing} {slot.state.path}", f"{doing} {describe(slot.address)} failed"
        self.failures.add(kind, what, error, sensitive=slot.state.sensitive)

    def activated(self, slot: Slot) -> None:
        self.activations += 1
        if self._instruments:
            self._emit(events.ActivationEvent(*_where(slot)))

    def evicted(self, slot: Slot, reason: str) -> None:
        self.evictions += 1
        if self._instruments:
            self._emit(events.EvictionEvent(*_where(slot), reason))

    def storage_error(self, error: Exception) -> None:
        self.storage_errors += 1
        if self._instruments:
            self._emit(events.StorageErrorEvent(self._root, type(error).__name__, str(error)))

    def _emit_commits(self, records: Sequence[Record | Appended], built: int) -> None:
        seconds = max(0, self._now() - built) / 1e6
        for record in records:
            root, path, partition = record.address
            made = OPERATIONS[record.operation], record.revision, record.position
            self._emit(events.CommitEvent(root, path, partition or None, *made, seconds))

    def _emit(self, event: events.Event) -> None:
        for index, instrument in enumerate(self._instruments):
            try:
                instrument(event)
            except Exception:
                if index not in self._broken:
                    self._broken.add(index)
                    logger.exception("Instrument %r failed; this is logged only once", instrument)
