"""Reading heads and cells a page at a time, so that large values cannot fill memory."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from .._model.records import Cell, Extent, Record
from ..providers.paging import chunks, first_page, pages
from ..providers.protocol import Reader, sound_heads

_HEADS = 500  # in one read
_LARGE_CELLS = 8  # in one read


def heads_page(
    tx: Reader, where: tuple[str, str, str], after: str | None, most: int
) -> tuple[list[Record], str | None]:
    """The next sorted heads of a root, path and prefix, and where to go on; `None` at the end."""
    found = tx.partitions(*where, after, most)
    if not (page := first_page(found, most)):
        return [], None
    heads = sorted(tx.heads([(head.address, 0) for head in page]), key=lambda head: head.address)
    more = len(found) == most or len(page) < len(found)
    return heads, page[-1].address[2] if more else None


def whole_heads(tx: Reader, heads: Iterable[Extent]) -> Iterator[Record]:
    """The records of these heads. Those that are damaged are left out."""
    for page in pages(heads, _HEADS):
        yield from sound_heads(tx, [(head.address, 0) for head in page], {})


def with_large_values(tx: Reader, cells: list[Cell]) -> list[Cell]:
    """Fetch the values that `Reader.between` left out, in order, until they fill a page."""
    missing = [cell.key for cell in cells if cell.value is None]
    if not missing:
        return cells
    fetched = (cell for keys in chunks(missing, _LARGE_CELLS) for cell in sorted(tx.cells(keys)))
    page = first_page(fetched, len(missing), lambda cell: len(cell.value or ""))
    whole = {cell.key: cell for cell in page}
    return [whole.get(cell.key, cell) for cell in cells]


def whole_cells(tx: Reader, cells: list[Cell]) -> list[Cell]:
    """`with_large_values`, up to the first cell whose value did not fit."""
    return list(takewhile(lambda cell: cell.value is not None, with_large_values(tx, cells)))
