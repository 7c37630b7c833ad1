"""The steps of a load: prepare it, call the loader, and store the result."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Mapping, Sequence

import attrs
import trio

from ..._ledger import claims, receipts
from ..._ledger.receipts import Receipt
from ..._model import writes
from ..._model.errors import ConcurrencyError, ProviderError, StatesmanError
from ..._model.heads import Head
from ..._model.records import Cell, describe
from ..._model.times import backoff
from ..._model.writes import Fetched
from ..actors.directory import Directory
from ..heads import HeadCheck, HeadChecker
from ..lifetime import Lifetime
from ..partition import Partition
from ..storage import Storage
from ..writes.lease import Holder
from .fetch import Fetcher, OnOverdue
from .gathering import Gathering
from .load import Load, Outcome, Overtaken, Paused, Phase, Stored
from .outages import Outages
from .queue import LoadQueue
from .storing import LoadWrite, OnDone, Spared

LEASE_POLL = 0.025
_FAILED_POLLS = 8

_OBSERVED_WITHIN = 1_000_000  # a value counts as just loaded if it is committed within a second


@attrs.define(eq=False)
class LoadRunner:
    _checker: HeadChecker
    _directory: Directory
    _storage: Storage
    _fetcher: Fetcher
    _outages: Outages
    _is_watched: Callable[[Partition], bool]
    _now: Callable[[], int]
    _lifetime: Lifetime

    async def prepare(
        self, load: Load, queue: LoadQueue, epoch: Cell | None, gathering: Gathering | None
    ) -> Cell | Receipt | Paused | None:
        """Get the true head and any lease. Returns the state's epoch if the loader is to be called.

        `epoch` is given if the head has only just been read, together with that cell.
        """
        partition, holder, terms = load.partition, load.holder, load.terms
        if queue.repeats > 1:
            await _stand_back(load, gathering, backoff(queue.repeats - 1, 0.001, 0.5))
        receipt_key = terms.key.cell(partition) if terms and terms.key else ""
        started = trio.current_time() if holder else 0
        cells: Mapping[str, Cell] = {}
        renewing = load.epoch is not None  # it has been prepared before
        while True:
            if epoch is None or holder or terms or load.in_doubt:
                key, messages = claims.epoch_key(*partition.address[:2]), load.messages()
                keys = [k for k in (key, holder.lease.key if holder else "", receipt_key) if k]
                found = await self._read(partition, [*keys, *messages.values()], holder)
                cells, epoch = found.cells, found.cells.get(key) or Cell(key, None)
                load.sift(messages, cells, found.heads[partition].revision)
            self._check_allowed(load, started)
            if load.phase is Phase.BEHIND_EDIT:
                load.move_to(Phase.PREPARING)
                if (turn := self._directory.turn(partition)) is not None:
                    await turn.wait()
                epoch = None
                continue
            if terms is not None:
                if (receipt := receipts.if_live(cells.get(receipt_key), self._now())) is not None:
                    return receipt
                self._check_expected(load)
            if not load.is_needed(self._now(), self._is_watched):
                return None
            if self._is_paused(load):
                return Paused()
            if load.in_doubt:  # a message has come since the read, or the head has moved
                continue
            if holder is None:
                return epoch
            if holder.holds:
                if not renewing:
                    self._lifetime.spawn(f"{describe(partition.address)} lease", holder.renew)
                return epoch
            if renewing:  # it lost its lease while it waited, so its callers ask anew
                return None
            if not await holder.take(cells.get(holder.lease.key)):
                await _stand_back(load, gathering, LEASE_POLL)

    def begin(self, load: Load) -> bool:
        """Fix the base of a load that has stood by, unless `prepare` has to look at it again."""
        if load.phase is not Phase.PREPARING or (load.holder is not None and not load.holder.holds):
            return False
        if not load.is_ordinary and load.prepared_on != load.partition.head.revision:
            return False  # its terms may no longer hold, and its epoch may be out of date
        if load.in_doubt:
            return False
        try:
            self._check_allowed(load, 0)
            self._check_expected(load)
        except (StatesmanError, trio.ClosedResourceError):
            return False
        if self._is_paused(load) or not load.is_needed(self._now(), self._is_watched):
            return False
        assert load.epoch is not None
        load.fix_base(load.epoch)
        return True

    def _check_expected(self, load: Load) -> None:
        if load.terms is not None and load.terms.expected is not None:
            writes.expect(load.partition.head, load.terms.expected, self._now())

    def _is_paused(self, load: Load) -> bool:
        """A load that was admitted during a pause took no place, so it stays paused."""
        return load.paused or self._fetcher.pauses.left(load.partition.state.path) > 0

    async def _read(
        self, partition: Partition, keys: list[str], holder: Holder | None
    ) -> HeadCheck:
        """Read the head and these cells.

        While `holder` is timing another process's lease, a few failed reads are retried. Giving up
        would lose the time counted so far, and a dead process's lease might never run out.
        """
        for _ in range(_FAILED_POLLS if holder is not None and holder.watching else 0):
            with contextlib.suppress(ProviderError):
                return await self._checker.check_one(partition, keys)
            await trio.sleep(LEASE_POLL)
        return await self._checker.check_one(partition, keys)

    def fetch(
        self,
        loads: tuple[Load, ...],
        queue: LoadQueue,
        scope: trio.CancelScope,
        carry_on: OnOverdue,
    ) -> Awaitable[Sequence[Fetched | None]]:
        """A result is `None` if the loader would not stop, and `carry_on` has had its fault."""
        return self._fetcher.call(loads, scope, carry_on)

    def send(self, load: Load, fetched: Fetched, on_done: OnDone) -> LoadWrite | None:
        """Start the commit that `store` would make, if any. `store` then has to be given it."""
        if load.outdated or isinstance(fetched.error, ProviderError):
            return None
        return self._send(load, fetched, on_done)

    async def store(
        self, load: Load, queue: LoadQueue, fetched: Fetched, sent: LoadWrite | None = None
    ) -> Outcome:
        if isinstance(fetched.error, ProviderError):
            raise fetched.error  # storage trouble that reached the loader is not its fault
        try:
            if sent is not None:
                result = await sent.wait()
            else:
                result = None if load.outdated else await self._commit(load, queue, fetched)
        except ConcurrencyError:
            result = None
        except (StatesmanError, trio.ClosedResourceError):
            raise
        except Exception as refusal:  # the state's timer raised when asked for its deadline
            return await self.store(load, queue, Fetched(None, fetched.at, error=refusal))
        if isinstance(result, Head):
            return self._stored(load, result, fetched)
        return result if isinstance(result, Receipt) else overtaken(load.partition, fetched)

    def ended(self, load: Load) -> None:
        """Called for every load that `prepare` was called for."""

    def _check_allowed(self, load: Load, started: float) -> None:
        self._storage.check_writable(load.partition.address)

    async def _commit(self, load: Load, queue: LoadQueue, fetched: Fetched) -> object:
        return await self._send(load, fetched).wait()

    def _send(self, load: Load, fetched: Fetched, on_done: OnDone | None = None) -> LoadWrite:
        terms, spared = load.begin_storing(), Spared(load)
        write = LoadWrite(load, writes.loaded, fetched, terms, spared, load.holder)
        write.send(self._directory, on_done)
        return write

    def _stored(self, load: Load, head: Head, fetched: Fetched) -> Stored | Overtaken:
        assert load.base is not None
        self._outages.note(load.partition, load.base, head, fetched)
        if load.holder is not None:
            load.holder.forget()
        return Stored(head, max(fetched.at, head.record.written_at - _OBSERVED_WITHIN))


async def _stand_back(load: Load, gathering: Gathering | None, seconds: float) -> None:
    if gathering is not None:
        gathering.go_without(load)
    await trio.sleep(seconds)


def overtaken(partition: Partition, fetched: Fetched) -> Overtaken:
    return Overtaken(writes.unstored(partition.head, fetched), fetched.at)
