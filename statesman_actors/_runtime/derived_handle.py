"""The handle of a derived partition, which can only be read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from .._model.derived import Derived
from .._model.heads import Unread
from .._model.records import absent, describe
from .._model.snapshots import Snapshot, decodable
from .changes.subscription import first_satisfying
from .derived.nodes import Node
from .derived.watch import DerivedWatch
from .host import Host, hosted
from .supervisor import Supervisor

T = TypeVar("T")


@hosted()
class DerivedHandle(Generic[T]):
    """One partition of one derived state. Get it from `Root.handle`."""

    __slots__ = ("_node", "_supervisor")

    def __init__(self, node: Node, supervisor: Supervisor) -> None:
        self._node, self._supervisor = node, supervisor

    @property
    def state(self) -> Derived[T]:
        return self._node.derived

    @property
    def partition(self) -> str | None:
        return self._node.address[2] or None

    @property
    def cached(self) -> Snapshot[T]:
        """The last result. It computes nothing, touches no storage and may be out of date."""
        node, supervisor = self._node, self._supervisor
        supervisor.lifetime.check_open()
        result, now = node.result, supervisor.now()
        if result is None or result.withdrawn(now, supervisor.tail.erasures):
            return Unread(node.derived._plain._values, absent(node.address)).stored()
        if now > result.basis.fresh_until or result.basis.moved():
            return result.stale_snapshot()
        return result.snapshot()

    async def get(self) -> Snapshot[T]:
        """The result for the inputs as they are now. If `compute` fails, it is `FAULTED`."""
        result = await self._supervisor.derived_readers.read(self._node)
        return result.shared or decodable(result.snapshot())

    def watch(self) -> DerivedWatch[T]:
        """`async with handle.watch() as changes`: what `get()` returns, then different results."""
        return self._watch(with_status=False)

    async def wait_for(self, predicate: Callable[[Snapshot[T]], object]) -> Snapshot[T]:
        """The first observed snapshot that satisfies `predicate`.

        One without a value does not satisfy a predicate that asks for its value.
        """
        return await first_satisfying(self._watch(with_status=True), predicate)

    @property
    def _host(self) -> Host:
        return self._supervisor.host

    def _watch(self, *, with_status: bool) -> DerivedWatch[T]:
        parts = self._supervisor
        shared = parts.tail, parts.storage, parts.lifetime, parts.derived_readers, parts.followers
        return DerivedWatch(*shared, self._node, with_status=with_status)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DerivedHandle) and other._node is self._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        return f"<DerivedHandle {describe(self._node.address)}>"
