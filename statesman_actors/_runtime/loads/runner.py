"""Taking one load through its phases: fix its base, call the loader, and store the result."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping

import trio

from ..._ledger import claims, receipts
from ..._ledger.receipts import Receipt
from ..._model import writes
from ..._model.errors import ConcurrencyError, ProviderError, StatesmanError
from ..._model.heads import Head
from ..._model.records import Cell
from ..._model.times import backoff
from ..._model.writes import Fetched
from ..actors.directory import Directory
from ..commits.request import Turn
from ..heads import HeadChecker
from ..partition import Partition
from ..storage import Storage
from ..writes.lease import Holder
from ..writes.write import Terms
from .fetch import Fetcher
from .load import Load, Outcome, Overtaken, Phase, Stored
from .outages import Outages
from .queue import LoadQueue
from .storing import LoadWrite

LEASE_POLL = 0.025
_FAILED_POLLS = 8

_OBSERVED_WITHIN = 1_000_000  # a value counts as just loaded if it is committed within a second


class LoadRunner:
    def __init__(
        self,
        checker: HeadChecker,
        directory: Directory,
        storage: Storage,
        fetcher: Fetcher,
        outages: Outages,
        is_watched: Callable[[Partition], bool],
        now: Callable[[], int],
    ) -> None:
        self._checker, self._directory, self._storage = checker, directory, storage
        self._fetcher, self._outages = fetcher, outages
        self._is_watched, self._now = is_watched, now

    async def run(self, load: Load, queue: LoadQueue) -> Outcome:
        """For a load whose turn has come."""
        if queue.repeats > 1:
            await trio.sleep(backoff(queue.repeats - 1, 0.001, 0.5))
        await load.place.take()
        return await self._run_with_place(load, queue)

    async def _run_with_place(self, load: Load, queue: LoadQueue) -> Outcome:
        holder = load.holder
        try:
            epoch = await self._prepare(load, queue)
            if not isinstance(epoch, int):
                return epoch
            async with holder.renewed() if holder else contextlib.nullcontext():
                return await self._fetch_and_store(load, queue, epoch)
        finally:
            load.move_to(Phase.RELEASING)
            if load.base is None:  # otherwise the loader's task has the place
                load.place.leave()
            if holder is not None:
                await holder.release()

    async def _prepare(self, load: Load, queue: LoadQueue) -> int | Receipt | None:
        """Fix the base on the true head and return the state's epoch, unless there is no need."""
        partition, holder, terms = load.partition, load.holder, load.terms
        epoch_key = claims.epoch_key(*partition.address[:2])
        receipt_key = terms.key.cell(partition) if terms and terms.key else ""
        keys = [key for key in (epoch_key, holder.lease.key if holder else "", receipt_key) if key]
        started = trio.current_time()
        while True:
            cells = await self._read_cells(partition, keys, holder)
            self._check_allowed(load, trio.current_time() - started)
            if load.phase is Phase.BEHIND_EDIT:
                load.move_to(Phase.PREPARING)
                queue.mailbox.send(turn := Turn())
                await turn.wait()
                continue
            if (receipt := receipts.if_live(cells.get(receipt_key), self._now())) is not None:
                return receipt
            if terms is not None and terms.expected is not None:
                writes.expect(partition.head, terms.expected)
            if not load.is_needed(self._now(), watched=self._is_watched(partition)):
                return None
            if holder is None or holder.holds:
                load.fix_base()
                return claims.epoch(cells.get(epoch_key))
            if not await holder.take(cells.get(holder.lease.key)):
                await trio.sleep(LEASE_POLL)

    async def _read_cells(
        self, partition: Partition, keys: list[str], holder: Holder | None
    ) -> Mapping[str, Cell]:
        """A failure would start the watch of a dead holder's lease again, so a few are retried."""
        for _ in range(_FAILED_POLLS if holder is not None and holder.watching else 0):
            with contextlib.suppress(ProviderError):
                return (await self._checker.check_one(partition, keys)).cells
            await trio.sleep(LEASE_POLL)
        return (await self._checker.check_one(partition, keys)).cells

    def _check_allowed(self, load: Load, waited: float) -> None:
        self._storage.check_writable(load.partition.address)

    async def _fetch_and_store(self, load: Load, queue: LoadQueue, epoch: int) -> Outcome:
        fetched = await self._fetcher.result(load.partition, self._fetcher.start(load))
        return await self._store(load, queue, fetched, epoch)

    async def _store(self, load: Load, queue: LoadQueue, fetched: Fetched, epoch: int) -> Outcome:
        if isinstance(fetched.error, ProviderError):
            raise fetched.error  # storage trouble that reached the loader is not its fault
        try:
            result = None if load.outdated else await self._commit(load, queue, fetched, epoch)
        except ConcurrencyError:
            result = None
        except (StatesmanError, trio.ClosedResourceError):
            raise
        except Exception as refusal:  # by the timer's `due`
            return await self._store(load, queue, Fetched(None, fetched.at, error=refusal), epoch)
        if isinstance(result, Head):
            return self._stored(load, result, fetched)
        return result if isinstance(result, Receipt) else overtaken(load.partition, fetched)

    async def _commit(self, load: Load, queue: LoadQueue, fetched: Fetched, epoch: int) -> object:
        assert load.base is not None
        terms = Terms(load.base.revision, load.metadata, load.terms.key if load.terms else None)
        write = LoadWrite(load.partition, writes.loaded, fetched, terms, epoch, load.holder)
        write.try_send(self._directory)
        return await write.wait()

    def _stored(self, load: Load, head: Head, fetched: Fetched) -> Outcome:
        assert load.base is not None
        self._outages.note(load.partition, load.base, head, fetched)
        if load.holder is not None:
            load.holder.forget()
        return Stored(head, max(fetched.at, head.record.written_at - _OBSERVED_WITHIN))


def overtaken(partition: Partition, fetched: Fetched) -> Overtaken:
    return Overtaken(writes.unstored(partition.head, fetched), fetched.at)
