"""Going through a state's heads by name, a page at a time."""

from .._model.records import Record
from ..providers.paging import first_page
from ..providers.protocol import Reader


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
