"""What the inspector looks at: one root's part of a ledger, with or without the running root."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar

import attrs
import trio

from .._admin import stored
from .._admin.stored import StoredState
from .._ledger import stuck
from .._ledger.lags import Lags
from .._ledger.ledger import Ledger
from .._model.errors import StatesmanError
from .._model.events import Health, Statistics
from .._runtime.health import failing_consumers
from .._runtime.host import current_host
from .._runtime.root import Root
from ..providers.protocol import Reader
from .long_reads import LongReads

T = TypeVar("T")

PATIENCE = 5  # seconds


class NotFound(ValueError):
    pass


class Source:
    """Storage alone. Only `run` and `states` may be called from outside its Trio run."""

    def __init__(self, ledger: Ledger, root: str, lags: Lags | None = None) -> None:
        self.ledger, self.root, self.lags = ledger, root, lags or Lags(root)
        self.long_reads = LongReads(ledger)
        self._hidden = frozenset[str]()  # the hidden paths of the running root, if any

    def run(self, function: Callable[..., Awaitable[T]], *args: Any) -> Awaitable[T]:
        return current_host().run(function, *args)

    async def read(self, work: Callable[[Reader], T]) -> T:
        return await self.ledger.read_at_tip(lambda tx, _: work(tx))

    async def change(self, action: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Call one of `_admin.actions`."""
        try:
            return await action(self.ledger, *args)
        finally:
            self.long_reads.forget()

    def states(self, tx: Reader) -> dict[str, StoredState]:
        """By path. Those that the root would hide are hidden, even if it could not store that."""
        own, found = self._hidden, stored.states(tx, self.root)
        return {s.path: attrs.evolve(s, hidden=s.hidden or s.path in own) for s in found}

    def state(self, tx: Reader, path: str) -> StoredState:
        if (state := self.states(tx).get(path)) is None:
            raise NotFound(f"Root {self.root!r} has no state {path!r}.")
        return state

    async def health(self) -> Health:
        """What storage shows. Only a running root knows of failing loads, timers and indexes."""
        root = self.root
        try:
            with trio.fail_after(PATIENCE):
                lags, work = await self.lags.read(
                    self.ledger.read_at_tip, lambda tx, found: (found, stuck.problems(tx, root))
                )
        except trio.TooSlowError:
            return Health(f"Storage gave no answer within {PATIENCE} s", True, (), ())
        except StatesmanError as error:
            return Health(str(error), True, (), ())
        consumers = tuple(lag.report(name, self.ledger.now()) for name, lag in lags.items())
        return Health(None, True, (), consumers, (*failing_consumers(consumers), *work))

    def statistics(self) -> Statistics | None:
        return None

    async def invalidated(self, paths: Iterable[str], partition: str | None, *, load: bool) -> None:
        """Tell the running root, if there is one."""

    def work_changed(self) -> None:
        """A message or an effect has been retried or discarded."""

    def consumer_forgotten(self, name: str) -> None:
        pass


class RootSource(Source):
    """A root that runs in this process. It has to be told of changes made on its own ledger."""

    def __init__(self, root: Root) -> None:
        self._parts = root._supervisor
        super().__init__(self._parts.storage.ledger, root.name, self._parts.health.lags)
        self._hidden = frozenset(s.path for s in self._parts.states if s.values.hidden)

    def run(self, function: Callable[..., Awaitable[T]], *args: Any) -> Awaitable[T]:
        async def as_guest() -> T:
            with self._parts.lifetime.guest():
                return await function(*args)

        self._parts.lifetime.check_open()
        return self._parts.host.run(as_guest)

    async def change(self, action: Callable[..., Awaitable[T]], *args: Any) -> T:
        storage = self._parts.storage
        try:
            with storage.reporting_failure():
                return await super().change(action, *args)
        except BaseException:
            storage.in_doubt.announce(None)  # some of its commits may stand
            raise

    async def health(self) -> Health:
        return await self._parts.health.check(may_write=False)

    def statistics(self) -> Statistics:
        return self._parts.statistics()

    async def invalidated(self, paths: Iterable[str], partition: str | None, *, load: bool) -> None:
        known = self._parts.states.by_path
        states = [known[path] for path in paths if path in known]
        await self._parts.rewrites.notice_invalidation(states, partition, load=load)

    def work_changed(self) -> None:
        self._parts.mail.look_again()

    def consumer_forgotten(self, name: str) -> None:
        self._parts.consumers.interrupt(name)
        self._parts.pruner.look_again()
