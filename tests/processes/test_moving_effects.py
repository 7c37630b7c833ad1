"""The effects of a process that is killed or stopped, with leases of their real length."""

import signal

import trio

import statesman_actors as sa
from tests.actors.domain import Call, World, inboxes, notes, queue_cells
from tests.processes.forked import forked
from tests.storages import SharedStorage


async def lose_a_worker(storage, how):
    with forked("tests.processes.worker", storage.location) as child:
        effect_id = (await trio.to_thread.run_sync(child.stdout.readline)).strip()
        # Its next write renews the lease, over a second from now. So it holds no lock.
        child.send_signal(how)
        await take_over(storage, child, effect_id, how)


async def take_over(storage, child, effect_id, how):
    heir, provider = World(), storage.provider()
    state = inboxes(effects={Call: heir.handle})
    async with sa.open_root("app", [state], provider) as root:
        with trio.fail_after(20):  # a lease lasts 5 s, and the effect's timeout is 30 s
            await root.handle(state, "a").wait_for(lambda snapshot: len(snapshot.value) == 2)
        assert heir.calls[0][1].id == effect_id
        if how == signal.SIGSTOP:
            child.send_signal(signal.SIGCONT)
            with child.stdin:
                child.stdin.write("go on\n")
            assert await trio.to_thread.run_sync(child.stdout.read) == ""
            assert child.wait() == 0
        assert await notes(root, "a", state) == ("first", "second")
        assert await queue_cells(provider) == []


async def test_effects_move_within_seconds_and_a_late_result_is_not_applied(
    tmp_path, postgres_schemas
):
    """The cases run at once, since each has to wait for a lease to run out."""
    with postgres_schemas.fresh() as one, postgres_schemas.fresh() as other:
        async with trio.open_nursery() as nursery:
            for how, url in [(signal.SIGKILL, one), (signal.SIGSTOP, other)]:
                for location in (url, tmp_path / f"{how.name}.db"):
                    nursery.start_soon(lose_a_worker, SharedStorage(location), how)
