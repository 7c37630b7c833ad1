"""Reading rows that may have been damaged. No message quotes one, since it may be sensitive."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from ..._model.errors import ProviderError
from ..protocol import Damaged

T = TypeVar("T")

# Only SQLite lets a column hold such things. It reports them by message, with no code of their own.
_UNREADABLE = {
    "Could not decode to UTF-8": "its text is not UTF-8",
    "JSON cannot hold BLOB values": "it has bytes in the place of text or a number",
}


def damaged(why: str) -> Damaged:
    return Damaged(
        f"The ledger is damaged: a stored row cannot be read ({why}). "
        "Run `statesman-actors verify`."
    )


def explain(error: ProviderError) -> None:
    """Raise `Damaged` if that is why a query failed."""
    for sign, why in _UNREADABLE.items():
        if sign in str(error):
            raise damaged(why) from None


def decoder(kind: type[T]) -> Callable[[str], T]:
    """For rows that come as JSON."""
    decode = msgspec.json.Decoder(kind).decode

    def checked(text: str) -> T:
        try:
            return decode(text)
        except msgspec.DecodeError as error:
            raise damaged(f"it is missing or has the wrong form: {error}") from None

    return checked


def typed(rows: Any, kind: type[T]) -> T:
    """For rows that come as they are."""
    try:
        return msgspec.convert(rows, kind)
    except msgspec.ValidationError as error:
        raise damaged(f"it has the wrong form: {error}") from None
