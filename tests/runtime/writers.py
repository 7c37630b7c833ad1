"""States and small tools for the tests of writes and of a root's life."""

import contextlib
import threading

import attrs
import trio
from trio.testing import wait_all_tasks_blocked

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider


class Overdraft(Exception):
    pass


@attrs.frozen
class Add:
    amount: int = 1


def add(total, command):
    if total + command.amount < 0:
        raise Overdraft(total)
    return total + command.amount


async def load_hundred(load):
    return 100


async def load_forever(load):
    await trio.sleep_forever()


counter = sa.State("counter", int, partitioned=True, initial=0, reducers={Add: add})
quota = sa.State("quota", int, partitioned=True, loader=load_hundred, reducers={Add: add})
hung = sa.State("hung", int, partitioned=True, loader=load_forever, reducers={Add: add})
STATES = [counter, quota, hung]

WRITES = {
    "set": lambda handle, **options: handle.set(7, **options),
    "update": lambda handle, **options: handle.update(lambda total: total + 1, **options),
    "dispatch": lambda handle, **options: handle.dispatch(Add(), **options),
    "invalidate": lambda handle, **options: handle.invalidate(**options),
    "clear": lambda handle, **options: handle.clear(**options),
}


def open_app(provider, name="app", **options):
    return sa.open_root(name, STATES, provider, **options)


def client(storage):
    """One more independent client of the storage, as another process would be. Memory too."""
    return FaultyProvider(storage.twin())


async def stored(storage, partition="a", state=counter):
    """The values in a partition's history, oldest first, as a newly started program sees them."""
    async with open_app(client(storage)) as root:
        history = await root.handle(state, partition).history(limit=1_000_000)
    return [snapshot.value for snapshot in reversed(history)]


class Call:
    """A call in a task of its own. `outcome` becomes its result or exception, or "cancelled"."""

    def __init__(self, nursery, function, *args):
        self.outcome = "waiting"
        self._scope, self._done = trio.CancelScope(), trio.Event()
        nursery.start_soon(self._run, function, args)

    async def _run(self, function, args):
        with self._scope:
            try:
                self.outcome = await function(*args)
            except Exception as error:
                self.outcome = error
        if self._scope.cancelled_caught:
            self.outcome = "cancelled"
        self._done.set()

    def cancel(self):
        self._scope.cancel()

    async def end(self):
        await self._done.wait()
        return self.outcome


async def start(nursery, function, *args):
    """Start a call and let it get as far as it can. This needs a mock clock."""
    call = Call(nursery, function, *args)
    await wait_all_tasks_blocked()
    return call


async def passes(count):
    for _ in range(count):
        await trio.lowlevel.checkpoint()


@contextlib.asynccontextmanager
async def write_lock(shared):
    """Hold the storage's write lock from a connection of its own."""
    provider, held, release = shared.provider(), threading.Event(), threading.Event()

    def hold(tx):
        held.set()
        release.wait()

    await provider.open()
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(provider.write, hold)
            try:
                while not held.is_set():
                    await trio.lowlevel.checkpoint()
                yield
            finally:
                release.set()
    finally:
        await provider.close()


def task_names():
    """The names of all the tasks of this Trio run."""
    names, tasks = [], [trio.lowlevel.current_root_task()]
    while tasks:
        task = tasks.pop()
        names.append(task.name)
        tasks += [child for nursery in task.child_nurseries for child in nursery.child_tasks]
    return sorted(names)
