"""The ways in which a connection fails. Outside the provider, each is a plain `ProviderError`."""

from collections.abc import Awaitable
from typing import TypeVar

from ..._model.errors import ProviderError

T = TypeVar("T")


class Lost(ProviderError):
    """The connection is gone. Whatever was sent may have run."""


class Silent(Lost):
    """The server stopped answering on this connection."""


class Unreachable(Silent):
    """A new connection got no answer either, so another attempt is likely to wait as long."""


async def with_public_errors(call: Awaitable[T]) -> T:
    try:
        return await call
    except Lost as error:
        raise ProviderError(*error.args) from error.__cause__
