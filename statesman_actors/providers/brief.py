"""Reads that a provider may run together with others that are waiting."""

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

BRIEF_RECORDS = 256
"""About the most records that a brief read asks for."""


class Brief(Generic[P, T]):
    """A read's work that asks for little, and may be stopped at any question and run again."""

    __slots__ = ("_work",)

    def __init__(self, work: Callable[P, T]) -> None:
        self._work = work

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._work(*args, **kwargs)


def brief(work: Callable[P, T], records: int = 0) -> Callable[P, T]:
    """Mark work that does no harm if it is repeated, unless it may ask for many `records`."""
    return Brief(work) if records <= BRIEF_RECORDS else work


def like(work: Callable[..., Any], wrapper: Callable[P, T]) -> Callable[P, T]:
    """Give a wrapper the mark of the work that it calls."""
    return Brief(wrapper) if type(work) is Brief else wrapper
