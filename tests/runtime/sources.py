"""A loader that a test steers, and calls that a test can look at while they wait."""

import contextlib
import functools

import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa

TICK = 1e-6
"""The smallest step of a root's clock."""


class Source:
    """Its nth load returns "load n", or raises `error` if that is set when the load ends."""

    def __init__(self):
        self.contexts = []
        self.error = None
        self.holding = False
        self.held = []
        self.running = self.most_running = 0

    @property
    def loads(self):
        return len(self.contexts)

    def state(self, path="source/value", **options):
        return sa.State(path, str, loader=self.load, **options)

    async def load(self, context):
        self.contexts.append(context)
        value = f"load {self.loads}"
        self.running += 1
        self.most_running = max(self.most_running, self.running)
        try:
            if self.holding:
                await self._hold()
        finally:
            self.running -= 1
        if self.error is not None:
            raise self.error
        return value

    async def finish(self):
        """Let the oldest held load end, and wait for all that follows from it."""
        self.held[0].set()
        await wait_all_tasks_blocked()

    async def _hold(self):
        gate = trio.Event()
        self.held.append(gate)
        try:
            await gate.wait()
        finally:
            self.held.remove(gate)


class Call:
    """A call in a task of its own."""

    def __init__(self):
        self.done = False
        self.error = self._result = None
        self.scope = trio.CancelScope()

    @property
    def result(self):
        assert self.done, "the call is still waiting"
        if self.error is not None:
            raise self.error
        return self._result

    async def run(self, function):
        with self.scope:
            try:
                self._result = await function()
            except Exception as error:
                self.error = error
            self.done = True


async def begin(nursery, function, *args, **options):
    """Start a call, and let it run until it has returned or is waiting."""
    call = Call()
    nursery.start_soon(call.run, functools.partial(function, *args, **options))
    await wait_all_tasks_blocked()
    return call


@contextlib.asynccontextmanager
async def opened(state, provider, partition=None, **options):
    """A root with one state, and a handle on it."""
    async with sa.open_root("app", [state], provider, **options) as root:
        yield root, root.handle(state, partition)


def seen(snapshot):
    """A snapshot's status, and its value or `None`."""
    return snapshot.status.name, snapshot.value if snapshot.has_value else None


async def stored(handle):
    """Each record's operation and value, oldest first."""
    return [(s.operation.name, seen(s)[1]) for s in reversed(await handle.history())]
