"""Reads and writes on an open provider, each checked against the claim and the log's lineage."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
import secrets
from collections.abc import Callable
from time import time_ns
from typing import Generic, NamedTuple, NoReturn, TypeVar

import trio

from .._model.errors import (
    CommitUnknownError,
    ProviderError,
    ReadOnlyError,
    StatesmanError,
    WriterChangedError,
)
from .._model.records import CLEARED, Tip, absent, successor
from ..providers.brief import like
from ..providers.protocol import Busy, Provider, Reader, Uncertain, Writer
from . import lineage, lookup, skew
from .draft import Draft
from .guess import Guess
from .retrying import patiently
from .shortcut import Shortcut, Try

T = TypeVar("T")

_SKEW_WARNING_EVERY = 600  # seconds

_log = logging.getLogger("statesman_actors")


def new_id() -> int:
    return 1 + secrets.randbits(46)


def system_time() -> int:
    return time_ns() // 1000


class Trouble(NamedTuple):
    error: StatesmanError
    since: int


class _Finished(NamedTuple, Generic[T]):
    """Work that ran to its end. It is kept in case the answer to its commit is lost."""

    draft: Draft
    result: T
    at: int


class _Rehearsed(Exception):
    """Rolls a rehearsal back."""


_RAISED_BY_WORK = StatesmanError, ValueError, _Rehearsed


class Session:
    """It writes one commit at a time, and has no tasks of its own."""

    def __init__(self, provider: Provider) -> None:
        self.provider = provider
        self.now: Callable[[], int] = system_time
        self.writable = not provider.read_only
        """Whether a write would have been allowed when storage was last seen."""
        self.position = 0
        """Where the log ended after this session's last write, even one that appended nothing."""
        self.last_foreign = 0
        """Where the last commit by anyone else ended, as of the last look at storage."""
        self.write_trouble: Trouble | None = None
        """Set from a write that storage failed until one succeeds."""
        self.rewound: Trouble | None = None
        """Set for good once the log is found to lack a commit. Every call then raises it."""
        self.on_rewind: set[Callable[[StatesmanError], object]] = set()
        self._id = new_id()
        self._commit_ids = itertools.count(new_id())
        self._claim: tuple[int, int] | None = None  # a single writer's token, and its claim's id
        self._marks: lineage.Marks = {}
        self._warn_of_skew_at = math.inf  # never, until a root brings its clock
        self._writing = trio.Lock()
        self._shortcut = Shortcut(provider)

    def use_clock(self, now: Callable[[], int]) -> None:
        self.now, self._warn_of_skew_at = now, -math.inf

    def foreign(self, tip: Tip) -> int:
        """The position of the last commit that no actor of this session made."""
        return tip.foreign_to(self._id)

    def peek(self) -> Tip | None:
        """The tip, if it can be had at once and by itself shows that the log is not rewound."""
        tip = self.provider.peek()
        if tip is None or not lineage.evident(self._marks, tip):
            return None
        self._learn(self._marks, tip)
        return tip

    async def read(self, work: Callable[[Reader], T]) -> T:
        """Read without the check for a rewound log. To keep the result, use `read_at_tip`."""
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
            tip, result = await self.read(like(work, checked))
        except lineage.Rewound as error:
            self._give_up(error)
        self._check_not_rewound()
        self._learn(marks, tip)
        return result

    async def read_as_writer(self, work: Callable[[Reader], T]) -> T:
        """Read for a write that is to follow. Raises now if that would be refused."""
        result = await self.read_at_tip(lambda tx, _: work(tx))
        if not self.writable:
            raise self.refusal()
        return result

    async def write(self, work: Callable[[Draft], T]) -> T:
        """Run `work` in one commit, waiting out a held lock. `Cancelled` means it did not run."""
        await trio.lowlevel.checkpoint()
        if self.provider.read_only:
            raise self.refusal()
        return await patiently(lambda: self._commit(work))

    async def attempt(self, work: Callable[[Draft], T]) -> T:
        """One short attempt at `write`. Raises `Busy` if it is safe and sensible to try again.

        `work` may first be run on a `Guess`, and then again. So it must leave judging and storing
        to `commit.apply`, and take positions only from what that returns.
        """
        if self.provider.read_only:
            raise self.refusal()
        return await self._commit(work, may_guess=True)

    async def rehearse(self, root: str) -> None:
        """Find out whether storage takes writes again, and leave it as it is."""

        def append(draft: Draft) -> None:
            record = successor(absent((root, "", "")), CLEARED, draft.now)
            draft.stamp([record])
            draft.tx.append([record])
            raise _Rehearsed

        with contextlib.suppress(_Rehearsed):
            await self.write(append)
        await self.write(lambda draft: lookup.force_commit(draft.tx))

    async def take_claim(self, prepare: Callable[[Draft], object]) -> None:
        """Become the single writer, in one commit with `prepare`. This displaces any other."""

        def claim(draft: Draft) -> tuple[int, int]:
            prepare(draft)
            return draft.claim(new_id())

        self._claim = await patiently(lambda: self._commit(claim, despite_claim=True))
        self.writable = True

    async def release_claim(self) -> None:
        """End this session's claim, if it has one."""
        try:
            if self._claim:
                with contextlib.suppress(StatesmanError):  # it was displaced, or storage is down
                    await self.write(Draft.release_claim)
        finally:
            self._claim = None

    async def break_claim(self) -> int | None:
        """End whichever claim stands, and return its token. Its holder can write no more."""
        return await patiently(lambda: self._commit(Draft.release_claim, despite_claim=True))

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

    async def _commit(
        self, work: Callable[[Draft], T], *, despite_claim: bool = False, may_guess: bool = False
    ) -> T:
        finished: _Finished[T] | None = None
        tried: Try[T] | None = None

        def run(tx: Writer) -> None:
            nonlocal finished
            tip = self._checked_tip(tx, marks)
            if not (despite_claim or self._claim_allows(tip)):
                raise self.refusal()
            draft = Draft(tx, tip, self._id, next(self._commit_ids), self.now())
            result = work(draft)
            if draft.tip != tip:
                tx.set_tip(draft.tip)
            finished = _Finished(draft, result, self.now())

        try:
            self._writing.acquire_nowait()
        except trio.WouldBlock:
            await self._writing.acquire()
        try:
            self._check_not_rewound()
            shortcut = self._shortcut
            if shortcut.unfenced:
                await shortcut.fence()
            marks = self._marks
            try:
                if may_guess and shortcut.open and self.writable:
                    tried = Try(work, run, self._guess, self._claim, marks)
                    if await shortcut.write(tried, self.now):
                        finished = _Finished(tried.guess, tried.result, tried.guess.now)
                else:
                    await self.provider.write(run)
                    shortcut.went_the_long_way()
            except Uncertain as lost:
                assert finished is not None
                waited = max(0, self.now() - finished.at) / 1e6
                with trio.CancelScope(shield=True):
                    await lookup.confirm(self.provider, finished.draft, lost, waited)
            assert finished is not None
            tip = finished.draft.tip
            self._learn(marks, tip)
            self.position, self.write_trouble = tip.position, None
            return finished.result
        except BaseException as error:
            if finished is not None or (tried and tried.plan and not isinstance(error, Busy)):
                # The commit may have landed all the same. Under a new id it counts as another
                # writer's, so the actors read their heads again.
                self._id = new_id()
            self._note_failure(error)
            raise
        finally:
            self._writing.release()

    def _guess(self) -> Guess:
        return Guess(self._id, next(self._commit_ids), self.now())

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

    def _claim_allows(self, tip: Tip) -> bool:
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
        """Remember a tip whose log was found to hold the `checked` marks."""
        self.writable = not self.provider.read_only and self._claim_allows(tip)
        if self._marks.get(tip.session) != tip.position or len(self._marks) > 1:
            self._marks = lineage.advanced(self._marks, checked, tip)
            self.last_foreign = max(self.last_foreign, self.foreign(tip))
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

    def _give_up(self, error: lineage.Rewound) -> NoReturn:
        """Refuse this call and every later one."""
        if self.rewound is None:
            self.rewound = Trouble(ProviderError(*error.args), self.now())
            _log.error("%s", error)
            for listener in list(self.on_rewind):
                listener(self.rewound.error)
        raise self.rewound.error._about() from None
