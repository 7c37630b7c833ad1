"""Policies: how long a value is fresh, when it loads, and how much of its past is kept."""

import enum
import math
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Generic, TypeVar

import attrs

from .._codec import FieldCodec
from . import checks
from .commands import Reducer
from .errors import DeclarationError
from .steps import Context, Step
from .times import Duration, to_seconds

T = TypeVar("T")


@contextmanager
def declaring(subject: str) -> Iterator[None]:
    """Report a failed argument check as an error in the declaration of `subject`."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise DeclarationError(f"{subject}: {error}") from error


def _seconds(duration: Duration) -> float:
    try:
        return to_seconds(duration)
    except TypeError:
        return duration  # type: ignore[return-value]  # for the validator, which can name the field


def _optional_seconds(duration: Duration | None) -> float | None:
    return None if duration is None else _seconds(duration)


def _names(names: Iterable[Any]) -> tuple[Any, ...]:
    with declaring("Refresh"):
        if isinstance(names, str):
            raise TypeError(f"give a list of names, such as [{names!r}]")
        return tuple(names)


_Validator = Callable[[Any, "attrs.Attribute[Any]", Any], None]


def _must_be(wanted: str, test: Callable[[Any], bool]) -> _Validator:
    def validate(policy: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if not test(value):
            subject = f"{type(policy).__name__}.{field.name}"
            raise DeclarationError(f"{subject} must be {wanted}, not {value!r}")

    return validate


flag = _must_be("True or False", lambda value: isinstance(value, bool))
_window = _must_be("0 seconds or more", lambda v: type(v) is float and v >= 0)
_wait = _must_be("finite and 0 seconds or more", lambda v: type(v) is float and 0 <= v < math.inf)
_positive = _must_be("more than 0 seconds", lambda v: type(v) is float and v > 0)
_period = _must_be(
    "None, or finite and more than 0 seconds",
    lambda v: v is None or (type(v) is float and 0 < v < math.inf),
)
_limit = _must_be(
    "None or an int of at least 1",
    lambda value: value is None or (type(value) is int and 1 <= value <= checks.MAX_NUMBER),
)
_count = _must_be("an int of at least 1", lambda value: type(value) is int and value >= 1)
_function = _must_be("callable", callable)


class Read(enum.Enum):
    """What a read asks for."""

    CACHED = "cached"
    """The local observation. Never touches storage and never loads."""
    CURRENT = "current"
    """The head, loaded as the state's `Refresh` policy says."""
    REFRESH_IF_STALE = "refresh-if-stale"
    """The head if it is ready; otherwise whatever a load leaves."""
    FRESH = "fresh"
    """A ready value inside its window, or `StateUnavailableError`."""


@attrs.frozen
class Freshness:
    """How long a value is fresh. The other two windows start where freshness ends."""

    fresh_for: float = attrs.field(default=math.inf, converter=_seconds, validator=_window)
    stale_while_revalidate: float = attrs.field(default=0, converter=_seconds, validator=_window)
    keep_last_known_for: float = attrs.field(
        default=math.inf, converter=_seconds, validator=_window
    )


@attrs.frozen
class Refresh:
    """When a state's loader runs, and how its loads are bounded."""

    on_first_read: bool = attrs.field(default=True, validator=flag)
    when_stale: bool = attrs.field(default=True, validator=flag)
    timeout: float = attrs.field(default=30, converter=_seconds, validator=_positive)
    backoff: float = attrs.field(default=1, converter=_seconds, validator=_wait)
    max_backoff: float = attrs.field(default=30, converter=_seconds, validator=_wait)
    max_concurrent: int | None = attrs.field(default=None, validator=_limit)
    on_signals: tuple[str, ...] = attrs.field(default=(), converter=_names, kw_only=True)
    every: float | None = attrs.field(
        default=None, converter=_optional_seconds, validator=_period, kw_only=True
    )
    warm: tuple[str | None, ...] = attrs.field(default=(), converter=_names, kw_only=True)
    across_processes: bool = attrs.field(default=False, validator=flag, kw_only=True)
    repeatable: bool | None = attrs.field(
        default=None, validator=attrs.validators.optional(flag), kw_only=True
    )

    def __attrs_post_init__(self) -> None:
        with declaring("Refresh"):
            for signal in self.on_signals:
                checks.name(signal, "a signal's name")
            if self.max_backoff < self.backoff:
                raise ValueError("max_backoff must be at least backoff")


