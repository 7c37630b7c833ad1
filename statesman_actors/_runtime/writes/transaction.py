"""The `tx` that a transaction's function reads and writes through."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from types import CoroutineType
from typing import Any, TypeVar

from ..._model import writes
from ..._model.definition import reducer_for
from ..._model.editing import Editor
from ..._model.heads import Head
from ..._model.records import absent, describe
from ..._model.steps import Step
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

    __slots__ = (
        "_at_hand",
        "_bases",
        "_deleted",
        "_editor",
        "_missing",
        "_now",
        "_read",
        "_steps",
        "_written",
    )

    def __init__(
        self, bases: dict[Partition, Head], now: int, at_hand: Callable[[Partition], bool]
    ) -> None:
        self._bases, self._now, self._at_hand = bases, now, at_hand
        self._read: set[Partition] = set()
        self._written: dict[Partition, tuple[Encoded, Callable[[Head, Encoded, int], Head]]] = {}
        self._steps: list[tuple[Partition, Step[Any]]] = []  # those that list messages or effects
        self._deleted: dict[Partition, None] = {}
        self._missing: Partition | None = None
        self._editor = Editor()

    @property
    def now(self) -> datetime:
        return to_datetime(self._now)

    def get(self, handle: PartitionHandle[T]) -> T:
        """The value that `update` would start from."""
        partition = self._listed(handle)
        value: T
        if partition in self._deleted:
            value = self._editor.start(Head(partition.values, absent(partition.address)))
        elif partition in self._written:
            written = self._written[partition][0]
            value = self._editor.resume(partition.values, partition.address, written)
        elif partition in self._read or self._at_hand(partition):
            self._read.add(partition)
            value = self._editor.start(self._bases[partition])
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
        reducer, earlier = reducer_for(partition.state, command), self._written.get(partition)
        result = reducer.run(partition.address, self._now, self.get(handle), command)
        value: T = result.value if type(result) is Step else result
        self._write(partition, value, edited=True)
        if type(result) is Step:
            if result.send or result.effects:
                self._steps.append((partition, result))
            if earlier is None or earlier[1] is writes.derive_if_changed:
                self._written[partition] = self._written[partition][0], writes.derive_if_changed
        return value

    def delete(self, handle: PartitionHandle[Any]) -> None:
        """Delete the partition, as `Handle.delete` does. Nothing can be written to it after."""
        self._deleted[self._listed(handle)] = None

    def _write(self, partition: Partition, value: object, *, edited: bool) -> None:
        if partition in self._deleted:
            raise ValueError(
                f"{describe(partition.address)} is deleted by this transaction, so it cannot also "
                "write it. To replace the value, use tx.set alone."
            )
        rule = writes.derive if edited and partition in self._read else writes.set_
        encoded = self._editor.encode(partition.values, value, partition.address)
        self._written[partition] = encoded, rule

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
        self._editor.finish()
        heads = {p: rule(bases[p], value, self._now) for p, (value, rule) in self._written.items()}
        for p, _ in self._steps:
            if heads[p] is bases[p]:
                heads[p] = writes.derive_with_work(bases[p], self._written[p][0], self._now)
        for p in self._deleted:
            heads[p] = writes.delete(bases[p], p in self._written, self._now)
        return result, heads
