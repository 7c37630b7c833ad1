"""Holding a lease: taking it, renewing it while at work, and giving it back."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable

import trio

from ..._ledger.claims import LEASE_SECONDS, Lease
from ..._ledger.commit import Condition
from ..._model.errors import StatesmanError
from ..._model.records import Cell
from ..._model.times import micros
from ..clock import steady_clock
from ..commits.cells import put_if
from ..commits.committer import Committer
from ..lifetime import Lifetime
from ..storage import Storage
from ..waiting import open_plain_nursery

_LONGEST_LOOK = 0.2
"""A gap between two looks at a lease counts for at most this share of the lease's length."""


class Holder:
    """One contender for a lease.

    A lease is free once it has been watched for its length without a renewal, which needs no
    clock but this process's own. An ordinary one is also free once the wall clock has passed its
    expiry. A `strict` one is not, so a clock that is ahead never takes it from a live holder.
    Where no other process can reach the storage, a lease needs no expiry and no renewal.
    """

    def __init__(
        self, key: str, committer: Committer, storage: Storage, *, strict: bool = False
    ) -> None:
        self._committer, self._storage, self._strict = committer, storage, strict
        self._shared = storage.provider.shared
        self.lease = Lease(key)
        self.held = Condition(key, self.lease.held)
        self.holds = self.tried = False
        self._seen: Cell | None = None
        self._watched = self._looked_at = self._claimed_at = 0.0
        self._clock = steady_clock()
        self._storage_works = False
        self._renewing = trio.CancelScope()

    async def take(self, seen: Cell | None, *provided: Condition) -> bool:
        """Try for it, unless the cell as last seen shows that there is no point."""
        lease = self.lease
        if seen is None or lease.held(seen) or await self._abandoned(seen):
            self.tried = True
            unchanged = Condition(lease.key, lambda found: found is None or found == seen, seen)
            self.holds = await self._claim_if(unchanged, *provided)
        return self.holds

    @property
    def watching(self) -> bool:
        """Whether it has been counting how long another's lease goes without renewal."""
        return self._seen is not None and not self.holds

    @property
    def looked_away(self) -> bool:
        """Whether it has not looked at another's lease for the length of several."""
        return self._clock() > self._looked_at + 4 * LEASE_SECONDS

    @property
    def sure(self) -> bool:
        """Whether it was taken or renewed so lately that nobody can have taken it over."""
        return self.holds and self._clock() < self._claimed_at + LEASE_SECONDS / 2

    async def release(self) -> None:
        """If this fails, the lease runs out by itself."""
        self._renewing.cancel()
        if self.holds:
            self.holds = False
            with contextlib.suppress(StatesmanError, trio.ClosedResourceError):
                await put_if(self._committer, [self.held], self.lease.release())

    def forget(self) -> None:
        """The lease is lost, or a commit of the holder's own has released it."""
        self.holds = False

    async def _abandoned(self, seen: Cell) -> bool:
        now = trio.current_time()
        if seen != self._seen:
            self._seen, self._watched, self._storage_works = seen, 0, False
        else:
            self._watched += min(now - self._looked_at, _LONGEST_LOOK * LEASE_SECONDS)
        self._looked_at = now
        if self._strict and not self._storage_works and self._watched >= LEASE_SECONDS / 2:
            # While storage takes no writes, a live holder cannot renew either.
            await self._storage.rehearse()
            self._storage_works, self._looked_at = True, trio.current_time()
        expired = seen.expires is not None and seen.expires < self._committer.now()
        return self._shared and (expired or self._watched >= LEASE_SECONDS)

    @contextlib.asynccontextmanager
    async def renewed(self, on_loss: Callable[[], object]) -> AsyncIterator[None]:
        async with open_plain_nursery() as nursery:
            if self._shared:
                nursery.start_soon(self._renew, on_loss)
            yield

    async def renew(self, on_loss: Callable[[], object] = lambda: None, held: float = 0) -> None:
        """For a task of its own, which ends when the lease is released.

        `held` is how many seconds ago it was taken.
        """
        with self._renewing:
            await self._renew(on_loss, held)

    async def _renew(self, on_loss: Callable[[], object], held: float = 0) -> None:
        """Give the lease up as lost once it has gone unrenewed for as long as it lasts."""
        renewed = trio.current_time() - held
        while self.holds:
            await trio.sleep(max(0, LEASE_SECONDS / 4 - held))
            asked, held = trio.current_time(), 0
            with (
                trio.move_on_at(max(renewed + LEASE_SECONDS, asked + 1)),
                contextlib.suppress(StatesmanError, trio.ClosedResourceError),
            ):
                if not await self._claim_if(self.held):
                    self.holds = False
                renewed = asked
            if not self.holds or trio.current_time() >= renewed + LEASE_SECONDS:
                on_loss()

    async def _claim_if(self, *conditions: Condition) -> bool:
        expires, asked = self._shared and not self._strict, self._clock()
        claim = self.lease.claim(self._committer.now() + micros(LEASE_SECONDS) if expires else None)
        if stored := await put_if(self._committer, conditions, claim):
            self.held.expect(claim)
            self._claimed_at = asked
        return stored


class Renewals:
    """Starts a lease's renewing task only once it has been held a while, since most end sooner."""

    def __init__(self, lifetime: Lifetime) -> None:
        self._lifetime = lifetime
        self._young: dict[Holder, tuple[Callable[[], object], float]] = {}
        self._running = False

    def keep(self, holder: Holder, on_loss: Callable[[], object]) -> None:
        self._young[holder] = on_loss, trio.current_time()
        if not self._running and not self._lifetime.closed:
            self._running = True
            self._lifetime.spawn(f"{self._lifetime.name} leases", self._run)

    async def release(self, holder: Holder) -> None:
        self._young.pop(holder, None)
        await holder.release()

    async def _run(self) -> None:
        await trio.sleep(LEASE_SECONDS / 4)
        young, self._young, self._running = self._young, {}, False
        for holder, (on_loss, taken) in young.items():
            name = f"{self._lifetime.name} lease"
            self._lifetime.spawn(name, holder.renew, on_loss, trio.current_time() - taken)
