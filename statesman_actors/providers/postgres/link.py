"""What the connections of an open provider have in common."""

from ..._model.errors import ProviderError
from . import search_path
from .outage import Outage
from .server import Server
from .wire import Statement, Wire, ping

_NAMESPACE_ID = "SELECT id FROM statesman_namespaces WHERE name = $1"


class Link:
    """It holds every later session to the schema and the namespace that the first one found."""

    def __init__(self, server: Server, namespace: str) -> None:
        self.server = server
        self.namespace = namespace
        self.outage = Outage(lambda: ping(server))
        self._schema: str | None = None
        self._namespace_id: int | None = None

    def schema(self, wire: Wire) -> str:
        if self._schema is None:
            self._schema = search_path.ledger_schema(wire, str(self.server))
        return self._schema

    def opened(self, namespace_id: int) -> None:
        self._namespace_id = namespace_id

    def check_namespace(self, wire: Wire) -> None:
        """For a new session. A restored copy may lack the namespace, or give its id to another."""
        if self._namespace_id is not None:
            rows = wire.exchange([Statement(_NAMESPACE_ID, (self.namespace,))])
            if rows != [(self._namespace_id,)]:
                raise self.namespace_gone()

    def namespace_gone(self) -> ProviderError:
        return ProviderError(
            f"{self.server} no longer has the namespace {self.namespace!r} that was opened. It was "
            "deleted, or an earlier copy was restored. Check the storage, then open it again."
        )
