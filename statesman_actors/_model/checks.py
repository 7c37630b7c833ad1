"""Checks of the arguments that callers pass. Each raises `TypeError` or `ValueError`."""

import inspect
from collections.abc import Mapping

import msgspec

MAX_NAME_BYTES = 1024
MAX_METADATA_BYTES = 64 * 1024
MAX_NUMBER = 2**62


def text(value: object, what: str, *, shortest: int = 1) -> str:
    """A partition, a prefix or a key: up to 1,024 bytes of UTF-8 without NUL."""
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type(value).__name__}")
    try:
        size = len(value) if value.isascii() else len(value.encode())
    except UnicodeEncodeError:
        raise ValueError(f"{what} must be valid Unicode, but has a lone surrogate") from None
    if not shortest <= size <= MAX_NAME_BYTES:
        raise ValueError(f"{what} must be {shortest} to 1,024 bytes of UTF-8, not {size:,}")
    if "\0" in value:
        raise ValueError(f"{what} must not contain NUL")
    return value if type(value) is str else str.__str__(value)


def name(value: object, what: str) -> str:
    """The name of a root, a namespace or a consumer."""
    checked = text(value, what)
    if len(checked) > 100 or not checked.isprintable():
        raise ValueError(f"{what} must be at most 100 printable characters, not {checked!r}")
    return checked


def count(value: object, what: str, *, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{what} must be an int, not {type(value).__name__}")
    if not least <= value <= MAX_NUMBER:
        raise ValueError(f"{what} must be between {least} and 2**62, not {value}")
    return value


def synchronous(function: object, what: str) -> None:
    if not callable(function):
        raise TypeError(f"{what} must be callable, not {type(function).__name__}")
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    ):
        raise TypeError(f"{what} may run more than once, so it must be a plain def, not async")


def metadata(value: Mapping[str, str]) -> str | None:
    """The metadata of a write, as JSON text."""
    if not isinstance(value, Mapping) or not all(
        isinstance(key, str) and isinstance(item, str) for key, item in value.items()
    ):
        raise TypeError("metadata must map str to str")
    try:
        encoded = msgspec.json.encode({str.__str__(k): str.__str__(v) for k, v in value.items()})
    except UnicodeEncodeError:
        raise ValueError("metadata must be valid Unicode, but has a lone surrogate") from None
    if len(encoded) > MAX_METADATA_BYTES:
        raise ValueError(f"metadata must be at most 64 KiB as JSON, not {len(encoded):,} bytes")
    return encoded.decode() if value else None
