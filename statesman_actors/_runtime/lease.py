"""Holding a lease: taking it, renewing it while at work, and giving it back."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING

import trio

from .._ledger.claims import LEASE_SECONDS, Lease
from .._ledger.commit import Condition
from .._model.errors import StatesmanError
from .._model.records import Cell
from .._model.times import micros
from .committer import put_if
from .waiting import open_plain_nursery

if TYPE_CHECKING:
    from .runtime import Runtime


class Holder:
    """Where no other process can reach the storage, a lease needs no expiry and no renewal."""

    def __init__(self, runtime: Runtime, key: str) -> None:
        self._runtime = runtime
        self._expires = runtime.ledger.provider.shared
        self.lease = Lease(key)
        self.held = Condition(key, self.lease.held)
        self.holds = self.tried = False

    async def take(self, seen: Cell | None) -> bool:
        """Try for it, unless the cell as last seen shows that there is no point."""
        lease, now = self.lease, self._runtime.now()
        if lease.available(seen, now):
            self.tried = True
            free = Condition(lease.key, lambda found: lease.available(found, now))
            self.holds = await put_if(self._runtime, free, self._claim())
        return self.holds

    async def release(self) -> None:
        """If this fails, the lease runs out by itself."""
        if self.holds and not self._runtime.closed:
            self.holds = False
            with contextlib.suppress(StatesmanError):
                await put_if(self._runtime, self.held, self.lease.release())

    @contextlib.asynccontextmanager
    async def renewed(self, on_loss: Callable[[], object] = lambda: None) -> AsyncIterator[None]:
        async with open_plain_nursery() as nursery:
            if self._expires:
                nursery.start_soon(self._renew, on_loss)
            yield

    async def _renew(self, on_loss: Callable[[], object]) -> None:
        """Give the lease up as lost once it has gone unrenewed for as long as it lasts."""
        renewed = trio.current_time()
        while self.holds:
            await trio.sleep(LEASE_SECONDS / 4)
            asked = trio.current_time()
            with (
                trio.move_on_at(max(renewed + LEASE_SECONDS, asked + 1)),
                contextlib.suppress(StatesmanError, trio.ClosedResourceError),
            ):
                if not await put_if(self._runtime, self.held, self._claim()):
                    self.holds = False
                renewed = asked
            if not self.holds or trio.current_time() >= renewed + LEASE_SECONDS:
                on_loss()

    def _claim(self) -> Cell:
        expires = self._runtime.now() + micros(LEASE_SECONDS) if self._expires else None
        return self.lease.claim(expires)
