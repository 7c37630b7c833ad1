"""A provider over two SQL connections, one to write and one to read, each with its thread."""

from __future__ import annotations

import contextlib
import copy
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Self, TypeVar

from ..._model import checks
from ..._model.errors import ProviderError, ReadOnlyError
from ..._model.policies import Retention
from ..._model.records import Tip
from ..brief import Brief
from ..plan import Plan
from ..protocol import KEEP_ALL, Provider, Reader, Writer
from . import together
from .connection import Connection
from .format_1 import Format1Reader, stored_format
from .reader import SqlReader
from .together import BriefRead
from .worker import Job, Worker
from .writer import SqlWriter

T = TypeVar("T")

_MOST_TOGETHER = 64  # reads, whose answers are all in memory at once


class SqlProvider(Provider):
    def __init__(
        self,
        *,
        namespace: str = "default",
        retention: Retention = KEEP_ALL,
        replace_retention: bool = False,
        single_writer: bool = False,
        read_only: bool = False,
    ) -> None:
        super().__init__(
            retention=retention,
            replace_retention=replace_retention,
            single_writer=single_writer,
            read_only=read_only,
        )
        self.namespace = checks.name(namespace, "a namespace")
        self._namespace_id = 0
        self._lanes: list[_Lane] = []

    @abstractmethod
    def connect(self) -> Connection:
        """A new connection. It blocks, and may put off connecting until it is used."""

    def follower(self) -> Self:
        """A closed, read-only provider for the same namespace, with connections of its own."""
        twin = copy.copy(self)
        twin._become_follower()
        return twin

    def _become_follower(self) -> None:
        self.read_only, self._lanes = True, []

    async def open(self) -> None:
        if self._lanes:
            raise ProviderError(
                f"{self!r} is open already. Give each wrapper a provider of its own."
            )
        roles = ["reader"] if self.read_only else ["reader", "writer"]
        self._lanes = [
            _Lane(f"statesman-actors {role}", self.connect, migrated=not self.read_only)
            for role in roles
        ]
        try:
            lane = self._lanes[-1]
            self._namespace_id = await lane.run(lambda _: lane.connection.prepare(self.namespace))
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        lanes, self._lanes = self._lanes, []
        for lane in lanes:
            await lane.stop(lane.disconnect)

    async def read(self, work: Callable[[Reader], T]) -> T:
        lane = self._lane(0)
        alone = partial(lane.read, self._namespace_id, work)
        job = BriefRead(self._namespace_id, work, alone) if type(work) is Brief else Job(alone)
        result: T = await lane.submit(job)
        return result

    async def write(self, work: Callable[[Writer], T]) -> T:
        if self.read_only:
            raise ReadOnlyError(f"{self!r} was opened with read_only=True")
        lane = self._lane(1)
        return await lane.run(lambda job: lane.write(self._namespace_id, work, job))

    async def write_planned(
        self, plan: Callable[[], Plan | None], work: Callable[[Writer], object]
    ) -> Tip | None:
        if self.read_only:
            return await super().write_planned(plan, work)
        lane = self._lane(1)
        return await lane.run(lambda job: lane.write_planned(self._namespace_id, plan, work, job))

    def _lane(self, index: int) -> _Lane:
        if not self._lanes:
            raise ProviderError(f"{self!r} is not open")
        return self._lanes[index]


class _Lane(Worker):
    """A thread and its connection. Everything defined here runs on that thread."""

    def __init__(self, name: str, connect: Callable[[], Connection], *, migrated: bool) -> None:
        self._connect = connect
        self._migrated = migrated  # whether the tables are known to be past format 1
        self._connection: Connection | None = None
        self._locked = False
        self._tip: Tip | None = None
        super().__init__(name)

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            self._connection = self._connect()
        return self._connection

    def disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def read(self, namespace: int, work: Callable[[Reader], T], job: Job) -> T:
        job.check()
        connection = self.connection
        try:
            connection.begin_read()
            self._migrated = self._migrated or stored_format(connection) != 1
            reader = SqlReader if self._migrated else Format1Reader
            return work(reader(connection, namespace))
        finally:
            connection.rollback()

    def write(self, namespace: int, work: Callable[[Writer], T], job: Job) -> T:
        connection, resumed = self.connection, self._locked
        try:
            if not resumed:
                job.check()
                self._tip = connection.begin_write(namespace)
            job.bind()
            writer = SqlWriter(connection, namespace, self._tip, may_keep_lock=not resumed)
            result = work(writer)
            self._locked = writer.lock_kept
            if writer.lock_kept:
                self.when_idle(self._unlock)
            elif writer.wrote:
                connection.commit(scrub=writer.blanked)
            else:
                connection.rollback()
        except BaseException:
            self._unlock()
            raise
        return result

    def write_planned(
        self,
        namespace: int,
        plan: Callable[[], Plan | None],
        work: Callable[[Writer], object],
        job: Job,
    ) -> Tip | None:
        if not self._locked and self.connection.ready_for_plan():
            job.bind()
            if (tip := self.connection.commit_plan(namespace, plan)) is not None:
                return tip
        self.write(namespace, work, job)
        return None

    def _perform(self, job: Job) -> None:
        """A brief read takes along those that are queued right behind it."""
        if not (isinstance(job, BriefRead) and self._migrated) or self._jobs.empty():
            super()._perform(job)
            return
        reads, jobs = [job], list[Job]()
        while not (jobs or self._jobs.empty()) and len(reads) < _MOST_TOGETHER:
            if isinstance(following := self._jobs.get(), BriefRead):
                reads.append(following)
            elif following is None:
                self._jobs.put(None)
                break
            else:
                jobs.append(following)
        if len(reads) > 1:
            self._read_together(reads)
        for left in (*reads, *jobs):
            if not left.done:
                super()._perform(left)
                self._handover.give_back()

    def _read_together(self, reads: list[BriefRead]) -> None:
        """After a failure the rest run alone, and so each meets only an error of its own."""
        with contextlib.suppress(BaseException):
            connection = self.connection
            try:
                connection.begin_read()
                for ended in together.answer(connection, reads[0].namespace, reads):
                    if ended is not None:
                        self._handover.finish(ended)
                    self._handover.give_back()
            finally:
                connection.rollback()

    def _unlock(self) -> None:
        self._locked = False
        self.connection.rollback()
