"""An operator's commands, as the command line runs them: each on a provider of its own."""

import contextlib

from statesman_actors._admin.repairs import Repair
from statesman_actors._cli.store import find_state
from statesman_actors._ledger.ledger import Ledger


@contextlib.asynccontextmanager
async def opened(client):
    async with Ledger.visit(client) as ledger:
        ledger.use_clock(client.clock)
        yield ledger


async def act(client, action, *arguments):
    """Run one of `_admin/actions.py` on the root."""
    async with opened(client) as ledger:
        return await action(ledger, "sim", *arguments)


async def act_on(client, action, path, **terms):
    """Run an action on one state."""
    async with opened(client) as ledger:
        state = await ledger.read_as_writer(lambda tx: find_state(tx, "sim", path))
        return await action(ledger, state, **terms)


async def repair(client, action, place, **terms):
    async def apply(ledger, state):
        planned = Repair(action, state, state.address(place[1]), **terms)
        await ledger.read_as_writer(lambda tx: planned.preview(tx, ledger.now()))
        return await planned.apply(ledger)

    return await act_on(client, apply, place[0])
