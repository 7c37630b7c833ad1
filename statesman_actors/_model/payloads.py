"""How commands, effects and replies become stored text, and come back.

Each is stored by the default codec of its own class. They have no versions: code that cannot read
one leaves it for code that can.
"""

from __future__ import annotations

import sys
import typing
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from .._codec import CodecError, cached_codec, proven_codec
from .commands import Handlers
from .definition import Definition
from .errors import InvalidValueError, SchemaError
from .steps import Ask
from .values import round_trip


def encode(value: object, kind: Any, what: Callable[[], str], *, sensitive: bool) -> bytes:
    """Prove that `value` reads back equal. `what` says in a refusal what it is."""
    try:
        return round_trip(value, *proven_codec(kind))[0]
    except Exception as error:
        reason = f"{type(error).__name__} (details withheld: the state is sensitive)"
        raise InvalidValueError(
            f"{what()} cannot be stored: {reason if sensitive else error}. "
            "Give it only fields that the default codec can hold."
        ) from (None if sensitive else error)


def decode(data: bytes | str, kind: Any) -> Any:
    return cached_codec(kind)[1](data)


def recall(name: str, data: bytes, handlers: Handlers[Any], state: Definition[Any]) -> Any:
    """A stored command or effect. `SchemaError` means that it is for other code."""
    if (cls := handlers.named(name)) is None:
        raise SchemaError(f"This process does not know the class {name!r} for {state.path}.")
    try:
        return decode(data, cls)
    except CodecError as error:
        reason = "" if state.sensitive else f": {error}"
        raise SchemaError(f"A stored {name} for {state.path} does not decode{reason}.") from None


def check_name(value: object, handlers: Handlers[Any], path: str) -> None:
    """It is stored under the name of its class, which has to lead back to that class."""
    cls = type(value)
    if (other := handlers.named(cls.__name__)) not in (cls, None):
        assert other is not None
        raise TypeError(
            f"{path} has two classes named {cls.__name__}, in {other.__module__} and "
            f"{cls.__module__}. A message or an effect is stored by that name: rename one."
        )


def reply_type(command: object) -> Any:
    """The `R` of a command that is an `Ask[R]`, or `Any`."""
    cls: Any = type(command)
    return _reply_type(cls)


@lru_cache(1024)
def _reply_type(cls: Any) -> Any:
    for base in getattr(cls, "__orig_bases__", cls.__bases__):
        origin: Any = typing.get_origin(base) or base
        arguments = typing.get_args(base)
        if origin is Ask and arguments:
            return _resolved(arguments[0], cls)
        if origin is not Ask and Ask in getattr(origin, "__mro__", ()):
            inherited = _reply_type(origin)
            given = dict(zip(getattr(origin, "__parameters__", ()), arguments, strict=False))
            return _resolved(given[inherited], cls) if inherited in given else inherited
    return Any


def _resolved(annotation: Any, cls: type) -> Any:
    """With the names in quotes looked up in the class's module."""

    def holder() -> None:
        pass

    holder.__annotations__["reply"] = annotation
    names = vars(sys.modules[cls.__module__])
    return typing.get_type_hints(holder, names, include_extras=True)["reply"]