@attrs.frozen
class Retention:
    """How much history is kept. A record may go once it is past any one of the limits.

    `revisions` and `payload_bytes` count per partition; `seconds` and `positions` reach back
    from the end of the namespace's log. It is false when it keeps everything.
    """

    revisions: int | None = attrs.field(default=None, validator=_limit)
    seconds: float | None = attrs.field(
        default=None, converter=_optional_seconds, validator=_period
    )
    positions: int | None = attrs.field(default=None, validator=_limit)
    payload_bytes: int | None = attrs.field(default=None, validator=_limit)
    revert_only: bool = attrs.field(default=False, validator=flag)

    def __bool__(self) -> bool:
        return any((self.revisions, self.seconds, self.positions, self.payload_bytes))

    def narrowed(self, other: "Retention") -> "Retention":
        """What is left when both apply."""
        return Retention(
            _least(self.revisions, other.revisions),
            _least(self.seconds, other.seconds),
            _least(self.positions, other.positions),
            _least(self.payload_bytes, other.payload_bytes),
            self.revert_only or other.revert_only,
        )


_Number = TypeVar("_Number", int, float)


def _least(a: _Number | None, b: _Number | None) -> _Number | None:
    return b if a is None else a if b is None else min(a, b)


@attrs.frozen
class Capabilities:
    """What a provider promises, known before any I/O."""

    as_of: bool
    retention: Retention
    single_writer: bool


@attrs.frozen
class Codec(FieldCodec, Generic[T]):
    """Turns a value into UTF-8 JSON and back: a state's, or with `Annotated` one field's."""

    encode: Callable[[T], bytes] = attrs.field(validator=_function)
    decode: Callable[[bytes], T] = attrs.field(validator=_function)


SINGLE = ""
"""The name of a state's timer if it was declared without one."""


@attrs.frozen
class Timer(Generic[T]):
    """A durable deadline: when `due(value)` passes, the reducer `fire(value)` commits once."""

    due: Callable[[T], datetime | None]
    fire: Callable[[T], T | Step[T]] | Callable[[T, Context], T | Step[T]]
    _reducer: Reducer = attrs.field(init=False, eq=False, repr=False)

    def __attrs_post_init__(self) -> None:
        with declaring("Timer"):
            checks.synchronous(self.due, "due")
            checks.synchronous(self.fire, "fire")
        object.__setattr__(self, "_reducer", Reducer.of(self.fire, 1))


@attrs.frozen
class Effect:
    """How an effect is run: `await handler(effect, context)`, until it returns.

    After `attempts` failures, `on_failure(effect, fault)` gives the command in the place of its
    result. Without `on_failure` the effect is parked.
    """

    handler: Callable[[Any, Any], Awaitable[object]] = attrs.field(validator=_function)
    timeout: float = attrs.field(default=30, converter=_seconds, validator=_positive, kw_only=True)
    attempts: int | None = attrs.field(default=None, validator=_limit, kw_only=True)
    max_concurrent: int = attrs.field(default=100, validator=_count, kw_only=True)
    on_failure: Callable[[Any, Any], object] | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        with declaring("Effect"):
            if self.on_failure is not None:
                checks.synchronous(self.on_failure, "on_failure")
                if self.attempts is None:
                    raise ValueError("on_failure is called after the last attempt: give attempts")


@attrs.frozen
class Loaded(Generic[T]):
    """A loader's result with a lifetime of its own, in place of the state's `fresh_for`."""

    value: T = attrs.field(repr=False)
    fresh_for: float = attrs.field(converter=_seconds, validator=_window)
