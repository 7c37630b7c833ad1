"""Opening and closing a provider, which any number of roots may share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import AsyncIterator, Callable

import trio

from .._model.errors import DeclarationError, ProviderError, WriterChangedError
from .._model.manifest import Manifest
from ..providers.protocol import Provider
from . import catalog
from .commit import apply
from .draft import Draft
from .polls import Polls
from .pool import CommitPool
from .registration import Registration
from .retrying import patiently
from .session import Session, new_id


def inherited(what: str) -> ProviderError:
    return ProviderError(
        f"{what} was open when this process was forked, and its threads and connections are the "
        "parent's. Make the provider and open the root after the fork."
    )


class Ledger(Session):
    """The session that all roots on one provider object share. The first of them opens it."""

    def __init__(self, provider: Provider) -> None:
        super().__init__(provider)
        self.registered: dict[str, Registration] = {}
        """For each open root, by name."""
        self.pool = CommitPool(lambda batch: self.attempt(lambda draft: apply(draft, batch)))
        self.polls = Polls()
        self._process, self._run = os.getpid(), trio.lowlevel.current_trio_token()
        self._open = False
        self._opening = trio.Lock()

    @classmethod
    async def join(cls, provider: Provider, manifest: Manifest, now: Callable[[], int]) -> Ledger:
        """Open the provider for a root, unless another root has, and register the root."""
        ledger = cls._reserve(provider, manifest.name)
        ledger.use_clock(now)
        await ledger._enter(manifest.name, manifest)
        return ledger

    @classmethod
    @contextlib.asynccontextmanager
    async def visit(cls, provider: Provider) -> AsyncIterator[Ledger]:
        """Use the provider without a root. This registers nothing and claims nothing."""
        if not isinstance(provider, Provider):
            raise TypeError(f"expected a provider, not {type(provider).__name__}")
        name = f"\0{new_id()}"  # no root can have this name
        ledger = cls._reserve(provider, name)
        await ledger._enter(name, None)
        try:
            yield ledger
        finally:
            await ledger.leave(name)

    async def leave(self, root: str) -> None:
        """The last root to leave releases the claim and closes the provider."""
        if self._process != os.getpid():  # the claim and the connections are the parent's
            return
        with trio.CancelScope(shield=True):
            async with self._opening:
                try:
                    if self._open and list(self.provider._roots.values()).count(self) == 1:
                        await self._close()
                finally:
                    del self.provider._roots[root]
                    self.registered.pop(root, None)

    @classmethod
    def _reserve(cls, provider: Provider, name: str) -> Ledger:
        """Take a root's name on the provider, and return the provider's ledger."""
        ledgers: list[Ledger] = list(provider._roots.values())  # those of its wrappers too
        ledger = next((own for own in ledgers if own.provider is provider), None) or cls(provider)
        if ledger._process != os.getpid():
            raise inherited(repr(provider))
        if ledger._run is not trio.lowlevel.current_trio_token():
            raise RuntimeError(
                f"{provider!r} is in use by another thread or event loop. Make another provider "
                "for this one, or for a portal's provider use portal.call."
            )
        if name in provider._roots:
            raise DeclarationError(
                f"Root {name!r} is already open on {provider!r}. "
                "Share that root, or give this one another name."
            )
        provider._roots[name] = ledger
        return ledger

    async def _enter(self, name: str, manifest: Manifest | None) -> None:
        try:
            async with self._opening:
                if not self._open:
                    await patiently(self.provider.open)
                    self._open = True
                if manifest is not None:
                    await self._register(manifest)
        except BaseException:
            await self.leave(name)
            raise

    async def _register(self, manifest: Manifest) -> None:
        provider, root = self.provider, manifest.name
        changes, self.registered[root] = await self.read_at_tip(
            lambda tx, _: (catalog.changes(tx, provider, manifest), Registration.read(tx, manifest))
        )

        def store_changes(draft: Draft) -> None:
            # Others may have written since that read, and a single writer does not look again.
            self.registered[root] = Registration.read(draft.tx, manifest)
            draft.tx.put(catalog.changes(draft.tx, provider, manifest))

        if provider.capabilities.single_writer and not self._claim:
            await self.take_claim(store_changes)
        elif changes and not provider.read_only:
            try:
                await self.write(store_changes)
            except WriterChangedError:
                # The root can still read, unless it would promise a retention that is not stored.
                if catalog.replaces_retention(changes):
                    raise

    async def _close(self) -> None:
        try:
            await self.release_claim()
        finally:
            self._open = False
            await self.provider.close()
