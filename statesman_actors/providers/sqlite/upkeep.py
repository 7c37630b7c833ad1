"""Looks after the WAL: writes it back when it is long, and empties it after an erase.

Both need every reader of an older snapshot to have gone, so neither may be possible for a long
time. They are tried after commits and while the writer is idle, and never fail a commit.
"""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable

from ..._model.errors import ProviderError
from ..protocol import Busy, Setback
from ..sql.connection import Connection
from .files import Files, committed_bytes

WAL_BYTES = 4 * 1024 * 1024
"""The WAL is written back once it outgrows this, and cut to this when it starts over."""

INTERVAL = 0.25
"""Seconds between the calls of `Upkeep.tend`."""

_OVERDUE = 60  # seconds after which an unfinished scrub is a setback
_WARN_EVERY = 60  # seconds; expiry erases all the time, and often meets another process
_PROMPT_RETRIES = 3  # most readers are soon done, so the first retries come with the next commits
_PAUSE_FACTOR = 50  # later ones pause for at least this many times as long as the last one took
_LONGEST_PAUSE = 1.0
_EXTENSION = 1024 * 1024  # bytes
_SMALL_COMMIT = _EXTENSION // 8

# The count is negative from an erase's own commit until its scrub is done, so that any writer
# can finish what another began. Each of these statements makes it a number it never was before.
_OWE_SCRUB = "UPDATE statesman_format SET scrubs = -abs(scrubs) - 1 RETURNING scrubs"
_END_SCRUB = "UPDATE statesman_format SET scrubs = -scrubs WHERE scrubs = ? RETURNING scrubs"

_log = logging.getLogger("statesman_actors")


