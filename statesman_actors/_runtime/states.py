"""The states of one open root, each with its live partitions."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any
from weakref import WeakValueDictionary

from .._ledger.catalog import kept
from .._model.declarations import State, as_opened
from .._model.definition import partition_of
from .._model.manifest import Manifest
from .partition import Partition
from .undecodable import Undecodables


class OpenState:
    """`state` is `declared`, except that it is sensitive if storage says so."""

    def __init__(
        self, root: str, declared: State[Any], sensitive: bool, now: Callable[[], int]
    ) -> None:
        self._root, self.declared, self.path = root, declared, declared.path
        self.undecodable = Undecodables(now)
        self.state = as_opened(declared, sensitive=sensitive, on_undecodable=self.undecodable.note)
        self.values = self.state._values
        self._live: WeakValueDictionary[str | None, Partition] = WeakValueDictionary()

    def partition(self, name: str | None) -> Partition:
        """There is one object for each name, for as long as anything refers to it."""
        found = self._live.get(name) if name is None or isinstance(name, str) else None
        if found is None:
            checked = partition_of(self.state, name)
            address = self._root, self.path, checked
            found = self._live[checked or None] = Partition(address, self.values)
        return found

    def live(self) -> list[Partition]:
        return list(self._live.values())


class States:
    def __init__(
        self, manifest: Manifest, sensitive: Collection[str], now: Callable[[], int]
    ) -> None:
        self._root = root = manifest.name
        self.by_path = {
            state.path: OpenState(root, state, state.path in sensitive, now)
            for state in manifest.states
        }
        self.retentions = {s.path: kept(s.state.retention, s.state.sensitive) for s in self}

    def __iter__(self) -> Iterator[OpenState]:
        return iter(self.by_path.values())

    def find(self, state: State[Any]) -> OpenState:
        """Refuses any object but those that `open_root` was given."""
        if not isinstance(state, State):
            raise TypeError(f"expected a State, not {type(state).__name__}")
        found = self.by_path.get(state.path)
        if found is None:
            raise ValueError(
                f"{state.path} is not a state of root {self._root!r}: give it to open_root"
            )
        if found.declared is not state:
            raise ValueError(
                f"{state.path} is not a state of root {self._root!r}, which has another State "
                "object at that path: declare it once"
            )
        return found

    def paths(self, states: Iterable[State[Any]]) -> frozenset[str]:
        return frozenset(self.find(state).path for state in states)
