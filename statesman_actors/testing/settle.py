"""Waiting until a root has nothing left to do by itself."""

import trio

from .._runtime.root import Root


async def settle(root: Root) -> None:
    """Wait until loads, timers that are due, and consumers are quiet.

    It does not wait for the future: not for a later deadline, nor for the next retry of a
    failing timer or handler.
    """
    runtime = root._runtime
    while True:
        await runtime.tail.catch_up()
        position = runtime.tail.position
        await runtime.timers.fire_due()
        await runtime.loader.until_quiet()
        for consumer in list(runtime.consumers):
            await consumer.until_quiet()
        await runtime.tail.catch_up()
        if (
            position == runtime.tail.position
            and not runtime.loader.busy
            and all(consumer.quiet for consumer in runtime.consumers)
        ):
            return
        await trio.lowlevel.checkpoint()
