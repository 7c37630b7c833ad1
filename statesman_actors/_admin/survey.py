"""Work that goes through a whole namespace in one transaction, a page at a time."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

import trio

from .._ledger.ledger import Ledger
from .._model.checks import MAX_NUMBER
from .._model.records import Cell, Record
from ..providers.inspection import cells_that_fit
from ..providers.protocol import Provider, Reader
from ..providers.sql.provider import SqlProvider
from .threads import in_thread

T = TypeVar("T")
Tx = TypeVar("Tx")

PAGE = 2000

Check = Callable[[], None]
"""Called between pages. It raises once the caller has been cancelled."""


class _Stopped(Exception):
    pass


def visit_for_long_read(provider: Provider) -> contextlib.AbstractAsyncContextManager[Ledger]:
    """On SQL this opens connections of its own, so it creates nothing and holds up no root."""
    return Ledger.visit(provider.follower() if isinstance(provider, SqlProvider) else provider)


async def cancellable(
    transaction: Callable[[Callable[[Tx], T]], Awaitable[T]], work: Callable[[Tx, Check], T]
) -> T:
    """Run long work in `Ledger.read` or `Ledger.write`. Cancellation rolls it back.

    The work may be on the provider's thread, where Trio's cancellation does not reach, or on
    the event loop, where no other task runs meanwhile. Either way it is over when this returns.
    """
    stop, running = threading.Event(), threading.Lock()

    def check() -> None:
        if stop.is_set() or (
            trio.lowlevel.in_trio_task()
            and trio.current_effective_deadline() <= trio.current_time()
        ):
            raise _Stopped

    def run(tx: Tx) -> T:
        with running:
            check()
            return work(tx, check)

    async def transact(waiting: trio.CancelScope) -> None:
        with contextlib.suppress(_Stopped):
            outcome.append(await transaction(run))
            waiting.cancel()

    async def relay_cancellation() -> None:
        """Stop the work and wait for it. This runs in the caller's task, to get Ctrl-C too."""
        try:
            await trio.sleep_forever()
        finally:
            stop.set()
            with trio.CancelScope(shield=True):
                if running.locked():
                    await in_thread(running.acquire)
                    running.release()

    outcome: list[T] = []
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(transact, nursery.cancel_scope)
            await relay_cancellation()
    except BaseExceptionGroup as group:
        failures = group.split(trio.Cancelled)[1]
        if failures or not outcome:
            failure = (failures or group).exceptions[0]
            raise failure from failure.__cause__
    return outcome[0]  # what has been committed is returned, even to a cancelled caller


def record_pages(tx: Reader, check: Check) -> Iterator[list[Record]]:
    after = 0
    while page := tx.log(after, MAX_NUMBER, PAGE):
        check()
        yield page
        after = page[-1].position


def cell_pages(tx: Reader, check: Check) -> Iterator[list[Cell]]:
    after = None
    while page := tx.scan("", after, cells_that_fit(tx, after, PAGE)):
        check()
        yield page
        after = page[-1].key
