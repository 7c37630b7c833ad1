"""A root's way to its ledger: calls that end when the root closes, and report their failures."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from .._ledger.draft import Draft
from .._ledger.ledger import Ledger
from .._ledger.session import Trouble
from .._model.errors import CommitUnknownError, ProviderError, StatesmanError
from .._model.records import Address, Tip, describe
from ..providers.protocol import Damaged, Reader
from .lifetime import Lifetime
from .telemetry import Telemetry
from .waiting import Announcer, protected

T = TypeVar("T")

_MOST_DAMAGED = 100  # heads that are remembered; another is noted when it is met and there is room


class Storage:
    def __init__(self, ledger: Ledger, lifetime: Lifetime, telemetry: Telemetry) -> None:
        self.ledger, self.provider = ledger, ledger.provider
        self._lifetime, self._telemetry = lifetime, telemetry
        self.alone = not self.provider.shared or self.provider.capabilities.single_writer
        """Whether no other process can write."""
        self.in_doubt = Announcer[None]()
        """Something may have been committed that no partition has been told of."""
        self.damaged: dict[Address, Trouble] = {}
        """The heads that a call could not read, oldest first, for health to report."""

    @protected
    async def read(self, work: Callable[[Reader], T]) -> T:
        with self._lifetime.guest(), self.reporting_failure():
            return await self.ledger.read(work)

    @protected
    async def read_at_tip(self, work: Callable[[Reader, Tip], T]) -> T:
        with self._lifetime.guest(), self.reporting_failure():
            return await self.ledger.read_at_tip(work)

    @protected
    async def write(self, work: Callable[[Draft], T]) -> T:
        """A commit of its own, which goes past the actors and the committer."""
        with self._lifetime.guest(), self.reporting_failure():
            return await self.ledger.write(work)

    async def rehearse(self) -> None:
        with self._lifetime.guest(), self.reporting_failure():
            await self.ledger.rehearse(self._lifetime.name)

    def check_writable(self, address: Address) -> None:
        """Raise what a write would, going by storage as it was last seen."""
        if not self.ledger.writable:
            raise self.ledger.refusal()._about(describe(address))

    def note_damage(self, heads: Mapping[Address, Damaged]) -> None:
        for address, error in heads.items():
            if len(self.damaged) < _MOST_DAMAGED:
                self.damaged.setdefault(address, Trouble(error._about(), self.ledger.now()))

    def forget_damage(self, address: Address) -> None:
        self.damaged.pop(address, None)

    def failed(self, error: Exception) -> Exception:
        """Report a failed storage call, and return the error that its callers get."""
        if not isinstance(error, StatesmanError):
            cause, error = error, ProviderError(f"{self.provider!r} failed: {error!r}")
            error.__cause__ = cause
        if isinstance(error, ProviderError | CommitUnknownError):
            self._telemetry.storage_error(error)
        if isinstance(error, CommitUnknownError):
            self.in_doubt.announce(None)
        return error

    @contextlib.contextmanager
    def reporting_failure(self) -> Iterator[None]:
        try:
            yield
        # This is the caller's mistake in an argument, and no failure of storage.
        except ValueError:
            raise
        except Exception as error:
            failure = self.failed(error)
            raise failure from failure.__cause__