class Upkeep:
    """Runs on the thread of the writer's connection, except for `setbacks`."""

    def __init__(self, writer: Connection, files: Files, connect: Callable[[], Connection]) -> None:
        self._writer, self._files, self._connect = writer, files, connect
        self._checkpointer: Connection | None = None
        self._tended: bytes | None = None  # the files' version when `tend` last looked
        self._owed_since: float | None = None  # since when the files may hold what was erased
        self._failure: tuple[str, float] | None = None  # the last, and when the first was
        self._misses = 0
        self._retry_at = 0.0
        self._written_back = -1  # frames, as of the last checkpoint that was held back
        self._used = self._length = 0  # the WAL's bytes, as `_make_room` last saw them
        self._quiet_until = 0.0
        self._rescued = self._loss_logged = False

    def before_erase(self) -> None:
        """Call this inside the transaction that erases."""
        self._writer.execute(_OWE_SCRUB)

    def after_erase(self, patience: float) -> None:
        """Scrub at once, unless an earlier scrub is still waiting for a reader to go."""
        if self._owed_since is None:
            self._owed_since = time.monotonic()
            self._attempt(patience)
        else:
            self._attempt_if_due()
        if self._owed_since is not None and time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + _WARN_EVERY
            _log.warning(
                "%s still holds erased bytes. A writer removes them as soon as no other "
                "connection is in the way.",
                self._files.database,
            )

    def after_commit(self, version: bytes | None) -> None:
        if version is None or self._misses or committed_bytes(version) > WAL_BYTES:
            self._attempt_if_due()
            if version is not None and self._misses > _PROMPT_RETRIES and self._failure is None:
                self._make_room(committed_bytes(version))

    def tend(self) -> None:
        """Do what no commit of this writer prompts, such as a scrub that another one left."""
        if not self._files.in_place():
            self.rescue()
            return
        version = self._files.version()
        if self._owed_since is None and (version is None or version != self._tended):
            with contextlib.suppress(ProviderError):
                if self._scrub_is_owed():
                    self._owed_since = time.monotonic()
                self._tended = version
        if self._owed_since is not None or self._misses:
            self._attempt_if_due()

    def rescue(self) -> None:
        """The files are not in place. Save the commits in a WAL that nobody would find again."""
        if not self._loss_logged:
            self._loss_logged = True
            _log.error("%s", self._files.setbacks()[0].error)
        with contextlib.suppress(ProviderError, OSError):
            if not self._rescued and self._files.wal_is_orphaned():
                busy, _, _ = self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0]
                self._rescued = not busy

    def close(self, patience: float) -> None:
        if not self._files.in_place():
            self.rescue()
        elif self._owed_since is not None:
            self._attempt(patience)
        if self._checkpointer is not None:
            self._checkpointer.close()

    def setbacks(self) -> list[Setback]:
        found, now = [], time.monotonic()
        if (failure := self._failure) is not None:
            found.append(Setback(ProviderError(failure[0]), now - failure[1]))
        if (since := self._owed_since) is not None and now - since >= _OVERDUE:
            error = ProviderError(
                f"{self._files.database} still holds erased bytes, since its WAL cannot be "
                "emptied. End any transaction that another connection keeps open."
            )
            found.append(Setback(error, now - since))
        return found

    def _attempt_if_due(self) -> None:
        if not self._misses or time.monotonic() >= self._retry_at:
            self._attempt(0)

    def _attempt(self, patience: float) -> None:
        started = time.monotonic()
        try:
            if self._owed_since is not None:
                done = self._scrub(started + patience)
            else:
                done = self._files.wal_bytes() <= WAL_BYTES or self._checkpoint()
        except Busy:
            done = False
        except (ProviderError, OSError) as error:
            done = False
            self._failed(error)
        if done:
            self._misses, self._failure, self._written_back = 0, None, -1
            self._length = 0
            return
        self._misses += 1
        now = time.monotonic()
        least = min(0.001 * self._misses**2, INTERVAL)
        pause = min(max(least, _PAUSE_FACTOR * (now - started)), _LONGEST_PAUSE)
        self._retry_at = now + pause if self._misses > _PROMPT_RETRIES else now

    def _make_room(self, used: int) -> None:
        """Extend a WAL that has to grow, since syncing a file takes far longer if it has grown."""
        step, self._used = used - self._used, used
        if step < 0:  # it has started over, and was cut
            self._length = 0
        elif step <= _SMALL_COMMIT and used + step > self._length:
            with contextlib.suppress(ProviderError, OSError):
                self._writer.begin_write(0)
                try:
                    if self._files.wal_bytes() < used + step:
                        self._files.extend_wal(_EXTENSION)
                    self._length = self._files.wal_bytes()
                finally:
                    self._writer.rollback()

    def _failed(self, error: Exception) -> None:
        message = (
            f"The WAL of {self._files.database} cannot be written back, and grows with every "
            f"commit: {error}"
        )
        if self._failure is None:
            _log.error("%s", message)
        self._failure = message, self._failure[1] if self._failure else time.monotonic()

    def _checkpoint(self) -> bool:
        """Write the WAL back while the writer's lock keeps every other from committing.

        Before SQLite 3.51.3, a checkpoint that races a commit can lose that commit.
        Returns whether all of it was written back.
        """
        self._writer.begin_write(0)
        try:
            if self._checkpointer is None:
                self._checkpointer = self._connect()
            for _ in range(4):
                busy, frames, done = self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)")[0]
                if not busy and done == frames:
                    return True
                if done == self._written_back:  # the same reader as last time is in the way
                    break
                time.sleep(0.0005)
            self._written_back = done
            return False
        finally:
            self._writer.rollback()

    def _scrub_is_owed(self) -> bool:
        return bool(self._writer.execute("SELECT 1 FROM statesman_format WHERE scrubs < 0"))

    def _scrub(self, give_up: float) -> bool:
        while self._scrub_is_owed() and not self._empty_wal():
            if time.monotonic() >= give_up:
                return False
            time.sleep(0.001)
        self._owed_since = None
        return True

    def _empty_wal(self) -> bool:
        """The WAL still holds the pages as they were before an erase.

        A TRUNCATE checkpoint would empty it, but goes on without the write lock if that is taken.
        So checkpoint, and let a small commit start the WAL over and cut it to its own length.
        """
        if not self._checkpoint():
            return False
        self._writer.execute("PRAGMA journal_size_limit = 0")
        try:
            owed = self._commit(_OWE_SCRUB)
        finally:
            self._writer.execute(f"PRAGMA journal_size_limit = {WAL_BYTES}")
        if self._files.wal_bytes() >= 3 * self._writer.execute("PRAGMA page_size")[0][0]:
            return False
        return bool(self._commit(_END_SCRUB, *owed))

    def _commit(self, sql: str, *parameters: int) -> list[int]:
        self._writer.begin_write(0)
        try:
            rows = self._writer.execute(sql, parameters)
            self._writer.execute("COMMIT")
        finally:
            self._writer.rollback()
        return [number for (number,) in rows]
