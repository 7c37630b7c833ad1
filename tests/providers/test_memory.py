"""What is particular to the memory provider."""

import threading

import pytest

import statesman_actors as sa

COUNT = sa.State("count", int)


async def test_it_starts_no_thread():
    before = set(threading.enumerate())
    async with sa.open_root("app", [COUNT], sa.MemoryProvider()) as root:
        await root.handle(COUNT).set(1)
        await root.prune()
        assert set(threading.enumerate()) <= before


async def test_it_does_not_claim_single_writer():
    with pytest.raises(sa.DeclarationError, match="single_writer"):
        async with sa.open_root("app", [COUNT], sa.MemoryProvider(), requires=["single_writer"]):
            pass


async def test_pruning_passes_over_a_long_stretch_that_is_already_empty():
    provider = sa.MemoryProvider()
    for revisions in (3, 2):  # under another retention a sweep starts over
        state = sa.State(
            "count", int, initial=0, reducers={int: max}, retention=sa.Retention(revisions)
        )
        async with sa.open_root("app", [state], provider) as root:
            await root.dispatch_many(state, [(None, turn) for turn in range(9000)])
            await root.prune()
            assert len(await root.handle(state).history()) == revisions
