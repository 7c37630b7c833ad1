"""Pages that are bounded by bytes as well as by count, so that large values cannot fill memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import TypeVar

from .._model.records import Record

T = TypeVar("T")

PAGE_BYTES = 8 * 1024 * 1024
"""A page ends with the item that brings its sizes to this, so even a larger item gets a page."""

_SIZE = attrgetter("size")


def first_page(items: Iterable[T], limit: int, size: Callable[[T], int] = _SIZE) -> list[T]:
    """It takes no more from `items` than it returns."""
    page, total = [], 0
    for item in islice(items, limit):
        page.append(item)
        total += size(item)
        if total >= PAGE_BYTES:
            break
    return page


def pages(items: Iterable[T], limit: int, size: Callable[[T], int] = _SIZE) -> Iterator[list[T]]:
    rest = iter(items)
    while page := first_page(rest, limit, size):
        yield page


def chunks(items: Iterable[T], limit: int) -> Iterator[list[T]]:
    """Pages of items that are too small for their sizes to matter."""
    rest = iter(items)
    while chunk := list(islice(rest, limit)):
        yield chunk


def page_is_full(page: Sequence[Record], limit: int) -> bool:
    """Whether a limit ended the page, so that more records may follow it."""
    return len(page) >= limit or sum(map(_SIZE, page)) >= PAGE_BYTES
