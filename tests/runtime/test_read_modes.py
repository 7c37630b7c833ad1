"""Every read mode against every status, at the edges of every window.

A value is fresh until 10 s, served while it revalidates until 30 s, and last known until 110 s.
A cell gives the status and value that the read returns ("!" if it raises), then "+" for each
load that it caused. An old value with a "+" was therefore served without waiting.
"""

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.runtime.sources import TICK, seen

FRESHNESS = sa.Freshness(fresh_for=10, stale_while_revalidate=20, keep_last_known_for=100)
MODES = [sa.Read.CACHED, sa.Read.CURRENT, sa.Read.REFRESH_IF_STALE, sa.Read.FRESH]

# The writes that lead to each situation, all at 0 s, and the time of the read.
SITUATIONS = {
    "absent": ("", 0),
    "cleared": ("set clear", 0),
    "ready": ("set", 0),
    "last fresh": ("set", 10),
    "first stale": ("set", 10 + TICK),
    "last revalidating": ("set", 30),
    "past revalidating": ("set", 30 + TICK),
    "invalidated": ("set invalidate", 0),
    "invalidated, empty": ("invalidate", 0),
    "faulted, backing off": ("set refresh", 0),
    "faulted, empty, backing off": ("refresh", 0),
    "faulted, empty": ("refresh", 1),
    "faulted, last revalidating": ("set refresh", 30),
    "faulted, past revalidating": ("set refresh", 30 + TICK),
    "faulted, last known": ("set refresh", 110),
    "faulted, past last known": ("set refresh", 110 + TICK),
    "faulted, invalidated": ("set invalidate refresh", 1),
    "faulted, cleared": ("set clear refresh", 1),
}


def table(text):
    rows = [[cell.strip() for cell in line.split("|")] for line in text.strip().splitlines()]
    return {row[0]: row[1:] for row in rows}


# Columns: CACHED, CURRENT, REFRESH_IF_STALE, FRESH.
SOURCE_UP = table("""
absent                      | ABSENT          | READY new +   | READY new + | READY new +
cleared                     | CLEARED         | READY new +   | READY new + | READY new +
ready                       | READY old       | READY old     | READY old   | READY old
last fresh                  | READY old       | READY old     | READY old   | READY old
first stale                 | STALE old       | STALE old +   | READY new + | READY new +
last revalidating           | STALE old       | STALE old +   | READY new + | READY new +
past revalidating           | STALE old       | READY new +   | READY new + | READY new +
invalidated                 | INVALIDATED old | READY new +   | READY new + | READY new +
invalidated, empty          | INVALIDATED     | READY new +   | READY new + | READY new +
faulted, backing off        | FAULTED old     | FAULTED old   | READY new + | READY new +
faulted, empty, backing off | FAULTED         | FAULTED       | READY new + | READY new +
faulted, empty              | FAULTED         | READY new +   | READY new + | READY new +
faulted, last revalidating  | FAULTED old     | FAULTED old + | READY new + | READY new +
faulted, past revalidating  | FAULTED         | READY new +   | READY new + | READY new +
faulted, invalidated        | FAULTED         | READY new +   | READY new + | READY new +
""")

SOURCE_DOWN = table("""
absent                     | ABSENT          | FAULTED +     | FAULTED + | ! FAULTED +
cleared                    | CLEARED         | FAULTED +     | FAULTED + | ! FAULTED +
last fresh                 | READY old       | READY old     | READY old | READY old
last revalidating          | STALE old       | STALE old +   | FAULTED + | ! FAULTED +
past revalidating          | STALE old       | FAULTED +     | FAULTED + | ! FAULTED +
invalidated                | INVALIDATED old | FAULTED +     | FAULTED + | ! FAULTED +
faulted, backing off       | FAULTED old     | FAULTED old   | FAULTED + | ! FAULTED +
faulted, last revalidating | FAULTED old     | FAULTED old + | FAULTED + | ! FAULTED +
faulted, past revalidating | FAULTED         | FAULTED +     | FAULTED + | ! FAULTED +
""")

