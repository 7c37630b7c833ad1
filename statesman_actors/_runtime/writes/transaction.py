"""The `tx` that a transaction's function reads and writes through."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from types import CoroutineType
from typing import Any, TypeVar

from ..._model import writes
from ..._model.definition import reducer_for
from ..._model.heads import Head
from ..._model.times import to_datetime
from ..._model.values import Encoded
from ..partition import Partition, PartitionHandle

T = TypeVar("T")


class NotAtHand(BaseException):
    """Stops a function that asks for a value which has to be loaded first, or is gone."""

    def __init__(self, partition: Partition) -> None:
        self.partition = partition


class Transaction:
    """What a transaction's function reads and writes through. It sees its own writes."""

    __slots__ = ("_at_hand", "_bases", "_missing", "_now", "_read", "_written")

    def __init__(
        self, bases: dict[Partition, Head], now: int, at_hand: Callable[[Partition], bool]
    ) -> None:
        self._bases, self._now, self._at_hand = bases, now, at_hand
        self._read: set[Partition] = set()
        self._written: dict[Partition, tuple[Encoded, writes.Step]] = {}
        self._missing: Partition | None = None

    @property
    def now(self) -> datetime:
        return to_datetime(self._now)

    def get(self, handle: PartitionHandle[T]) -> T:
        """The value that `update` would start from."""
        partition = self._listed(handle)
        value: T
        if partition in self._written:
            value = partition.values.copy(self._written[partition][0])
        elif partition in self._read or self._at_hand(partition):
            self._read.add(partition)
            value = writes.value_of(self._bases[partition])
        else:
            self._missing = partition
            raise NotAtHand(partition)
        return value

    def set(self, handle: PartitionHandle[T], value: T) -> None:
        partition = self._listed(handle)
        self._write(partition, value, edited=partition.state.loader is not None)

    def dispatch(self, handle: PartitionHandle[T], command: object) -> T:
        """Run the command's reducer, and return the new value."""
        partition = self._listed(handle)
        value: T = reducer_for(partition.state, command)(self.get(handle), command)
        self._write(partition, value, edited=True)
        return value

    def _write(self, partition: Partition, value: object, *, edited: bool) -> None:
        step = writes.derive if edited and partition in self._read else writes.set_
        self._written[partition] = partition.values.encode(value, partition.address), step

    def _listed(self, handle: PartitionHandle[Any]) -> Partition:
        if not isinstance(handle, PartitionHandle) or handle._partition not in self._bases:
            raise ValueError(f"{handle!r} is not in this transaction: list it in root.transact")
        return handle._partition

    def _run(self, function: Callable[[Transaction], Any]) -> tuple[Any, dict[Partition, Head]]:
        """The function's result, and the next head of each partition that it wrote."""
        bases = self._bases
        try:
            result = function(self)
        finally:
            self._bases = {}
            if self._missing is not None:  # even if the function swallowed the exception
                raise NotAtHand(self._missing)
        if type(result) is CoroutineType:
            result.close()
            raise TypeError("a transaction's function returned a coroutine: make it a plain def")
        written = self._written.items()
        return result, {p: step(bases[p], value, self._now) for p, (value, step) in written}
