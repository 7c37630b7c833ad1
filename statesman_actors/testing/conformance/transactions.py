"""What `read` and `write` promise about the work that they run."""

from functools import partial

import pytest
import trio

from ...providers import Cell, Provider, Reader, Writer
from .harness import END, EPOCH, A, Abort, B, C, Log, case, everything, opened, store, write


def _filled(tx: Writer) -> Log:
    log = Log([A, A, A])
    log.add(B, due=5)
    store(tx, log.records)
    tx.put([Cell("deleted", "1"), Cell("expired", "1", EPOCH), Cell("replaced", "1")])
    return log


def _change_everything(log: Log, tx: Writer) -> list[object]:
    store(tx, [log.add(A, due=6), log.add(C, due=7), log.add(C)])
    tx.trim([(A, 4)])
    tx.blank(B)
    tx.put([Cell("deleted", None), Cell("new", "2", EPOCH + 1), Cell("replaced", "2")])
    tx.expire(EPOCH + 1, 10)
    return everything(tx)


class TransactionCases:
    @case
    async def test_a_write_reads_what_it_will_commit(self, provider: Provider) -> None:
        async with opened(provider):
            log = await write(provider, _filled)
            before = await provider.read(everything)
            inside = await write(provider, partial(_change_everything, log))
            assert await provider.read(everything) == inside
        assert all(old != new for old, new in zip(before, inside, strict=True))

    @case
    async def test_work_that_raises_commits_nothing(self, provider: Provider) -> None:
        def abort(tx: Writer) -> None:
            _change_everything(log, tx)
            raise Abort

        async with opened(provider):
            log = await write(provider, _filled)
            before = await provider.read(everything)
            with pytest.raises(Abort):
                await write(provider, abort)
            assert await provider.read(everything) == before
            assert await write(provider, everything) == before
            assert provider.peek() in (None, before[0])
            assert await write(provider, lambda tx: tx.expire(END, 10)) == 1

    @case
    async def test_an_error_in_a_read_comes_out_as_it_is(self, provider: Provider) -> None:
        def abort(tx: Reader) -> None:
            tx.tip()
            raise Abort

        async with opened(provider):
            with pytest.raises(Abort):
                await provider.read(abort)
            await write(provider, _filled)
            assert (await provider.read(lambda tx: tx.tip())).position == 4

    @case
    async def test_everything_is_there_after_a_close(self, provider: Provider) -> None:
        async with opened(provider):
            await write(provider, _filled)
            before = await provider.read(everything)
        async with opened(provider):
            assert await provider.read(everything) == before

    @case
    async def test_a_write_is_cancelled_only_before_it_starts(self, provider: Provider) -> None:
        started: list[int] = []

        def work(turn: int, tx: Writer) -> None:
            started.append(turn)
            tx.put([Cell(f"{turn:02}", "1")])

        returned = []
        async with opened(provider):
            for turn in range(20):
                with trio.move_on_after(turn * 0.0001):
                    await write(provider, partial(work, turn))
                    returned.append(turn)
            stored = await write(provider, lambda tx: tx.scan("", None, 100))
        assert started == returned == [int(cell.key) for cell in stored]

    @case
    async def test_reads_run_beside_writes_and_see_them_whole(self, provider: Provider) -> None:
        log, acknowledged = Log(), 0

        def look(tx: Reader) -> tuple[int, int]:
            return tx.tip().position, len(tx.log(0, END, 100))

        async def reader() -> None:
            for _ in range(20):
                least = acknowledged
                position, records = await provider.read(look)
                assert least <= position == records
                await trio.lowlevel.checkpoint()

        async with opened(provider), trio.open_nursery() as nursery:
            for _ in range(3):
                nursery.start_soon(reader)
            for _ in range(20):
                await write(provider, partial(store, records=[log.add(A), log.add(B)]))
                acknowledged += 2
                await trio.lowlevel.checkpoint()

    @case
    async def test_a_write_may_follow_a_kept_lock(self, provider: Provider) -> None:
        async with opened(provider):
            await write(provider, lambda tx: tx.keep_lock())
            await write(provider, _filled)
            await write(provider, lambda tx: tx.keep_lock())
        async with opened(provider):
            assert (await write(provider, lambda tx: tx.tip())).position == 4
