"""What a `compute` is given, and the one place where it is called."""

from __future__ import annotations

import contextvars
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from ..._model.declarations import State
from ..._model.derived import Derived
from ..host import current_host, hosted
from ..loads.cycles import Party

T = TypeVar("T")

Get = Callable[[State[Any] | Derived[Any], str | None], Awaitable[Any]]

current_run: contextvars.ContextVar[Party] = contextvars.ContextVar("current_run")
"""In a `compute`, who waits if it reads a derived state through a handle."""


@hosted()
class DerivedContext:
    """The argument of a `compute`. `partition` is empty for a state that has none."""

    __slots__ = ("_get", "_host", "_partition")

    def __init__(self, partition: str, get: Get) -> None:
        self._partition, self._get, self._host = partition, get, current_host()

    @property
    def partition(self) -> str:
        return self._partition

    async def get(self, state: State[T] | Derived[T], partition: str | None = None) -> T:
        """The input's value, or `StateUnavailableError`. The result then depends on it."""
        value: T = await self._get(state, partition)
        return value

    def __repr__(self) -> str:
        return f"<DerivedContext {self._partition!r}>"


async def call_compute(derived: Derived[T], context: DerivedContext, run: Party) -> T:
    token = current_run.set(run)
    try:
        pending = derived.compute(context)
        if not inspect.isawaitable(pending):
            raise TypeError("compute must be an async function")
        return await context._host.application(pending)
    finally:
        current_run.reset(token)
