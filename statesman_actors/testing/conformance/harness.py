"""What the cases share: a way to run, ready-made records, and a second writer."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

import pytest
import trio
from msgspec.structs import replace
from trio.testing import MockClock

from ..._admin.threads import in_thread
from ..._ledger.retrying import PATIENCE
from ..._model.checks import MAX_NUMBER
from ..._model.declarations import State
from ..._model.records import SET, absent, successor
from ...providers import Address, Busy, Provider, Reader, Record, Tip, Writer

P = ParamSpec("P")
T = TypeVar("T")

END = MAX_NUMBER
EPOCH = 1_700_000_000_123_456
A, B, C = (("root", "state", partition) for partition in "abc")
OTHER_PATH, OTHER_ROOT = ("root", "state/2", "a"), ("root2", "state", "a")
COUNT: State[int] = State("count", int, partitioned=True, initial=0)

ODD_NAMES = [
    *("a", "A", "a ", " a", "a%", "a_", "ab", "a\\", "a\x01", "a\t", "a\n", "B", "'", '"', "?"),
    *("%s", "10", "9", "1e3", "null", "\xe9", "e\u0301", "\uffff", "\U00010000", "z" * 1024),
    *("a\U0010ffff", "a\U0010ffffz", "\U0010ffff" * 256),
]
"""Text that collations, patterns, quoting and UTF-16 order get wrong."""

PREFIXES = ["", "a", "A", "a%", "a_", "a\\", "a\U0010ffff", "\U0010ffff", "e", "z" * 1024, "none"]


class Abort(Exception):
    """For a case's work to raise, so that its transaction is rolled back."""


def case(test: Callable[P, Awaitable[None]]) -> Callable[P, None]:
    """Run an async case on a clock that keeps real time, and that `jump` can move on."""

    @functools.wraps(test)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        trio.run(functools.partial(test, *args, **kwargs), clock=MockClock(rate=1))

    return run


def jump(seconds: float) -> None:
    clock = trio.lowlevel.current_clock()
    assert isinstance(clock, MockClock)
    clock.jump(seconds)


class Log:
    """Makes records as the ledger would, and remembers them."""

    def __init__(self, addresses: Iterable[Address] = ()) -> None:
        self.records: list[Record] = []
        self.heads: dict[Address, Record] = {}
        for address in addresses:
            self.add(address)

    def add(self, address: Address, value: str | None = "10", **fields: object) -> Record:
        position = len(self.records) + 1
        record = successor(self.heads.get(address) or absent(address), SET, EPOCH + position)
        size = len((value or "").encode())
        record = replace(
            record, value=value, size=size, position=position, commit_id=2**46 + position
        )
        self.heads[address] = record = replace(record, **fields)
        self.records.append(record)
        return record

    def at(self, *positions: int) -> list[Record]:
        return [self.records[position - 1] for position in positions]


def store(tx: Writer, records: Sequence[Record]) -> None:
    tx.append([replace(record) for record in records])  # copies, so that a change would show
    tx.set_tip(Tip(records[-1].position, records[-1].time))


def everything(tx: Reader) -> list[object]:
    """All that a small namespace of `A`, `B` and `C` holds, by every way of reading it."""
    return [
        tx.tip(),
        tx.log(0, END, 1000),
        in_order(tx.heads([(A, 0), (B, 0), (C, 0)])),
        in_order(tx.records([(a, revision) for a in (A, B, C) for revision in range(1, 9)])),
        tx.partitions("root", "state", "", None, 1000),
        tx.due("root", "state", (0, ""), 1000),
        tx.scan("", None, 1000),
    ]


def in_order(records: Iterable[Record]) -> list[Record]:
    return sorted(records, key=lambda record: record.position)


async def write(provider: Provider, work: Callable[[Writer], T]) -> T:
    give_up = trio.current_time() + PATIENCE
    while True:
        try:
            return await provider.write(work)
        except Busy:
            if trio.current_time() > give_up:
                raise
        await trio.sleep(0.001)


@contextlib.asynccontextmanager
async def opened(provider: Provider, log: Log | None = None) -> AsyncIterator[None]:
    await provider.open()
    try:
        if log is not None:
            await write(provider, lambda tx: store(tx, log.records))
        yield
    finally:
        with trio.CancelScope(shield=True):
            await provider.close()


def second(provider: Provider, handle: Provider | None) -> Provider:
    """The handle that a contention case needs. Without one it never passes."""
    if handle is None:
        if provider.capabilities.single_writer or provider.shared:
            claim = "claims single_writer" if provider.capabilities.single_writer else "is shared"
            pytest.fail(
                f"{provider!r} {claim}, so override the fixture second_handle to return another "
                "provider on the same storage."
            )
        pytest.skip("no second writer can reach this provider's storage")
    assert handle is not provider, "second_handle must be another object"
    assert handle.capabilities == provider.capabilities, "second_handle must claim the same"
    return handle


@contextlib.asynccontextmanager
async def rival(
    handle: Provider, work: Callable[[Writer], object]
) -> AsyncIterator[tuple[threading.Event, threading.Event]]:
    """Write from another thread, as another process would. Yields the events `go` and `done`."""
    ready, go, done = threading.Event(), threading.Event(), threading.Event()

    async def main() -> None:
        async with opened(handle):
            ready.set()
            await in_thread(go.wait)
            await write(handle, work)
            done.set()

    with ThreadPoolExecutor(1) as thread:
        outcome = thread.submit(trio.run, main)
        outcome.add_done_callback(lambda _: ready.set())
        try:
            await in_thread(ready.wait)
            yield go, done
        finally:
            go.set()
            with trio.CancelScope(shield=True):
                await in_thread(outcome.result)
