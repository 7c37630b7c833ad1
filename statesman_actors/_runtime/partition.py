"""What a root knows of one partition: its head, and how current that is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from .._model.flags import VACANT
from .._model.heads import Head, Unread
from .._model.records import DELETED, Address, absent
from .._model.snapshots import Snapshot

T = TypeVar("T")


class Partition:
    """It lives for as long as it is active, or a handle or a watch refers to it."""

    __slots__ = (
        "__weakref__",
        "_observers",
        "address",
        "checked",
        "committing",
        "deleted_at",
        "head",
        "state",
        "values",
    )

    def __init__(self, address: Address, unread: Unread) -> None:
        self.address, self.values, self.state = address, unread.values, unread.values.state
        self.head: Head = unread  # shared by the state's unread partitions, so it names none
        self.checked = -1
        """`head` reflects every other writer's commits up to this position; -1 if it is unread."""
        self.committing = 0
        """How many commits of this root are on their way to storage, or back."""
        self.deleted_at = 0
        """The position of the last deletion that it has seen, other than by expiry."""
        self._observers: tuple[Callable[[Head], object], ...] = ()

    def observe(
        self, now: int, *, revalidating: bool = True, last_known: bool = False
    ) -> Snapshot[Any]:
        """What this root last saw."""
        head = self.head if self.head.revision >= 0 else Unread(self.values, absent(self.address))
        return head.observe(now, revalidating=revalidating, last_known=last_known)

    def publish(self, head: Head) -> None:
        """The one way in for committed records, from this root or another.

        It is synchronous, and all records of a commit pass through it before any other task runs.
        So no task sees half of a transaction.
        """
        if head.revision > self.head.revision:
            self.head, record = head, head.record
            if record.operation == DELETED and not record.flags & VACANT:
                self.deleted_at = max(self.deleted_at, record.deleted_at)
            for observer in self._observers:
                observer(head)

    def confirm(self, position: int) -> None:
        """Storage has shown that the head was current at this position."""
        if position > self.checked:
            self.checked = position

    def begin_commit(self) -> None:
        self.committing += 1

    def end_commit(self) -> None:
        self.committing -= 1

    def add_observer(self, observer: Callable[[Head], object]) -> None:
        self._observers += (observer,)

    def remove_observer(self, observer: Callable[[Head], object]) -> None:
        self._observers = tuple(other for other in self._observers if other != observer)


class PartitionHandle(Generic[T]):
    """The part of a `Handle` that transactions and captures need: which partition it is for."""

    __slots__ = ("_partition",)

    _partition: Partition
