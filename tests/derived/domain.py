"""States for the tests of derived ones."""

from collections import Counter

import trio

import statesman_actors as sa

number = sa.State("number", int, partitioned=True)
pointer = sa.State("pointer", str, initial="a")


class Computes:
    """Declares derived states, and counts the calls of each one's function."""

    def __init__(self):
        self.calls = Counter()

    def __call__(self, type=int, *, partitioned=False):
        def declare(function):
            async def compute(ctx):
                self.calls[function.__name__] += 1
                return await function(ctx)

            return sa.Derived(function.__name__, type, compute, partitioned=partitioned)

        return declare


async def or_else(default, pending):
    try:
        return await pending
    except sa.StateUnavailableError:
        return default


async def put(root, **numbers):
    """In one transaction."""
    handles = {root.handle(number, name): value for name, value in numbers.items()}
    await root.transact(handles, lambda tx: [tx.set(*each) for each in handles.items()] and None)


async def value(root, state, partition=None):
    return (await root.handle(state, partition).get()).value


async def together(*functions):
    results = [None] * len(functions)

    async def call(index):
        results[index] = await functions[index]()

    async with trio.open_nursery() as nursery:
        for index in range(len(functions)):
            nursery.start_soon(call, index)
    return results


async def nothing_from(watch):
    """Whether a watch has nothing to give at once. For a root that has settled."""
    heard = []
    async with trio.open_nursery() as nursery:

        async def listen():
            heard.append(await anext(watch))

        nursery.start_soon(listen)
        for _ in range(10):
            await trio.lowlevel.checkpoint()
        nursery.cancel_scope.cancel()
    return not heard
