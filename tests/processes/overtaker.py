"""A process that makes the write which each line of its input names, and prints its revision."""

import sys

import trio

import statesman_actors as sa
from tests.storages import SharedStorage


def declare(loader):
    """A loader's `Loaded` puts each partition into the window that a test needs."""
    freshness = sa.Freshness(stale_while_revalidate=3600)
    return sa.State("value", str, partitioned=True, loader=loader, freshness=freshness)


async def never(context):
    raise AssertionError("this process only writes")


async def main(location):
    state = declare(never)
    async with sa.open_root("app", [state], SharedStorage(location).provider()) as root:
        while line := await trio.to_thread.run_sync(sys.stdin.readline):
            write, partition = line.split()
            handle = root.handle(state, partition)
            snapshot = await (handle.set("written") if write == "set" else getattr(handle, write)())
            print(snapshot.revision, flush=True)


if __name__ == "__main__":
    trio.run(main, sys.argv[1])
