"""The ways in which a connection fails."""

from ..._model.errors import ProviderError


class Lost(ProviderError):
    """The connection is gone. Whatever was sent may have run."""


class Silent(Lost):
    """The server stopped answering on this connection."""


class Unreachable(Silent):
    """A new connection got no answer either, so another attempt is likely to wait as long."""
