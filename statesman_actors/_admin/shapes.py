"""Checking an operator's JSON against what storage knows of a state's type."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

import msgspec

from .._codec import CodecError
from .._codec.depth import check_depth
from .._codec.stand_in import StandIn
from .._ledger import catalog
from .._model.earlier import Declaration
from .._model.values import check_size
from ..providers.protocol import Reader


class Checked(NamedTuple):
    """A value that fits, as the text to store."""

    text: str
    version: int
    unchecked: list[str]  # the application's own rules for it, which could not be applied


def check(tx: Reader, root: str, path: str, given: str) -> Checked:
    """Against the newest declaration. No error quotes the value."""
    newest, last_opened = _declarations(tx, root, path)
    try:
        text = _one_line(given)
        if newest.outline is None:
            return Checked(text, newest.version, ["the state's codec"])
        unchecked = _stand_in(path, newest).check(text)
    except CodecError as error:
        raise ValueError(
            f"The value does not fit version {newest.version} of {path}: {error}. "
            "Nothing was written."
        ) from None
    if last_opened is not None and last_opened.outline is not None:
        try:
            _stand_in(path, last_opened).check_past_added_fields(text)
        except CodecError as error:
            raise ValueError(
                f"Version {newest.version} of {path} has been declared with two types, and the "
                f"code that opened it last could not read this value: {error}. Nothing was written."
            ) from None
    return Checked(text, newest.version, unchecked + ["the state's validate"] * newest.validates)


def _declarations(tx: Reader, root: str, path: str) -> tuple[Declaration, Declaration | None]:
    """The newest, and the last opener's if that is an earlier one of the same version.

    The manifest alone will not do: it has the last opener's, who may have been an old script.
    """
    known, opened = catalog.declared(tx, root, path)
    newest = max(reversed(known), key=lambda each: each.version, default=None)
    if newest is None or (newest.outline is None and not newest.has_codec):
        raise ValueError(
            f"Storage does not have the exact type of {path}, so no value can be checked. "
            "Open the store once with the application's newest code, on this release."
        )
    rival = opened is not None and opened != newest and opened.version == newest.version
    return newest, opened if rival else None


def _stand_in(path: str, declaration: Declaration) -> StandIn:
    try:
        return StandIn(declaration.outline)
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise ValueError(
            f"The stored type of {path} cannot be read. Open the store with the application again."
        ) from None


def _one_line(given: str) -> str:
    """Numbers keep their digits."""
    try:
        data = given.encode()
        check_depth(data)
        msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError) as error:
        reason = error if isinstance(error, msgspec.DecodeError) else "not UTF-8"
        raise ValueError(
            f"The value is not JSON ({reason}). A string needs its quotes: '\"tea\"'."
        ) from None
    json.loads(given, object_pairs_hook=_without_repeats, parse_int=str, parse_float=str)
    data = msgspec.json.format(data, indent=-1)
    check_size(len(data))
    return data.decode()


def _without_repeats(pairs: list[tuple[str, Any]]) -> None:
    """Parsers disagree on which of two equal keys counts."""
    if len(dict(pairs)) < len(pairs):
        raise CodecError("an object has the same key twice")
