"""Several partitions as they stood at one position."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from .._ledger import past
from .._model import checks
from .._model.heads import Head
from .._model.records import Record, Tip
from .._model.snapshots import Snapshot, decodable
from ..providers.protocol import Reader
from .slot import Slot

if TYPE_CHECKING:
    from .handle import Handle
    from .runtime import Runtime

T = TypeVar("T")
R_co = TypeVar("R_co", covariant=True, default=None)


class Capture(Generic[R_co]):
    """`capture[handle]` is that partition's snapshot at `position`."""

    __slots__ = ("_position", "_replayed", "_result", "_snapshots")

    def __init__(
        self,
        snapshots: dict[Slot, Snapshot[Any]],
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

    def __getitem__(self, handle: Handle[T]) -> Snapshot[T]:
        if handle not in self:
            raise KeyError(f"{handle!r} is not in this capture")
        return self._snapshots[handle._slot]

    def __contains__(self, handle: object) -> bool:
        return getattr(handle, "_slot", None) in self._snapshots

    def __iter__(self) -> Iterator[Snapshot[Any]]:
        """The snapshots, in the order of their handles."""
        return iter(self._snapshots.values())

    def __repr__(self) -> str:
        return f"<Capture position={self._position} {list(self)}>"


def slots_of(runtime: Runtime, handles: Iterable[Handle[Any]]) -> list[Slot]:
    """The distinct slots of a root's own handles."""
    slots = {}
    for handle in handles:
        slot = getattr(handle, "_slot", None)
        if not isinstance(slot, Slot):
            raise TypeError(f"expected a handle from root.handle(), not {type(handle).__name__}")
        if slot.runtime is not runtime:
            raise ValueError(f"{handle!r} belongs to another root")
        slots[slot] = True
    return list(slots)


async def capture(runtime: Runtime, slots: Sequence[Slot], as_of: int | None) -> Capture:
    if as_of is not None:
        heads = await heads_as_of(runtime, slots, as_of, None)
        return Capture(
            {s: decodable(h.stored()) for s, h in zip(slots, heads, strict=True)}, as_of, None
        )
    sight = await runtime.checker.check(slots, exact=True)
    now = runtime.now()
    return Capture({s: decodable(sight.heads[s].observe(now)) for s in slots}, sight.position, None)


async def heads_as_of(
    runtime: Runtime, slots: Sequence[Slot], position: int | None, time: int | None
) -> list[Head]:
    runtime.check_open()
    if position is not None:
        checks.count(position, "a position")
    if not runtime.ledger.provider.capabilities.as_of:
        raise past.unsupported(runtime.ledger.provider)
    addresses = [slot.address for slot in slots]

    def read(tx: Reader, _: Tip) -> list[Record]:
        then = past.Past(tx, runtime.retentions, runtime.now(), position=position, time=time)
        return then.read(addresses)

    records = await runtime.read_at_tip(read)
    return [Head(slot.values, record) for slot, record in zip(slots, records, strict=True)]
