"""One PostgreSQL connection: its transactions, its lock, and reconnecting between them.

Statements wait in a queue until one needs an answer, so a read of the tip is one round trip.
So is a planned commit. Any other takes three: the lock with the tip, the heads, and the changes
with COMMIT.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any

from ..._model.errors import ProviderError
from ..._model.records import Tip
from ..plan import Plan
from ..protocol import Busy, Uncertain
from ..sql.connection import FORMAT, Connection, check_format, no_namespace
from . import dialect, limits, plans, schema
from .errors import Lost, Silent, Unreachable
from .heartbeat import Heartbeat
from .link import Link
from .wire import Statement, Wire

_BEGIN_READ = Statement("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
# A writer must see what was committed while it waited for the lock, so it takes no snapshot.
_BEGIN_WRITE = Statement("BEGIN ISOLATION LEVEL READ COMMITTED")
_COMMIT, _ROLLBACK = Statement("COMMIT"), Statement("ROLLBACK")
_GREETING = Statement(
    "SELECT pg_backend_pid(), current_setting('server_encoding'), "
    "CAST(current_setting('server_version_num') AS bigint)"
)
_OLDEST_SERVER = 12
_QUEUED_CHARACTERS = 256 * 1024


class PostgresConnection(dialect.PostgresDialect, Connection):
    def __init__(self, link: Link, *, read_only: bool) -> None:
        self._link, self._server = link, link.server
        self._read_only = read_only
        self._wire: Wire | None = None
        self._settings: list[Statement] = []  # what each transaction has to set for itself
        self._queue: list[Statement] = []
        self._queued = 0
        self._begun = False  # whether the server has heard of this transaction
        self._unanswered = False  # whether changes were sent whose answers are still to be read
        self._heartbeat = Heartbeat(self._beat)

    def prepare(self, namespace: str) -> int:
        """Takes a lock only if something is missing."""
        try:
            self.begin_read()
            found = self._namespace_id(namespace)
        finally:
            self.rollback()
        if found is None and self._read_only:
            raise no_namespace(str(self._server), namespace)
        if found is None:
            found = self._create(namespace)
        self._link.opened(found)
        return found

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        self._queue.append(Statement(sql, parameters))
        return self._send()

    def change(self, sql: str, parameters: Sequence[object] = ()) -> None:
        self._queue.append(Statement(sql, parameters))
        self._queued += len(sql) + sum(len(p) for p in parameters if isinstance(p, str))
        if self._queued > _QUEUED_CHARACTERS:
            self._send(wait=False)

    pipelines = True

    def execute_all(self, statements: Sequence[tuple[str, Sequence[object]]]) -> list[list[Any]]:
        self._queue += [Statement(*statement) for statement in statements]
        last = self._send()
        return [*self._live_wire().rows_before_last(len(statements) - 1), last]

    def begin_read(self) -> None:
        self._queue = [_BEGIN_READ]

    def begin_write(self, namespace: int) -> Tip:
        self._queue = [_BEGIN_WRITE, *dialect.lock(namespace, self._link.namespace)]
        rows = self._send()
        if not rows:
            raise self._link.namespace_gone()
        with self._heartbeat.lock:
            self._heartbeat.start()
        return Tip(*rows[0][: len(Tip._fields)])

    def commit(self, *, scrub: bool) -> None:
        """Old row versions stay until the server vacuums them, so `scrub` changes nothing."""
        with self._heartbeat.lock:
            self._live_wire().check()
        self._queue.append(_COMMIT)
        try:
            self._send(ending=True)
        except Lost as error:
            raise Uncertain(str(error)) from error

    def ready_for_plan(self) -> bool:
        """False if the connection may be dead, since a lost plan costs a look-up."""
        with self._heartbeat.lock:
            if self._wire is None or self._wire.opened_at < self._link.outage.last_silence:
                return False
            try:
                if not self._wire.prepares:  # a pooler may lend the session out at a ROLLBACK
                    self._wire.drain()
                self._wire.check()
            except ProviderError as error:
                self._give_up_on(error)
                return False
            return True

    def commit_plan(self, namespace: int, make: Callable[[], Plan | None]) -> Tip | None:
        started = time.monotonic()
        if (plan := make()) is None:
            return None
        name, changes = self._link.namespace, plans.changes(plan, namespace)
        with self._heartbeat.lock:
            wire = self._live_wire()
            gate = plans.gate(plan, namespace, name, time.monotonic() - started + wire.round_trip)
            begin, rest = [_BEGIN_WRITE, *self._settings], [gate, *changes, _COMMIT]
            try:
                rows = wire.exchange([*begin, *dialect.lock(namespace, name), *rest], -len(rest))
            except Busy:
                self._post(_ROLLBACK)
                raise
            except BaseException as error:
                self._give_up_on(error)
                if isinstance(error, Lost):
                    raise Uncertain(str(error)) from error
                raise
        return plans.tip_found(rows)

    def rollback(self) -> None:
        """It does not wait for the answer."""
        self._queue, self._queued = [], 0
        with self._heartbeat.lock:
            begun, self._begun = self._begun, False
            if self._unanswered:  # an error among them would hit the next transaction
                self._disconnect()
            elif begun:
                self._post(_ROLLBACK)

    def close(self) -> None:
        self._heartbeat.stop()
        self._disconnect()
        self._link.outage.join()

    def _send(self, *, ending: bool = False, wait: bool = True) -> list[Any]:
        """Without `wait`, the server works on these while the caller makes the next."""
        statements, self._queue, self._queued = self._queue, [], 0
        with self._heartbeat.lock:
            try:
                if not self._begun:
                    return self._begin(statements)
                self._begun, self._unanswered = not ending, not wait
                wire = self._live_wire()
                if wait:
                    return wire.exchange(statements)
                wire.drain()
                wire.post(statements)
                return []
            except BaseException as error:
                if isinstance(error, Silent):
                    self._link.outage.note(error)
                if ending or not isinstance(error, Busy):  # a new session may find a new primary
                    self._disconnect()
                raise

    def _begin(self, statements: list[Statement]) -> list[Any]:
        """The first round trip changes nothing, so it is repeated if an idle session had died."""
        self._begun = True
        begin, *rest = statements
        outage = self._link.outage
        outage.check()
        if self._wire is not None and self._wire.opened_at < outage.last_silence:
            self._disconnect()
        if self._wire is not None:
            try:
                if not self._wire.prepares:  # a pooler may lend the session out at a ROLLBACK
                    self._wire.drain()
                return self._wire.exchange([begin, *self._settings, *rest])
            except Unreachable:
                raise
            except Lost as error:
                self._give_up_on(error)
        try:
            wire = self._connect()
            wire.post([begin, *self._settings])
            self._link.check_namespace(wire)
        except Busy:  # the session is not kept, since it has not been checked
            self._disconnect()
            raise
        return wire.exchange(rest)

    def _connect(self) -> Wire:
        wire = self._wire = Wire(self._server)
        pid, encoding, version = wire.exchange([_GREETING])[0]
        if encoding != "UTF8":
            raise ProviderError(
                f"{self._server} has the encoding {encoding}, which cannot hold all text. "
                "Use a database that was created with ENCODING 'UTF8'."
            )
        if version < _OLDEST_SERVER * 10_000:
            raise ProviderError(f"{self._server} is too old: version {_OLDEST_SERVER} is needed.")
        wire.prepare_if_direct(pid)  # behind a pooler, no setting may outlive its transaction
        settings = dialect.settings(self._link.schema(wire), local=not wire.prepares)
        self._settings = [] if wire.prepares else [settings]
        if wire.prepares:
            wire.post([settings])
        return wire

    def _give_up_on(self, error: BaseException) -> None:
        if isinstance(error, Silent):
            self._link.outage.note(error)
        self._disconnect()

    def _disconnect(self) -> None:
        wire, self._wire, self._unanswered = self._wire, None, False
        if wire is not None:
            wire.close()

    def _live_wire(self) -> Wire:
        if self._wire is None:
            raise ProviderError(f"The connection to {self._server} was lost in a transaction")
        return self._wire

    def _post(self, *statements: Statement) -> None:
        if self._wire is not None:
            try:
                self._wire.post(statements)
            except ProviderError:
                self._disconnect()

    def _beat(self) -> bool:
        if self._begun:
            self._post()  # a Sync alone restarts the server's timer
        return self._begun

    def _namespace_id(self, namespace: str) -> int | None:
        version = schema.version(self)
        check_format(version, str(self._server), read_only=self._read_only)
        usable = version == FORMAT or self._read_only
        return schema.namespace_id(self, namespace) if usable else None

    def _create(self, namespace: str) -> int:
        try:
            holding = dialect.holding(limits.PAUSED_HOLDER)
            self._queue = [_BEGIN_WRITE, Statement(f"SELECT {schema.LOCK}, {holding}")]
            found = self._namespace_id(namespace)
            if found is None:
                found = schema.create(self, namespace, str(self._server))
                self.commit(scrub=False)
        except Uncertain as error:
            raise Busy(str(error)) from error  # the next attempt finds out
        finally:
            self.rollback()
        return found
