"""The derived partitions of a root, and which of them keep their results in memory."""

from __future__ import annotations

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

import trio

from ..._model.definition import partition_of
from ..._model.derived import Derived
from ..._model.records import Address
from ..clock import steady_clock
from ..states import not_declared
from ..waiting import Wakeup
from .answers import Result


class Node:
    """One partition of a derived state. It lives while it is in use, or a handle refers to it."""

    __slots__ = ("__weakref__", "address", "derived", "result")

    def __init__(self, derived: Derived[Any], address: Address) -> None:
        self.derived, self.address = derived, address
        self.result: Result | None = None

    def offer(self, result: Result) -> bool:
        """Keep the result, unless it has one of a later moment."""
        if self.result is not None and result.moment.position < self.result.moment.position:
            return False
        self.result = result
        return True


class Nodes:
    def __init__(
        self,
        root: str,
        declared: Iterable[Derived[Any]],
        idle_timeout: float,
        max_active: int,
    ) -> None:
        self._root, self._idle_timeout, self._max_active = root, idle_timeout, max_active
        self.declared = {derived.path: derived for derived in declared}
        self._live = weakref.WeakValueDictionary[tuple[str, str], Node]()
        self._adding = threading.RLock()  # any thread may ask for a handle
        self._active: OrderedDict[Node, float] = OrderedDict()  # last use, earliest first
        self._clock: Callable[[], float] = steady_clock()
        self._some_active = Wakeup()

    def find(self, derived: Derived[Any], partition: str | None) -> Node:
        """There is one object for each partition, for as long as anything refers to it."""
        if (declared := self.declared.get(derived.path)) is not derived:
            raise not_declared(self._root, derived, path_taken=declared is not None)
        key = derived.path, partition_of(derived._plain, partition)
        if (node := self._live.get(key)) is None:
            with self._adding:
                node = self._live.setdefault(key, Node(derived, (self._root, *key)))
        return node

    def touch(self, node: Node) -> None:
        active = self._active
        if node in active:
            active[node] = self._clock()
            active.move_to_end(node)
            return
        active[node] = self._clock()
        self._some_active.set()
        if len(active) > self._max_active:
            active.popitem(last=False)

    async def run(self) -> None:
        """Let go of those that have gone unused."""
        active = self._active
        try:
            while True:
                await self._some_active.wait()
                while active:
                    due = next(iter(active.values())) + self._idle_timeout
                    if due <= self._clock():
                        active.popitem(last=False)
                    else:
                        await trio.sleep_until(due)
        finally:
            active.clear()
