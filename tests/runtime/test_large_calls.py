"""The cost of one very large call follows its size."""

import sys
import tracemalloc

from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa

count = sa.State("count", int, initial=0, partitioned=True)
note = sa.State("note", str)


async def calls_to_transact(size):
    """How many functions, Python's and C's, the event loop calls for it."""
    calls = 0

    def called(*_):
        nonlocal calls
        calls += 1

    async with sa.open_root("app", [count], sa.MemoryProvider(), max_active=20) as root:
        handles = [root.handle(count, str(n)) for n in range(size)]
        sys.setprofile(called)
        try:
            await root.transact(
                handles, lambda tx: [tx.set(h, tx.get(h) + 1) for h in handles], idempotency_key="k"
            )
            await wait_all_tasks_blocked()  # the partitions are released after the answer
        finally:
            sys.setprofile(None)
        assert root.statistics().active_partitions <= 20
    return calls


async def test_a_transaction_over_more_partitions_than_may_be_active_is_linear():
    assert await calls_to_transact(2000) < 11 * await calls_to_transact(200)


async def test_a_keyed_write_of_backslashes_and_its_repeat_take_a_few_copies(shared):
    size = 2 * 1024 * 1024  # as JSON
    value = "\\" * (size // 2)
    async with sa.open_root("app", [note], shared.provider()) as root:
        for replayed in False, True:
            tracemalloc.start()
            try:
                written = await root.handle(note).set(value, idempotency_key="k")
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
            assert (written.replayed, written.value == value) == (replayed, True)
            assert peak < 8 * size
        await root.handle(note).erase()
    assert (await sa.verify(shared.provider())).problems == ()
