"""What was declared about a state. `State` adds the checks and the codec to this."""

from __future__ import annotations

import builtins
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Generic, TypeVar

import attrs

from . import checks
from .commands import Handlers, Reducer
from .indexes import Index
from .policies import Codec, Effect, Freshness, Loaded, Refresh, Retention, Timer

T = TypeVar("T")


@attrs.frozen(eq=False, repr=False)
class Definition(Generic[T]):
    path: str
    type: Any
    partitioned: bool
    initial: Any
    loader: Callable[[Any], Awaitable[T | Loaded[T]]] | None
    reducers: Mapping[builtins.type, Callable[..., Any]]
    validate: Callable[[T], object] | None
    freshness: Freshness
    refresh: Refresh
    codec: Codec[T] | None
    retention: Retention
    timer: Timer[T] | Mapping[str, Timer[T]] | None
    version: int
    migrations: Mapping[int, Callable[[Any], Any]]
    skip_unchanged: bool
    sensitive: bool
    effects: Mapping[builtins.type, Callable[[Any, Any], Awaitable[object]] | Effect | None]
    expire_after: float | None
    indexes: tuple[tuple[str, ...], ...]
    _indexes: tuple[Index, ...] = attrs.field(init=False)
    _reducers: Handlers[Reducer] = attrs.field(init=False)
    _timers: Mapping[str, Timer[T]] = attrs.field(init=False)
    _effects: Handlers[Effect | None] = attrs.field(init=False)


def partition_of(state: Definition[Any], partition: str | None) -> str:
    """The checked partition as an address holds it."""
    if state.partitioned:
        if partition is None:
            raise ValueError(f"{state.path} is partitioned: name a partition")
        return checks.text(partition, "a partition")
    if partition is not None:
        raise ValueError(f"{state.path} has no partitions: leave the partition out")
    return ""


def reducer_for(state: Definition[Any], command: object) -> Reducer:
    reducers = state._reducers
    if (reducer := reducers.by_class.get(type(command))) is not None:
        return reducer
    if (declared := reducers.declared_for(type(command))) is None:
        name = type(command).__name__
        raise TypeError(f"{state.path} has no reducer for {name}; it has: {reducers}")
    return reducers.by_class[declared]
