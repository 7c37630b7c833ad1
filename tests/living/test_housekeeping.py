"""Work that no actor does: it is still done, and still seen."""

import pytest
import trio

import statesman_actors as sa
from tests.living.domain import account, opened


@pytest.mark.parametrize("reopened", [False, True])
async def test_receipts_are_removed_although_keys_are_no_longer_used(
    storage, reopened, autojump_clock
):
    async def receipts(provider):
        return len(await provider.read(lambda tx: tx.scan("receipt", None, 100)))

    async def outlive(provider):
        await trio.sleep(50)
        assert await receipts(provider) == 5
        await trio.sleep(100)
        assert await receipts(provider) == 0

    async with opened(provider := storage.provider(), account, idempotency_window=100) as root:
        for n in range(5):
            await root.handle(account, "a").set(n, idempotency_key=str(n))
            await trio.sleep(3)
        if not reopened:
            await outlive(provider)
    if reopened:
        async with opened(provider := storage.provider(), account):
            await outlive(provider)


async def test_group_invalidation_and_revert_reach_instruments_and_statistics(provider):
    events = []
    async with opened(provider, account, instruments=[events.append]) as root:
        await root.handle(account, "a").set(1)
        before = await root.handle(account, "b").set(2)
        await root.invalidate(account)
        await root.revert(account, to=before.position)
        assert (root.statistics().commits, root.statistics().batches) == (6, 4)
    commits = [event for event in events if isinstance(event, sa.CommitEvent)]
    assert [(e.partition, e.operation, e.revision, e.position) for e in commits[2:]] == [
        ("a", "invalidated", 2, 3),
        ("b", "invalidated", 2, 4),
        ("a", "reverted", 3, 5),
        ("b", "reverted", 3, 6),
    ]
