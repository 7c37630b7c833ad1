"""A write to many partitions, one page to a commit, so that other writers get their turns."""

from collections.abc import Awaitable, Callable
from functools import partial

from .draft import Draft

Done = tuple[str | None, int]
"""Where to go on, if anywhere, and a count."""

Page = Callable[[str | None, Draft], Done]
"""Deals with the partitions after one."""


async def in_pages(commit: Callable[[Callable[[Draft], Done]], Awaitable[Done]], page: Page) -> int:
    """Returns the sum of the counts."""
    after, count = await commit(partial(page, None))
    while after is not None:
        after, more = await commit(partial(page, after))
        count += more
    return count
