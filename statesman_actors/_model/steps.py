"""What a reducer is given besides its value and command, and what it may return besides a value."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Generic, Protocol, TypeVar

import attrs

from .records import Address
from .times import Duration, to_datetime

T_co = TypeVar("T_co", covariant=True)

_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD


class Ask(Generic[T_co]):
    """The base of a command whose reducer replies: `class Place(Ask[int])`."""

    __slots__ = ()


@attrs.frozen
class Context:
    """The last argument of a reducer that asks for it. `partition` is empty if there are none."""

    now: datetime
    partition: str

    @classmethod
    def at(cls, address: Address, now: int) -> Context:
        return cls(to_datetime(now), address[2])


class Receiver(Protocol):
    """A `State`."""

    @property
    def path(self) -> str: ...


@attrs.frozen
class Send:
    """A durable message to a partition, to be applied no sooner than `after` from now."""

    state: Receiver
    partition: str | None
    command: object = attrs.field(repr=False)
    after: Duration = attrs.field(default=0, kw_only=True)


def _sends(items: Iterable[Send]) -> tuple[Send, ...]:
    return tuple(items)


def _effects(items: Iterable[object]) -> tuple[object, ...]:
    return tuple(items)


@attrs.frozen
class Step(Generic[T_co]):
    """A reducer's new value, with its reply and the work that is committed with that value."""

    value: T_co = attrs.field(repr=False)
    reply: object = attrs.field(default=None, repr=False, kw_only=True)
    send: tuple[Send, ...] = attrs.field(default=(), converter=_sends, kw_only=True)
    effects: tuple[object, ...] = attrs.field(
        default=(), converter=_effects, repr=False, kw_only=True
    )


def wants_context(function: Callable[..., Any], usual: int) -> bool:
    """Whether it has one more required positional parameter than the `usual` number."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # some built-in functions have no signature
        return False
    return sum(p.kind in _POSITIONAL and p.default is p.empty for p in parameters) == usual + 1
