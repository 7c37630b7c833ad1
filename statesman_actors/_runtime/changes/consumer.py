"""The outbox: a named consumer with a stored cursor, run by one process at a time."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import Any

import trio

from ..._ledger import catalog
from ..._ledger.draft import Draft
from ..._model.checks import MAX_NUMBER
from ..._model.errors import CommitUnknownError, ProviderError, StatesmanError
from ..._model.snapshots import describe_error
from ..._model.times import backoff, micros
from ..failures import logger
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..storage import Storage
from ..waiting import ParkingLot, Wakeup, checkpoint, open_plain_nursery, protected
from ..writes.lease import Holder
from .cursor import Progress, Start
from .delivery import Delivery
from .feed import Feed, RootFeed
from .page import Change
from .tail import Tail

_STANDBY_POLL = 0.25
_SKIP_POLL = 1
_SAVE_EVERY = 1  # seconds, while a page is being handled or only other states are written
_PARTING = 2  # seconds that stopping may spend on saving the cursor
_HUNG = 60  # seconds after which a handler that has not returned is reported


class _StoredChanges(RootFeed[Any]):
    """A feed that accepts gaps. Pruning never passes a consumer, so any gap is older than it."""

    async def _start(self) -> None:
        self._gaps_until = MAX_NUMBER
        await self._tail.end_of_log()


class Consumer:
    def __init__(
        self,
        delivery: Delivery,
        progress: Progress,
        holder: Holder,
        tail: Tail,
        checker: HeadChecker,
        storage: Storage,
        lifetime: Lifetime,
        now: Callable[[], int],
    ) -> None:
        self.name, self._delivery = delivery.name, delivery
        self._progress, self._holder, self._tail, self._checker = progress, holder, tail, checker
        self._storage, self._lifetime, self._now = storage, lifetime, now
        self._saved_at = trio.current_time()
        self._stalled = False  # standing by, or waiting to try something again
        self._idle_at = -1  # the position at which it waits for more
        self._changed = ParkingLot()
        self._term = trio.CancelScope()  # cancelled to end its time as the lease's holder
        self._handling: tuple[Change[Any], float] | None = None  # and since when
        self._began, self._failed = Wakeup(), Wakeup()

    @protected
    async def run(self, start: Start, alone: bool, task_status: trio.TaskStatus[None]) -> None:
        """Returns when the root closes or the consumer is forgotten.

        With `alone`, nothing else can hold its lease, so any that is stored is a leftover.
        """
        try:
            await self._storage.write(lambda draft: self._register(draft, start, alone))
            task_status.started()
            await self._serve_until_closed()
        finally:
            self._stalled = True
            self._changed.unpark_all()

    def interrupt(self) -> None:
        """Make it look at its lease and its cursor again."""
        self._term.cancel()

    @property
    def quiet(self) -> bool:
        return self._stalled or self._idle_at >= self._tail.position

    async def until_quiet(self) -> None:
        while not self.quiet:
            await self._changed.park()

    async def _serve_until_closed(self) -> None:
        try:
            with self._lifetime.guest():
                await self._serve()
        except trio.ClosedResourceError:
            if not self._lifetime.closed:
                raise
            if self._lifetime.stopped_by is not None:
                raise self._lifetime.closed_error() from None

    async def _serve(self) -> None:
        try:
            while await self._take_over():
                with trio.CancelScope() as self._term:
                    async with self._holder.renewed(self._term.cancel):
                        await self._consume()
        finally:
            await self._part()

    def _register(self, draft: Draft, start: Start, alone: bool) -> None:
        if alone:
            draft.tx.put([self._holder.lease.release()])
        self._progress.register(draft, start)

    async def _take_over(self) -> bool:
        """Stand by until the lease is this consumer's. False if it has been forgotten."""
        holder, progress = self._holder, self._progress
        holder.forget()
        progress.abandon()
        while True:
            with contextlib.suppress(ProviderError, CommitUnknownError):
                found = await self._checker.check((), keys=[progress.key, holder.lease.key])
                if (cursor := found.cells.get(progress.key)) is None:
                    return False
                if holder.holds:  # the previous holder can no longer move the cursor
                    progress.resume(cursor)
                    self._failed.set()  # the cursor may hold a failure
                    return True
                await progress.insist(cursor)
                if await holder.take(found.cells.get(holder.lease.key)):
                    continue
            await self._stall(_STANDBY_POLL)

    async def _consume(self) -> None:
        """Deliver until the lease is lost, or it has to start again from the stored cursor."""
        try:
            async with open_plain_nursery() as nursery:
                nursery.start_soon(self._report_hangs)
                nursery.start_soon(self._heed_operator)
                while self._holder.holds:
                    await self._follow()
        except ProviderError:
            await self._stall(_STANDBY_POLL)

    async def _follow(self) -> None:
        """Deliver the states that are furthest behind, until they have caught up with others."""
        tail, progress = self._tail, self._progress
        after, goal = [*sorted({*progress.handled.values()} or {0}), MAX_NUMBER][:2]
        paths = frozenset(path for path, at in progress.handled.items() if at == after)
        async with _StoredChanges(tail, self._storage, self._lifetime, paths, after) as feed:
            while self._holder.holds and feed.position < goal:
                await checkpoint()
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
                    progress.end_failure()
                    await self._save(at_once=False)
                    await self._idle(feed)

    async def _idle(self, feed: Feed[Any]) -> None:
        self._idle_at = feed.position
        self._changed.unpark_all()
        unsaved = self._progress.unsaved
        with trio.move_on_after(_SAVE_EVERY) if unsaved else contextlib.nullcontext():
            await feed._wait()

    async def _deliver(self, change: Change[Any], feed: Feed[Any]) -> bool:
        """False if a failing change has to be read again, since it may have been erased."""
        failures = 0
        while not feed._outdated:
            self._handling = change, trio.current_time()
            self._began.set()
            try:
                error = await self._delivery.attempt(change)
            finally:
                self._handling = None
            # The handler may have failed only because the root is closing, so nothing is skipped.
            if error is not None and self._lifetime.closing:
                await trio.sleep_forever()
            if error is None or self._delivery.passes_over(change, error):
                if self._progress.failure is not None:
                    self._progress.end_failure()
                    self._saved_at = -math.inf  # so that the next save is not put off
                return True
            failures += 1
            await self._note_error(change, error, feed)
            await self._stall(backoff(failures, 0.1, 30))
        return False

    async def _note_error(self, change: Change[Any], error: Exception, feed: Feed[Any]) -> None:
        """Store a handler's error, whose message may quote a value.

        An erasure blanks stored messages. If one came before this was stored, it is blanked here.
        """
        if not feed._outdated:
            await self._note_failure(change, describe_error(error, sensitive=False), 0)
            with contextlib.suppress(ProviderError):
                await self._tail.catch_up()
        if feed._outdated:
            await self._note_failure(change, type(error).__name__, 0)

    async def _report_hangs(self) -> None:
        while True:
            await self._began.wait()
            if (handling := self._handling) is not None:
                await trio.sleep_until(handling[1] + _HUNG)
                if self._handling is handling:
                    hung = f"the handler has not returned from change {handling[0].id} in {_HUNG} s"
                    logger.warning("Consumer %r: %s. Give consume a timeout.", self.name, hung)
                    with contextlib.suppress(StatesmanError, trio.ClosedResourceError):
                        await self._note_failure(handling[0], f"TooSlowError: {hung}", _HUNG)

    async def _heed_operator(self) -> None:
        """While it fails on a change, look whether that has been skipped."""
        while True:
            await self._failed.wait()
            while self._progress.failure is not None:
                await trio.sleep(_SKIP_POLL)
                with contextlib.suppress(StatesmanError, trio.ClosedResourceError):
                    if await self._progress.overruled():
                        self.interrupt()

    async def _note_failure(self, change: Change[Any], error: str, seconds_ago: float) -> None:
        record, since = change.current._record, self._now() - micros(seconds_ago)
        self._progress.note_failure(error, since, record.address[1], record.position)
        self._failed.set()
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
            # If this save fails, the next one stores the same progress.
            with contextlib.suppress(ProviderError, CommitUnknownError):
                if not await self._progress.save(self._holder.held):
                    self._holder.forget()

    async def _part(self) -> None:
        """Save the cursor and free the lease, without the committer, which may have stopped."""
        lease, progress = self._holder.lease, self._progress

        def part(draft: Draft) -> None:
            if lease.held(catalog.get(draft.tx, lease.key)):
                found = catalog.get(draft.tx, progress.key) if progress.unsaved else None
                draft.tx.put([lease.release(), *([progress.merged(found)] if found else [])])

        if self._holder.tried and self._lifetime.stopped_by is None:
            with trio.move_on_after(_PARTING, shield=True), contextlib.suppress(StatesmanError):
                await self._storage.ledger.write(part)
