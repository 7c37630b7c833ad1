"""One session in libpq's pipeline mode: many statements to a round trip, and no endless wait.

psycopg's cursors can neither time out nor leave an answer unread, so this uses its `pq` layer.
"""

from __future__ import annotations

import contextlib
import math
import secrets
import selectors
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from ..._model.errors import ProviderError
from ..protocol import Busy
from . import limits
from .errors import Lost, Silent, Unreachable
from .server import Server, first_line

_BIGINT, _TEXT = 20, 25  # type oids
_INTEGERS = (_BIGINT, 21, 23)
_LOCK_NOT_AVAILABLE = b"55P03"
_WAIT_FOR_STANDBY = b"SyncRepWaitForLSN"  # the server's function; its messages may be translated
_ONE_SEND = 8000  # libpq sends by itself once it holds 8 KiB
_MOST_PREPARED = 200
_LEAST_WAIT = 0.5  # seconds that a probe gives an answer, even if connecting took all its time
_AT_WORK = (
    "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND starts_with(query, $1) "
    "AND COALESCE(wait_event_type, '') NOT IN ('Client', 'Lock', 'IPC')"
)


class Statement(NamedTuple):
    sql: str
    parameters: Sequence[object] = ()


class Wire:
    def __init__(self, server: Server, **changes: str) -> None:
        self.opened_at = time.monotonic()
        self.prepares = False
        """Whether statements are kept prepared, which needs a session that is never swapped."""
        self.round_trip = math.inf
        """The seconds that the quickest exchange took."""
        self._server = server
        self._tag = f"/* statesman-actors {secrets.token_hex(6)} */ "
        self._prepared: dict[str, bytes] = {}
        self._names = 0
        self._expected: deque[str | None] = deque()  # per answer, the SQL that it prepares
        self._syncs = 0
        self._before_last: list[PGresult] = []  # of the latest `exchange`
        self._warnings = _Warnings()
        self._connection = server.connect(**changes)
        self._pq = self._connection.pgconn
        self._pq.notice_handler = self._warnings.hear
        self._socket = self._pq.socket
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)
        self._pq.enter_pipeline_mode()

    def prepare_if_direct(self, backend_pid: int) -> None:
        """Keep statements prepared, unless a pooler may swap the session between transactions.

        A pooler gives itself away by announcing a process id that is not the server's.
        """
        self.prepares = backend_pid == self._pq.backend_pid

    def exchange(self, statements: Sequence[Statement], answer: int = -1) -> list[Any]:
        """Run statements in one round trip. Returns the rows of one, or raises the first error.

        `answer` is that statement's index, counted from the end.
        """
        started = time.monotonic()
        self.post(statements)
        with self._guarded():
            results = self._receive()
            result, self._before_last = results[answer], results[:-1]
            self.round_trip = min(self.round_trip, time.monotonic() - started)
            return _rows(result)

    def post(self, statements: Sequence[Statement]) -> None:
        """Send statements, and leave their answers for the next `exchange` to check."""
        encoded = [(sql, [str(p).encode() for p in parameters]) for sql, parameters in statements]
        # The server times an idle client only after a Sync. What goes out in pieces gets one
        # before each message, or a client that paused between two pieces would keep its lock.
        unprepared = sum(len(sql) for sql, _ in encoded if sql not in self._prepared)
        in_pieces = unprepared + sum(200 + sum(map(len, data)) for _, data in encoded) > _ONE_SEND
        with self._guarded():
            for (sql, data), (_, parameters) in zip(encoded, statements, strict=True):
                texts = [isinstance(parameter, str) for parameter in parameters]
                name = self._prepared.get(sql)
                if name is None:
                    name = self._prepare(sql, texts)
                    if in_pieces and data:
                        self._sync()
                self._pq.send_query_prepared(name, data, texts)  # binary text cannot be cut at NUL
                self._expected.append(None)
                if in_pieces:
                    self._sync()
            if not in_pieces:
                self._sync()
            self._flush()

    def rows_before_last(self, count: int) -> list[list[Any]]:
        """After an `exchange`: the rows of so many queries that came right before its last."""
        results, self._before_last = self._before_last, []
        return [_rows(result) for result in results[len(results) - count :]]

    def drain(self) -> None:
        """Wait for the answers to what was posted."""
        with self._guarded():
            self._receive()

    def check(self) -> None:
        """Raise `Lost` if the server has hung up already."""
        with self._guarded():
            while self._selector.select(0):
                self._pq.consume_input()

    def close(self) -> None:
        self._selector.close()
        self._connection.close()

    def _prepare(self, sql: str, texts: Sequence[bool]) -> bytes:
        name = b""
        if self.prepares and len(self._prepared) < _MOST_PREPARED:
            self._names += 1
            name = self._prepared[sql] = b"statesman_%d" % self._names
        types = [_TEXT if text else _BIGINT for text in texts]
        self._pq.send_prepare(name, (self._tag + sql).encode(), types)
        self._expected.append(sql)
        return name

    def _sync(self) -> None:
        self._pq.pipeline_sync()
        self._syncs += 1

    def _flush(self) -> None:
        if self._pq.flush():
            self._selector.modify(self._socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while self._pq.flush():
                self._wait()
            self._selector.modify(self._socket, selectors.EVENT_READ)

    def _receive(self) -> list[PGresult]:
        """The results of the statements that were run."""
        results, failure = [], None
        while self._syncs:
            result = self._next_result()
            if result.status == ExecStatus.PIPELINE_SYNC:
                self._syncs -= 1
                continue
            if result.status == ExecStatus.FATAL_ERROR:
                error = self._failure(result)
                if isinstance(error, Lost):
                    raise error
                failure = failure or error
            if (prepared := self._expected.popleft()) is None:
                results.append(result)
            elif result.status != ExecStatus.COMMAND_OK:
                self._prepared.pop(prepared, None)
        if self._warnings.unreplicated:  # COMMIT reports success all the same
            raise Lost(f"{self._server} was told to stop waiting for its synchronous standby")
        if failure is not None:
            raise failure
        return results

    def _next_result(self) -> PGresult:
        for _ in range(2):  # one None ends each statement's results
            while self._pq.is_busy():
                self._wait()
            if (result := self._pq.get_result()) is not None:
                return result
        raise Lost(f"The connection to {self._server} was lost")

    def _wait(self) -> None:
        started = time.monotonic()
        while not self._selector.select(limits.SILENCE):
            waited = time.monotonic() - started
            trouble = Silent if waited >= limits.STATEMENT else self._diagnose()
            if trouble is not None and not self._selector.select(0):
                raise trouble(f"{self._server} timed out: it gave no answer for {waited:.0f} s")
        self._pq.consume_input()

    def _diagnose(self) -> type[Silent] | None:
        """Ask the same host, on another connection, whether it is only a long statement."""
        place = {key: getattr(self._pq, key).decode() for key in ("host", "hostaddr", "port")}
        try:
            with contextlib.closing(_Probe(self._server, **place)) as probe:
                return None if probe.exchange([Statement(_AT_WORK, (self._tag,))]) else Silent
        except Unreachable:
            return Unreachable
        except ProviderError:
            return Silent

    def _failure(self, result: PGresult) -> ProviderError:
        """Only the primary message is shown: the detail may quote a stored value."""
        field = result.error_field
        message = field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
        reason = first_line(message.decode(errors="replace"))
        if field(DiagnosticField.SEVERITY_NONLOCALIZED) != b"ERROR":
            return Lost(f"The connection to {self._server} was lost: {reason}")
        if field(DiagnosticField.SQLSTATE) == _LOCK_NOT_AVAILABLE:
            return Busy(f"{self._server} is locked by another connection")
        return ProviderError(f"{self._server}: {reason}")

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (psycopg.Error, OSError) as error:  # these hold no connection parameters
            reason = first_line(str(error))
            raise Lost(f"The connection to {self._server} was lost: {reason}") from None


class _Warnings:
    """Hears the server's notices. libpq keeps its callback alive, so it must not hold the wire."""

    unreplicated = False

    def hear(self, notice: PGresult) -> None:
        if notice.error_field(DiagnosticField.SOURCE_FUNCTION) == _WAIT_FOR_STANDBY:
            self.unreplicated = True


class _Probe(Wire):
    """A wire whose connect timeout covers its answer too. A pooler connects even with no server."""

    def __init__(self, server: Server, **changes: str) -> None:
        self._deadline = time.monotonic() + server.connect_timeout()
        super().__init__(server, **changes)

    def _wait(self) -> None:
        if not self._selector.select(max(self._deadline - time.monotonic(), _LEAST_WAIT)):
            raise Unreachable(f"{self._server} timed out")
        self._pq.consume_input()


def ping(server: Server) -> None:
    with contextlib.closing(_Probe(server)) as probe:
        probe.exchange([Statement("SELECT")])


def _rows(result: PGresult) -> list[Any]:
    readers = [int if result.ftype(c) in _INTEGERS else bytes.decode for c in range(result.nfields)]
    return [
        tuple(
            None if (data := result.get_value(row, column)) is None else read(data)
            for column, read in enumerate(readers)
        )
        for row in range(result.ntuples)
    ]
