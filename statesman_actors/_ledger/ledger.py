"""An open provider: who may write to it, and how a write is retried and its fate learned."""

from __future__ import annotations

import contextlib
import itertools
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import trio

from .._model.errors import (
    CommitUnknownError,
    DeclarationError,
    ProviderError,
    ReadOnlyError,
    StatesmanError,
    WriterChangedError,
)
from .._model.manifest import Manifest
from .._model.records import Address, Record, Tip
from .._model.times import FOREVER, backoff
from ..providers.protocol import Busy, Provider, Reader, Uncertain, Writer
from . import catalog, receipts

T = TypeVar("T")

PATIENCE = 30
"""Seconds for which a write is retried, against a held lock or against other writers."""

_LOOKUP_PATIENCE = 10


def _new_id() -> int:
    return 1 + secrets.randbits(46)


class Appended(NamedTuple):
    """A record without its content."""

    address: Address
    operation: int
    revision: int
    position: int


class Draft:
    """A write transaction of a writer that is allowed to write. It hands out positions."""

    def __init__(self, tx: Writer, tip: Tip, session: int, commit_id: int) -> None:
        self.tx = tx
        self.start = self.tip = tip
        self.session = session
        self.commit_id = commit_id
        self.unseen: list[Appended] = []

    def stamp(self, records: Sequence[Record]) -> None:
        """Give records their places. Those of one atomic commit must share one time."""
        position, time, session, since, token, claimed = self.tip
        if session != self.session:
            since = position
        for record in records:
            record.position = position = position + 1
            record.commit_id = self.commit_id
            if record.time < time:
                record.time = time
            else:
                time = record.time
        self.tip = Tip(position, time, self.session, since, token, claimed)

    def append_unseen(self, records: Sequence[Record]) -> None:
        """Append records that no actor built, so that every actor takes them for foreign."""
        if records:
            self.session = 0
            self.stamp(records)
            self.tx.append(records)
            self.unseen += [
                Appended(r.address, r.operation, r.revision, r.position) for r in records
            ]


