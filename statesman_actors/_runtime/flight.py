"""A chain of requests on its way to storage as one commit, and what its verdict does to them.

Each request is built on what those before it left, so they stand or fall together. A refusal
rides along too: it counts only once storage has confirmed the heads that it was decided on.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

import trio

from .._ledger import receipts
from .._ledger.commit import Applied, Commit, Condition, Verdict
from .._ledger.ledger import PATIENCE, still_busy
from .._ledger.receipts import Receipt
from .._model.errors import CommitUnknownError, ConcurrencyError, ProviderError
from .._model.heads import Head
from .._model.records import Address, Cell, describe
from .._model.times import backoff
from ..providers.protocol import PAGE_BYTES, Busy
from .request import Request
from .slot import Slot
from .waiting import own_copy

if TYPE_CHECKING:
    from .runtime import Runtime


class _Unused(Condition):
    """No live receipt has this key."""

    __slots__ = ("_now",)

    def __init__(self, key: str, now: int) -> None:
        self.key, self._now = key, now

    def holds(self, found: Cell | None) -> bool:
        return not receipts.live(found, self._now)


class Flight(Commit):
    start = 0  # the namespace's position before it
    _askers: dict[Condition, Request] | None = None
    _issued: dict[str, Receipt] | None = None
    _sensitive: set[Address] | None = None

    def __init__(self, chain: Chain, slots: Collection[Slot], now: int) -> None:
        self.chain, self.now = chain, now
        self.heads: dict[Slot, Head] = {}
        bases = []
        for slot in slots:
            self.heads[slot] = head = slot.head
            bases.append((slot.address, head.revision))
        Commit.__init__(self, bases)
        self.built: list[tuple[Slot, Head]] = []
        self.requests: list[Request] = []
        self.full = False

    def append(self, request: Request, slot: Slot, head: Head, metadata: str | None) -> None:
        record = head.record
        record.metadata = metadata
        request.appends = True
        self.heads[slot] = head
        self.built.append((slot, head))
        self.records.append(record)
        self.size += record.size
        if self.size >= PAGE_BYTES:
            self.full = True
        if slot.state.sensitive:
            if self._sensitive is None:
                self.head_only = self._sensitive = set()
            self._sensitive.add(slot.address)

    def require(self, request: Request, condition: Condition) -> None:
        if self._askers is None:
            self.conditions = self._askers = {}
        self._askers[condition] = request

    def put(self, cell: Cell) -> None:
        self.cells = [*self.cells, cell]

    def earlier_receipt(self, request: Request, key: str) -> Receipt | None:
        """The receipt that this flight issues under `key`. Requires that none is stored."""
        self.require(request, _Unused(key, self.now))
        return self._issued.get(key) if self._issued else None

    def issue(self, receipt: Receipt) -> None:
        if self._issued is None:
            self._issued = {}
            self.receipts = self._issued.values()
        self._issued[receipt.key] = receipt

    def position_after(self, count: int) -> int:
        """Once it has landed: a position at which just its first `count` records are stored."""
        return self.records[0].position - 1 + count if self.records else self.start

    def land(self, applied: Applied) -> None:
        if self.verdict is Verdict.AGAIN:  # nothing that it was built on has changed
            self.taken = False
            if self.withdrawn:
                self.chain.take_back(self)
            else:
                self.chain.runtime.committer.add(self)
            return
        if self.damage:
            self.chain.take_back(self)
            for address, error in self.damage.items():
                self.chain.do_without(address, error._about(describe(address)))
            return
        for slot in self.heads:
            slot.checked = applied.end
        if self.verdict is Verdict.CONFLICT:
            self._learn()
            return
        self.start = applied.start
        for slot, head in self.built:
            slot.publish(head)
        self.chain.conflicts = 0
        self.chain.landed()
        for request in self.requests:
            request.finish()

    def fail(self, error: Exception) -> None:
        if isinstance(error, Busy):
            self._set_back(lambda request: own_copy(still_busy(error), request.subject()))
            return
        unwritten = error
        if isinstance(error, CommitUnknownError):
            unwritten = ProviderError(f"Storage failed ({error.__cause__}). Try again.")
        for request in self.requests:
            request.fail(own_copy(error if request.appends else unwritten, request.subject()))
        self.chain.landed()

    def _learn(self) -> None:
        chain = self.chain
        slots = {slot.address: slot for slot in self.heads}
        for record in self.newer:
            slot = slots[record.address]
            slot.publish(Head(slot.values, record))
            chain.runtime.telemetry.conflict(slot)
        for condition, found in self.failed:
            assert self._askers is not None
            request = self._askers[condition]
            request.succeed(request.rebuffed(condition.key, found))
        if self.failed:  # newcomers with unchecked conditions could fail these again and again
            chain.limit = len(self.requests)
        if self.newer:
            chain.conflicts += 1
        self._set_back(self._outpaced)

    def _outpaced(self, request: Request) -> Exception:
        return ConcurrencyError(
            f"{request.subject()}: other writers came first for {PATIENCE} s. Try again, or "
            "spread the writes over more partitions.",
            actual_revision=self.newer[0].revision if self.newer else None,
        )

    def _set_back(self, error: Callable[[Request], Exception]) -> None:
        now = trio.current_time()
        for request in self.requests:
            if request.give_up_at is None:
                request.give_up_at = now + PATIENCE
            elif now >= request.give_up_at:
                request.fail(error(request))
        self.chain.take_back(self)


class Chain:
    """A queue of requests on some slots, with at most one flight in the air."""

    __slots__ = ("_withdrawals", "conflicts", "flight", "limit", "queue", "runtime", "slots")

    def __init__(self, runtime: Runtime, slots: Collection[Slot]) -> None:
        self.runtime, self.slots = runtime, slots
        self.queue: deque[Request] = deque()
        self.flight: Flight | None = None
        self.conflicts = 0  # in a row
        self.limit = 0  # on the requests of the next flight, if not 0
        self._withdrawals = 0

    def resume(self) -> None:
        """A flight is over."""
        raise NotImplementedError

    def do_without(self, address: Address, error: Exception) -> None:
        """Fail the waiting requests that need a head which cannot be read."""
        for request in self.queue:
            if request.needs(address):
                request.fail(own_copy(error))

    def chains(self, request: Request) -> bool:
        return True

    def backlog(self) -> deque[Request]:
        """The requests that wait for their turn."""
        raise NotImplementedError

    def shed(self) -> None:
        """Count a withdrawal. While storage is stuck, nothing else takes them off the backlog."""
        backlog = self.backlog()
        self._withdrawals += 1
        if 2 * self._withdrawals > len(backlog):
            waiting = [request for request in backlog if not request.done]
            backlog.clear()
            backlog.extend(waiting)
            self._withdrawals = 0

    def launch(self) -> None:
        """Build a flight from the front of the queue, if that has anything to commit."""
        now, queue = self.runtime.now(), self.queue
        flight = Flight(self, self.slots, now)
        requests, limit, self.limit = flight.requests, self.limit, 0
        while queue and not flight.full and self.chains(queue[0]):
            request = queue.popleft()
            if request.done:
                continue
            try:
                request.result = request.join(flight, now)
            except BaseException as refusal:
                request.error = refusal
            if not request.done:
                request.flight = flight
                requests.append(request)
                if len(requests) == limit:
                    break
        if requests:
            self.flight = flight
            for slot in self.slots:
                slot.flying = True
            self.runtime.committer.add(flight)

    async def back_off(self) -> None:
        """The first retries come at once, while storage may still be keeping its lock for them."""
        await trio.sleep(backoff(self.conflicts - 2, 0.001, 0.25))

    def take_back(self, flight: Flight, *, relaunch: bool = False) -> None:
        self.queue.extendleft(r for r in reversed(flight.requests) if r.come_back())
        if self.runtime.closed:
            self.abandon()
        elif relaunch:
            self.launch()
        if self.flight is flight:
            self.landed()

    def landed(self) -> None:
        self.flight = None
        for slot in self.slots:
            slot.flying = False
        self.resume()

    def abandon(self) -> None:
        while self.queue:
            self.queue.popleft().fail(self.runtime.closed_error())
