"""Instruments."""

import pytest

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider
from tests.ledger.shop import SECRET, motto, open_shop, token


async def test_events_arrive_past_a_failing_instrument_and_hold_no_secret(provider, caplog):
    seen, faulty = [], FaultyProvider(provider)
    async with open_shop(faulty, instruments=[lambda event: 1 / 0, seen.append]) as root:
        await root.handle(token, "api").refresh()
        faulty.fail("write", times=None)
        with pytest.raises(sa.ProviderError):
            await root.handle(token, "api").set(SECRET)
    kinds = {type(event).__name__.removesuffix("Event") for event in seen}
    assert kinds == {"Activation", "Load", "Commit", "Fault", "StorageError", "Eviction"}
    assert SECRET not in repr(seen) + caplog.text
    assert caplog.text.count("logged only once") == 1


async def test_another_writer_causes_a_conflict_event(shared):
    seen = []
    async with open_shop(shared.provider(), instruments=[seen.append]) as root:
        await root.handle(motto).set("a")
        async with open_shop(shared.provider()) as other:
            await other.handle(motto).set("b")
        await root.handle(motto).set("c")
    assert sa.ConflictEvent("shop", "shop/motto", None, 2) in seen
