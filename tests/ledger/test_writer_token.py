"""Who may write while a claim stands, and after it."""

import pytest

import statesman_actors as sa

COUNT = sa.State("count", int, initial=0)


async def test_a_writer_without_a_token_is_refused_until_a_clean_close(shared):
    async with sa.open_root("app", [COUNT], shared.provider()) as plain:
        async with sa.open_root("app", [COUNT], shared.provider(single_writer=True)):
            with pytest.raises(sa.WriterChangedError):
                await plain.handle(COUNT).set(1)
        assert (await plain.handle(COUNT).set(2)).revision == 1


async def test_a_displaced_writer_stays_displaced_and_loads_nothing(shared):
    async def load(_):
        return 1

    loaded = sa.State("loaded", int, loader=load)
    async with sa.open_root("app", [COUNT, loaded], shared.provider(single_writer=True)) as old:
        async with sa.open_root("app", [COUNT], shared.provider(single_writer=True)):
            pass
        assert (await old.handle(loaded).get()).status is sa.Status.ABSENT
        with pytest.raises(sa.WriterChangedError):
            await old.handle(COUNT).set(1)
