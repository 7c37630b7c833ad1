"""The database, -wal and -shm files that a connection has open, seen from outside SQLite.

SQLite goes on writing to files that have been deleted or moved, so this checks that their paths
still lead to them. Nothing here takes a lock, and any thread may call it.
"""

from __future__ import annotations

import os
import struct
import time

from ..._model.errors import ProviderError
from ..protocol import Setback
from . import descriptors
from .descriptors import Identity, identity

_HEADER = 48
"""The -shm file starts with two copies of a header of this many bytes. Every commit changes it."""

_page_size_and_frames = struct.Struct("=14xHI").unpack_from
_WAL_HEADER, _FRAME_HEADER = 32, 24  # bytes
_SECOND = 1_000_000_000


def committed_bytes(header: bytes) -> int:
    """How much of the WAL holds commits."""
    page_size, frames = _page_size_and_frames(header)
    return _WAL_HEADER + int(frames * (_FRAME_HEADER + (65536 if page_size == 1 else page_size)))


class Files:
    def __init__(self, path: str) -> None:
        self.database = os.path.realpath(path)
        self.wal, self._shm = f"{self.database}-wal", f"{self.database}-shm"
        self._folder = os.path.dirname(self.database)
        self._expected: dict[str, Identity | None] = {self.database: identity(self.database)}
        self._checked_folder: tuple[int, int, int] | None = None
        self._shm_descriptor: int | None = None
        self._last_version: bytes | None = None
        self._lost: tuple[str, float] | None = None  # which file, and when that was noticed

    def add_wal(self) -> None:
        """Call this once the connection has read in WAL mode, and so has all three open."""
        if self.wal in self._expected:
            return
        wal, shm = identity(self.wal), identity(self._shm)
        self._expected = {**self._expected, self.wal: wal, self._shm: shm}
        self._checked_folder = None
        opened = descriptors.by_file()
        listed = self._expected[self.database] in opened
        # Connections of one process share one -shm file, even one that has since been deleted.
        if shm is None or (listed and shm not in opened):
            self._lost = self._shm, time.monotonic()
        elif len(found := opened.get(shm, [])) == 1:  # of several, which is SQLite's is unknown
            self._shm_descriptor = found[0]

    def release(self) -> None:
        """Call this before the connection closes."""
        self._shm_descriptor = None

    def in_place(self) -> bool:
        """Whether no file has been found deleted, moved or replaced. Once false, it stays so."""
        if self._lost is None:
            try:
                self._look()
            except (FileNotFoundError, NotADirectoryError):
                self._lost = self._folder, time.monotonic()
            except OSError:  # such as a folder that may no longer be searched, which loses nothing
                pass
        return self._lost is None

    def check(self) -> None:
        if not self.in_place():
            raise self.setbacks()[0].error

    def setbacks(self) -> list[Setback]:
        if self.in_place():
            return []
        assert self._lost is not None
        path, since = self._lost
        error = ProviderError(
            f"{path} was deleted, moved or replaced while it was open, so writes would be lost. "
            "Close every root that uses the database, then open it again. Keep its -wal file "
            "with it, but delete that if you have put a backup in its place."
        )
        return [Setback(error, time.monotonic() - since)]

    def version(self) -> bytes | None:
        """Bytes that differ after any commit by any process, or `None` if that is not known."""
        header = self.header()
        if header is None or not self.in_place():
            return None
        self._last_version = header
        return header

    def header(self) -> bytes | None:
        """`version`, without the check that the files are in place."""
        if (descriptor := self._shm_descriptor) is None:
            return None
        try:
            both = os.pread(descriptor, 2 * _HEADER, 0)
        except OSError:
            return None
        return both if both and both[:_HEADER] == both[_HEADER:] else None

    def wal_ends_at(self, header: bytes | None, page_size: int) -> bool:
        """Whether the WAL has not one whole frame more than it had at that header."""
        if header is None or header != self.header():
            return False
        return self.wal_bytes() < committed_bytes(header) + _FRAME_HEADER + page_size

    def wal_bytes(self) -> int:
        return os.stat(self.wal).st_size

    def extend_wal(self, count: int) -> None:
        """Under the write lock, append zeros, which SQLite does not take for a frame.

        SQLite holds no lock on the -wal file, so closing this second descriptor drops none.
        """
        with open(self.wal, "r+b", buffering=0) as file:
            if identity(file.fileno()) == self._expected[self.wal]:
                file.seek(0, os.SEEK_END)
                file.write(bytes(count))

    def wal_is_orphaned(self) -> bool:
        """Whether the database and its WAL were parted, and neither has been used since."""
        database, wal = self._expected[self.database], identity(self.wal)
        if identity(self.database) == database:
            return wal is None
        moved = descriptors.path_of(database)
        if moved is None or os.path.exists(f"{moved}-wal"):
            return False
        unused = identity(self.database) is None or self.header() == self._last_version
        return unused and wal in (None, self._expected.get(self.wal))

    def wal_may_hold_unseen_commits(self) -> bool:
        """Whether a later opener, who got other files, may have committed to this database."""
        return (
            not self.in_place()
            and identity(self.database) == self._expected[self.database]
            and identity(self.wal) is not None
            and self.wal_bytes() > 0
        )

    def _look(self) -> None:
        """Check the files, unless their folder is unchanged: deleting or renaming changes it."""
        folder = os.stat(self._folder)
        stamp = folder.st_ino, folder.st_mtime_ns, folder.st_ctime_ns
        if stamp == self._checked_folder:
            return
        # A second change within one tick of the file system's clock would leave the same stamp.
        changed = max(stamp[1:])
        tick = _SECOND // 20 if changed % _SECOND else 2 * _SECOND
        settled = time.time_ns() - changed > tick
        for path, expected in self._expected.items():
            if identity(path) != expected:
                self._lost = path, time.monotonic()
                return
        if settled:
            self._checked_folder = stamp