SOURCE_DOWN_ALLOWING_LAST_KNOWN = table("""
absent                     | ABSENT          | FAULTED +     | FAULTED +     | ! FAULTED +
cleared                    | CLEARED         | FAULTED +     | FAULTED +     | ! FAULTED +
first stale                | STALE old       | STALE old +   | FAULTED old + | FAULTED old +
past revalidating          | STALE old       | FAULTED old + | FAULTED old + | FAULTED old +
invalidated                | INVALIDATED old | FAULTED old + | FAULTED old + | FAULTED old +
faulted, backing off       | FAULTED old     | FAULTED old   | FAULTED old + | FAULTED old +
faulted, last known        | FAULTED old     | FAULTED old + | FAULTED old + | FAULTED old +
faulted, past last known   | FAULTED         | FAULTED +     | FAULTED +     | ! FAULTED +
faulted, invalidated       | FAULTED old     | FAULTED old + | FAULTED old + | FAULTED old +
faulted, cleared           | FAULTED         | FAULTED +     | FAULTED +     | ! FAULTED +
""")

NO_LOADER = table("""
absent                     | ABSENT          | ABSENT          | ABSENT          | ! ABSENT
cleared                    | CLEARED         | CLEARED         | CLEARED         | ! CLEARED
ready                      | READY old       | READY old       | READY old       | READY old
last fresh                 | READY old       | READY old       | READY old       | READY old
first stale                | STALE old       | STALE old       | STALE old       | ! STALE
past revalidating          | STALE old       | STALE old       | STALE old       | ! STALE
invalidated                | INVALIDATED old | INVALIDATED old | INVALIDATED old | ! INVALIDATED
invalidated, empty         | INVALIDATED     | INVALIDATED     | INVALIDATED     | ! INVALIDATED
faulted, empty             | FAULTED         | FAULTED         | FAULTED         | ! FAULTED
faulted, last revalidating | FAULTED old     | FAULTED old     | FAULTED         | ! FAULTED
faulted, past revalidating | FAULTED         | FAULTED         | FAULTED         | ! FAULTED
""")

NO_LOADER_ALLOWING_LAST_KNOWN = table("""
first stale              | STALE old   | STALE old   | STALE old   | ! STALE
faulted, last known      | FAULTED old | FAULTED old | FAULTED old | FAULTED old
faulted, past last known | FAULTED     | FAULTED     | FAULTED     | ! FAULTED
faulted, cleared         | FAULTED     | FAULTED     | FAULTED     | ! FAULTED
""")

NOT_ON_FIRST_READ = table("""
absent            | ABSENT          | ABSENT      | READY new + | READY new +
cleared           | CLEARED         | CLEARED     | READY new + | READY new +
first stale       | STALE old       | STALE old + | READY new + | READY new +
past revalidating | STALE old       | READY new + | READY new + | READY new +
invalidated       | INVALIDATED old | READY new + | READY new + | READY new +
faulted, empty    | FAULTED         | READY new + | READY new + | READY new +
""")

NOT_WHEN_STALE = table("""
absent                     | ABSENT          | READY new +     | READY new + | READY new +
cleared                    | CLEARED         | READY new +     | READY new + | READY new +
first stale                | STALE old       | STALE old       | READY new + | READY new +
past revalidating          | STALE old       | STALE old       | READY new + | READY new +
invalidated                | INVALIDATED old | INVALIDATED old | READY new + | READY new +
faulted, last revalidating | FAULTED old     | FAULTED old     | READY new + | READY new +
faulted, past revalidating | FAULTED         | FAULTED         | READY new + | READY new +
""")


