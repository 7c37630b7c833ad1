"""Removing whole partitions, which a provider need not be able to do."""

import pytest

from ..._ledger.catalog import cell
from ..._model import keys
from ..._model.records import Floor, vacancy
from ...providers import Provider, Reader, Writer, extent
from .harness import (
    END,
    OTHER_PATH,
    A,
    Abort,
    B,
    C,
    Log,
    case,
    everything,
    in_order,
    opened,
    store,
    write,
)

FLOOR = Floor(revision=9, position=4, asked_at=3, time=5)


def _remove_a(tx: Writer) -> bool:
    """As the ledger does it."""
    removed = tx.remove([A, C])
    tx.put([cell(keys.key(keys.FLOOR, *A[:2]), FLOOR), cell(keys.REMOVED, 4)])
    return removed


async def _remove(provider: Provider) -> None:
    if not await write(provider, _remove_a):
        pytest.skip("this provider cannot remove partitions")


class RemovalCases:
    @case
    async def test_remove_leaves_nothing_of_just_those_partitions(self, provider: Provider) -> None:
        log = Log([A, B, OTHER_PATH])
        log.add(A, due=5)

        def check(tx: Reader) -> None:
            assert tx.log(0, END, 100) == log.at(2, 3)
            assert tx.records([(A, 1), (A, 2)]) == []
            assert tx.due(*A[:2], (0, ""), 100) == []
            assert tx.partitions(*A[:2], "", None, 100) == [extent(log.heads[B])]
            assert tx.locate("position", [(A, END)]) == {A: 0}

        async with opened(provider, log):
            await _remove(provider)
            await provider.read(check)

    @case
    async def test_a_partition_without_rows_has_its_states_floor(self, provider: Provider) -> None:
        log = Log([A, B, OTHER_PATH, A])

        def check(tx: Reader) -> None:
            assert tx.heads([(A, 9), (B, 1), (C, 9), (("root", "state/2", "b"), 0)]) == []
            for known in (0, 2):
                assert tx.heads([(A, known), (B, 1)]) == [vacancy(A, FLOOR)]
            assert in_order(tx.heads([(C, 0), (B, 0)])) == [log.heads[B], vacancy(C, FLOOR)]

        async with opened(provider, log):
            await _remove(provider)
            await provider.read(check)
            await write(provider, check)
            again = log.add(A, revision=10)
            await write(provider, lambda tx: store(tx, [again]))
            assert await provider.read(lambda tx: tx.heads([(A, 9)])) == [again]
            assert await provider.read(lambda tx: tx.locate("position", [(A, 0)])) == {A: 9}

    @case
    async def test_a_removal_is_rolled_back_with_its_transaction(self, provider: Provider) -> None:
        log = Log([A, B])
        log.add(A, due=5)

        def fail(tx: Writer) -> None:
            _remove_a(tx)
            raise Abort

        async with opened(provider, log):
            before = await provider.read(everything)
            with pytest.raises(Abort):
                await write(provider, fail)
            assert await provider.read(everything) == before
