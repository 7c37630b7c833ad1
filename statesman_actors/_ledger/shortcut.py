"""Committing in one round trip where the provider takes plans, and the long way if that fails."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

import trio

from .._model.records import Cell, Tip
from ..providers.plan import Plan
from ..providers.protocol import Busy, Provider, Uncertain, Writer, may_plan
from . import lineage, lookup
from .draft import Draft
from .guess import Guess, Unguessable

T = TypeVar("T")

_MOST_MISSES = 6  # after this many, only one commit in 64 is tried as a plan


class Try(Generic[T]):
    """One piece of work, tried as a plan. The provider calls `make` and `fall_back`."""

    guess: Guess
    result: T

    def __init__(
        self,
        work: Callable[[Draft], T],
        long_way: Callable[[Writer], None],
        begin: Callable[[], Guess],
        claim: tuple[int, int] | None,
        marks: lineage.Marks,
    ) -> None:
        self._work, self._long_way, self._begin = work, long_way, begin
        self._claim, self._marks = claim, marks
        self.plan: Plan | None = None
        self.fell_back = False

    def make(self) -> Plan | None:
        self.guess = self._begin()
        try:
            self.result = self._work(self.guess)
            self.plan = self.guess.plan(self._claim, self._marks)
        except Unguessable:
            self.guess.undo()
        return self.plan

    def fall_back(self, tx: Writer) -> None:
        self.fell_back = True
        self.undo()
        self._long_way(tx)

    def undo(self) -> None:
        if self.plan is not None:
            self.guess.undo()


class Shortcut:
    """A session's plans. It makes fewer while they miss, since each miss costs a round trip."""

    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self._misses = 0
        self._pause = 0  # how many commits are to take the long way first
        self.unfenced: Cell | None = None
        """The fence for a plan that could not be looked up, and so may still be on its way."""

    @property
    def open(self) -> bool:
        return not self._pause and may_plan(self._provider)

    def went_the_long_way(self) -> None:
        if self._pause:
            self._pause -= 1

    async def fence(self) -> None:
        """Make sure that the plan in doubt does not land after a later commit of this session."""
        if (fence := self.unfenced) is not None:
            try:
                await self._provider.write(lambda tx: tx.put([fence]))
            except Uncertain as lost:
                raise Busy(str(lost)) from lost
            self.unfenced = None

    async def write(self, tried: Try[T], now: Callable[[], int]) -> bool:
        """Commit the work. Returns whether it was as a plan, and not the long way."""
        try:
            tip = await self._send(tried, now)
        except BaseException:
            tried.undo()
            # A sent plan cannot be cancelled, so after a failure the next commit goes the long way.
            self._pause = max(self._pause, 1)
            raise
        if tip is not None:
            self._misses //= 2
            tried.guess.landed(tip)
        elif tried.plan is not None:
            self._pause = 2**self._misses - 1
            self._misses = min(self._misses + 1, _MOST_MISSES)
        return tip is not None

    async def _send(self, tried: Try[T], now: Callable[[], int]) -> Tip | None:
        try:
            return await self._provider.write_planned(tried.make, tried.fall_back)
        except Uncertain as lost:
            if tried.plan is None or tried.fell_back:
                raise
            waited = max(0, now() - tried.plan.now) / 1e6
            self.unfenced = lookup.fence(tried.plan)
            with trio.CancelScope(shield=True):
                tip = await lookup.outcome(self._provider, tried.plan, lost, waited)
            self.unfenced = None
        if tip is None:  # it may have gone to a connection that had died unnoticed while idle
            await self._provider.write(tried.fall_back)
        return tip
