"""What the application's loaders and effect handlers are given."""

from __future__ import annotations

from typing import Any, Generic

import attrs
from typing_extensions import TypeVar

from .._model.snapshots import Snapshot
from .root import Root

T = TypeVar("T")
Deps = TypeVar("Deps", default=Any)


@attrs.frozen
class LoadContext(Generic[T, Deps]):
    """A loader's argument. `partition` is empty for a state that has none."""

    partition: str
    previous: Snapshot[T]
    deps: Deps = attrs.field(repr=False)
    root: Root
    _last_known: bool = attrs.field(default=True, repr=False, kw_only=True)  # of `previous`


@attrs.frozen
class EffectContext(Generic[Deps]):
    """A handler's second argument. `id` is the same on every attempt. Those count from 1."""

    id: str
    attempt: int
    partition: str
    deps: Deps = attrs.field(repr=False)
    root: Root