class Ledger:
    """Shared by the roots that have one provider object open. It has no tasks of its own."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.writable = not provider.read_only
        """Whether a write would have been allowed when storage was last seen."""
        self.position = 0
        """The end of the last commit that this ledger made or was refused at."""
        self.sweep_at = FOREVER
        """When to look for expired receipts, as of the last opening of a root."""
        self._session = _new_id()
        self._commit_ids = itertools.count(_new_id())
        self._token = 0
        self._roots: set[str] = set()
        self._open = False
        self._opening = trio.Lock()
        self._writing = trio.Lock()

    @classmethod
    async def join(cls, provider: Provider, manifest: Manifest) -> Ledger:
        """Open the provider for a root, unless another root has."""
        return await cls._enter(provider, manifest.name, manifest)

    @classmethod
    @contextlib.asynccontextmanager
    async def visit(cls, provider: Provider) -> AsyncIterator[Ledger]:
        """Use the provider without a root. This registers nothing and claims nothing."""
        if not isinstance(provider, Provider):
            raise TypeError(f"expected a provider, not {type(provider).__name__}")
        name = f"\0{_new_id()}"  # no root can have it
        ledger = await cls._enter(provider, name, None)
        try:
            yield ledger
        finally:
            await ledger.leave(name)

    @classmethod
    async def _enter(cls, provider: Provider, name: str, manifest: Manifest | None) -> Ledger:
        ledger: Ledger = provider._ledger or cls(provider)
        if name in ledger._roots:
            raise DeclarationError(
                f"Root {name!r} is already open on {provider!r}. "
                "Share that root, or give this one another name."
            )
        provider._ledger = ledger
        ledger._roots.add(name)
        try:
            async with ledger._opening:
                await ledger._start(manifest)
        except BaseException:
            await ledger.leave(name)
            raise
        return ledger

    async def leave(self, root: str) -> None:
        """The last root to leave releases the claim and closes the provider."""
        with trio.CancelScope(shield=True):
            async with self._opening:
                try:
                    if self._roots == {root} and self._open:
                        await self._stop()
                finally:
                    self._roots.remove(root)
                    if not self._roots:
                        self.provider._ledger = None

    def note(self, tip: Tip) -> int:
        """Learn from a tip, and return the position of the last commit made by anyone else."""
        self.writable = not self.provider.read_only and self._holds(tip)
        return tip.since if tip.session == self._session else tip.position

    async def read(self, work: Callable[[Reader], T]) -> T:
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            return await patiently(lambda: self.provider.read(work))
        finally:
            await trio.lowlevel.cancel_shielded_checkpoint()

    async def write(self, work: Callable[[Draft], T]) -> T:
        """Run `work` in one commit, waiting out a held lock. `Cancelled` means it did not run."""
        await trio.lowlevel.checkpoint()
        return await patiently(lambda: self.attempt(work))

    async def attempt(self, work: Callable[[Draft], T]) -> T:
        """One short attempt at `write`. Raises `Busy` if it is safe and sensible to try again."""
        if self.provider.read_only:
            raise self.refusal()
        return await self._attempt(_Attempt(self, work))

    async def break_claim(self) -> int | None:
        """End whichever claim stands, and return its token. Its holder can write no more."""

        def release(draft: Draft) -> int | None:
            draft.tip = draft.tip._replace(claimed=0)
            return draft.tip.token if draft.start.claimed else None

        return await patiently(lambda: self._attempt(_Attempt(self, release, True)))

    def refusal(self) -> StatesmanError:
        if self.provider.read_only:
            return ReadOnlyError(f"{self.provider!r} is read-only. Write through a writer's root.")
        if self._token:
            return WriterChangedError(
                f"This writer no longer holds the claim on {self.provider!r}. "
                "Stop writing, or open the root again to claim it back."
            )
        return WriterChangedError(
            f"A single writer has claimed {self.provider!r}. Write through it, open with "
            "single_writer=True to take over, or, if it is dead, run `statesman-actors release`."
        )

    def _holds(self, tip: Tip) -> bool:
        return bool(tip.claimed) and tip.token == self._token if self._token else not tip.claimed

    async def _start(self, manifest: Manifest | None) -> None:
        provider = self.provider
        if not self._open:
            await patiently(provider.open)
            self._open = True
        if manifest is None:
            return
        tip, changes, self.sweep_at = await self.read(
            lambda tx: (tx.tip(), catalog.changes(tx, provider, manifest), receipts.sweep_at(tx))
        )
        self.note(tip)

        def register(draft: Draft) -> None:
            draft.tx.put(catalog.changes(draft.tx, provider, manifest))

        def claim(draft: Draft) -> int:
            register(draft)
            draft.tip = draft.tip._replace(token=draft.tip.token + 1, claimed=1)
            return draft.tip.token

        if provider.capabilities.single_writer and not self._token:
            self._token = await patiently(lambda: self._attempt(_Attempt(self, claim, True)))
            self.writable = True
        elif changes and not provider.read_only:
            try:
                await self.write(register)
            except WriterChangedError:  # it may still read, unless its claims would be false
                if catalog.replaces_retention(changes):
                    raise

    async def _stop(self) -> None:
        def release(draft: Draft) -> None:
            draft.tip = draft.tip._replace(claimed=0)

        try:
            if self._token:
                with contextlib.suppress(StatesmanError):  # displaced, or the claim has to stand
                    await self.write(release)
        finally:
            self._open, self._token = False, 0
            await self.provider.close()

    async def _attempt(self, attempt: _Attempt[T]) -> T:
        try:
            self._writing.acquire_nowait()
        except trio.WouldBlock:
            await self._writing.acquire()
        try:
            try:
                await self.provider.write(attempt.run)
            except Uncertain as error:
                with trio.CancelScope(shield=True):
                    await self._resolve(attempt.draft, error)
            self.position = attempt.draft.tip.position
            return attempt.result
        except BaseException:
            if attempt.finished:  # if it did land after all, it must look foreign
                self._session = _new_id()
            raise
        finally:
            self._writing.release()

    async def _resolve(self, draft: Draft, lost: Uncertain) -> None:
        """Return if a commit whose answer was lost did happen. Otherwise raise."""
        if draft.tip.position == draft.start.position:
            raise Busy(str(lost)) from lost  # work that appends nothing can be done twice
        landed: bool | None = None

        def look(tx: Writer) -> None:
            # Only under the write lock is it certain that the commit cannot still land.
            nonlocal landed
            tip, stamp = tx.tip(), tx.stamp(draft.start.position)
            if stamp is not None and stamp.position <= draft.tip.position:
                landed = stamp.commit_id == draft.commit_id
            elif tip.position < draft.tip.position:
                landed = False
            if landed is False and self._holds(tip):
                # A commit whose sync failed may lie in the log until another overwrites it.
                tx.set_tip(tip._replace(session=_new_id(), since=tip.position))

        give_up = trio.current_time() + _LOOKUP_PATIENCE
        for failures in itertools.count(1):
            try:
                await self.provider.write(look)
                break
            except ProviderError:
                if landed:
                    break
                landed = None
                if trio.current_time() >= give_up:
                    break
                await trio.sleep(backoff(failures, 0.01, 0.5))
        if landed is None:
            raise CommitUnknownError(
                f"The answer to a commit was lost ({lost}), and a look-up proved nothing. "
                "Read the state before you retry, or retry with an idempotency key."
            ) from lost
        if not landed:
            raise ProviderError(f"The commit did not happen ({lost}). Try again.") from lost


class _Attempt(Generic[T]):
    """One run of some work, which outlives the provider's answer in case that is lost."""

    draft: Draft
    result: T
    finished = False

    def __init__(self, ledger: Ledger, work: Callable[[Draft], T], claiming: bool = False) -> None:
        self._ledger, self._work, self._claiming = ledger, work, claiming

    def run(self, tx: Writer) -> None:
        ledger, tip = self._ledger, tx.tip()
        ledger.note(tip)
        if not (self._claiming or ledger._holds(tip)):
            raise ledger.refusal()
        if tip.position < ledger.position:
            raise ProviderError(
                f"{ledger.provider!r} has lost commits: it was at position {ledger.position} and "
                f"is now at {tip.position}. Check the storage, then open the root again."
            )
        self.draft = draft = Draft(tx, tip, ledger._session, next(ledger._commit_ids))
        self.result = self._work(draft)
        if draft.tip != tip:
            tx.set_tip(draft.tip)
        self.finished = True


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    give_up, failures = trio.current_time() + PATIENCE, 0
    while True:
        try:
            return await attempt()
        except Busy as error:
            if trio.current_time() >= give_up:
                raise still_busy(error) from error
        failures += 1
        await trio.sleep(busy_pause(failures))


def busy_pause(failures: int) -> float:
    """The provider has already waited, so the first retries come at once."""
    return 0 if failures < 3 else backoff(failures - 2, 0.001, 0.05)


def still_busy(error: Busy) -> ProviderError:
    return ProviderError(f"{error}, and has been for {PATIENCE} s. Find what holds the lock.")
