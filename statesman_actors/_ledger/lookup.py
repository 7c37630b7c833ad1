"""Finding out whether a commit happened, after its answer was lost."""

import itertools
from collections.abc import Callable
from typing import TypeVar

import trio

from .._model import keys
from .._model.errors import CommitUnknownError, ProviderError
from .._model.records import Cell, Tip
from .._model.times import backoff
from ..providers.plan import Plan
from ..providers.protocol import Busy, Provider, Uncertain, Writer
from . import catalog, lineage
from .draft import Draft

T = TypeVar("T")

PATIENCE = 10
"""Seconds for the look-up. They count from the commit, since other writes wait from then on."""


async def confirm(provider: Provider, draft: Draft, lost: Uncertain, waited: float) -> None:
    """Return if the commit, which was sent `waited` seconds ago, did happen. Otherwise raise."""
    if draft.tip.position == draft.start.position and not draft.marked:
        raise Busy(str(lost)) from lost  # such work can be done twice

    def look(tx: Writer) -> bool:
        # Only under the write lock is it certain that the commit cannot still land. The look-up
        # has to commit too. That waits for a synchronous standby, which may not have the commit
        # yet, and it overwrites a commit whose sync failed, which may still lie in the WAL.
        force_commit(tx)
        if draft.marked:
            found = catalog.get(tx, draft.outcome(None).key)
            return bool(catalog.content(found) == [draft.commit_id])
        return lineage.missing(tx, tx.tip(), {draft.tip.session: draft.tip.position}) is None

    if not await _insist(provider, look, lost, waited):
        raise ProviderError(f"The commit did not happen ({lost}). Try again.") from lost


async def outcome(provider: Provider, plan: Plan, lost: Uncertain, waited: float) -> Tip | None:
    """The tip that a plan went behind, or `None` if it has not landed and now never will."""

    def look(tx: Writer) -> Tip | None:
        number, *tip = catalog.content(catalog.get(tx, plan.outcome.key), [0])
        if number == plan.number and tip:
            force_commit(tx)  # for the reasons in `confirm`
            return Tip(*tip)
        tx.put([fence(plan)])
        return None

    return await _insist(provider, look, lost, waited)


def fence(plan: Plan) -> Cell:
    """The cell that stops a plan from landing later.

    Taking the write lock would not: a plan that is still on its way holds no lock, and carries
    its own COMMIT.
    """
    return catalog.cell(plan.outcome.key, [plan.number], plan.outcome.expires)


async def _insist(
    provider: Provider, look: Callable[[Writer], T], lost: Uncertain, waited: float
) -> T:
    give_up = trio.current_time() + PATIENCE - waited
    for failures in itertools.count(1):
        try:
            return await provider.write(look)
        except ProviderError:
            if trio.current_time() >= give_up:
                break
            await trio.sleep(backoff(failures, 0.01, 0.5))
    raise CommitUnknownError(
        f"The answer to a commit was lost ({lost}), and a look-up proved nothing. "
        "Read the state before you retry, or retry with an idempotency key."
    ) from lost


def force_commit(tx: Writer) -> None:
    """Make the transaction write to storage, and change nothing."""
    tx.put([Cell(keys.SCRATCH, "0")])
    tx.put([Cell(keys.SCRATCH, None)])
