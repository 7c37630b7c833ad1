"""One SQLite connection: its settings, its lock, its commits and its errors."""

from __future__ import annotations

import contextlib
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._model.errors import ProviderError
from ..._model.records import Tip
from ..protocol import Busy, Uncertain
from ..sql.connection import FORMAT, Connection, check_format, no_namespace
from ..sql.handover import before_call
from ..sql.queries import SELECT_TIP
from . import inputs, opening, schema
from .files import Files
from .last_tip import LastTip
from .upkeep import WAL_BYTES, Upkeep

# A statement with a batch of this many characters runs long enough for the event loop to work
# meanwhile. The reader's limit is lower, since every commit empties its page cache.
_LONG_READ, _LONG_WRITE = 1800, 6000

_LOCK_ATTEMPT = 0.1  # seconds
_SCRUB_ATTEMPT = 0.05  # seconds; this provider's other writes wait meanwhile

_ADVICE = {
    sqlite3.SQLITE_NOTADB: opening.NOT_A_DATABASE,
    sqlite3.SQLITE_FULL: "Free some disk space and try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk works and is not full, and try again.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
    sqlite3.SQLITE_CANTOPEN: "Check the path and its permissions.",
    sqlite3.SQLITE_READONLY: "Check the permissions of the file and of its folder.",
}


