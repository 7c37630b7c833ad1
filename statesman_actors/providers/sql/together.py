"""Running brief reads together: on one snapshot and, on a server, in shared round trips.

Such a read depends on nothing but the snapshot. So it can be stopped at the first statement that
has no answer yet. The statements of all the reads go out in one pipeline, and then each read runs
again from its start, with the answers so far.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from ..protocol import Reader
from . import queries
from .connection import Connection
from .queries import Query
from .reader import SqlReader
from .worker import Job

_MOST_TRIPS = 12

_Statement = tuple[str, tuple[object, ...]]


class BriefRead(Job):
    """`alone` runs the same work in a transaction of its own."""

    def __init__(
        self, namespace: int, work: Callable[[Reader], Any], alone: Callable[[Job], Any]
    ) -> None:
        super().__init__(alone)
        self.namespace, self.work = namespace, work


class _Stopped(BaseException):
    """A read needs the answer to a statement. With none, it is too large to share a trip."""

    def __init__(self, statement: _Statement | None) -> None:
        self.statement = statement


class _Replay(SqlReader):
    def __init__(self, connection: Connection, namespace: int) -> None:
        super().__init__(connection, namespace)
        self.answers: dict[_Statement, list[Any]] = {}

    def rows(
        self, query: Query, *parameters: object, variant: Sequence[Hashable] = ()
    ) -> list[Any]:
        if query in (queries.large_values, queries.large_cell):
            raise _Stopped(None)
        statement = self._build(query, self.dialect, *variant), parameters
        if statement not in self.answers:
            raise _Stopped(statement)
        return self.answers[statement]


def answer(
    connection: Connection, namespace: int, reads: Sequence[BriefRead]
) -> Iterator[BriefRead | None]:
    """Answer reads in the open transaction. Some may be left over.

    After each step, this yields the read that it has answered, if any.
    """
    return (_pipelined if connection.pipelines else _in_turn)(connection, namespace, reads)


def _in_turn(
    connection: Connection, namespace: int, reads: Sequence[BriefRead]
) -> Iterator[BriefRead | None]:
    reader = SqlReader(connection, namespace)
    for read in reads:
        if not read.withdrawn:
            # An error is not caught here, since it may have ended the snapshot that they share.
            read.answer(read.work(reader))
            yield read


def _pipelined(
    connection: Connection, namespace: int, reads: Sequence[BriefRead]
) -> Iterator[BriefRead | None]:
    replay, trips = _Replay(connection, namespace), 0
    while True:
        stopped: dict[BriefRead, _Statement] = {}
        for read in (read for read in reads if not read.withdrawn):
            try:
                read.answer(read.work(replay))
            except _Stopped as stop:
                if stop.statement is not None:
                    stopped[read] = stop.statement
                yield None
                continue
            except Exception as error:
                read.answer(None, error)
            yield read
        if not stopped or trips == _MOST_TRIPS:
            return
        reads, wanted, trips = list(stopped), list(dict.fromkeys(stopped.values())), trips + 1
        replay.answers.update(zip(wanted, connection.execute_all(wanted), strict=True))
