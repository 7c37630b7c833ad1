"""The outbox: a named consumer with a stored cursor, run by one process at a time."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import trio

from .._ledger import catalog, claims
from .._ledger.claims import Cursor
from .._ledger.ledger import Draft
from .._model.errors import CommitUnknownError, ProviderError, StatesmanError
from .._model.records import Cell
from .._model.times import backoff
from .committer import put_if
from .feed import Change, Feed, start_of
from .lease import Holder
from .telemetry import log_failure

if TYPE_CHECKING:
    from .runtime import Runtime

Start = Literal["beginning", "now"] | int
Decision = Literal["retry", "skip"]
OnError = Callable[[Change[Any], Exception], Decision | None]

_STANDBY_POLL = 0.25
_SAVE_EVERY = 1  # seconds, while a page is being handled or only other states are written
_PARTING = 2  # seconds that stopping may spend on saving the cursor


class Consumer:
    def __init__(
        self,
        runtime: Runtime,
        name: str,
        handler: Callable[[Change[Any]], object],
        paths: frozenset[str],
        on_error: OnError | None,
    ) -> None:
        self._runtime, self._name, self._paths = runtime, name, paths
        self._handler, self._on_error = handler, on_error
        self._holder = Holder(runtime, claims.consumer_lease(runtime.name, name))
        self._cursor_key = claims.cursor_key(runtime.name, name)
        self._handled = self._saved = 0
        self._saved_at = trio.current_time()
        self._stalled = False  # standing by, or waiting to try something again
        self._idle_at = -1  # the position at which it waits for more
        self._changed = trio.lowlevel.ParkingLot()
        self._term = trio.CancelScope()  # of its time as the lease's holder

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

    async def _serve(self) -> None:
        try:
            while await self._take_over():
                with trio.CancelScope() as self._term:
                    async with self._holder.renewed(self._term.cancel):
                        await self._consume()
        finally:
            await self._part()

    def _register(self, draft: Draft, start: Start, alone: bool) -> None:
        root, tx = self._runtime.name, draft.tx
        if alone:  # a lease that never expires may be left over from a stop during an outage
            tx.put([self._holder.lease.release()])
        stored = catalog.get(tx, self._cursor_key)
        if stored is not None:
            start = Cursor(*catalog.content(stored)).position
        after = (
            {"beginning": None, "now": draft.tip.position}[start]
            if isinstance(start, str)
            else start
        )
        wanted = claims.cursor_cell(
            root, self._name, Cursor(start_of(tx, root, self._paths, after), self._paths)
        )
        if wanted != stored:
            tx.put([wanted])

    async def _take_over(self) -> bool:
        """Stand by until the lease is this consumer's. False if it has been forgotten."""
        holder, keys = self._holder, [self._cursor_key, self._holder.lease.key]
        holder.holds = False
        self._handled = self._saved  # another holder may have gone further since
        while True:
            with contextlib.suppress(ProviderError, CommitUnknownError):
                cells = (await self._runtime.checker.check((), keys=keys)).cells
                if self._cursor_key not in cells:
                    return False
                if holder.holds:  # only now is the cursor sure to be the last holder's last
                    self._handled = self._saved = catalog.content(cells[self._cursor_key])[0]
                    return True
                if await holder.take(cells.get(holder.lease.key)):
                    continue
            await self._stall(_STANDBY_POLL)

    async def _consume(self) -> None:
        """Until the lease is lost, or it has to start again from the stored cursor."""
        tail = self._runtime.tail
        try:
            async with Feed[Any](self._runtime, self._paths, self._handled) as feed:
                while self._holder.holds:
                    await trio.lowlevel.checkpoint()
                    if feed._at_hand:
                        if not await self._handle(feed):
                            return
                        self._handled = feed.position
                        await self._save(at_once=not feed._at_hand)
                    elif tail.position > feed.position:
                        await feed._turn_page()
                        self._handled = feed.position
                    else:
                        await self._save(at_once=False)
                        await self._idle(feed)
        except ProviderError:
            await self._stall(_STANDBY_POLL)

    async def _idle(self, feed: Feed[Any]) -> None:
        self._idle_at = self._handled
        self._changed.unpark_all()
        unsaved = self._handled > self._saved
        with trio.move_on_after(_SAVE_EVERY) if unsaved else contextlib.nullcontext():
            await feed._wait_past(self._handled)

    @trio.lowlevel.disable_ki_protection
    async def _handle(self, feed: Feed[Any]) -> bool:
        """False if a failing change has to be read again, since it may have been erased."""
        change, failures = feed._take(), 0
        while not feed._outdated:
            try:
                result = self._handler(change)
                if inspect.isawaitable(result):
                    await result
                return True
            except Exception as error:
                self._runtime.check_open()
                decision = self._decide(change, error)
                verb = "skips" if decision == "skip" else "will retry"
                log_failure(
                    f"Consumer {self._name!r} {verb} change {change.id}", error, sensitive=False
                )
                if decision == "skip":
                    return True
            failures += 1
            await self._save(at_once=True)
            await self._stall(backoff(failures, 0.1, 30))
        return False

    def _decide(self, change: Change[Any], error: Exception) -> Decision | None:
        decision = None if self._on_error is None else self._on_error(change, error)
        if decision not in ("retry", "skip", None):
            raise TypeError(f"on_error must return 'retry', 'skip' or None, not {decision!r}")
        return decision

    async def _stall(self, seconds: float) -> None:
        self._stalled = True
        self._changed.unpark_all()
        try:
            await trio.sleep(seconds)
        finally:
            self._stalled = False

    def _cursor(self) -> Cell:
        return claims.cursor_cell(
            self._runtime.name, self._name, Cursor(self._handled, self._paths)
        )

    async def _save(self, *, at_once: bool) -> None:
        due = at_once or trio.current_time() >= self._saved_at + _SAVE_EVERY
        if due and self._handled > self._saved:
            self._saved_at = trio.current_time()
            with contextlib.suppress(ProviderError, CommitUnknownError):  # the next save makes up
                self._holder.holds = await put_if(self._runtime, self._holder.held, self._cursor())
                self._saved = self._handled

    async def _part(self) -> None:
        """Save the cursor and free the lease. The root may be closing, so past the committer."""
        lease = self._holder.lease

        def part(draft: Draft) -> None:
            if lease.held(catalog.get(draft.tx, lease.key)):
                unsaved = [self._cursor()] if self._handled > self._saved else []
                draft.tx.put([lease.release(), *unsaved])

        if self._holder.tried:
            with trio.move_on_after(_PARTING, shield=True), contextlib.suppress(StatesmanError):
                await self._runtime.ledger.write(part)


def forget(draft: Draft, root: str, name: str) -> bool:
    found = draft.tx.cells([claims.cursor_key(root, name), claims.consumer_lease(root, name)])
    draft.tx.put([Cell(cell.key, None) for cell in found])
    return bool(found)
