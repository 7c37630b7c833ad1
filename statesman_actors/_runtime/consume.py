"""The outbox: a named consumer with a stored cursor, run by one process at a time."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, Any

import trio

from .._ledger import catalog, claims, cursors
from .._ledger.cursors import Failure
from .._ledger.ledger import Draft
from .._model.checks import MAX_NUMBER
from .._model.errors import CommitUnknownError, ProviderError, StatesmanError
from .._model.records import Cell
from .._model.snapshots import describe_error
from .._model.times import backoff, micros
from .cursor import Progress, Start
from .delivery import Delivery
from .failures import logger
from .feed import Change, Feed
from .lease import Holder
from .waiting import Bell, open_plain_nursery

if TYPE_CHECKING:
    from .runtime import Runtime

_STANDBY_POLL = 0.25
_SAVE_EVERY = 1  # seconds, while a page is being handled or only other states are written
_PARTING = 2  # seconds that stopping may spend on saving the cursor
_HUNG = 60  # seconds after which a handler that has not returned is reported


class _StoredChanges(Feed[Any]):
    """Pruning never passes a consumer, so a gap in its states is one that it began with."""

    async def _start(self) -> None:
        self._gaps_until = MAX_NUMBER
        self._runtime.tail.advance((await self._runtime.checker.look())[0])


class Consumer:
    def __init__(self, runtime: Runtime, paths: frozenset[str], delivery: Delivery) -> None:
        self._runtime, self._name, self._delivery = runtime, delivery.name, delivery
        self._holder = Holder(runtime, claims.consumer_lease(runtime.name, self._name))
        self._progress = Progress(runtime, self._name, paths)
        self._saved_at = trio.current_time()
        self._stalled = False  # standing by, or waiting to try something again
        self._idle_at = -1  # the position at which it waits for more
        self._changed = trio.lowlevel.ParkingLot()
        self._term = trio.CancelScope()  # of its time as the lease's holder
        self._handling: tuple[Change[Any], float] | None = None  # and since when
        self._began = Bell()

    @trio.lowlevel.enable_ki_protection
    async def run(self, start: Start, task_status: trio.TaskStatus[None]) -> None:
        """Returns when the root closes or the consumer is forgotten."""
        runtime = self._runtime
        alone = not runtime.ledger.provider.shared and all(
            other._name != self._name for other in runtime.consumers
        )
        runtime.consumers.add(self)
        try:
            await runtime.write(lambda draft: self._register(draft, start, alone))
            task_status.started()
            await self._serve_until_closed()
        finally:
            runtime.consumers.remove(self)
            self._changed.unpark_all()

    def interrupt(self, name: str) -> None:
        """Make the consumer of that name look at its lease and its cursor again."""
        if name == self._name:
            self._term.cancel()

    @property
    def quiet(self) -> bool:
        runtime = self._runtime
        return (
            self._stalled or self._idle_at >= runtime.tail.position or self not in runtime.consumers
        )

    async def until_quiet(self) -> None:
        while not self.quiet:
            await self._changed.park()

    async def _serve_until_closed(self) -> None:
        try:
            with self._runtime.guest():
                await self._serve()
        except trio.ClosedResourceError:
            if not self._runtime.closed:
                raise
            if self._runtime.stopped_by is not None:
                raise self._runtime.closed_error() from None

    async def _serve(self) -> None:
        try:
            while await self._take_over():
                with trio.CancelScope() as self._term:
                    async with self._holder.renewed(self._term.cancel):
                        await self._consume()
        finally:
            await self._part()

    def _register(self, draft: Draft, start: Start, alone: bool) -> None:
        if alone:  # a lease that never expires may be left over from a stop during an outage
            draft.tx.put([self._holder.lease.release()])
        self._progress.register(draft, start)

    async def _take_over(self) -> bool:
        """Stand by until the lease is this consumer's. False if it has been forgotten."""
        holder, progress = self._holder, self._progress
        holder.holds = False
        progress.abandon()
        while True:
            with contextlib.suppress(ProviderError, CommitUnknownError):
                sight = await self._runtime.checker.check((), keys=[progress.key, holder.lease.key])
                if (cursor := sight.cells.get(progress.key)) is None:
                    return False
                if holder.holds:  # only now is the cursor sure to be the last holder's last
                    progress.resume(cursor)
                    return True
                await progress.insist(cursor)
                if await holder.take(sight.cells.get(holder.lease.key)):
                    continue
            await self._stall(_STANDBY_POLL)

    async def _consume(self) -> None:
        """Until the lease is lost, or it has to start again from the stored cursor."""
        try:
            async with open_plain_nursery() as nursery:
                nursery.start_soon(self._report_hangs)
                while self._holder.holds:
                    await self._follow()
        except ProviderError:
            await self._stall(_STANDBY_POLL)

    async def _follow(self) -> None:
        """Deliver the states that are furthest behind, until they have caught up with others."""
        tail, progress = self._runtime.tail, self._progress
        after, goal = [*sorted({*progress.handled.values()} or {0}), MAX_NUMBER][:2]
        paths = frozenset(path for path, at in progress.handled.items() if at == after)
        async with _StoredChanges(self._runtime, paths, after) as feed:
            while self._holder.holds and feed.position < goal:
                await trio.lowlevel.checkpoint()
                if feed._at_hand:
                    change = feed._take()
                    if change.current.position <= goal and not await self._deliver(change, feed):
                        return
                    progress.advance(paths, min(feed.position, goal))
                    await self._save(at_once=not feed._at_hand)
                elif tail.position > feed.position:
                    await feed._turn_page()
                    progress.advance(paths, min(feed.position, goal))
                else:
                    progress.failure = None
                    await self._save(at_once=False)
                    await self._idle(feed)

    async def _idle(self, feed: Feed[Any]) -> None:
        self._idle_at = feed.position
        self._changed.unpark_all()
        unsaved = self._progress.unsaved
        with trio.move_on_after(_SAVE_EVERY) if unsaved else contextlib.nullcontext():
            await feed._wait_past(feed.position)

    async def _deliver(self, change: Change[Any], feed: Feed[Any]) -> bool:
        """False if a failing change has to be read again, since it may have been erased."""
        failures = 0
        while not feed._outdated:
            self._handling = change, trio.current_time()
            self._began.ring()
            try:
                error = await self._delivery.attempt(change)
            finally:
                self._handling = None
            if error is not None:
                self._runtime.check_open()
                if self._runtime.loader.closing:  # it may have been refused a load
                    await trio.sleep_forever()
            if error is None or self._delivery.passes_over(change, error):
                if self._progress.failure is not None:
                    self._progress.failure, self._saved_at = None, -math.inf
                return True
            failures += 1
            await self._note_error(error, feed)
            await self._stall(backoff(failures, 0.1, 30))
        return False

    async def _note_error(self, error: Exception, feed: Feed[Any]) -> None:
        """It may quote a value. An erasure blanks it, unless that came before it was stored."""
        if not feed._outdated:
            await self._note_failure(describe_error(error, sensitive=False), 0)
            with contextlib.suppress(ProviderError):
                await self._runtime.tail.catch_up()
        if feed._outdated:
            await self._note_failure(type(error).__name__, 0)

    async def _report_hangs(self) -> None:
        while True:
            await self._began.wait()
            if (handling := self._handling) is not None:
                await trio.sleep_until(handling[1] + _HUNG)
                if self._handling is handling:
                    hung = f"the handler has not returned from change {handling[0].id} in {_HUNG} s"
                    logger.warning("Consumer %r: %s. Give consume a timeout.", self._name, hung)
                    with contextlib.suppress(StatesmanError, trio.ClosedResourceError):
                        await self._note_failure(f"TooSlowError: {hung}", _HUNG)

    async def _note_failure(self, error: str, seconds_ago: float) -> None:
        earlier = self._progress.failure
        since = self._runtime.now() - micros(seconds_ago) if earlier is None else earlier.since
        self._progress.failure = Failure(error, since)
        await self._save(at_once=True)

    async def _stall(self, seconds: float) -> None:
        self._stalled = True
        self._changed.unpark_all()
        try:
            await trio.sleep(seconds)
        finally:
            self._stalled = False

    async def _save(self, *, at_once: bool) -> None:
        due = at_once or trio.current_time() >= self._saved_at + _SAVE_EVERY
        if due and self._progress.unsaved:
            self._saved_at = trio.current_time()
            with contextlib.suppress(ProviderError, CommitUnknownError):  # the next save makes up
                self._holder.holds = await self._progress.save(self._holder.held)

    async def _part(self) -> None:
        """Save the cursor and free the lease. The root may be closing, so past the committer."""
        lease, progress = self._holder.lease, self._progress

        def part(draft: Draft) -> None:
            if lease.held(catalog.get(draft.tx, lease.key)):
                found = catalog.get(draft.tx, progress.key) if progress.unsaved else None
                draft.tx.put([lease.release(), *([progress.merged(found)] if found else [])])

        if self._holder.tried and self._runtime.stopped_by is None:
            with trio.move_on_after(_PARTING, shield=True), contextlib.suppress(StatesmanError):
                await self._runtime.ledger.write(part)


def forget(draft: Draft, root: str, name: str) -> bool:
    found = draft.tx.cells([cursors.key_for(root, name), claims.consumer_lease(root, name)])
    draft.tx.put([Cell(cell.key, None) for cell in found])
    return bool(found)