class SQLiteConnection(Connection):
    json_array = "json_array"
    json_aggregate = "json_group_array"
    input = staticmethod(inputs.select)
    input_parameters = staticmethod(inputs.parameters)

    def __init__(self, path: Path, *, read_only: bool, last_tip: LastTip) -> None:
        self._path = path
        self._sent = 0  # characters of batches, in this transaction
        self._read_only = read_only
        self._last_tip = last_tip
        self._namespace: int | None = None  # only the writer's connection has one
        self._header_at_begin: bytes | None = None
        try:
            self._db = opening.connect(path, read_only=read_only)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        try:
            self.files = Files(str(path))
            self.upkeep = Upkeep(self, self.files, self._connect_again)
            self.execute("PRAGMA synchronous = FULL")
            self.execute("PRAGMA fullfsync = ON")  # macOS flushes the drive only when asked
            self.execute("PRAGMA secure_delete = ON")  # a moved row leaves no copy to erase
            self.execute("PRAGMA wal_autocheckpoint = 0")
            self.execute("PRAGMA temp_store = MEMORY")
            self.execute("PRAGMA cache_size = -16384")
            self.execute(f"PRAGMA journal_size_limit = {WAL_BYTES}")
            self.execute(f"PRAGMA query_only = {int(read_only)}")
            self._find_wal()
        except BaseException:
            opening.disconnect(self._db)
            raise

    def prepare(self, namespace: str) -> int:
        """Takes the write lock only if something is missing."""
        if self.execute("PRAGMA encoding") != [("UTF-8",)]:
            raise ProviderError(
                f"{self._path} is not UTF-8, and sorts text otherwise. Use a new file."
            )
        found = self._namespace_id(namespace)
        if self._read_only:
            if found is None:
                raise no_namespace(str(self._path), namespace)
            return found
        if self.execute("PRAGMA journal_mode = WAL") != [("wal",)]:
            raise ProviderError(f"{self._path} cannot use WAL mode. Put it on a local disk.")
        self._find_wal()
        self._namespace = self._create(namespace) if found is None else found
        return self._namespace

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        size = len(batch) if parameters and type(batch := parameters[0]) is str else 0
        self._sent += size
        long = _LONG_READ if self._namespace is None else _LONG_WRITE
        before_call(long=(self._sent if sql == "COMMIT" else size) > long)
        try:
            return self._db.execute(sql, parameters).fetchall()
        except (sqlite3.Error, MemoryError, OverflowError) as error:
            raise self._failure(error) from error

    def begin_read(self) -> None:
        self.files.check()
        self.execute("BEGIN")

    def begin_write(self, namespace: int = 0) -> Tip | None:
        # SQLite's own busy handler sleeps longer and longer, which favours newcomers.
        give_up, self._sent = time.monotonic() + _LOCK_ATTEMPT, 0
        while True:
            if not self.files.in_place():
                self.upkeep.rescue()
                self.files.check()
            try:
                self.execute("BEGIN IMMEDIATE")
                self._header_at_begin = self.files.header()
                return self._last_tip.at(self._header_at_begin)
            except Busy:
                if time.monotonic() >= give_up:
                    raise

    def commit(self, *, scrub: bool) -> None:
        if scrub:
            self.upkeep.before_erase()
        try:
            self.execute("COMMIT")
            if (version := self.files.version()) is None:
                self.files.check()
        except ProviderError as error:
            if isinstance(error, Busy) or self._left_nothing():
                raise
            raise Uncertain(str(error)) from error
        if scrub:
            self.upkeep.after_erase(_SCRUB_ATTEMPT)
            version = self.files.version()
        else:
            self.upkeep.after_commit(version)
        self._last_tip.refresh(self.files, version, self._tip)

    def rollback(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self._db.rollback()

    def close(self) -> None:
        self.rollback()
        if self._namespace is not None:
            self.upkeep.close(_SCRUB_ATTEMPT)
        self.files.release()
        with contextlib.ExitStack() as stack:
            # The last connection to close writes back the commits that it knows of, and deletes
            # the WAL with any others. A read-only one does neither, so let one be the last.
            with contextlib.suppress(ProviderError, OSError, sqlite3.Error):
                if not self._read_only and self.files.wal_may_hold_unseen_commits():
                    last = opening.connect(Path(self.files.database), read_only=True)
                    stack.callback(opening.disconnect, last)
                    last.execute("PRAGMA schema_version")
            opening.disconnect(self._db)

    def _connect_again(self) -> SQLiteConnection:
        """Another connection to this file, even if a symbolic link now leads to another."""
        return SQLiteConnection(Path(self.files.database), read_only=False, last_tip=LastTip())

    def _find_wal(self) -> None:
        self.execute("PRAGMA schema_version")  # SQLite opens the WAL with the first read
        if self.execute("PRAGMA journal_mode") == [("wal",)]:
            self.files.add_wal()

    def _left_nothing(self) -> bool:
        """A failed commit may be whole in the WAL, where the recovery from a crash would find it.

        It is not if the disk was so full that the WAL could not grow by a frame.
        """
        with contextlib.suppress(ProviderError, OSError):
            page_size = self.execute("PRAGMA page_size")[0][0]
            return self.files.in_place() and self.files.wal_ends_at(
                self._header_at_begin, page_size
            )
        return False

    def _tip(self) -> Tip:
        return Tip(*self.execute(SELECT_TIP, (self._namespace,))[0])

    def _failure(self, error: Exception) -> ProviderError:
        if isinstance(error, MemoryError):
            return ProviderError(f"{self._path}: out of memory. Free some and try again.")
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
            return Busy(f"{self._path} is locked by another connection")
        return ProviderError(f"{self._path}: {error}. {_ADVICE.get(code, '')}".rstrip())

    def _namespace_id(self, namespace: str) -> int | None:
        try:
            version = schema.version(self._db)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        check_format(version, str(self._path), read_only=self._read_only)
        if version < FORMAT and not self._read_only:
            return None
        rows = self.execute("SELECT id FROM statesman_namespaces WHERE name = ?", (namespace,))
        return rows[0][0] if rows else None

    def _create(self, namespace: str) -> int:
        self.begin_write()
        try:
            found = self._namespace_id(namespace)
            if found is None:
                found = schema.create(self._db, namespace)
            self._db.commit()
        except sqlite3.Error as error:
            raise self._failure(error) from error
        finally:
            self.rollback()
        return found
