"""The primitives on cells."""

import itertools
from operator import methodcaller

from ..._model import keys
from ...providers import Cell, Provider, Reader, Writer
from .harness import EPOCH, ODD_NAMES, PREFIXES, case, opened, write


class CellCases:
    @case
    async def test_cells_are_stored_replaced_and_deleted(self, provider: Provider) -> None:
        kept = Cell(keys.key("kind", "kept"), '{"b": "\\u0000\U0001f980",  "a":1.10}', EPOCH)
        first = [kept, Cell("replaced", "1", EPOCH), Cell("deleted", "2")]
        then = [Cell("replaced", "null"), Cell("deleted", None), Cell("unknown", None)]
        asked = [kept.key, "replaced", "deleted", "unknown"]
        async with opened(provider):
            await write(provider, lambda tx: tx.put(first))
            await write(provider, lambda tx: tx.put(then))
            await write(provider, lambda tx: tx.put([]))
            assert sorted(await provider.read(lambda tx: tx.cells(asked))) == [kept, then[0]]
            assert await provider.read(lambda tx: tx.cells([])) == []

    @case
    async def test_a_batch_is_stored_whichever_of_its_fields_vary(self, provider: Provider) -> None:
        values = ("1", "1", "1"), ("1", "[2]", "1"), ("1", "1", '"3"')
        times = (None, None, None), (None, EPOCH, None), (EPOCH, EPOCH, EPOCH), (EPOCH, None, 7)
        async with opened(provider):
            for fields in itertools.product(values, times):
                cells = list(map(Cell, ("1", "[2]", "null"), *fields))
                await write(provider, methodcaller("put", cells))
                assert await provider.read(lambda tx: tx.scan("", None, 10)) == cells

    @case
    async def test_cells_are_scanned_in_code_point_order(self, provider: Provider) -> None:
        cells = sorted(Cell(name, str(index)) for index, name in enumerate(ODD_NAMES))

        def check(tx: Reader) -> None:
            for prefix in PREFIXES:
                assert tx.scan(prefix, None, 100) == [c for c in cells if c.key.startswith(prefix)]
            for index, cell in enumerate(cells, 1):
                assert tx.cells([cell.key]) == [cell]
                assert tx.scan("", cell.key, 2) == cells[index : index + 2]
            assert tx.scan("a", "b", 100) == []

        async with opened(provider):
            await write(provider, lambda tx: tx.put(cells[::-1]))
            await provider.read(check)

    @case
    async def test_each_range_gives_its_first_cells(self, provider: Provider) -> None:
        cells = sorted(Cell(name, str(index)) for index, name in enumerate(ODD_NAMES))
        names = [cell.key for cell in cells]
        large = Cell("\U0010ffff large", f'"{"x" * 100_000}"')

        def check(tx: Reader) -> None:
            for index in range(len(cells) - 4):
                assert tx.between([(names[index], names[index + 3])], 9) == cells[index + 1 :][:2]
            both = [(names[3], names[-1]), (names[0], names[3])]
            assert tx.between(both, 1) == [cells[1], cells[4]]
            assert tx.between([], 1) == tx.between([(names[1], names[1])], 1) == []
            found = tx.between([("\U0010ffff l", "\U0010ffff m")], 1)
            assert found in ([large], [Cell(large.key, None)])

        async with opened(provider):
            await write(provider, lambda tx: tx.put(cells[::-1]))
            await write(provider, lambda tx: tx.put([large]))
            await provider.read(check)

    @case
    async def test_cells_stay_until_expire_passes_them(self, provider: Provider) -> None:
        old = [Cell(name, "1", EPOCH - 1) for name in ("a", "b", "c", "renewed", "unlimited")]
        live = [Cell("exact", "1", EPOCH), Cell("renewed", "1", EPOCH + 1), Cell("unlimited", "1")]

        def expire(tx: Writer) -> None:
            assert tx.cells(["a"]) == old[:1]
            assert [tx.expire(EPOCH, 2) for _ in range(3)] == [2, 1, 0]

        async with opened(provider):
            await write(provider, lambda tx: tx.put(old))
            await write(provider, lambda tx: tx.put(live))
            await write(provider, expire)
            assert await provider.read(lambda tx: tx.scan("", None, 100)) == live
