"""Writes that go past the actors: group invalidations and deletions, signals, revert."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

import trio

from .._ledger import claims, deletion, epochs, rewrite
from .._ledger.draft import Draft
from .._ledger.paged import Done, Page, in_pages
from .._model import writes
from .._model.errors import StatesmanError
from .._model.queries import Query
from .._model.records import Address
from ..providers.paging import chunks
from .actors.directory import Directory
from .changes.tail import Tail
from .finding import Finder
from .lifetime import Lifetime
from .loads.load import Reason
from .loads.scheduler import LoadScheduler
from .partition import Partition
from .states import OpenState
from .storage import Storage
from .telemetry import Telemetry
from .waiting import Announcer, protected
from .writes.writer import Writer

T = TypeVar("T")

_PAGE = 256  # partitions in one commit


class Rewrites:
    def __init__(
        self,
        finder: Finder,
        tail: Tail,
        scheduler: LoadScheduler,
        writer: Writer,
        directory: Directory,
        storage: Storage,
        lifetime: Lifetime,
        telemetry: Telemetry,
        now: Callable[[], int],
    ) -> None:
        self._tail, self._scheduler, self._writer = tail, scheduler, writer
        self._directory, self._storage, self._lifetime = directory, storage, lifetime
        self._telemetry, self._now = telemetry, now
        self._finder = finder
        self.rewritten, self.deleted = Announcer[None](), Announcer[None]()

    async def invalidate(self, state: OpenState, prefix: str) -> None:
        where, sensitive = (self._lifetime.name, state.path, prefix), state.state.sensitive

        def page(after: str | None, draft: Draft) -> tuple[str | None, int]:
            kept_for = state.values.kept_for
            return rewrite.invalidate_page(draft, where, after, kept_for, sensitive), 0

        await self._change_all(state, prefix, page)

    @protected
    async def delete(self, state: OpenState, prefix: str) -> int:
        where, loader = (self._lifetime.name, state.path, prefix), state.state.loader
        page = partial(deletion.delete_page, where, state.values.kept_for, loader is not None)
        try:
            return await self._change_all(state, prefix, page)
        finally:
            self.deleted.announce(None)

    @protected
    async def _change_all(self, state: OpenState, prefix: str, page: Page) -> int:
        """Commit every page. Once the first is stored, the caller can no longer cancel the rest."""

        async def commit(work: Callable[[Draft], Done]) -> Done:
            done = await self._commit(work)
            scope.shield = True
            return done

        with self._lifetime.guest(), trio.CancelScope() as scope:
            try:
                count = await in_pages(commit, page)
            finally:
                if scope.shield:
                    await self._publish(p for p in state.live() if p.address[2].startswith(prefix))
        return count

    @protected
    async def invalidate_where(self, state: OpenState, query: Query, prefix: str) -> None:
        """Loads are stopped first, so the search finds whatever an earlier one has stored."""
        where, sensitive = (self._lifetime.name, state.path), state.state.sensitive
        tag = claims.tag(query.list_name, query.equal)

        def page(addresses: list[Address], draft: Draft) -> None:
            rewrite.invalidate_named(draft, addresses, sensitive)

        self._storage.check_writable((*where, ""))
        # A search waits for a new index. This one may be cancelled, since nothing is stored yet.
        await self._finder.find(state, query, None, 1)
        with self._lifetime.guest():
            await self._commit(lambda draft: epochs.advance(draft, *where, tag))
        with trio.CancelScope(shield=True):
            names = {n for n in await self._finder.partitions(state, query) if n.startswith(prefix)}
            with self._lifetime.guest():
                try:
                    for some in chunks([(*where, name) for name in sorted(names)], _PAGE):
                        await self._commit(partial(page, some))
                finally:
                    await self._publish(p for p in state.live() if p.address[2] in names)

    @protected
    async def revert(self, states: list[OpenState], to: int) -> int:
        root, definitions = self._lifetime.name, [state.state for state in states]
        with self._lifetime.guest():
            count = await self._commit(lambda draft: rewrite.revert(draft, root, definitions, to))
        with trio.CancelScope(shield=True):
            await self._publish(partition for state in states for partition in state.live())
        return count

    @protected
    async def signal(self, states: list[OpenState], name: str | None) -> None:
        """Invalidate the named partition of each state, or all, and load those that are wanted."""
        named = {s: s.partition(name) for s in states if name is not None and s.state.partitioned}
        with trio.CancelScope() as scope:
            for state in states:
                if state in named:
                    await self._writer.submit(self._writer.prepare(named[state], writes.invalidate))
                    wanted = [named[state]]
                else:
                    await self.invalidate(state, "")
                    wanted = self._signalled(state, name)
                scope.shield = True  # part of it has happened, so the rest must
                for partition in wanted:
                    self._scheduler.in_background(partition, Reason.INVALIDATION)

    @protected
    async def notice_invalidation(
        self, states: list[OpenState], name: str | None, *, load: bool
    ) -> None:
        """Publish an operator's invalidation on this root's ledger. `load` is for a signal."""
        for state in states:
            await self._publish(state.live() if name is None else self._signalled(state, name))
            for partition in self._signalled(state, name) if load else ():
                self._scheduler.in_background(partition, Reason.INVALIDATION)

    def _signalled(self, state: OpenState, name: str | None) -> list[Partition]:
        if name is None:
            return [partition for partition in state.live() if partition in self._directory]
        return [state.partition(name if state.state.partitioned else None)]

    async def _commit(self, work: Callable[[Draft], T]) -> T:
        """Commit and count the work. Unlike `Storage.write`, closing does not refuse it."""
        started, ledger = self._now(), self._storage.ledger
        with self._storage.reporting_failure():
            result, records = await ledger.write(lambda draft: (work(draft), draft.unseen))
        self._telemetry.committed(len(records), [(records, started)])
        return result

    async def _publish(self, partitions: Iterable[Partition]) -> None:
        """Show live partitions what was written. If this fails, the write stands anyway."""
        with contextlib.suppress(trio.ClosedResourceError):
            try:
                await self._tail.catch_up(list(partitions))
            except StatesmanError:
                self._tail.doubt()
        self.rewritten.announce(None)
