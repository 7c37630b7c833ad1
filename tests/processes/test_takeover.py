"""A claim, against a process that is writing at full speed."""

import contextlib

import pytest
import trio

import statesman_actors as sa
from tests.processes.displaced import COUNT, PATHS
from tests.processes.forked import forked


@contextlib.contextmanager
def writing(shared, path):
    with forked("tests.processes.displaced", shared.location, path) as child:
        assert child.stdout.readline() == "writing\n"
        yield child


def contents(tx):
    return tx.tip(), tx.log(0, 2**40, 10**6), tx.scan("", None, 10**6)


@pytest.mark.parametrize("path", PATHS)
async def test_nothing_of_a_displaced_process_is_stored(shared, path):
    provider = shared.provider(single_writer=True)
    with writing(shared, path) as child:
        async with sa.open_root("app", [COUNT], provider) as root:
            at_claim = await provider.read(contents)
            assert await trio.to_thread.run_sync(child.stdout.read) == "displaced\n"
            assert child.wait() == 0
            assert await provider.read(contents) == at_claim
            assert at_claim[0].claimed
            await root.handle(COUNT, "a").set(1)


async def test_two_namespaces_keep_writing_at_once(shared):
    provider = shared.provider(namespace="other", single_writer=True)
    with writing(shared, "set") as child:
        async with (
            sa.open_root("app", [COUNT], provider) as root,
            sa.open_root("app", [COUNT], shared.provider(read_only=True)) as follower,
        ):
            theirs = follower.handle(COUNT, "a")
            for turn in range(1, 6):
                assert (await root.handle(COUNT, "a").set(turn)).position == turn
                seen = (await theirs.get()).revision
                while (await theirs.get()).revision == seen:
                    assert child.poll() is None
