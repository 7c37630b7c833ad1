"""Several partitions as they stood at one position."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Generic

from typing_extensions import TypeVar

from ..._model.snapshots import Snapshot
from ..partition import Partition, PartitionHandle

T = TypeVar("T")
R_co = TypeVar("R_co", covariant=True, default=None)


class Capture(Generic[R_co]):
    """`capture[handle]` is that partition's snapshot at `position`."""

    __slots__ = ("_position", "_replayed", "_result", "_snapshots")

    def __init__(
        self,
        snapshots: dict[Partition, Snapshot[Any]],
        position: int,
        result: R_co,
        replayed: bool = False,
    ) -> None:
        self._snapshots, self._position = snapshots, position
        self._result, self._replayed = result, replayed

    @property
    def position(self) -> int:
        return self._position

    @property
    def result(self) -> R_co:
        """What a transaction's function returned."""
        return self._result

    @property
    def replayed(self) -> bool:
        """True if an earlier transaction with the same idempotency key committed this."""
        return self._replayed

    def __getitem__(self, handle: PartitionHandle[T]) -> Snapshot[T]:
        if handle not in self:
            raise KeyError(f"{handle!r} is not in this capture")
        return self._snapshots[handle._partition]

    def __contains__(self, handle: object) -> bool:
        return getattr(handle, "_partition", None) in self._snapshots

    def __iter__(self) -> Iterator[Snapshot[Any]]:
        """The snapshots, in the order of their handles."""
        return iter(self._snapshots.values())

    def __repr__(self) -> str:
        return f"<Capture position={self._position} {list(self)}>"
