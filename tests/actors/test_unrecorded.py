"""Calls that change storage and append no record, when the answer to their commit is lost."""

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.actors.domain import Note, inbox
from tests.living.domain import background, opened


def delete_in_a_transaction(root, handle):
    return root.transact([handle], lambda tx: tx.delete(handle))


CALLS = {
    "send": lambda root, handle: handle.send(Note("y"), after=60),
    "delete": lambda root, handle: handle.delete(),
    "tx.delete": delete_in_a_transaction,
    "keyed": lambda root, handle: handle.update(sa.Step, idempotency_key="k"),
    "forget": lambda root, handle: root.forget_consumer("mail"),
}


@pytest.fixture(params=[False, True], ids=["locked", "planned"])
async def faulty(request, storage):
    """Its storage has a consumer's cursor, and a message for a partition that was never written."""
    async with opened(storage.provider(), inbox) as root, background() as nursery:
        await nursery.start(root.consume, "mail", print, inbox)
        await root.handle(inbox, "a").send(Note("x"), after=3600)
    provider = FaultyProvider(storage.provider())
    provider.takes_plans &= request.param
    return provider


@pytest.mark.parametrize("call", CALLS)
async def test_it_does_not_claim_to_have_failed(faulty, autojump_clock, call):
    async with opened(faulty, inbox) as root:
        await trio.sleep(1)
        faulty.lose_answer()
        faulty.fail("write", times=None)
        with pytest.raises(sa.CommitUnknownError):
            await CALLS[call](root, root.handle(inbox, "a"))
        faulty.heal()


@pytest.mark.parametrize("call", CALLS)
async def test_it_is_not_cancelled_once_it_has_happened(faulty, autojump_clock, call):
    async with opened(faulty, inbox) as root:
        await trio.sleep(1)
        faulty.lose_answer()
        faulty.delay("write", 2)
        with trio.move_on_after(1) as scope:
            result = await CALLS[call](root, root.handle(inbox, "a"))
        assert scope.cancel_called and not scope.cancelled_caught
        assert result is not False
