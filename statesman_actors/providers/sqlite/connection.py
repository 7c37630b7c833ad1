"""One SQLite connection: its settings, its lock, its errors and its WAL."""

from __future__ import annotations

import contextlib
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._model.errors import ProviderError
from ..protocol import Busy, Uncertain
from ..sql.connection import FORMAT, Columns, Connection, check_format, no_namespace
from . import schema

WAL_BYTES = 4 * 1024 * 1024
"""The WAL is written back once it outgrows this, and cut to this when it starts over."""

_LOCK_ATTEMPT = 0.1  # seconds
_SCRUB_ATTEMPT = 2.0
_OLDEST_SQLITE = (3, 38)

_log = logging.getLogger("statesman_actors")

_ADVICE = {
    sqlite3.SQLITE_NOTADB: "It was left untouched; check the path.",
    sqlite3.SQLITE_FULL: "Free some disk space and try again.",
    sqlite3.SQLITE_IOERR: "Check that the disk works and is not full, and try again.",
    sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
    sqlite3.SQLITE_CANTOPEN: "Check the path and its permissions.",
    sqlite3.SQLITE_READONLY: "Check the permissions of the file and of its folder.",
}

# Closing any descriptor of a file drops all of the process's POSIX locks on it, so no thread
# may connect while another still has a new file open.
_creating = threading.Lock()


class SQLiteConnection(Connection):
    json_array = "json_array"
    json_aggregate = "json_group_array"

    def __init__(self, path: Path, *, read_only: bool) -> None:
        self._path = path
        self._read_only = read_only
        self._wal = f"{os.path.realpath(path)}-wal"
        self._checkpointer: SQLiteConnection | None = None
        self._unscrubbed = False  # whether the files may still hold what was erased
        self._db = self._connect()
        try:
            self.execute("PRAGMA synchronous = FULL")
            self.execute("PRAGMA fullfsync = ON")  # macOS flushes the drive only when asked
            self.execute("PRAGMA secure_delete = ON")  # a moved row leaves no copy to erase
            self.execute("PRAGMA wal_autocheckpoint = 0")
            self.execute("PRAGMA temp_store = MEMORY")
            self.execute("PRAGMA cache_size = -16384")
            self.execute(f"PRAGMA journal_size_limit = {WAL_BYTES}")
            self.execute(f"PRAGMA query_only = {int(read_only)}")
        except BaseException:
            self._db.close()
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
        return self._create(namespace) if found is None else found

    @staticmethod
    def input(columns: Columns) -> str:
        # The OFFSET keeps the subquery whole, so that a row is rendered once, not once a column.
        rows = "SELECT value AS item FROM json_each(?) LIMIT -1 OFFSET 0"
        fields = (f"json_extract(item, '$[{n}]') AS {name}" for n, (name, _) in enumerate(columns))
        return f"SELECT {', '.join(fields)} FROM ({rows})"

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        try:
            return self._db.execute(sql, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def begin_read(self) -> None:
        self.execute("BEGIN")

    def begin_write(self, namespace: int = 0) -> None:
        # SQLite's own busy handler sleeps longer and longer, which favours newcomers.
        give_up = time.monotonic() + _LOCK_ATTEMPT
        while True:
            try:
                self.execute("BEGIN IMMEDIATE")
                return
            except Busy:
                if time.monotonic() >= give_up:
                    raise

    def commit(self, *, scrub: bool) -> None:
        self.execute("COMMIT")
        self._unscrubbed |= scrub
        self._tidy(_SCRUB_ATTEMPT if scrub else 0)
        if scrub and self._unscrubbed:
            _log.warning(
                "%s still holds erased bytes, since another connection is in the way. "
                "This provider tries again after each commit, and when it closes.",
                self._path,
            )

    def rollback(self) -> None:
        with contextlib.suppress(sqlite3.Error):
            self._db.rollback()

    def close(self) -> None:
        if self._unscrubbed:
            self.rollback()
            self._tidy(0)
        if self._checkpointer is not None:
            self._checkpointer.close()
        self._db.close()

    def _connect(self) -> sqlite3.Connection:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ProviderError(f"SQLite {sqlite3.sqlite_version} is too old: 3.38 is needed.")
        try:
            with _creating:
                if not os.path.exists(self._path):
                    if self._read_only:
                        raise ProviderError(f"{self._path} does not exist. Check the path.")
                    os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
                if not os.path.isfile(self._path):  # opening a pipe would wait for ever
                    raise ProviderError(f"{self._path} is not a regular file. Check the path.")
                if os.path.getsize(self._path) == 1:  # SQLite would take it for an empty one
                    advice = _ADVICE[sqlite3.SQLITE_NOTADB]
                    raise ProviderError(f"{self._path}: file is not a database. {advice}")
                return sqlite3.connect(
                    f"{self._path.as_uri()}?mode={'ro' if self._read_only else 'rw'}",
                    uri=True,
                    timeout=0.003,
                    isolation_level=None,
                    check_same_thread=False,
                )
        except FileNotFoundError as error:
            folder = self._path.parent
            raise ProviderError(f"The folder {folder} does not exist. Create it first.") from error
        except OSError as error:
            raise ProviderError(f"{self._path} cannot be created: {error.strerror}.") from error
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def _failure(self, error: sqlite3.Error) -> ProviderError:
        code = getattr(error, "sqlite_errorcode", 0)
        if code & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
            return Busy(f"{self._path} is locked by another connection")
        kind = Uncertain if code == sqlite3.SQLITE_IOERR_FSYNC else ProviderError
        return kind(f"{self._path}: {error}. {_ADVICE.get(code & 0xFF, '')}".rstrip())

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

    def _tidy(self, patience: float) -> None:
        with contextlib.suppress(ProviderError, OSError):  # the commit stands; the next tries again
            if self._unscrubbed:
                self._scrub(patience)
            elif os.stat(self._wal).st_size > WAL_BYTES:
                self._checkpoint()

    def _checkpoint(self) -> bool:
        """Write the WAL back while this connection's lock keeps every other from committing.

        Before SQLite 3.51.3, a checkpoint that races a commit can lose that commit.
        Returns whether all of it was written back.
        """
        if self._checkpointer is None:
            self._checkpointer = SQLiteConnection(self._path, read_only=False)
        self.begin_write()
        try:
            for _ in range(4):  # a reader of an older snapshot holds it back, and is soon done
                _, frames, done = self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)")[0]
                if done == frames:
                    return True
                time.sleep(0.0005)
            return False
        finally:
            self.rollback()

    def _scrub(self, patience: float) -> None:
        """Empty the WAL, which still holds the pages as they were before an erase.

        A TRUNCATE checkpoint would, but it goes on without the write lock if that is taken.
        So checkpoint, and let a small commit start the WAL over and cut it to its own length.
        """
        give_up = time.monotonic() + patience
        two_pages = 3 * self.execute("PRAGMA page_size")[0][0]
        self.execute("PRAGMA journal_size_limit = 0")
        try:
            while True:
                with contextlib.suppress(Busy):
                    if self._checkpoint():
                        self.begin_write()
                        self.execute("UPDATE statesman_format SET scrubs = scrubs + 1")
                        self.execute("COMMIT")
                self._unscrubbed = os.stat(self._wal).st_size >= two_pages
                if not self._unscrubbed or time.monotonic() >= give_up:
                    return
                time.sleep(0.001)
        finally:
            self.rollback()
            self.execute(f"PRAGMA journal_size_limit = {WAL_BYTES}")
