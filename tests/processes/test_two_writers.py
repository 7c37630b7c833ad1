"""Real processes on one storage. Run as a module, this file is the other process."""

import contextlib
import json
import sys

import pytest
import trio

from tests.processes.forked import forked
from tests.runtime.writers import Add, Overdraft, counter, open_app, stored
from tests.storages import SharedStorage


async def add_all(root, amounts):
    """Dispatch the amounts from four tasks. Returns the totals, with `None` for each refusal."""

    async def work():
        for amount in pending:
            try:
                totals.append((await root.handle(counter, "a").dispatch(Add(amount))).value)
            except Overdraft:
                totals.append(None)

    totals, pending = [], iter(amounts)
    async with trio.open_nursery() as nursery:
        for _ in range(4):
            nursery.start_soon(work)
    return totals


async def serve(location):
    """Open on the first line of input. Answer each list of amounts, and read for an empty one."""
    print("null", flush=True)
    sys.stdin.readline()
    async with open_app(SharedStorage(location).provider()) as root:
        print("null", flush=True)
        while line := await trio.to_thread.run_sync(sys.stdin.readline):
            if amounts := json.loads(line):
                answer = await add_all(root, amounts)
            else:
                answer = (await root.handle(counter, "a").get()).value
            print(json.dumps(answer), flush=True)


class Peer:
    def __init__(self, process):
        self.process = process

    def send(self, amounts=()):
        print(json.dumps(amounts), file=self.process.stdin, flush=True)

    async def answer(self):
        line = await trio.to_thread.run_sync(self.process.stdout.readline, abandon_on_cancel=True)
        return json.loads(line)

    async def ask(self, *amounts):
        self.send(amounts)
        return await self.answer()


@contextlib.asynccontextmanager
async def peers(shared, count=1):
    """Other processes, which all open the storage at the same moment."""
    with contextlib.ExitStack() as stack:
        command = "tests.processes.test_two_writers", shared.location
        started = [Peer(stack.enter_context(forked(*command))) for _ in range(count)]
        for peer in started:
            await peer.answer()
        for peer in started:
            peer.send()
        for peer in started:
            await peer.answer()
        yield started


async def test_each_process_reads_and_builds_on_the_others_last_commit(shared):
    async with peers(shared) as (peer,), open_app(shared.provider()) as root:
        handle = root.handle(counter, "a")
        for total in range(0, 80, 4):
            await handle.dispatch(Add())
            assert await peer.ask() == total + 1
            await peer.ask(1)
            assert (await handle.get()).value == total + 2
            await peer.ask(1)
            assert (await handle.dispatch(Add())).value == total + 4


async def test_a_refusal_is_decided_on_the_other_processs_commit(shared):
    async with peers(shared) as (peer,), open_app(shared.provider()) as root:
        handle = root.handle(counter, "a")
        await handle.set(0)
        await peer.ask(10)
        assert (await handle.dispatch(Add(-7))).value == 3
        assert await peer.ask(-7) == [None]
        await peer.ask(-3)
        with pytest.raises(Overdraft):
            await handle.dispatch(Add(-3))


async def test_processes_that_create_the_storage_together_lose_no_increment(shared):
    async with peers(shared, 3) as others:
        for peer in others:
            peer.send([1] * 200)
        totals = [total for peer in others for total in await peer.answer()]
    assert sorted(totals) == await stored(shared) == list(range(1, 601))


async def test_racing_withdrawals_spend_exactly_what_there_is(shared):
    async with peers(shared) as (peer,), open_app(shared.provider()) as root:
        await root.handle(counter, "a").set(300)
        peer.send([-1] * 200)
        totals = await add_all(root, [-1] * 200) + await peer.answer()
    assert totals.count(None) == 100
    assert await stored(shared) == list(range(300, -1, -1))


async def test_a_killed_writer_leaves_what_it_acknowledged_and_no_lock(shared):
    async with peers(shared) as (peer,), open_app(shared.provider()) as root:
        handle = root.handle(counter, "a")
        assert max(await peer.ask(*[1] * 20)) == 20
        peer.send([1] * 1_000_000)
        seen = await handle.wait_for(lambda snapshot: snapshot.value > 40)
        peer.process.kill()
        peer.process.wait()
        last = await handle.dispatch(Add())
    assert last.value > seen.value
    assert await stored(shared) == list(range(1, last.value + 1))


if __name__ == "__main__":
    trio.run(serve, sys.argv[1])
