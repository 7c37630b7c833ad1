"""A commit that is built again, after a cancellation, still ends with its first deletion."""

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider

count = sa.State("count", int, initial=0, partitioned=True)


@pytest.mark.parametrize("then", ["set", "delete"])
async def test_a_transaction_that_deletes_only_when_it_runs_again(then):
    provider = FaultyProvider(sa.MemoryProvider())
    async with sa.open_root("app", [count], provider) as root:
        a, b = root.handle(count, "a"), root.handle(count, "b")
        await a.set(111)
        steps = [
            lambda tx: tx.set(a, 1),
            lambda tx: tx.delete(a) if tx.get(a) == 111 else None,
            lambda tx: tx.set(a, 5) if then == "set" else tx.delete(b),
        ]
        scopes = [trio.CancelScope() for _ in steps]

        async def transact(scope, step):
            with scope:
                await root.transact([a, b], step)

        lining_up, pause = provider.pause("write"), provider.pause("write")
        async with trio.open_nursery() as nursery:
            # The steps queue behind this one, so that they run in order and share a commit.
            nursery.start_soon(root.transact, [a, b], lambda tx: tx.set(b, 0))
            await lining_up.reached.wait()
            nursery.start_soon(root.handle(count, "other").set, 1)
            for scope, step in zip(scopes, steps, strict=True):
                nursery.start_soon(transact, scope, step)
                await wait_all_tasks_blocked()
            lining_up.resume()
            await pause.reached.wait()
            await wait_all_tasks_blocked()
            scopes[0].cancel()
            await wait_all_tasks_blocked()
            pause.resume()
        stored = await provider.read(lambda tx: tx.log(0, 100, 100))
        values = [record.value for record in stored if record.address[2] == "a" and record.value]
        assert values == (["5"] if then == "set" else [])
