"""Calling the application's loaders and batch functions. Every such call goes through here."""

from __future__ import annotations

import contextvars
import inspect
from collections.abc import Awaitable, Callable, Mapping
from types import TracebackType
from typing import Any, NamedTuple

import attrs

from ..host import current_host
from .load import Load

Function = Callable[[Any], Awaitable[Any]]

current_loads: contextvars.ContextVar[tuple[Load, ...]] = contextvars.ContextVar("current_loads")
"""In a loader's task, the load that it runs for. A batch function runs for several."""


class PartlyFailed(NamedTuple):
    """A loader's result, in which an optional part could not be loaded."""

    result: object
    error: Exception


class Failure(NamedTuple):
    """Many loaders may raise one error. Each starts from this traceback, so that it cannot grow."""

    error: BaseException
    traceback: TracebackType | None


@attrs.frozen
class BatchedLoader:
    """A loader that calls batch functions. A size of 1 stands for a part that is not batched.

    If it is nothing but one such `function`, that can be called for many loads in its place.
    """

    load: Function
    sizes: tuple[int, ...]
    function: Function | None = None

    def __call__(self, context: Any) -> Awaitable[Any]:
        return self.load(context)


def in_unrepeatable_load() -> bool:
    return not all(load.partition.values.repeatable for load in current_loads.get(()))


def call_loader(loader: Function, argument: object) -> Awaitable[Any]:
    pending = loader(argument)
    if not inspect.isawaitable(pending):
        raise TypeError("a loader must be an async function")
    return current_host().application(pending)


async def call_batch(function: Function, contexts: Mapping[str, object]) -> dict[str, object]:
    """Call the function, and return a value or a `Failure` for each partition."""
    found = await call_loader(function, list(contexts.values()))
    if not isinstance(found, Mapping):
        raise TypeError(
            "a batch function must return a mapping from each load.partition to its value, "
            f"not {type(found).__name__}"
        )
    return {partition: _entry(found, partition) for partition in contexts}


def _entry(found: Mapping[str, object], partition: str) -> object:
    try:
        entry = found[partition]
    except KeyError:
        entry = LookupError(
            f"the batch function's result has no key {partition!r}: map each load.partition to "
            "a value or an exception"
        )
    return Failure(entry, entry.__traceback__) if isinstance(entry, BaseException) else entry
