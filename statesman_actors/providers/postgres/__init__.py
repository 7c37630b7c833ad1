"""Storage in a PostgreSQL schema, which processes on any number of machines may share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from ..._model.policies import Retention
from ..._model.records import Tip
from ..plan import Plan
from ..protocol import KEEP_ALL, Reader, Writer
from ..sql.connection import Connection
from ..sql.provider import SqlProvider
from .errors import with_public_errors

if TYPE_CHECKING:
    from .link import Link

T = TypeVar("T")


class PostgresProvider(SqlProvider):
    """The ledger on the connection's `search_path`, or else a new one in its first schema.

    `conninfo` is a `postgresql://` URL or libpq's `key=value` pairs. Needs the `postgres` extra.
    """

    takes_plans = True

    def __init__(
        self,
        conninfo: str,
        *,
        namespace: str = "default",
        retention: Retention = KEEP_ALL,
        replace_retention: bool = False,
        single_writer: bool = False,
        read_only: bool = False,
    ) -> None:
        super().__init__(
            namespace=namespace,
            retention=retention,
            replace_retention=replace_retention,
            single_writer=single_writer,
            read_only=read_only,
        )
        try:
            from .server import Server  # psycopg is optional, and slow to import
        except ImportError as error:
            raise ImportError(
                "PostgresProvider needs psycopg 3: pip install 'statesman-actors[postgres]'",
                name="psycopg",
            ) from error
        self._server = Server(conninfo)
        self._link: Link | None = None  # while it is open; a `follower` made then has the same

    def __repr__(self) -> str:
        return f"PostgresProvider({self._server.label!r}, namespace={self.namespace!r})"

    def connect(self) -> Connection:
        from .connection import PostgresConnection

        return PostgresConnection(self._current_link(), read_only=self.read_only)

    async def open(self) -> None:
        self._link = self._current_link()
        await with_public_errors(super().open())

    async def read(self, work: Callable[[Reader], T]) -> T:
        return await with_public_errors(super().read(work))

    async def write(self, work: Callable[[Writer], T]) -> T:
        return await with_public_errors(super().write(work))

    async def write_planned(
        self, plan: Callable[[], Plan | None], work: Callable[[Writer], object]
    ) -> Tip | None:
        return await with_public_errors(super().write_planned(plan, work))

    async def close(self) -> None:
        try:
            await super().close()
        finally:
            self._link = None

    def _current_link(self) -> Link:
        from .link import Link

        return self._link or Link(self._server, self.namespace)
