"""Running a test's coroutine on each asyncio loop, and checking that it leaves nothing behind."""

import asyncio
import functools
import gc
import warnings

import pytest
import trio
import uvloop

from tests.threads import leaving_no_thread

LOOPS = {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


def run_cleanly(main, loop):
    async def checked():
        asyncio.get_running_loop().set_exception_handler(lambda _, found: complaints.append(found))
        await main()
        assert asyncio.all_tasks() == {asyncio.current_task()}
        assert not trio.lowlevel.in_trio_run()

    complaints = []
    with leaving_no_thread(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        with asyncio.Runner(loop_factory=LOOPS[loop]) as runner:
            runner.run(checked())
        gc.collect(1)
    complaints += [str(warning.message) for warning in caught]
    assert not complaints, complaints


def under_asyncio(test):
    """The test runs once on each loop."""

    @pytest.mark.usefixtures("loop")
    @functools.wraps(test)
    def run(*args, **options):
        run_cleanly(functools.partial(test, *args, **options), current[0])

    return run


current = []


async def passes(count):
    for _ in range(count):
        await asyncio.sleep(0)
