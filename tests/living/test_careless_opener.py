"""An opener adds to what storage knows of a root, and takes nothing away."""

import io

import pytest

import statesman_actors as sa
from tests.ledger.shop import exported
from tests.ledger.tables import query
from tests.living.domain import account, opened

secret = sa.State("token", str, sensitive=True)
careless = sa.State("token", str)


async def test_a_state_stays_sensitive_for_an_opener_that_does_not_say_so(storage):
    async with opened(storage.provider(), secret) as root:
        await root.handle(secret).set("hunter1")
    for _ in range(2):
        async with opened(storage.provider(), careless) as root:
            token = root.handle(careless)
            written = await token.set("hunter2")
            assert (token.state, written.value) == (careless, "hunter2")
            assert "hunter" not in repr([written, await token.get(), await root.capture(token)])
            assert len(await token.history()) == 1
            with pytest.raises(ValueError, match="sensitive"):
                await root.consume("mail", print, careless)


async def test_it_stays_sensitive_past_an_opener_without_it_and_for_a_follower(shared):
    async with opened(shared.provider(), secret) as root:
        await root.handle(secret).set("hunter2")
    async with opened(shared.provider(), account):
        pass
    async with opened(shared.provider(read_only=True), careless) as follower:
        assert "hunter" not in repr(await follower.handle(careless).get())


async def test_the_same_declaration_is_not_sensitive_in_another_root(provider):
    async with opened(provider, secret):
        pass
    async with opened(provider, careless) as root, sa.open_root("b", [careless], provider) as other:
        assert "hunter" not in repr(await root.handle(careless).set("hunter2"))
        assert "plain" in repr(await other.handle(careless).set("plain"))


async def test_it_stays_sensitive_in_a_restored_copy(provider):
    async with opened(provider, secret) as root:
        await root.handle(secret).set("hunter2")
    await sa.restore(copy := sa.MemoryProvider(), io.BytesIO(await exported(provider)))
    async with opened(copy, careless) as root:
        token = await root.handle(careless).get()
        assert (token.value, "hunter" in repr(token)) == ("hunter2", False)


async def test_a_root_that_was_open_before_cannot_undo_it_in_storage(shared):
    async with opened(shared.provider(), careless) as earlier:
        await earlier.handle(careless).set("hunter1")
        async with opened(shared.provider(), secret) as root:
            await earlier.handle(careless).set("hunter2")
            assert query(shared, "SELECT value FROM statesman_current") == [(None,)]
            await root.prune()
    assert b"hunter1" not in await exported(shared.provider())
    async with opened(shared.provider(), careless) as root:
        assert "hunter" not in repr(await root.handle(careless).get())
