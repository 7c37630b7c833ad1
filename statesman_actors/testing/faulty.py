"""A provider that wraps another and makes chosen calls fail, wait, or lose their answer."""

from __future__ import annotations

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from threading import get_ident
from typing import Literal, TypeVar, get_args

import attrs
import trio

from .._hosts import anywhere
from .._model import checks
from .._model.errors import ProviderError
from .._model.records import Tip
from .._model.times import Duration, to_seconds
from ..providers.plan import Plan
from ..providers.protocol import Provider, Reader, Setback, Uncertain, Writer, may_plan

T = TypeVar("T")

Call = Literal["open", "read", "write"]


class _Event:
    """A `trio.Event` that an asyncio task can wait for too."""

    def __init__(self) -> None:
        event = trio.Event()
        self.set, self.is_set, self.wait = event.set, event.is_set, anywhere(event.wait)


class Pause:
    """Holds one storage call. `reached` is set when the call gets here."""

    def __init__(self) -> None:
        self.reached = _Event()
        self._resumed, self._is_resumed = trio.Event(), False
        self._held_by: tuple[int, trio.lowlevel.TrioToken] | None = None

    def resume(self) -> None:
        """From any thread."""
        self._is_resumed = True
        if self._held_by is not None:
            thread, token = self._held_by
            if thread == get_ident():
                self._resumed.set()
            else:
                with contextlib.suppress(trio.RunFinishedError):
                    token.run_sync_soon(self._resumed.set)

    async def _hold(self) -> None:
        self._held_by = get_ident(), trio.lowlevel.current_trio_token()
        self.reached.set()
        await (trio.lowlevel.checkpoint() if self._is_resumed else self._resumed.wait())


@attrs.define(eq=False)
class _Rule:
    call: Call
    times: int | None
    skip: int
    before: Callable[[], Awaitable[object]] | None = None
    after: Callable[[], Awaitable[object]] | None = None
    undone: bool = False  # the work runs, and is rolled back


class _Undo(Exception):
    pass


class FaultyProvider(Provider):
    """Each rule lets `skip` calls of its kind pass, then hits the next `times` (`None`: all).

    A call takes the first rule that matches it, so rules play out in the order they are made.
    """

    def __init__(self, inner: Provider) -> None:
        super().__init__(replace_retention=inner.replace_retention, read_only=inner.read_only)
        self.inner = inner
        self.capabilities, self.shared = inner.capabilities, inner.shared
        self.takes_plans = may_plan(inner)
        self._roots = inner._roots  # a root is open on both or on neither
        self._rules: list[_Rule] = []
        self._pauses: list[Pause] = []

    def __repr__(self) -> str:
        return f"FaultyProvider({self.inner!r})"

    def fail(
        self, call: Call, *, times: int | None = 1, skip: int = 0, error: Exception | None = None
    ) -> None:
        """Raise `error`, by default a `ProviderError`, without reaching the storage."""

        async def fail() -> None:
            raise error or ProviderError(f"{self!r} was told to fail this {call}")

        self._add(_Rule(call, times, skip, before=fail))

    def delay(self, call: Call, seconds: Duration, *, times: int | None = 1, skip: int = 0) -> None:
        """Wait, on Trio's clock, before reaching the storage."""
        wait = to_seconds(seconds)
        self._add(_Rule(call, times, skip, before=lambda: trio.sleep(wait)))

    def pause(self, call: Call, *, after: bool = False, skip: int = 0) -> Pause:
        """Hold one call before it reaches the storage or, with `after`, hold back its answer."""
        pause = Pause()
        self._pauses.append(pause)
        self._add(_Rule(call, 1, skip, *((None, pause._hold) if after else (pause._hold, None))))
        return pause

    def lose_answer(self, *, committed: bool = True, times: int | None = 1, skip: int = 0) -> None:
        """Run a write, commit it or not, and say only that the outcome is unknown."""

        async def lose() -> None:
            raise Uncertain(f"{self!r} was told to lose this answer")

        self._add(_Rule("write", times, skip, after=lose, undone=not committed))

    def heal(self) -> None:
        """Drop every rule, and resume every pause."""
        self._rules.clear()
        while self._pauses:
            self._pauses.pop().resume()

    async def open(self) -> None:
        await self._through(self._match("open"), self.inner.open)

    async def close(self) -> None:
        await self.inner.close()

    async def read(self, work: Callable[[Reader], T]) -> T:
        return await self._through(self._match("read"), lambda: self.inner.read(work))

    async def write(self, work: Callable[[Writer], T]) -> T:
        return await self._write(self._match("write"), work)

    async def write_planned(
        self, plan: Callable[[], Plan | None], work: Callable[[Writer], object]
    ) -> Tip | None:
        """It counts as one write. A plan cannot be rolled back, so such a rule gets the work."""
        rule = self._match("write")
        if rule.undone:
            await self._write(rule, work)
            return None
        return await self._through(rule, lambda: self.inner.write_planned(plan, work))

    async def _write(self, rule: _Rule, work: Callable[[Writer], T]) -> T:
        def undone(tx: Writer) -> T:
            work(tx)
            raise _Undo

        return await self._through(rule, lambda: self.inner.write(undone if rule.undone else work))

    def peek(self) -> Tip | None:
        """While reads have a rule, every head check is a read."""
        return None if any(rule.call == "read" for rule in self._rules) else self.inner.peek()

    def setbacks(self) -> Sequence[Setback]:
        return self.inner.setbacks()

    def _add(self, rule: _Rule) -> None:
        if rule.call not in get_args(Call):
            raise ValueError(f"a call is 'open', 'read' or 'write', not {rule.call!r}")
        if rule.times is not None and rule.times < 1:
            raise ValueError(f"times must be None or at least 1, not {rule.times}")
        checks.count(rule.skip, "skip")
        self._rules.append(rule)

    def _match(self, call: Call) -> _Rule:
        rule = next((rule for rule in self._rules if rule.call == call), None)
        if rule is not None and not rule.skip:
            if rule.times is not None:
                rule.times -= 1
                if not rule.times:
                    self._rules.remove(rule)
            return rule
        if rule is not None:
            rule.skip -= 1
        return _Rule(call, 1, 0)

    async def _through(self, rule: _Rule, call: Callable[[], Awaitable[T]]) -> T:
        if rule.before is not None:
            await rule.before()
        with contextlib.suppress(_Undo):
            result = await call()
        if rule.after is not None:
            with trio.CancelScope(shield=rule.call != "read"):  # storage has it
                await rule.after()
        return result
