"""A damaged or contended partition troubles only the calls that need it."""

from collections import Counter

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers import Damaged
from statesman_actors.testing import FaultyProvider
from tests.living.domain import Add, account, opened
from tests.living.machines import client

NAMES = ["a", "b", "bad", "c", "d"]


class Damaging(FaultyProvider):
    """Once `damaged` is set, the head of partition "bad" cannot be read."""

    damaged = False

    async def read(self, work):
        return await super().read(lambda tx: work(_Rows(tx, self.damaged)))

    async def write(self, work):
        return await super().write(lambda tx: work(_Rows(tx, self.damaged)))


class _Rows:
    def __init__(self, tx, damaged):
        self._tx, self._damaged = tx, damaged

    def __getattr__(self, name):
        return getattr(self._tx, name)

    def heads(self, known):
        if self._damaged and any(address[2] == "bad" for address, _ in known):
            raise Damaged("a row is damaged")
        return self._tx.heads(known)


def with_hub(root, handle):
    hub = root.handle(account, "hub")
    return root.transact([handle, hub], lambda tx: tx.dispatch(handle, Add(1)))


CALLS = {
    "get": lambda root, handle: handle.get(),
    "capture": lambda root, handle: root.capture(handle),
    "dispatch": lambda root, handle: handle.dispatch(Add(1)),
    "transact": with_hub,
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("active", [False, True], ids=["cold", "active"])
async def test_a_damaged_head_fails_only_its_own_calls(storage, call, active):
    provider, failed = Damaging(client(storage)), []

    async def attempt(name):
        try:
            await CALLS[call](root, root.handle(account, name))
        except sa.ProviderError:
            failed.append(name)

    async with opened(provider, account) as root, opened(client(storage), account) as other:
        if active:
            await root.get_many(account, [*NAMES, "hub"])
        await other.dispatch_many(account, [(name, Add(1)) for name in NAMES])
        provider.damaged = True
        async with trio.open_nursery() as nursery:
            for name in NAMES:
                nursery.start_soon(attempt, name)
        assert failed == ["bad"]
        values = [s.value for s in (await other.get_many(account, NAMES)).values()]
        assert values == ([1] * 5 if call in ("get", "capture") else [2, 2, 1, 2, 2])
        provider.damaged = False
        await CALLS[call](root, root.handle(account, "bad"))


async def test_a_watch_goes_on_beside_a_damaged_one(storage):
    provider = Damaging(client(storage))
    async with (
        opened(provider, account) as root,
        opened(client(storage), account) as other,
        root.handle(account, "bad").watch(),
        root.handle(account, "a").watch() as changes,
    ):
        await anext(changes)
        provider.damaged = True
        await other.handle(account, "a").set(1)
        with trio.fail_after(20):
            assert (await anext(changes)).value == 1


async def test_a_contended_partition_makes_no_unrelated_function_run_again(storage):
    runs = Counter()

    async def count(name):
        def run(tx):
            runs[name] += 1
            tx.dispatch(handle, Add(1))

        handle = root.handle(account, name)
        await root.transact([handle], run)

    async with opened(client(storage), account) as root, opened(client(storage), account) as other:
        await root.get_many(account, NAMES)
        await other.handle(account, "a").set(10)
        async with trio.open_nursery() as nursery:
            for name in NAMES:
                nursery.start_soon(count, name)
        assert [s.value for s in (await other.get_many(account, NAMES)).values()] == [
            11,
            1,
            1,
            1,
            1,
        ]
    assert runs == Counter([*NAMES, "a"])
