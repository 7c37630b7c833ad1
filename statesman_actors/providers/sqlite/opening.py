"""Opens and closes SQLite's own connections, and refuses those that would do harm.

SQLite keeps a table of the locks that its process holds. A forked child inherits the table but
not the locks, so it may neither use, nor close, nor open again a file that was open at the fork.
"""

from __future__ import annotations

import ctypes
import os
import sqlite3
import stat
import sys
import threading
from pathlib import Path
from typing import NamedTuple

from ..._model.errors import ProviderError
from .descriptors import Identity, identity

NOT_A_DATABASE = "It was left untouched; check the path."

_OLDEST_SQLITE = (3, 38)


class _Opened(NamedTuple):
    file: Identity | None
    process: int


_open: dict[sqlite3.Connection, _Opened] = {}

# Closing any descriptor of a file drops all of the process's POSIX locks on it, so no thread
# may connect while another still has a new file open.
_creating = threading.Lock()


def connect(path: Path, *, read_only: bool) -> sqlite3.Connection:
    """A connection that has read nothing yet. A writer's missing file is created."""
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise ProviderError(f"SQLite {sqlite3.sqlite_version} is too old: 3.38 is needed.")
    try:
        with _creating:
            if not os.path.exists(path):
                if read_only:
                    raise ProviderError(f"{path} does not exist. Check the path.")
                os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            _check_kind(path)
            _check_not_inherited(path)
            _check_owner(path, read_only)
            db = sqlite3.connect(
                f"{path.as_uri()}?mode={'ro' if read_only else 'rw'}",
                uri=True,
                timeout=0.003,
                isolation_level=None,
                check_same_thread=False,
            )
            _open[db] = _Opened(identity(str(path)), os.getpid())
            return db
    except FileNotFoundError as error:
        raise ProviderError(f"The folder {path.parent} does not exist. Create it first.") from error
    except OSError as error:
        raise ProviderError(f"{path} cannot be created: {error.strerror}.") from error


def disconnect(db: sqlite3.Connection) -> None:
    db.close()
    _open.pop(db, None)


def _check_kind(path: Path) -> None:
    if not os.path.isfile(path):  # opening a pipe would wait for ever
        raise ProviderError(f"{path} is not a regular file. Check the path.")
    if os.path.getsize(path) == 1:  # SQLite would take it for an empty one
        raise ProviderError(f"{path}: file is not a database. {NOT_A_DATABASE}")


def _check_not_inherited(path: Path) -> None:
    file, process = identity(str(path)), os.getpid()
    if any(other.file == file and other.process != process for other in _open.copy().values()):
        raise ProviderError(
            f"{path} was open when this process was forked, so SQLite cannot lock it here and "
            "would lose writes. Fork before you open it or after you close it, or start the "
            "process with subprocess or multiprocessing's 'spawn' method."
        )


def _check_owner(path: Path, read_only: bool) -> None:
    """The first connection makes the -wal and -shm files, and only a writer removes them."""
    if sys.platform == "win32":
        return
    real, status = os.path.realpath(path), path.stat()
    if os.geteuid() in (0, status.st_uid):  # SQLite gives the files that root makes to the owner
        return
    if os.path.exists(f"{real}-wal") and os.path.exists(f"{real}-shm"):
        return
    if not read_only and os.access(real, os.W_OK, effective_ids=True):
        return
    folder = os.stat(os.path.dirname(real))
    group = folder.st_gid if folder.st_mode & stat.S_ISGID else os.getegid()
    if status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and group == status.st_gid):
        return
    raise ProviderError(
        f"{path} belongs to another user (uid {status.st_uid}), and no program has it open. "
        "Opening it would leave -wal and -shm files that lock its owner out. Run this as that "
        "user, or while the application is running, or on a copy of your own."
    )


def _disown() -> None:
    """In a forked child, keep the parent's connections from ever being closed, even at exit.

    Closing one would undo the parent's transaction in the memory that they share, or write back
    and delete a WAL that others have added to since.
    """
    global _creating
    _creating = threading.Lock()  # the thread that may have held it is gone
    for db, opened in _open.items():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(db))
        _open[db] = opened._replace(process=0)  # a descendant may get the parent's id


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown)
