"""Storage in one SQLite file, which any number of processes on one machine may share."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Self, TypeVar, cast

from ..._model.policies import Retention
from ..._model.records import Tip
from ..brief import like
from ..protocol import KEEP_ALL, Reader, Setback
from ..sql.provider import SqlProvider
from . import upkeep
from .connection import SQLiteConnection
from .last_tip import LastTip

T = TypeVar("T")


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
        self._last_tip = LastTip()
        self._main: SQLiteConnection | None = None  # the writer's, or else the reader's

    def __repr__(self) -> str:
        return f"SQLiteProvider({str(self.path)!r}, namespace={self.namespace!r})"

    def connect(self) -> SQLiteConnection:
        return SQLiteConnection(self.path, read_only=self.read_only, last_tip=self._last_tip)

    def follower(self) -> Self:
        twin = super().follower()
        twin._last_tip, twin._main = LastTip(), None
        return twin

    async def open(self) -> None:
        await super().open()
        try:
            lane = self._lanes[-1]
            self._main = cast(SQLiteConnection, lane.connection)
            await self.read(lambda _: None)  # connects while the path leads to the same file
            if not self.read_only:
                await lane.repeat(self._main.upkeep.tend, upkeep.INTERVAL)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        self._last_tip, self._main = LastTip(), None
        await super().close()

    async def read(self, work: Callable[[Reader], T]) -> T:
        if self._main is None:
            return await super().read(work)
        files, last_tip = self._main.files, self._last_tip
        version = files.version()

        def work_and_note_tip(tx: Reader) -> T:
            result = work(tx)
            last_tip.refresh(files, version, tx.tip)
            return result

        return await super().read(like(work, work_and_note_tip))

    def peek(self) -> Tip | None:
        return self._last_tip.get()

    def setbacks(self) -> list[Setback]:
        if self._main is None:
            return []
        return self._main.files.setbacks() or self._main.upkeep.setbacks()
