"""Opening a root, and closing it however its block is left."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterable
from typing import Any

import attrs
import trio

from .._ledger.ledger import Ledger
from .._model import checks
from .._model.declarations import State
from .._model.derived import Derived, split
from .._model.errors import DeclarationError
from .._model.events import Instrument
from .._model.manifest import Manifest
from .._model.policies import Capabilities, Read
from .._model.snapshots import Snapshot
from .._model.times import Duration, micros, positive_seconds
from ..providers.protocol import Provider
from . import clock
from .contexts import EffectContext, LoadContext
from .root import Root
from .supervisor import Settings, Supervisor
from .waiting import for_each, open_plain_nursery


@contextlib.asynccontextmanager
async def open_root(
    name: str,
    states: Iterable[State[Any] | Derived[Any]],
    provider: Provider,
    *,
    deps: object = None,
    idle_timeout: Duration = 60,
    max_active: int = 10_000,
    mailbox_size: int = 1024,
    requires: Iterable[str] = (),
    idempotency_window: Duration = 86_400,
    instruments: Iterable[Instrument] = (),
) -> AsyncIterator[Root]:
    """Open the provider and supervise `states` for the length of the `async with` block.

    On the way out, writes that storage has taken finish, and so do loads that cannot be
    repeated. Other loads and effects are cancelled, subscriptions end, and every other waiter gets
    `trio.ClosedResourceError`.
    """
    if not isinstance(provider, Provider):
        raise TypeError(
            f"expected a provider, such as MemoryProvider(), not {type(provider).__name__}"
        )
    stored, derived = split(name, states)
    manifest = Manifest.of(checks.name(name, "a root's name"), stored)
    settings = Settings(
        positive_seconds(idle_timeout, "idle_timeout"),
        checks.count(max_active, "max_active", least=1),
        checks.count(mailbox_size, "mailbox_size", least=1),
        micros(positive_seconds(idempotency_window, "idempotency_window")),
        tuple(instruments),
    )
    for instrument in settings.instruments:
        checks.synchronous(instrument, "an instrument")
    _check_requirements(provider, requires)

    def new_context(partition: str, previous: Snapshot[Any], last_known: bool) -> LoadContext[Any]:
        return LoadContext(partition, previous, deps, root, last_known=last_known)

    def new_effect_context(effect_id: str, attempt: int, partition: str) -> EffectContext:
        return EffectContext(effect_id, attempt, partition, deps, root)

    now = clock.wall_clock()
    ledger = await Ledger.join(provider, manifest, now)
    try:
        supervisor = Supervisor(
            manifest, derived, ledger, settings, now, new_context, new_effect_context
        )
        root = Root(supervisor)
        async with open_plain_nursery() as nursery:
            try:
                with trio.CancelScope(shield=True):
                    await nursery.start(supervisor.run, name=f"{name} supervisor")
                await _warm(root, supervisor)
                yield root
            finally:
                await supervisor.close()
    finally:
        await ledger.leave(manifest.name)


def _check_requirements(provider: Provider, requires: Iterable[str]) -> None:
    if isinstance(requires, str):
        raise TypeError(f"requires is a list of names, such as [{requires!r}]")
    known = attrs.fields_dict(Capabilities)
    for name in requires:
        if name not in known:
            raise DeclarationError(f"{name!r} is no capability; there are: {', '.join(known)}")
        if not getattr(provider.capabilities, name):
            raise DeclarationError(
                f"The root requires {name}, which {provider!r} does not claim: it has "
                f"{provider.capabilities}. Change the provider's options, or use another."
            )


async def _warm(root: Root, supervisor: Supervisor) -> None:
    states = root.manifest.states
    handles = {root.handle(state, name): None for state in states for name in state.refresh.warm}
    for handle in handles:
        supervisor.directory.pin(handle._partition)  # for as long as the root is open
    await for_each(handles, lambda handle: handle.get(Read.REFRESH_IF_STALE))
