"""A source of single-use tokens, for the tests of loads that cannot be repeated."""

import contextlib

import pytest
import trio

import statesman_actors as sa
from tests.living.domain import Add, add, opened
from tests.living.machines import client, until
from tests.runtime.sources import Call

LEASE = 5


class Issuer:
    """A token is a multiple of 100, and buys the next. Edits may add less than 100 to it."""

    def __init__(self):
        self.spent, self.gate = [], trio.Event()

    async def rotate(self, load):
        token = load.previous.value // 100 * 100 if load.previous.has_value else 0
        self.spent.append(token)
        await self.gate.wait()
        return token + 100

    def state(self, sensitive=True, **refresh):
        options = {"refresh": sa.Refresh(on_signals=["401"], **refresh), "reducers": {Add: add}}
        return sa.State(
            "login", int, partitioned=True, loader=self.rotate, sensitive=sensitive, **options
        )


def start(nursery, function, *args):
    call = Call()
    nursery.start_soon(call.run, lambda: function(*args))
    return call


async def stored(storage):
    """The status and the value, as a process without the loader reads them."""
    plain = sa.State("login", int, partitioned=True)
    async with opened(client(storage), plain) as root:
        snapshot = await root.handle(plain, "ada").get()
        return snapshot.status.name, snapshot.value if snapshot.has_value else None


@contextlib.asynccontextmanager
async def loading(provider, issuer, state, *, first=False, also=()):
    """A root whose loader has spent token 100, or none if `first`. Nobody waits for the load."""
    async with opened(provider, state, *also) as root:
        ada = root.handle(state, "ada")
        if not first:
            await ada.set(100)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(ada.refresh)
            await until(lambda: issuer.spent)
            nursery.cancel_scope.cancel()
        yield root, ada


@pytest.fixture(params=["this root", "another process"])
def rival(request, storage):
    """Gives the provider of the root that loads, and a way to open the rival's root."""
    if request.param == "this root":
        return storage.provider(), lambda root, state: contextlib.nullcontext(root)
    return client(storage), lambda root, state: opened(client(storage), state)


INVALIDATIONS = {
    "invalidate": lambda root, ada: ada.invalidate(),
    "group": lambda root, ada: root.invalidate(ada.state),
    "prefix": lambda root, ada: root.invalidate(ada.state, "a"),
}
EDITS = {
    "update": lambda root, ada: ada.update(lambda n: n + 1),
    "dispatch": lambda root, ada: ada.dispatch(Add(1)),
    "keyed dispatch": lambda root, ada: ada.dispatch(Add(1), idempotency_key="k"),
    "dispatch_many": lambda root, ada: root.dispatch_many(ada.state, [("ada", Add(1))]),
    "transact": lambda root, ada: root.transact([ada], lambda tx: tx.set(ada, tx.get(ada) + 1)),
}
REPLACEMENTS = {
    "set": (lambda ada: ada.set(900), 900),
    "clear": (lambda ada: ada.clear(), None),
    "erase": (lambda ada: ada.erase(), None),
}