class Bench:
    """Puts one partition per mode into a situation, and reads each."""

    def __init__(self, storage):
        self.storage = storage
        self.up, self.loads = False, 0

    async def load(self, context):
        self.loads += 1
        if not self.up:
            raise OSError("down")
        return "new"

    def state(self, **options):
        return sa.State("value", str, partitioned=True, freshness=FRESHNESS, **options)

    async def arrange(self, root, state, situation):
        steps, age = SITUATIONS[situation]
        handles = [root.handle(state, f"{situation} {mode.name}") for mode in MODES]
        for handle in handles:
            for step in steps.split():
                await (handle.set("old") if step == "set" else getattr(handle, step)())
        await trio.sleep(age)
        return handles

    async def read(self, root, handle, mode, last_known):
        self.loads = 0
        try:
            words = seen(await handle.get(mode, allow_last_known_on_fault=last_known))
        except sa.StateUnavailableError as error:
            words = "!", error.snapshot.status.name
        await settle(root)
        return " ".join(filter(None, [*words, "+" * self.loads]))

    async def row(self, root, handles, last_known):
        pairs = zip(handles, MODES, strict=True)
        return [await self.read(root, handle, mode, last_known) for handle, mode in pairs]

    async def with_loader(self, situations, *, up=True, last_known=False, **refresh):
        state, rows = self.state(loader=self.load, refresh=sa.Refresh(**refresh)), {}
        async with sa.open_root("app", [state], self.storage.provider()) as root:
            for situation in situations:
                self.up = False
                handles = await self.arrange(root, state, situation)
                self.up = up
                rows[situation] = await self.row(root, handles, last_known)
        return rows

    async def without_loader(self, situations, *, last_known=False):
        """Only a loader can leave a fault, so an earlier declaration with one does the writing."""
        earlier, state, rows = self.state(loader=self.load), self.state(), {}
        for situation in situations:
            async with sa.open_root("app", [earlier], self.storage.provider()) as root:
                names = [h.partition for h in await self.arrange(root, earlier, situation)]
            async with sa.open_root("app", [state], self.storage.provider()) as root:
                handles = [root.handle(state, name) for name in names]
                await handles[0].get()  # gives CACHED something to show
                rows[situation] = await self.row(root, handles, last_known)
        return rows


@pytest.fixture
def bench(storage):
    return Bench(storage)


async def test_reads_while_the_source_is_up(bench, autojump_clock):
    assert await bench.with_loader(SOURCE_UP) == SOURCE_UP


async def test_allowing_the_last_known_value_does_not_spare_a_read_its_load(bench, autojump_clock):
    rows = await bench.with_loader(["faulted, last known"], last_known=True)
    assert rows == {"faulted, last known": ["FAULTED old", *["READY new +"] * 3]}


async def test_reads_while_the_source_is_down(bench, autojump_clock):
    assert await bench.with_loader(SOURCE_DOWN, up=False) == SOURCE_DOWN


async def test_reads_that_allow_the_last_known_value_while_the_source_is_down(
    bench, autojump_clock
):
    expected = SOURCE_DOWN_ALLOWING_LAST_KNOWN
    assert await bench.with_loader(expected, up=False, last_known=True) == expected


async def test_reads_without_a_loader(bench, autojump_clock):
    assert await bench.without_loader(NO_LOADER) == NO_LOADER


async def test_reads_that_allow_the_last_known_value_without_a_loader(bench, autojump_clock):
    expected = NO_LOADER_ALLOWING_LAST_KNOWN
    assert await bench.without_loader(expected, last_known=True) == expected


async def test_on_first_read_governs_only_current_reads_of_nothing(bench, autojump_clock):
    assert await bench.with_loader(NOT_ON_FIRST_READ, on_first_read=False) == NOT_ON_FIRST_READ


async def test_when_stale_governs_only_current_reads_of_something_outdated(bench, autojump_clock):
    assert await bench.with_loader(NOT_WHEN_STALE, when_stale=False) == NOT_WHEN_STALE
