"""Two handles on one storage. Where there can be no second one, these are skipped."""

import threading
import time
from functools import partial

import pytest

from ..._admin.threads import in_thread
from ..._ledger.retrying import PATIENCE
from ..._model.errors import WriterChangedError
from ..._runtime.opening import open_root
from ...providers import Cell, Provider, Reader, Tip, Writer
from .harness import COUNT, A, B, Log, case, everything, opened, rival, second, store, write

_HOLD = 0.04
"""Seconds for which a rival holds the lock: long enough for a write to come up against it."""

_BLOCKED = 1
"""Seconds after which a writer is taken to be waiting for a reader, as it is allowed to."""


class ContentionCases:
    @case
    async def test_the_second_handle_reaches_the_same_storage(
        self, provider: Provider, second_handle: Provider | None
    ) -> None:
        other = second(provider, second_handle)
        async with opened(other), opened(provider, Log([A])):
            assert other.peek() in (None, await provider.read(lambda tx: tx.tip()))
            assert await other.read(everything) == await provider.read(everything)
        assert provider.shared, "a second handle reaches this storage, so it is shared"

    @case
    async def test_a_read_keeps_its_snapshot_while_another_commits(
        self, provider: Provider, second_handle: Provider | None
    ) -> None:
        other, log = second(provider, second_handle), Log([A, A])

        def change(tx: Writer) -> None:
            store(tx, [log.add(A), log.add(B)])
            tx.trim([(A, 3)])
            tx.put([Cell("key", "1")])

        def look_twice(tx: Reader) -> list[object]:
            before = everything(tx)
            go.set()
            done.wait(_BLOCKED)
            assert everything(tx) == before
            return before

        async with opened(provider, log):
            async with rival(other, change) as (go, done):
                before = await provider.read(look_twice)
            assert await provider.read(everything) != before

    @case
    async def test_a_write_sees_the_commit_that_it_waited_for(
        self, provider: Provider, second_handle: Provider | None
    ) -> None:
        other, locked = second(provider, second_handle), threading.Event()

        def advance(hold: float, tx: Writer) -> int:
            position = tx.tip().position + 1
            locked.set()
            time.sleep(hold)
            tx.set_tip(Tip(position))
            return position

        async with opened(provider), rival(other, partial(advance, _HOLD)) as (go, _):
            go.set()
            assert await in_thread(locked.wait, PATIENCE)
            assert await write(provider, partial(advance, 0)) == 2

    @case
    async def test_a_kept_lock_is_given_up_if_no_write_follows(
        self, provider: Provider, second_handle: Provider | None
    ) -> None:
        other = second(provider, second_handle)
        async with opened(provider), rival(other, lambda tx: tx.set_tip(Tip(1))) as (go, done):
            await write(provider, lambda tx: tx.keep_lock())
            go.set()
            assert await in_thread(done.wait, PATIENCE)
            assert await write(provider, lambda tx: tx.tip()) == Tip(1)

    @case
    async def test_a_write_on_an_outdated_head_is_a_conflict(
        self, provider: Provider, second_handle: Provider | None
    ) -> None:
        other = second(provider, second_handle)
        if provider.capabilities.single_writer:  # two roots cannot both write
            log = Log([A])
            async with opened(provider, log), opened(other):
                await write(other, partial(store, records=[log.add(A)]))
                assert await write(provider, lambda tx: tx.heads([(A, 1)])) == log.at(2)
            return
        async with (
            open_root("root", [COUNT], provider) as one,
            open_root("root", [COUNT], other) as two,
        ):
            handles = [one.handle(COUNT, "a"), two.handle(COUNT, "a")]
            for turn, handle in enumerate(handles * 3, 1):
                assert (await handle.update(lambda count: count + 1)).value == turn
            assert (await handles[0].get()).value == 6

    @case
    async def test_a_new_opener_displaces_just_a_single_writer(
        self, provider: Provider, second_handle: Provider | None
    ) -> None:
        other = second(provider, second_handle)
        async with open_root("root", [COUNT], provider) as old:
            handle = old.handle(COUNT, "a")
            await handle.set(1)
            async with open_root("root", [COUNT], other) as new:
                if provider.capabilities.single_writer:
                    for attempt in (partial(handle.set, 2), handle.erase, old.prune):
                        with pytest.raises(WriterChangedError):
                            await attempt()
                else:
                    await handle.set(1)
                assert (await new.handle(COUNT, "a").update(lambda count: count + 1)).value == 2

    @case
    async def test_the_token_is_checked_under_the_write_lock(
        self, provider: Provider, second_handle: Provider | None
    ) -> None:
        """A claim commits while a write waits for the lock. It fences writers without one too."""
        other, locked = second(provider, second_handle), threading.Event()

        def claim(tx: Writer) -> None:
            tip = tx.tip()
            tx.set_tip(tip._replace(token=tip.token + 1, claimed=1))
            locked.set()
            time.sleep(_HOLD)

        for _ in range(3 if provider.capabilities.single_writer else 1):
            locked.clear()
            async with open_root("root", [COUNT], provider) as root:
                handle = root.handle(COUNT, "a")
                before = await handle.set(1)
                async with rival(other, claim) as (go, _done):
                    go.set()
                    assert await in_thread(locked.wait, PATIENCE)
                    with pytest.raises(WriterChangedError):
                        await handle.set(2)
                assert await handle.get() == before
