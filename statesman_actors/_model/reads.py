"""The rules of reading: head, mode and time say whether to serve, revalidate or load."""

import enum
from typing import Any

from .heads import Head
from .policies import Read
from .snapshots import Snapshot, is_undecodable, unavailable
from .status import Status
from .times import micros


class Plan(enum.Enum):
    SERVE = enum.auto()
    REVALIDATE = enum.auto()  # serve, and load in the background
    LOAD = enum.auto()


def plan(head: Head, mode: Read, now: int, retry_at: int) -> Plan:
    """What a read does on a state that can load. `retry_at` says when a fault's backoff ends."""
    if head.fresh(now):
        return Plan.SERVE
    if mode is not Read.CURRENT:
        return Plan.LOAD
    policy, status = head.values.state.refresh, head.at(now).status
    if status is Status.ABSENT or status is Status.CLEARED:
        return Plan.LOAD if policy.on_first_read else Plan.SERVE
    # A backoff that ends later than any can was set by a clock that is ahead.
    resting = status is Status.FAULTED and 0 < retry_at - now <= micros(policy.max_backoff)
    if resting or not policy.when_stale:
        return Plan.SERVE
    return Plan.REVALIDATE if head.servable(now) else Plan.LOAD


def answer(head: Head, mode: Read, now: int, last_known: bool) -> Snapshot[Any]:
    """What a read returns, or raises, once nothing more will be loaded for it.

    A record that does not decode is returned. A read of one partition passes it to `decodable`.
    """
    snapshot = head.observe(now, revalidating=mode is Read.CURRENT, last_known=last_known)
    if mode is not Read.FRESH or snapshot.status is Status.READY or is_undecodable(snapshot):
        return snapshot
    if snapshot.status is Status.FAULTED and snapshot.has_value:
        return snapshot
    raise unavailable(snapshot, "has no fresh value")
