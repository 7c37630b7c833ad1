"""What every provider gives a root, whatever it claims."""

from datetime import datetime, timedelta
from time import time_ns

import pytest
import trio

from ..._model.declarations import State
from ..._model.errors import ConcurrencyError
from ..._model.policies import Freshness, Refresh, Retention, Timer
from ..._model.records import Operation
from ..._model.status import Status
from ..._runtime.opening import open_root
from ..._runtime.writes.transaction import Transaction
from ...providers import Provider, Tip
from ..settle import settle
from .harness import COUNT, END, case, jump, opened, write


def _due(deadline: datetime | None) -> datetime | None:
    return deadline


class BehaviourCases:
    @case
    async def test_revisions_are_never_reused(self, provider: Provider) -> None:
        revisions = []
        for _ in range(3):
            async with open_root("root", [COUNT], provider) as root:
                handle = root.handle(COUNT, "a")
                revisions += [(await handle.set(1)).revision, (await handle.clear()).revision]
                await root.prune()
        assert revisions == [1, 2, 3, 4, 5, 6]

    @case
    async def test_positions_rise_across_roots_and_restarts(self, provider: Provider) -> None:
        positions = []
        for turn, name in enumerate(("one", "two", "one")):
            async with open_root(name, [COUNT], provider) as root:
                assert (await root.capture(root.handle(COUNT, "a"))).position == turn
                positions.append((await root.handle(COUNT, str(turn)).set(1)).position)
        assert positions == [1, 2, 3]

    @case
    async def test_a_write_needs_the_revision_that_it_expects(self, provider: Provider) -> None:
        async with open_root("root", [COUNT], provider) as root:
            await root.handle(COUNT, "a").set(1, expected_revision=0)
        async with open_root("root", [COUNT], provider) as root:
            with pytest.raises(ConcurrencyError):
                await root.handle(COUNT, "a").set(2, expected_revision=0)
            assert (await root.handle(COUNT, "a").get()).value == 1

    @case
    async def test_a_transaction_is_stored_whole(self, provider: Provider) -> None:
        def fill(tx: Transaction) -> None:
            for handle in handles:
                tx.set(handle, 7)

        async with open_root("root", [COUNT], provider) as root:
            handles = [root.handle(COUNT, name) for name in "abcd"]
            await root.transact(handles, fill)
        async with open_root("root", [COUNT], provider) as root:
            stored = await root.get_many(COUNT, list("abcd"))
        assert [snapshot.value for snapshot in stored.values()] == [7, 7, 7, 7]

    @case
    async def test_pruning_keeps_every_head(self, provider: Provider) -> None:
        state: State[int] = State("count", int, partitioned=True, retention=Retention(revisions=1))
        async with open_root("root", [state], provider) as root:
            for value, name in enumerate("abbb"):
                await root.handle(state, name).set(value)
            await root.prune()
        async with open_root("root", [state], provider) as root:
            histories = [await root.handle(state, name).history() for name in "ab"]
        assert [[(s.revision, s.value) for s in found] for found in histories] == [
            [(1, 0)],
            [(3, 3)],
        ]

    @case
    async def test_a_repeat_is_replayed_after_a_restart(self, provider: Provider) -> None:
        for replayed in (False, True):
            async with open_root("root", [COUNT], provider) as root:
                done = await root.handle(COUNT, "a").update(lambda n: n + 1, idempotency_key="key")
            assert (done.value, done.revision, done.replayed) == (1, 1, replayed)

    @case
    async def test_a_timer_fires_after_a_restart(self, provider: Provider) -> None:
        state: State[datetime | None] = State(
            "alarm", datetime | None, timer=Timer(_due, lambda _: None)
        )
        async with open_root("root", [state], provider) as root:
            await root.handle(state).set(root.now() + timedelta(hours=1))
        jump(3601)
        async with open_root("root", [state], provider) as root:
            await settle(root)
            fired = await root.handle(state).get()
        assert (fired.value, fired.revision) == (None, 2)

    @case
    async def test_a_consumer_resumes_where_it_was(self, provider: Provider) -> None:
        seen: list[int] = []
        for value in (1, 2):
            async with open_root("root", [COUNT], provider) as root, trio.open_nursery() as nursery:
                await root.handle(COUNT, "a").set(value)
                await nursery.start(root.consume, "mail", lambda c: seen.append(c.current.value))
                await settle(root)
                nursery.cancel_scope.cancel()
        assert seen == [1, 2]

    @case
    async def test_a_value_ages_by_its_writers_clock(self, provider: Provider) -> None:
        """After a commit from a clock that is ahead, a record needs its `skew`."""
        async with opened(provider):
            await write(provider, lambda tx: tx.set_tip(Tip(time=time_ns() // 1000 + 10**10)))
        async with open_root("root", [COUNT], provider) as root:
            await root.handle(COUNT, "a").set(1)
        brief: State[int] = State("count", int, partitioned=True, freshness=Freshness(60))
        jump(61)
        async with open_root("root", [brief], provider) as root:
            assert (await root.handle(brief, "a").get()).status is Status.STALE

    @case
    async def test_a_load_that_cannot_be_repeated_is_kept(self, provider: Provider) -> None:
        """It needs all of a record's `flags`, to tell invalidations from a new value."""

        async def load(_: object) -> int:
            await root.handle(state).invalidate()
            return 7

        state: State[int] = State("login", int, loader=load, refresh=Refresh(repeatable=False))
        async with open_root("root", [state], provider) as root:
            await root.handle(state).refresh(expected_revision=0)
            newest = await root.handle(state).history(2)
        assert (newest[0].status, newest[0].value) == (Status.INVALIDATED, 7)
        assert newest[1]._record.replaced_at == 0

    @case
    async def test_erase_leaves_nothing_of_a_value(self, provider: Provider) -> None:
        state: State[str] = State("note", str)

        async def stored() -> str:
            return repr(await provider.read(lambda tx: (tx.log(0, END, 99), tx.scan("", None, 99))))

        async with open_root("root", [state], provider) as root:
            note = root.handle(state)
            await note.set("secret", metadata={"by": "secret"}, idempotency_key="key")
            assert "secret" in await stored()
            erased = await note.erase()
            assert "secret" not in await stored()
            assert (erased.status, erased.revision) == (Status.CLEARED, 2)
            assert {snapshot.operation for snapshot in await note.history()} == {Operation.ERASED}
