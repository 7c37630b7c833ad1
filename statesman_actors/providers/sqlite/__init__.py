"""Storage in one SQLite file, which any number of processes on one machine may share."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Self

from ..._model.errors import ProviderError
from ..._model.policies import Retention
from ..._model.records import Tip
from ..protocol import KEEP_ALL
from ..sql.provider import SqlProvider
from ..sql.queries import SELECT_TIP
from .connection import SQLiteConnection


class SQLiteProvider(SqlProvider):
    """A ledger in a SQLite file, in WAL mode with `synchronous=FULL`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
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
        if os.fspath(path) in ("", ":memory:"):
            raise ValueError("SQLiteProvider needs a file; for no file, use MemoryProvider()")
        self.path = Path(path).absolute()
        self._peeker: SQLiteConnection | None = None

    def __repr__(self) -> str:
        return f"SQLiteProvider({str(self.path)!r}, namespace={self.namespace!r})"

    def connect(self) -> SQLiteConnection:
        return SQLiteConnection(self.path, read_only=self.read_only)

    def follower(self) -> Self:
        twin = super().follower()
        twin._peeker = None
        return twin

    async def open(self) -> None:
        await super().open()
        try:
            await self._lane(0).run(lambda _: self._connect_peeker())
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        # The last connection to close writes the WAL back, and that must be a thread's job.
        if self._lanes:
            await self._lanes[0].finish(self._disconnect_peeker)
        await super().close()

    def peek(self) -> Tip | None:
        """Runs on the event loop: a WAL reader waits for no writer, and this page is hot."""
        if self._peeker is None:
            return None
        try:
            return Tip(*self._peeker.execute(SELECT_TIP, (self._namespace_id,))[0])
        except ProviderError:
            return None

    def _connect_peeker(self) -> None:
        self._peeker = self.connect()
        self._peeker.execute(SELECT_TIP, (self._namespace_id,))
        self._peeker.execute("PRAGMA busy_timeout = 0")

    def _disconnect_peeker(self) -> None:
        peeker, self._peeker = self._peeker, None
        if peeker is not None:
            peeker.close()
