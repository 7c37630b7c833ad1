"""What was declared about a state. `State` adds the checks and the codec to this."""

from __future__ import annotations

import builtins
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, TypeVar

import attrs

from . import checks
from .policies import Codec, Freshness, Loaded, Refresh, Retention, Timer

T = TypeVar("T")


@attrs.frozen(eq=False, repr=False)
class Definition(Generic[T]):
    path: str
    type: Any
    partitioned: bool
    initial: Any
    loader: Callable[[Any], Awaitable[T | Loaded[T]]] | None
    reducers: Mapping[builtins.type, Callable[[T, Any], T]]
    validate: Callable[[T], object] | None
    freshness: Freshness
    refresh: Refresh
    codec: Codec[T] | None
    retention: Retention
    timer: Timer[T] | None
    version: int
    migrations: Mapping[int, Callable[[Any], Any]]
    skip_unchanged: bool
    sensitive: bool


def partition_of(state: Definition[Any], partition: str | None) -> str:
    """The checked partition as an address holds it."""
    if state.partitioned:
        if partition is None:
            raise ValueError(f"{state.path} is partitioned: name a partition")
        return checks.text(partition, "a partition")
    if partition is not None:
        raise ValueError(f"{state.path} has no partitions: leave the partition out")
    return ""


def reducer_for(state: Definition[T], command: object) -> Callable[[T, Any], T]:
    for cls in type(command).__mro__:
        if cls in state.reducers:
            return state.reducers[cls]
    known = ", ".join(cls.__name__ for cls in state.reducers) or "none"
    raise TypeError(f"{state.path} has no reducer for {type(command).__name__}; it has: {known}")
