"""Runs the Trio tests with their roots under asyncio: `pytest --host asyncio`, or `uvloop`.

A test stays a Trio task, in the same guest run as its roots, so it keeps its nurseries and its mock
clock. But each call that it makes is made by an asyncio task, and each of its loaders and handlers
is called by one. So all of them, and their cancellation, pass through the library's own crossing.
"""

import asyncio
import contextlib
import contextvars
from functools import partial, wraps
from unittest import mock

import trio

import statesman_actors as sa
from statesman_actors._hosts import guest
from statesman_actors._hosts.crossing import in_asyncio
from statesman_actors._hosts.tasks import Tasks
from tests.hosts.loops import LOOPS

_in_test = contextvars.ContextVar("in_test", default=False)
_HOPS = 4  # passes of the asyncio loop that a call needs on its way from one Trio task to another


async def _as_test(function, *arguments):
    _in_test.set(True)
    return await function(*arguments)


async def _by_asyncio(function, *arguments, **options):
    async def call():
        _in_test.set(False)
        return await function(*arguments, **options)

    return await in_asyncio(Tasks(asyncio.get_running_loop()), call())


class Bridge(guest.Guest):
    def is_outside(self):
        return _in_test.get() or super().is_outside()

    async def cross(self, function, /, *arguments, **options):
        cross = partial(super().cross, function, *arguments, **options)
        return await (_by_asyncio(cross) if trio.lowlevel.in_trio_task() else cross())

    async def application(self, pending):
        try:
            return await super().application(super().cross(_as_test, lambda: pending))
        finally:
            if asyncio.iscoroutine(pending):  # it may have been cancelled on the way
                pending.close()


def _made_by_asyncio(method):
    """For the calls that cross only as far as they have to."""

    @wraps(method)
    async def call(*arguments, **options):
        if _in_test.get() and trio.lowlevel.in_trio_task():
            return await _by_asyncio(method, *arguments, **options)
        return await method(*arguments, **options)

    return call


def _opened_by_asyncio(open_root):
    @contextlib.asynccontextmanager
    async def opened(*arguments, **options):
        manager = open_root(*arguments, **options)
        if asyncio._get_running_loop() is None:  # the test has started a Trio run of its own
            async with manager as root:
                yield root
            return
        root = await _by_asyncio(manager.__aenter__)
        try:
            yield root
        finally:
            with trio.CancelScope(shield=True):
                await _by_asyncio(manager.__aexit__, None, None, None)

    return opened


def _start_patiently(start, clock, *arguments, run_sync_soon_not_threadsafe, **options):
    """Trio must not take a call that is on its way for a test that is blocked."""

    def later(function, hops=_HOPS):
        run_sync_soon_not_threadsafe(partial(later, function, hops - 1) if hops else function)

    start(*arguments, run_sync_soon_not_threadsafe=later, clock=clock, **options)


def run(loop, test, *, clock=None, instruments=()):
    """In the place of `trio.run`."""
    start = partial(_start_patiently, trio.lowlevel.start_guest_run, clock, instruments=instruments)
    with (
        mock.patch.object(guest, "Guest", Bridge),
        mock.patch.object(trio.lowlevel, "start_guest_run", start),
        mock.patch.object(sa, "open_root", _opened_by_asyncio(sa.open_root)),
        mock.patch.object(sa.Handle, "get", _made_by_asyncio(sa.Handle.get)),
        mock.patch.object(sa.Handle, "_perform", _made_by_asyncio(sa.Handle._perform)),
        asyncio.Runner(loop_factory=LOOPS[loop]) as runner,
    ):
        return runner.run(guest.visit(partial(_as_test, test)))
