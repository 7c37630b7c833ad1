"""Running a load that cannot be repeated, such as one that spends a single-use token.

It runs under a lease, and whatever its loader returns is stored: over invalidations, through an
outage, after its timeout, and while the root closes. Only a write that replaces or drops the
content comes before it.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator

import attrs
import trio

from ..._ledger import claims, epochs
from ..._ledger.receipts import Receipt
from ..._model import writes
from ..._model.errors import CommitUnknownError, ConcurrencyError, ProviderError, StatesmanError
from ..._model.flags import VOID
from ..._model.heads import Head
from ..._model.records import Cell, describe
from ..._model.snapshots import unavailable
from ..._model.times import backoff
from ..._model.writes import Fetched
from ..failures import logger
from ..partition import Partition
from ..telemetry import Telemetry
from ..waiting import ParkingLot, Shared
from ..writes.lease import Holder
from .fetch import OnOverdue
from .gathering import Gathering
from .load import Load, Outcome, Overtaken, Paused, Reason, Stored
from .queue import LoadQueue
from .runner import LEASE_POLL, LoadRunner, overtaken
from .storing import LoadWrite, Spared

_LONGEST_RETRY = 0.5  # well within a lease, so that after an outage the holder comes first


@attrs.define(eq=False)
class UnrepeatableRunner(LoadRunner):
    _telemetry: Telemetry
    _running: set[Load] = attrs.field(init=False, factory=set)
    _one_ended: ParkingLot = attrs.field(init=False, factory=ParkingLot)
    _outwaiting: dict[Partition, Shared[bool]] = attrs.field(init=False, factory=dict)

    async def finish(self) -> None:
        """Before the root closes: give the loads that have begun their timeout to end."""
        if self._running and not self._lifetime.closed:
            longest = max(load.partition.state.refresh.timeout for load in self._running)
            with trio.move_on_after(longest, shield=True):
                while self._running:
                    await self._one_ended.park()

    async def outwait_others(self, partition: Partition, holder: Holder) -> None:
        """Wait until no process holds the lease on the partition's load, and end a dead one's.

        Callers share one task, since each may leave before a dead holder's lease has run out.
        """
        self._lifetime.check_open()
        if partition not in self._outwaiting:
            self._outwaiting[partition] = Shared()
            name = f"{describe(partition.address)} lease"
            self._lifetime.spawn(name, self._outwait, partition, holder)
        await self._outwaiting[partition].wait()

    async def _outwait(self, partition: Partition, holder: Holder) -> None:
        key, started, answer = holder.lease.key, trio.current_time(), self._outwaiting[partition]
        try:
            while lease := (await self._read(partition, [key], holder)).cells.get(key):
                if await holder.take(lease):
                    await holder.release()
                    break
                self._check_wait(partition, trio.current_time() - started)
                await trio.sleep(LEASE_POLL)
            answer.resolve(True)
        except StatesmanError as error:
            answer.fail(error)
        finally:
            del self._outwaiting[partition]
            answer.fail(self._lifetime.closed_error())

    async def prepare(
        self, load: Load, queue: LoadQueue, epoch: Cell | None, gathering: Gathering | None
    ) -> Cell | Receipt | Paused | None:
        self._running.add(load)
        return await super().prepare(load, queue, epoch, gathering)

    async def fetch(
        self,
        loads: tuple[Load, ...],
        queue: LoadQueue,
        scope: trio.CancelScope,
        carry_on: OnOverdue,
    ) -> list[Fetched]:
        """A loader that has timed out may be unable to stop, and may yet return a value."""
        (load,) = loads
        timeouts: list[Fetched] = []

        def tell_waiters(load: Load, timeout: Fetched) -> None:
            assert load.base is not None
            self._outages.note(load.partition, load.base, load.partition.head, timeout)
            timeouts.append(timeout)
            queue.report(timeout)

        with self._reporting_loss(load):
            (fetched,) = await self._fetcher.call(loads, scope, tell_waiters)
        queue.report(None)
        return [fetched or timeouts[0]]

    async def store(
        self, load: Load, queue: LoadQueue, fetched: Fetched, sent: LoadWrite | None = None
    ) -> Outcome:
        with self._reporting_loss(load) if fetched.encoded else contextlib.nullcontext():
            return await super().store(load, queue, fetched, sent)

    def ended(self, load: Load) -> None:
        self._running.discard(load)
        self._one_ended.unpark_all()

    def _check_allowed(self, load: Load, started: float) -> None:
        super()._check_allowed(load, started)
        if self._lifetime.closing and Reason.LOADER not in load.reasons:
            raise self._lifetime.closed_error()
        if load.holder is not None and not load.holder.holds:
            self._check_wait(load.partition, trio.current_time() - started)

    def _check_wait(self, partition: Partition, waited: float) -> None:
        """Allow time for another process's load, and for its lease to run out if it then dies."""
        if waited > partition.state.refresh.timeout + 2 * claims.LEASE_SECONDS:
            snapshot = partition.head.observe(self._now(), revalidating=False)
            raise unavailable(snapshot, "is being loaded by another process, past its timeout")

    @contextlib.contextmanager
    def _reporting_loss(self, load: Load) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not load.outdated:
                logger.error(
                    "The load of %s cannot be repeated, and its value is lost: %s",
                    describe(load.partition.address),
                    error if isinstance(error, StatesmanError) else "the root closed first",
                )
            raise

    async def _commit(self, load: Load, queue: LoadQueue, fetched: Fetched) -> object:
        if fetched.encoded is None:  # the loader failed, so there is no value to lose
            return await super()._commit(load, queue, fetched)
        assert load.base is not None
        partition, holder = load.partition, load.holder
        kept = writes.Kept(fetched, load.base.revision, invalidated=load.invalidated)
        terms, maybe_deleted = load.begin_storing(), False
        for failures in itertools.count(1):
            try:
                if maybe_deleted and not await self._proves_undeleted(load):
                    return None
                guard = Spared(load, deletions_only=kept.invalidated)
                write = LoadWrite(load, writes.keep, kept, terms, guard, holder)
                write.send(self._directory)
                result = await write.wait()
            except ConcurrencyError as error:
                if error.expected_revision is not None:  # a write has replaced the content
                    raise
                continue
            except (ProviderError, CommitUnknownError) as error:
                self._lifetime.check_open()
                self._telemetry.failed("Storing the load of", partition, error)
                queue.report(error)
                await trio.sleep(backoff(failures, 0.01, _LONGEST_RETRY))
                continue
            if isinstance(result, Head):
                return result
            # A guard failed. The value is stored all the same, without that guard.
            if isinstance(result, Receipt):
                terms = terms._replace(key=None)
            elif result == claims.epoch_key(*partition.address[:2]):
                maybe_deleted, kept = kept.invalidated, kept._replace(invalidated=True)
            else:
                holder = None
        raise AssertionError

    async def _proves_undeleted(self, load: Load) -> bool:
        """Go through all deletions since it began. Its next commit need heed only later ones."""
        address, base, seen = load.partition.address, load.base, load.epoch
        assert base is not None
        assert seen is not None
        epoch = await self._storage.read_at_tip(
            lambda tx, _: epochs.if_undeleted(tx, address, base.revision, seen)
        )
        if epoch is not None:
            load.move_epoch(epoch)
        return epoch is not None

    def _stored(self, load: Load, head: Head, fetched: Fetched) -> Stored | Overtaken:
        stored = super()._stored(load, head, fetched)
        aged = fetched.at <= head.until < stored.at  # while it was kept through an outage
        unfit = aged or head.record.flags & VOID
        if fetched.encoded is not None and unfit and load.terms is None:
            return overtaken(load.partition, fetched)  # its waiters need the next load
        return stored
