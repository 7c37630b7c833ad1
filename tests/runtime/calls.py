"""One call of every async method of a root and a handle, for rules that hold for all of them."""

import statesman_actors as sa
from tests.runtime.writers import STATES, WRITES, Add, load_hundred

tally = sa.State(
    "tally",
    int,
    partitioned=True,
    loader=load_hundred,
    reducers={Add: lambda total, command: total + command.amount},
    refresh=sa.Refresh(on_signals=["changed"]),
    skip_unchanged=True,
)
tagged = sa.State("tagged", dict[str, str], partitioned=True, indexes=["tag"])


async def _double(ctx):
    return 2 * await ctx.get(tally, "a")


doubled = sa.Derived("doubled", int, _double)


def open_tally(provider):
    return sa.open_root("app", [tally, doubled, tagged, *STATES], provider)


async def enter(subscription):
    async with subscription:
        pass


def _on_handle(write):
    return lambda root, handle: write(handle)


def _get(mode):
    return lambda root, handle: handle.get(mode)


async def _get_twice(handle):
    await handle.get()
    await handle.get()


def _get_many(mode, partitions):
    return lambda root, handle: root.get_many(tally, partitions, mode)


# Each takes a root and its handle on partition "a" of `tally`. A name starts with the method's.
CALLS = {
    **{f"Handle.{name}": _on_handle(write) for name, write in WRITES.items()},
    **{f"Handle.get {mode.name}": _get(mode) for mode in sa.Read},
    "Handle.set unchanged": lambda root, handle: handle.set(1),
    "Handle.set replayed": lambda root, handle: handle.set(1, idempotency_key="first"),
    "Handle.refresh": lambda root, handle: handle.refresh(),
    "Handle.refresh expecting": lambda root, handle: handle.refresh(expected_revision=1),
    "Handle.erase": lambda root, handle: handle.erase(),
    "Handle.delete": lambda root, handle: handle.delete(expected_revision=1),
    "Handle.ask": lambda root, handle: handle.ask(Add()),
    "Handle.send": lambda root, handle: handle.send(Add()),
    "Handle.history": lambda root, handle: handle.history(),
    "Handle.history of none": lambda root, handle: handle.history(limit=0),
    "Handle.as_of": lambda root, handle: handle.as_of(position=1),
    "Handle.wait_for": lambda root, handle: handle.wait_for(lambda snapshot: True),
    "Handle.watch": lambda root, handle: enter(handle.watch()),
    "DerivedHandle.get": lambda root, handle: root.handle(doubled).get(),
    "DerivedHandle.get twice": lambda root, handle: _get_twice(root.handle(doubled)),
    "DerivedHandle.wait_for": lambda root, handle: root.handle(doubled).wait_for(bool),
    "DerivedHandle.watch": lambda root, handle: enter(root.handle(doubled).watch()),
    "Root.capture": lambda root, handle: root.capture(handle),
    "Root.capture of none": lambda root, handle: root.capture(),
    "Root.capture as of": lambda root, handle: root.capture(handle, as_of=1),
    "Root.transact": lambda root, handle: root.transact([handle], lambda tx: tx.set(handle, 2)),
    "Root.transact reading": lambda root, handle: root.transact([handle], lambda tx: None),
    **{f"Root.get_many {mode.name}": _get_many(mode, ["a"]) for mode in sa.Read},
    **{f"Root.get_many {mode.name} of none": _get_many(mode, []) for mode in sa.Read},
    "Root.dispatch_many": lambda root, handle: root.dispatch_many(tally, [("a", Add())]),
    "Root.dispatch_many of none": lambda root, handle: root.dispatch_many(tally, []),
    "Root.partitions": lambda root, handle: root.partitions(tally),
    "Root.scan": lambda root, handle: root.scan(tally),
    "Root.scan of none": lambda root, handle: root.scan(tally, limit=0),
    "Root.find": lambda root, handle: root.find(tagged, {"tag": "t"}),
    "Root.find of none": lambda root, handle: root.find(tagged, {"tag": "t"}, limit=0),
    "Root.count": lambda root, handle: root.count(tagged, {"tag": "t"}),
    "Root.invalidate where": lambda root, handle: root.invalidate(tagged, where={"tag": "t"}),
    "Root.invalidate": lambda root, handle: root.invalidate(tally),
    "Root.delete": lambda root, handle: root.delete(tally, partition_prefix="a"),
    "Root.signal": lambda root, handle: root.signal("changed"),
    "Root.signal to one": lambda root, handle: root.signal("changed", "a"),
    "Root.revert": lambda root, handle: root.revert(tally, to=1),
    "Root.prune": lambda root, handle: root.prune(),
    "Root.forget_consumer": lambda root, handle: root.forget_consumer("nobody"),
    "Root.stuck": lambda root, handle: root.stuck(),
    "Root.retry": lambda root, handle: root.retry("0" * 59),
    "Root.discard": lambda root, handle: root.discard("0" * 59),
    "Root.health": lambda root, handle: root.health(),
    "Root.watch": lambda root, handle: enter(root.watch()),
    "Root.feed": lambda root, handle: enter(root.feed()),
    "Handle.feed": lambda root, handle: enter(handle.feed()),
}
