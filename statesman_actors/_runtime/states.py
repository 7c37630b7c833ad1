"""The states of one open root, each with its live partitions."""

from __future__ import annotations

import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from .._ledger.catalog import kept
from .._ledger.registration import Registration
from .._model.declarations import State, as_opened
from .._model.definition import partition_of
from .._model.derived import Derived
from .._model.errors import SchemaError
from .._model.heads import Unread
from .._model.indexing import Indexer
from .._model.inert import inert
from .._model.manifest import Manifest
from .._model.records import absent
from .failures import logger
from .partition import Partition
from .undecodable import Undecodables

_REMOVED = (
    "%s:%s no longer declares %s, which an earlier declaration of version %d had, so a value that "
    "has it does not decode. Declare it again, or raise the version and add a migration."
)


class OpenState:
    """`state` is `declared`, except that it is sensitive or unrepeatable if storage says so."""

    def __init__(
        self, root: str, declared: State[Any], stored: Registration, now: Callable[[], int]
    ) -> None:
        self._root, self.declared, self.path = root, declared, declared.path
        self.undecodable = Undecodables(now)
        self.state = as_opened(
            declared,
            sensitive=self.path in stored.sensitive,
            unrepeatable=self.path in stored.unrepeatable,
            stored=stored.declared[self.path],
            on_undecodable=self.undecodable.note,
        )
        self.values = self.state._values
        self.indexer = Indexer(self.values)
        if removed := self.values.removed_fields():
            logger.warning(_REMOVED, root, self.path, inert(", ".join(removed)), declared.version)
        self._unread = Unread(self.values, absent((root, self.path, "")))
        # A WeakValueDictionary, with a callback for each entry, makes a cold read slower.
        self._live: dict[str | None, weakref.ref[Partition]] = {}
        self._to_sweep: deque[str | None] = deque()  # the same names, in turn
        self._adding = threading.RLock()  # any thread may ask for a handle

    def partition(self, name: str | None) -> Partition:
        """There is one object for each name, for as long as anything refers to it."""
        entry = self._live.get(name) if name is None or isinstance(name, str) else None
        if entry is not None and (found := entry()) is not None:
            return found
        checked = partition_of(self.state, name)  # a subclass of str may hash otherwise
        with self._adding:
            entry = self._live.get(checked or None)
            if entry is None or (found := entry()) is None:
                found = Partition((self._root, self.path, checked), self._unread)
                self._live[checked or None] = weakref.ref(found)
                if entry is None:
                    self._to_sweep.append(checked or None)
                    self._sweep()
        return found

    def _sweep(self) -> None:
        """Look at two entries for each new one, and drop those whose partitions are gone.

        Dropping many at once would start the garbage collector while they pile up again.
        """
        live, names = self._live, self._to_sweep
        for _ in (0, 1):
            if live[name := names.popleft()]() is None:
                del live[name]
            else:
                names.append(name)

    def stored_partition(self, name: str) -> Partition:
        """For a name from storage, which other code may have written."""
        if bool(name) != self.state.partitioned:
            raise SchemaError(
                f"{self.path} is stored {'with' if name else 'without'} partitions, "
                "but is not declared so."
            )
        return self.partition(name or None)

    def live(self) -> list[Partition]:
        return [found for entry in list(self._live.values()) if (found := entry()) is not None]


class States:
    def __init__(self, manifest: Manifest, stored: Registration, now: Callable[[], int]) -> None:
        self._root = root = manifest.name
        self.by_path = {s.path: OpenState(root, s, stored, now) for s in manifest.states}
        self.retentions = {s.path: kept(s.state.retention, s.state.sensitive) for s in self}

    def __iter__(self) -> Iterator[OpenState]:
        return iter(self.by_path.values())

    def find(self, state: object) -> OpenState:
        """Refuses any object but those that `open_root` was given."""
        if not isinstance(state, State):
            if isinstance(state, Derived):
                raise TypeError(
                    f"{state.path} is derived and not stored: read it through root.handle, or "
                    "give one of its inputs"
                )
            raise TypeError(f"expected a State, not {type(state).__name__}")
        found = self.by_path.get(state.path)
        if found is None or found.declared is not state:
            raise not_declared(self._root, state, path_taken=found is not None)
        return found

    def paths(self, states: Iterable[State[Any]]) -> frozenset[str]:
        return frozenset(self.find(state).path for state in states)


def not_declared(root: str, state: State[Any] | Derived[Any], *, path_taken: bool) -> ValueError:
    refusal = f"{state.path} is not a state of root {root!r}"
    if not path_taken:
        return ValueError(f"{refusal}: give it to open_root")
    kind = type(state).__name__
    return ValueError(f"{refusal}, which has another {kind} object at that path: declare it once")
