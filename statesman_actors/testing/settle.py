"""Waiting until a root has nothing left to do by itself."""

from .._runtime.root import Root


async def settle(root: Root) -> None:
    """Wait until loads, timers that are due, messages, effects and consumers are quiet.

    Watched derived states are then up to date too.

    It does not wait for the future: not for a later deadline, nor for the next retry of a
    failing timer, effect or handler.
    """
    await root._host.run(root._supervisor.settle)
