"""What a root knows of one partition. It lives while an actor, a handle or a watch needs it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

import trio

from .._model.declarations import State, as_opened, partition_of, repeatable
from .._model.heads import Head, Unread
from .._model.records import absent, describe
from .._model.times import backoff, micros
from .._model.writes import Fetched
from .undecodable import Undecodables

if TYPE_CHECKING:
    from .actor import Actor
    from .loading import Loads
    from .runtime import Runtime
    from .watch import Audience


class Outage(NamedTuple):
    """This process's run of failed loads, which left the head at `revision`."""

    revision: int
    failures: int
    since: int
    first_backoff: float
    retry_at: int
    error_type: str


class Slot:
    __slots__ = (
        "__weakref__",
        "actor",
        "address",
        "audience",
        "checked",
        "fetching",
        "flying",
        "head",
        "kind",
        "loads",
        "outage",
        "runtime",
        "state",
        "used",
        "values",
    )

    def __init__(self, kind: Kind, partition: str) -> None:
        self.kind, self.runtime = kind, kind.runtime
        self.state, self.values = kind.state, kind.state._values
        self.address = self.runtime.name, kind.state.path, partition
        self.head: Head = Unread(self.values, absent(self.address))
        self.checked = -1  # no commit of anyone else's up to this position is missing from `head`
        self.flying = False  # a local commit is on its way to storage, or back
        self.used = 0.0
        self.actor: Actor | None = None
        self.loads: Loads | None = None
        self.fetching: trio.Event | None = None  # set when the loader that is running ends
        self.audience: Audience | None = None
        self.outage: Outage | None = None

    def publish(self, head: Head) -> None:
        """The one way in for committed records, local or foreign.

        This is the capture gate: it is synchronous, and a commit's records all pass it before
        any other task runs.
        """
        if head.revision > self.head.revision:
            self.head = head
            if self.loads is not None:
                self.loads.notice()
            if self.audience is not None:
                self.audience.notice(head)

    def note_load(self, base: Head, head: Head, fetched: Fetched) -> None:
        """End the outage, or go on with it.

        A fault that this slot has not seen backs off by its age, which is about where doubling
        would have got to, so that neither eviction nor a restart makes it start over.
        """
        policy, before, self.outage = self.state.refresh, self.outage, None
        if fetched.error is None:
            return
        if before is None or base.record.error is None:
            age = 0 if base.record.error is None else (fetched.at - base.record.written_at) / 1e6
            before = Outage(0, 0, fetched.at, max(policy.backoff, age), 0, "")
        failures, first = before.failures + 1, before.first_backoff
        retry_at = fetched.at + micros(backoff(failures, first, policy.max_backoff))
        name = type(fetched.error).__name__
        self.outage = Outage(head.revision, failures, before.since, first, retry_at, name)
        self.runtime.telemetry.fault(self, fetched.error, failures)

    def check_writable(self) -> None:
        """Raise what a write would, going by storage as it was last seen."""
        ledger = self.runtime.ledger
        if not ledger.writable:
            raise ledger.refusal()._about(describe(self.address))

    @property
    def can_load(self) -> bool:
        return self.state.loader is not None and self.runtime.ledger.writable

    @property
    def current_outage(self) -> Outage | None:
        outage = self.outage
        return outage if outage is not None and outage.revision == self.head.revision else None

    @property
    def retry_at(self) -> int:
        """When a fault's backoff ends. One that another process stored gets the shortest."""
        outage = self.current_outage
        return (
            outage.retry_at
            if outage
            else self.head.record.written_at + micros(self.state.refresh.backoff)
        )


class Kind:
    """A state in one root, and its live slots."""

    def __init__(self, runtime: Runtime, declared: State[Any], sensitive: bool) -> None:
        self.runtime, self.declared = runtime, declared
        self.undecodable = Undecodables(runtime.now)
        self.state = state = as_opened(
            declared, sensitive=sensitive, on_undecodable=self.undecodable.note
        )
        self.repeatable = repeatable(state)
        self.edits_heed_leases = not self.repeatable and runtime.ledger.provider.shared
        self.slots: WeakValueDictionary[str | None, Slot] = WeakValueDictionary()
        limit = state.refresh.max_concurrent
        self.limiter = None if limit is None else trio.CapacityLimiter(limit)

    def slot(self, partition: str | None) -> Slot:
        slot = (
            self.slots.get(partition) if partition is None or isinstance(partition, str) else None
        )
        if slot is None:
            checked = partition_of(self.state, partition)
            slot = self.slots[checked or None] = Slot(self, checked)
        return slot
