"""The pair of functions that converts one type, and how a failure in them is traced to a field.

The functions track no path. After a failure, `explain` repeats the conversion part by part and
follows the part that fails.
"""

import traceback
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import attrs
import msgspec

from .nodes import full_name


class CodecError(ValueError):
    """A type or value that the codec cannot handle. The message names a field, never a value."""


class Mismatch(Exception):
    """Why something was refused, in words that are safe to show. `step` extends the path."""

    def __init__(self, reason: str, step: str = "") -> None:
        self.reason = reason
        self.step = step


def expected(wanted: str, found: object) -> Mismatch:
    return Mismatch(f"expected {wanted}, found {full_name(type(found))}")


def printable(key: object) -> str:
    """A stored field's name as a message may show it: short, and with no control characters."""
    return ascii(key[:100])[1:-1] if isinstance(key, str) else f"<{type(key).__name__}>"


write_json = msgspec.json.Encoder(enc_hook=str.__str__).encode
"""For what `Hooks.encode` returns, in which msgspec may have left a subclass of `str`."""

Convert: TypeAlias = Callable[[Any], Any]
Part: TypeAlias = tuple[str, "Hooks", Any]  # a step in the path, its hooks, and its content
Parts: TypeAlias = Callable[[Any], Iterable[Part]]


def no_parts(_: object) -> Iterable[Part]:
    return ()


@attrs.frozen
class Hooks:
    encode: Convert
    """From a value to plain JSON data."""
    decode: Convert
    """The reverse, leaving the data unchanged."""
    value_parts: Parts = no_parts
    """The parts of a value. May raise `Mismatch` if the value as a whole is wrong."""
    data_parts: Parts = no_parts
    """The same for JSON data."""
    plain: object = None
    """The msgspec type, if msgspec alone converts this type exactly as these hooks do."""
    unchanged: frozenset[type] = frozenset()
    """The classes whose instances both functions return as they are, so need no call."""


def text_of(hooks: Hooks, value: object) -> bytes | None:
    """Its JSON, or `None` if it has none."""
    try:
        return write_json(hooks.encode(value))
    except Exception:
        return None


def explain(
    error: Exception,
    hooks: Hooks,
    subject: object,
    parts: Callable[[Hooks], Parts],
    attempt: Callable[[Hooks, Any], object],
) -> CodecError:
    path = "$"
    while not isinstance(error, RecursionError):
        try:
            failure = _first_failure(parts(hooks)(subject), attempt)
        except Exception as refusal:
            error = refusal
            break
        if failure is None:
            break
        (step, hooks, subject), error = failure
        path += step
    return CodecError(path + _ending(error))


def _first_failure(
    parts: Iterable[Part], attempt: Callable[[Hooks, Any], object]
) -> tuple[Part, Exception] | None:
    for part in parts:
        try:
            attempt(part[1], part[2])
        except Exception as error:
            return part, error
    return None


def _ending(error: Exception) -> str:
    if isinstance(error, Mismatch):
        return f"{error.step}: {error.reason}"
    if isinstance(error, RecursionError):
        return ": nested too deeply, or contains itself"
    # The text of any other exception may quote the value.
    return f"{_validated_field(error)}: refused with {type(error).__name__}"


def _validated_field(error: Exception) -> str:
    """An attrs validator is passed its field, so the traceback tells which one it was."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        for local in frame.f_locals.values():
            if isinstance(local, attrs.Attribute):
                return f".{local.name}"
    return ""
