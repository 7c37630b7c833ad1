"""Reading and writing many partitions in one call, each through its own actor."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import trio

from .._model import reads
from .._model.errors import StatesmanError
from .._model.policies import Read
from .._model.records import Cell, describe
from .._model.snapshots import Snapshot
from ..providers.paging import chunks
from .actors.directory import Directory
from .heads import HeadChecker
from .lifetime import Lifetime
from .loads.calling import current_loads
from .loads.crowd import Crowd
from .loads.waiters import Waiters
from .partition import Partition
from .states import OpenState
from .waiting import WIDTH, checkpoint, checkpoint_if_cancelled, for_each, protected
from .writes.write import Write
from .writes.writer import Writer

_Results = dict[Write, Snapshot[Any] | Exception]

_GROUP = 256  # partitions that one task writes


class Bulk:
    def __init__(
        self,
        waiters: Waiters,
        writer: Writer,
        directory: Directory,
        checker: HeadChecker,
        lifetime: Lifetime,
        now: Callable[[], int],
    ) -> None:
        self._waiters, self._writer, self._directory = waiters, writer, directory
        self._checker, self._lifetime, self._now = checker, lifetime, now

    async def get_many(
        self, state: OpenState, names: Iterable[str], mode: Read, last_known: bool
    ) -> dict[str, Snapshot[Any]]:
        partitions = list(dict.fromkeys(map(state.partition, names)))
        if mode is Read.CACHED:
            await checkpoint()
            now = self._now()
            return {p.address[2]: p.observe(now, last_known=last_known) for p in partitions}
        order = [partition.address[2] for partition in partitions]
        found, left, epoch = await self._read_heads(state, partitions, mode, last_known)
        del partitions  # those that have been loaded need not stay in memory
        if left:
            found |= await self._load(left, mode, last_known, epoch)
        return {name: found[name] for name in order}

    async def _read_heads(
        self, state: OpenState, partitions: list[Partition], mode: Read, last_known: bool
    ) -> tuple[dict[str, Snapshot[Any]], deque[Partition], Cell | None]:
        """What one snapshot of storage answers, the partitions that it does not, and the epoch."""
        checked = await self._checker.check(partitions, exact=True)
        heads, now, found, left = checked.heads, self._now(), {}, deque[Partition]()
        for partition in partitions[-self._directory.max_active :]:
            self._directory.touch(partition)
        for partition in partitions:
            if heads[partition].fresh(now) or not self._waiters.can_load(partition):
                found[partition.address[2]] = reads.answer(heads[partition], mode, now, last_known)
            else:
                left.append(partition)
        return found, left, checked.epochs.get(state.path)

    async def _load(
        self, left: deque[Partition], mode: Read, last_known: bool, epoch: Cell | None
    ) -> dict[str, Snapshot[Any]]:
        if not current_loads.get(None):
            return await Crowd(self._waiters, self._checker, mode, last_known).read(left, epoch)
        found = {}

        async def read(partition: Partition) -> None:  # as a loader does, watching for cycles
            snapshot = await self._waiters.read(partition, mode, last_known, None)
            found[partition.address[2]] = snapshot

        await for_each(left, read)
        return found

    @protected
    async def dispatch_many(
        self, state: OpenState, pairs: Iterable[tuple[str | None, object]]
    ) -> list[Snapshot[Any] | Exception]:
        """Cancellation, or a root that stops, raises only if no command has an outcome yet."""
        await checkpoint_if_cancelled()
        prepare = self._writer.prepare_dispatch
        pending = [prepare(state.partition(name), command) for name, command in pairs]
        results: _Results = {}
        by_partition: dict[Partition, deque[Write]] = {}
        for write in pending:
            by_partition.setdefault(write.partition, deque()).append(write)
        # A task for each partition would cost more than its write, unless that may wait for a load.
        size, tasks = (1, WIDTH) if pending and pending[0].edit else (_GROUP, 2)
        groups = list(chunks(by_partition.values(), size))
        try:
            await for_each(groups, partial(self._dispatch_in_order, results), tasks)
        except (trio.Cancelled, trio.ClosedResourceError, StatesmanError):
            if not results:
                raise
        return [results[w] if w in results else self._unwritten(w.partition) for w in pending]

    async def _dispatch_in_order(self, results: _Results, queues: list[deque[Write]]) -> None:
        """Write each partition's commands, and note the outcome of each in `results`.

        It waits for the last of a round first, so that a cancellation withdraws from the end, and
        no command is written without those before it.
        """
        for round_, finish in self._writer.send_in_rounds(queues):
            cancelled = None
            for write in reversed(round_):
                try:
                    results[write] = (await finish(write)).stored()
                except Exception as error:
                    results[write] = error
                except BaseException as error:  # the others are withdrawn, or waited for
                    cancelled = error
            if cancelled is not None:
                raise cancelled

    def _unwritten(self, partition: Partition) -> Exception:
        if self._lifetime.closed:
            return self._lifetime.closed_error()
        where = describe(partition.address)
        return StatesmanError(f"{where}: cancelled before this command was written.")
