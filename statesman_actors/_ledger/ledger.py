"""An open provider: who may write to it, and how a write is retried and its fate learned."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from time import time_ns
from typing import Generic, NamedTuple, TypeVar

import trio

from .._model import keys
from .._model.errors import (
    CommitUnknownError,
    DeclarationError,
    ProviderError,
    ReadOnlyError,
    StatesmanError,
    WriterChangedError,
)
from .._model.manifest import Manifest
from .._model.records import CLEARED, Address, Cell, Record, Tip, absent, place, successor
from .._model.times import FOREVER, backoff
from ..providers.protocol import Busy, Provider, Reader, Uncertain, Writer
from . import catalog, lineage, receipts, skew

T = TypeVar("T")

PATIENCE = 30
"""Seconds for which a write is retried, against a held lock or against other writers."""

_LOOKUP_PATIENCE = 10
_SKEW_WARNING_EVERY = 600

_log = logging.getLogger("statesman_actors")


def _new_id() -> int:
    return 1 + secrets.randbits(46)


def _system_time() -> int:
    return time_ns() // 1000


def inherited(what: str) -> ProviderError:
    return ProviderError(
        f"{what} was open when this process was forked, and its threads and connections are the "
        "parent's. Make the provider and open the root after the fork."
    )


class Trouble(NamedTuple):
    error: StatesmanError
    since: int


class Appended(NamedTuple):
    """A record without its content."""

    address: Address
    operation: int
    revision: int
    position: int


class Draft:
    """A write transaction of a writer that is allowed to write. It hands out positions."""

    def __init__(self, tx: Writer, tip: Tip, session: int, commit_id: int, now: int) -> None:
        self.tx = tx
        self.start = self.tip = tip
        self.session = session
        self.commit_id = commit_id
        self.now = now  # by the writer's own clock, under the lock
        self.unseen: list[Appended] = []

    def stamp(self, records: Sequence[Record]) -> None:
        """Give records their places. Those of one atomic commit must share one time."""
        tip, since = self.tip, self.tip.since
        if tip.session != self.session:
            lineage.hand_over(self.tx, tip, self.now)
            since = tip.position
        skew.note(self.tx, tip, self.now)
        position, time = place(records, tip, self.commit_id, self.now)
        self.tip = Tip(position, time, self.session, since, tip.token, tip.claimed)

    def append_unseen(self, records: Sequence[Record]) -> None:
        """Append records that no actor built, so that every actor takes them for foreign."""
        if records:
            self.stamp(records)
            self.tip = self.tip._replace(since=self.tip.position)
            self.tx.append(records)
            self.unseen += [
                Appended(r.address, r.operation, r.revision, r.position) for r in records
            ]


class Ledger:
    """Shared by the roots that have one provider object open. It has no tasks of its own."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.now: Callable[[], int] = _system_time
        self.writable = not provider.read_only
        """Whether a write would have been allowed when storage was last seen."""
        self.position = 0
        """The end of the last commit that this ledger made or was refused at."""
        self.sweep_at = FOREVER
        """When to look for expired receipts, as of the last opening of a root."""
        self.sensitive: dict[str, frozenset[str]] = {}
        """The paths that were sensitive when each root was opened."""
        self.write_trouble: Trouble | None = None
        """Set from a write that storage failed until one succeeds."""
        self.rewound: Trouble | None = None
        """Set for good once the log is found to lack a commit. Every call then raises it."""
        self.on_rewind: set[Callable[[StatesmanError], object]] = set()
        self._marks: lineage.Marks = {}
        self._warn_of_skew_at = math.inf
        self._session = _new_id()
        self._commit_ids = itertools.count(_new_id())
        self._claim: tuple[int, int] | None = None  # a single writer's token, and its claim's id
        self._process = os.getpid()
        self._roots: set[str] = set()
        self._open = False
        self._opening = trio.Lock()
        self._writing = trio.Lock()

    @classmethod
    async def join(cls, provider: Provider, manifest: Manifest, now: Callable[[], int]) -> Ledger:
        """Open the provider for a root, unless another root has."""
        return await cls._enter(provider, manifest.name, manifest, now)

    @classmethod
    @contextlib.asynccontextmanager
    async def visit(cls, provider: Provider) -> AsyncIterator[Ledger]:
        """Use the provider without a root. This registers nothing and claims nothing."""
        if not isinstance(provider, Provider):
            raise TypeError(f"expected a provider, not {type(provider).__name__}")
        name = f"\0{_new_id()}"  # no root can have it
        ledger = await cls._enter(provider, name)
        try:
            yield ledger
        finally:
            await ledger.leave(name)

    @classmethod
    async def _enter(
        cls,
        provider: Provider,
        name: str,
        manifest: Manifest | None = None,
        now: Callable[[], int] | None = None,
    ) -> Ledger:
        ledger: Ledger = provider._ledger or cls(provider)
        if ledger._process != os.getpid():
            raise inherited(repr(provider))
        if name in provider._roots:
            raise DeclarationError(
                f"Root {name!r} is already open on {provider!r}. "
                "Share that root, or give this one another name."
            )
        provider._ledger = ledger
        provider._roots.add(name)
        ledger._roots.add(name)
        if now is not None:
            ledger.now, ledger._warn_of_skew_at = now, -math.inf
        try:
            async with ledger._opening:
                await ledger._start(manifest)
        except BaseException:
            await ledger.leave(name)
            raise
        return ledger

    async def leave(self, root: str) -> None:
        """The last root to leave releases the claim and closes the provider."""
        if self._process != os.getpid():  # the claim and the connections are the parent's
            return
        with trio.CancelScope(shield=True):
            async with self._opening:
                try:
                    if self._roots == {root} and self._open:
                        await self._stop()
                finally:
                    self._roots.remove(root)
                    self.provider._roots.remove(root)
                    if not self._roots:
                        self.provider._ledger = None

    def foreign(self, tip: Tip) -> int:
        """The position of the last commit that no actor of this ledger made."""
        return tip.since if tip.session == self._session else tip.position

    def peek(self) -> Tip | None:
        """The tip, if it can be had at once and by itself shows that the log is not rewound."""
        tip = self.provider.peek()
        if tip is None or not lineage.evident(self._marks, tip):
            return None
        self._learn(self._marks, tip)
        return tip

    async def read(self, work: Callable[[Reader], T]) -> T:
        """For an answer that stands alone. What is kept or built on needs `read_at_tip`."""
        await trio.lowlevel.checkpoint_if_cancelled()
        self._check_not_rewound()
        try:
            return await patiently(lambda: self.provider.read(work))
        finally:
            await trio.lowlevel.cancel_shielded_checkpoint()

    async def read_at_tip(self, work: Callable[[Reader, Tip], T]) -> T:
        """Read from a log that is proved to hold every commit seen before this call."""
        marks = self._marks

        def checked(tx: Reader) -> tuple[Tip, T]:
            tip = self._checked_tip(tx, marks)
            return tip, work(tx, tip)

        try:
            tip, result = await self.read(checked)
        except lineage.Rewound as error:
            self._give_up(error)
            raise
        self._check_not_rewound()
        self._learn(marks, tip)
        return result

    async def write(self, work: Callable[[Draft], T]) -> T:
        """Run `work` in one commit, waiting out a held lock. `Cancelled` means it did not run."""
        await trio.lowlevel.checkpoint()
        return await patiently(lambda: self.attempt(work))

    async def attempt(self, work: Callable[[Draft], T]) -> T:
        """One short attempt at `write`. Raises `Busy` if it is safe and sensible to try again."""
        if self.provider.read_only:
            raise self.refusal()
        return await self._attempt(_Attempt(self, work))

    async def rehearse(self, root: str) -> None:
        """Find out whether storage takes writes again, and leave it as it is."""

        def append(draft: Draft) -> None:
            record = successor(absent((root, "", "")), CLEARED, draft.now)
            draft.stamp([record])
            draft.tx.append([record])
            raise _Rehearsed

        with contextlib.suppress(_Rehearsed):
            await self.write(append)
        await self.write(lambda draft: _scratch(draft.tx))

    async def break_claim(self) -> int | None:
        """End whichever claim stands, and return its token. Its holder can write no more."""

        def release(draft: Draft) -> int | None:
            draft.tip = draft.tip._replace(claimed=0)
            return draft.tip.token if draft.start.claimed else None

        return await patiently(lambda: self._attempt(_Attempt(self, release, True)))

    def refusal(self) -> StatesmanError:
        if self.provider.read_only:
            return ReadOnlyError(f"{self.provider!r} is read-only. Write through a writer's root.")
        if self._claim:
            return WriterChangedError(
                f"This writer no longer holds the claim on {self.provider!r}. "
                "Stop writing, or open the root again to claim it back."
            )
        return WriterChangedError(
            f"A single writer has claimed {self.provider!r}. Write through it, open with "
            "single_writer=True to take over, or, if it is dead, run `statesman-actors release`."
        )

    def _holds(self, tip: Tip) -> bool:
        return (tip.token, tip.claimed) == self._claim if self._claim else not tip.claimed

    def _checked_tip(self, tx: Reader, marks: lineage.Marks) -> Tip:
        tip = tx.tip()
        if (position := lineage.missing(tx, tip, marks)) is not None:
            raise lineage.Rewound(
                f"{self.provider!r} has lost commits: its log was rewound, and no longer holds the "
                f"one that was seen at position {position}. That follows a failover to a replica "
                "that lagged, or a restored copy. Check the storage, then open the root again."
            )
        return tip

    def _learn(self, checked: lineage.Marks, tip: Tip) -> None:
        """Take in a tip whose log holds the `checked` marks."""
        self.writable = not self.provider.read_only and self._holds(tip)
        if self._marks.get(tip.session) != tip.position or len(self._marks) > 1:
            self._marks = lineage.advanced(self._marks, checked, tip)
            if (ahead := tip.time - self.now()) > skew.TOLERANCE:
                self._warn_of_skew(ahead)

    def _warn_of_skew(self, ahead: int) -> None:
        if trio.current_time() >= self._warn_of_skew_at:
            self._warn_of_skew_at = trio.current_time() + _SKEW_WARNING_EVERY
            _log.warning(
                "Clock skew: the last commit time of %r is %.1f s ahead of this process's clock. "
                "Set the clocks of all machines right.",
                self.provider,
                ahead / 1e6,
            )

    def _check_not_rewound(self) -> None:
        if self.rewound is not None:
            raise self.rewound.error._about()

    def _give_up(self, error: lineage.Rewound) -> None:
        if self.rewound is None:
            self.rewound = Trouble(error._about(), self.now())
            _log.error("%s", error)
            for listener in list(self.on_rewind):
                listener(self.rewound.error)

    async def _start(self, manifest: Manifest | None) -> None:
        provider = self.provider
        if not self._open:
            await patiently(provider.open)
            self._open = True
        if manifest is None:
            return
        changes, self.sensitive[manifest.name], self.sweep_at = await self.read_at_tip(
            lambda tx, _: (
                catalog.changes(tx, provider, manifest),
                catalog.sensitive_paths(tx, manifest),
                receipts.sweep_at(tx),
            )
        )

        def register(draft: Draft) -> None:
            draft.tx.put(catalog.changes(draft.tx, provider, manifest))

        def claim(draft: Draft) -> tuple[int, int]:
            register(draft)
            draft.tip = draft.tip._replace(token=draft.tip.token + 1, claimed=_new_id())
            return draft.tip.token, draft.tip.claimed  # a rewound log hands a token out again

        if provider.capabilities.single_writer and not self._claim:
            self._claim = await patiently(lambda: self._attempt(_Attempt(self, claim, True)))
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
            if self._claim:
                with contextlib.suppress(StatesmanError):  # displaced, or the claim has to stand
                    await self.write(release)
        finally:
            self._open, self._claim = False, None
            await self.provider.close()

    async def _attempt(self, attempt: _Attempt[T]) -> T:
        try:
            self._writing.acquire_nowait()
        except trio.WouldBlock:
            await self._writing.acquire()
        try:
            self._check_not_rewound()
            marks = attempt.marks = self._marks
            try:
                await self.provider.write(attempt.run)
            except Uncertain as error:
                with trio.CancelScope(shield=True):
                    await self._resolve(attempt.draft, error, attempt.finished_at)
            self._learn(marks, attempt.draft.tip)
            self.position, self.write_trouble = attempt.draft.tip.position, None
            return attempt.result
        except BaseException as error:
            if attempt.finished_at:  # if it did land after all, it must look foreign
                self._session = _new_id()
            self._note_failure(error)
            raise
        finally:
            self._writing.release()

    def _note_failure(self, error: BaseException) -> None:
        if isinstance(error, lineage.Rewound):
            self._give_up(error)
        elif isinstance(error, WriterChangedError):
            self.writable, self.write_trouble = False, None
        elif isinstance(error, ProviderError | CommitUnknownError):
            self._note_trouble(type(error)(*error.args))
        elif isinstance(error, Exception) and not isinstance(error, _RAISED_BY_WORK):
            self._note_trouble(ProviderError(f"{self.provider!r} failed: {error!r}"))

    def _note_trouble(self, error: StatesmanError) -> None:
        since = self.now() if self.write_trouble is None else self.write_trouble.since
        self.write_trouble = Trouble(error, since)

    async def _resolve(self, draft: Draft, lost: Uncertain, sent_at: int) -> None:
        """Return if a commit whose answer was lost did happen. Otherwise raise."""
        if draft.tip.position == draft.start.position:
            raise Busy(str(lost)) from lost  # work that appends nothing can be done twice

        def look(tx: Writer) -> bool:
            # Only under the write lock is it certain that the commit cannot still land. The look-up
            # has to commit too. That waits for a synchronous standby, which may not have the commit
            # yet, and it overwrites a commit whose sync failed, which may still lie in the WAL.
            _scratch(tx)
            return lineage.missing(tx, tx.tip(), {draft.tip.session: draft.tip.position}) is None

        landed: bool | None = None
        waited = max(0, self.now() - sent_at) / 1e6  # other writes have been waiting that long too
        give_up = trio.current_time() + _LOOKUP_PATIENCE - waited
        for failures in itertools.count(1):
            try:
                landed = await self.provider.write(look)
                break
            except ProviderError:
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


class _Rehearsed(Exception):
    """Rolls a rehearsal back."""


_RAISED_BY_WORK = StatesmanError, ValueError, _Rehearsed


def _scratch(tx: Writer) -> None:
    """Make the transaction write to storage, and change nothing."""
    tx.put([Cell(keys.SCRATCH, "0")])
    tx.put([Cell(keys.SCRATCH, None)])


class _Attempt(Generic[T]):
    """One run of some work, which outlives the provider's answer in case that is lost."""

    draft: Draft
    marks: lineage.Marks
    result: T
    finished_at = 0  # when the work had run to its end, if it did

    def __init__(self, ledger: Ledger, work: Callable[[Draft], T], claiming: bool = False) -> None:
        self._ledger, self._work, self._claiming = ledger, work, claiming

    def run(self, tx: Writer) -> None:
        ledger = self._ledger
        tip = ledger._checked_tip(tx, self.marks)
        if not (self._claiming or ledger._holds(tip)):
            raise ledger.refusal()
        self.draft = draft = Draft(tx, tip, ledger._session, next(ledger._commit_ids), ledger.now())
        self.result = self._work(draft)
        if draft.tip != tip:
            tx.set_tip(draft.tip)
        self.finished_at = ledger.now()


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
