"""A receipt copies no value that the ledger holds, and a repeat still gets its first result."""

import io
import os
import re

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors._ledger import catalog
from statesman_actors.providers.memory import MemoryProvider
from statesman_actors.providers.protocol import Reader
from tests.ledger.tables import query
from tests.living.domain import opened

ONE = sa.Retention(revisions=1)


@attrs.frozen
class Put(sa.Ask[str]):
    text: str


@attrs.frozen
class Peek(sa.Ask[str]):
    pass


async def load(context):
    return "value-loaded"


REDUCERS = {
    Put: lambda _, put: sa.Step(put.text, reply=f"reply-{len(put.text)}"),
    Peek: lambda value, _: sa.Step(value, reply=f"reply-{value}"),
}


def texts(path="text", **options):
    return sa.State(path, str, partitioned=True, initial="", reducers=REDUCERS, **options)


text = texts(retention=ONE)
loaded = sa.State("loaded", str, loader=load, retention=ONE)
secret = texts(sensitive=True)


async def cells(provider, prefix=""):
    return await provider.read(lambda tx: tx.scan(prefix, None, 100_000))


async def copies_of(provider, marker):
    return repr(await cells(provider)).count(marker)


async def keyed_calls(root):
    a, b, c = (root.handle(text, name) for name in "abc")

    def join(tx):
        before = tx.get(a)
        tx.set(a, "value-joined")
        return before + tx.get(b)

    done = [
        await a.set("value-set", idempotency_key="set"),
        await a.update(lambda _: "value-update", idempotency_key="update"),
        await a.dispatch(Put("value-a"), idempotency_key="dispatch"),
        await b.dispatch(Put("value-b"), idempotency_key="dispatch"),
        await c.set("value-c", idempotency_key="set"),
        await root.handle(loaded).refresh(idempotency_key="refresh"),
    ]
    joined = await root.transact([a, b], join, idempotency_key="transact")
    shown = [(s.value, s.revision, s.position) for s in [*done, *joined]]
    return shown, joined.result, {each.replayed for each in [*done, joined]}


async def overwrite(root):
    for handle in root.handle(text, "a"), root.handle(text, "b"), root.handle(loaded):
        await handle.set("later")


async def test_values_are_copied_only_when_pruned_and_repeats_get_them(storage, autojump_clock):
    autojump_clock.autojump_threshold = float("inf")  # the root does not prune by itself
    async with opened(provider := storage.provider(), text, loaded) as root:
        shown, result, replayed = await keyed_calls(root)
        assert (result, replayed) == ("value-avalue-b", {False})
        await overwrite(root)
        assert await copies_of(provider, "value-") == 0
        assert await keyed_calls(root) == (shown, result, {True})
        await root.prune()
        assert len(await root.handle(text, "a").history()) == 1
        assert await copies_of(provider, "value-a") == 1  # two receipts need it
        assert await copies_of(provider, "value-c") == 0  # it is still the head
        assert (await sa.verify(provider)).ok
        await sa.export(provider, backup := io.BytesIO())
    await sa.restore(restored := sa.MemoryProvider(), io.BytesIO(backup.getvalue()))
    for provider in storage.provider(), restored:
        async with opened(provider, text, loaded) as root:
            assert await keyed_calls(root) == (shown, result, {True})


async def test_erasing_reaches_the_copies(provider):
    async with opened(provider, text, loaded) as root:
        await keyed_calls(root)
        await overwrite(root)
        await root.prune()
        for name in "abc":
            await root.handle(text, name).erase()
        assert await copies_of(provider, "value-") == await copies_of(provider, "value-loaded") == 1
        assert await cells(provider, "pin\t") == []
        again = await root.handle(text, "a").set("value-set", idempotency_key="set")
        assert (again.replayed, again.operation) == (True, sa.Operation.ERASED)


async def test_a_copy_lasts_as_long_as_its_longest_receipt_and_no_longer(autojump_clock):
    """The record has more pins than pruning reads at once."""
    provider = sa.MemoryProvider()
    async with opened(provider, text, idempotency_window=1000) as root:
        await root.handle(text, "a").set("value-a")
        await root.handle(text, "a").dispatch(Peek(), idempotency_key="long")
    async with opened(provider, text, idempotency_window=100) as root:
        a = root.handle(text, "a")
        for number in range(200):
            await a.dispatch(Peek(), idempotency_key=str(number))
        await a.set("later")
        await trio.sleep(500)
        await root.prune()
        assert (await a.dispatch(Peek(), idempotency_key="long")).value == "value-a"
        await trio.sleep(600)
        assert [await cells(provider, kind) for kind in ("receipt", "pin", "copy")] == [[]] * 3


async def test_pruning_reads_only_the_pins_of_what_it_removes(monkeypatch):
    """This also runs on the `between` that a provider gets by default."""

    def between(self, ranges, limit):
        found = Reader.between(self, ranges, limit)
        read.extend(cell for cell in found if cell.key.startswith("pin"))
        return found

    read, provider = [], MemoryProvider()
    async with opened(provider, state := texts(retention=sa.Retention(revisions=100))) as root:
        monkeypatch.setattr(await provider.read(type), "between", between)
        a = root.handle(state, "a")
        for number in range(400):
            await a.set(f"value-{number}", idempotency_key=str(number))
            if number % 50 == 49:
                await root.prune()
        assert len(read) == len(await cells(provider, "copy")) == 300
        for number in range(400):
            again = await a.set(f"value-{number}", idempotency_key=str(number))
            assert (again.value, again.replayed) == (f"value-{number}", True)


async def test_a_state_that_became_sensitive_has_nothing_copied(storage):
    async with opened(storage.provider(), public := texts()) as root:
        await root.handle(public, "a").set("value-a", idempotency_key="k")
    async with opened(provider := storage.provider(), secret) as root:
        await root.handle(secret, "a").set("later")
        assert await copies_of(provider, "value-a") == 0
        again = await root.handle(secret, "a").set("value-a", idempotency_key="k")
        assert (again.replayed, again.has_value) == (True, False)
        await provider.write(lambda tx: catalog.lift_sensitive(tx, "app", "text"))
        assert (await sa.verify(provider)).problems == ()


async def test_verify_names_each_receipt_whose_pin_is_missing(provider):
    async with opened(provider, text) as root:
        a = root.handle(text, "a")
        await a.set("pruned", idempotency_key="first")
        await a.set("before")
        await root.prune()
        await root.transact([a], lambda tx: tx.set(a, "after"), idempotency_key="second")
        assert (await sa.verify(provider)).problems == ()
        lost = [pin._replace(value=None) for pin in await cells(provider, "pin\t")]
        await provider.write(lambda tx: tx.put(lost))
        problems = (await sa.verify(provider)).problems
        assert sorted(re.findall(r"its pin on revision (.) is missing", str(problems))) == [
            "2",
            "3",
        ]
        # The sweep may take a pin before its receipt.
        expired = [receipt._replace(expires=1) for receipt in await cells(provider, "receipt\t")]
        await provider.write(lambda tx: tx.put(expired))
        assert (await sa.verify(provider)).problems == ()


async def test_verify_names_each_receipt_whose_copy_is_missing(provider):
    async with opened(provider, text) as root:
        a = root.handle(text, "a")
        await a.set("pruned", idempotency_key="first")
        await a.set("head", idempotency_key="second")
        await root.prune()
        assert (await sa.verify(provider)).problems == ()
        (copy,) = await cells(provider, "copy\t")
        await provider.write(lambda tx: tx.put([copy._replace(value=None)]))
        (problem,) = (await sa.verify(provider)).problems
        assert "revision 1 is pruned, and the copy of its value is missing" in problem
        await sa.export(provider, exported := io.BytesIO())
    assert (await sa.restore(MemoryProvider(), io.BytesIO(exported.getvalue()))).records == 1


@pytest.mark.parametrize("kind", ["pin", "copy"])
async def test_verify_names_a_pin_or_copy_that_would_never_expire(shared, kind):
    async with opened(shared.provider(), text, loaded) as root:
        await keyed_calls(root)
        await root.prune()
    query(
        shared, f"UPDATE statesman_cells SET expires = NULL WHERE substr(key, 1, 3) = '{kind[:3]}'"
    )
    assert not (await sa.verify(shared.provider())).ok


@pytest.mark.parametrize("command", [Put("abc"), Peek()])
@pytest.mark.parametrize("written_before", [False, True])
@pytest.mark.parametrize("by_group", [False, True])
async def test_a_sensitive_reply_goes_with_its_revision(
    provider, command, written_before, by_group
):
    async with opened(provider, secret) as root:
        a, b = root.handle(secret, "a"), root.handle(secret, "b")
        if written_before:
            await a.set("old")
        first = await a.ask(command, idempotency_key="k")
        await b.set("another partition")
        assert await a.ask(command, idempotency_key="k") == first
        assert await copies_of(provider, "reply-") == 1
        if by_group and (await a.get()).revision:
            await root.invalidate(secret)
        else:
            await a.set("new")
        assert await copies_of(provider, "reply-") == 0
        revision = (await a.get()).revision
        with pytest.raises(sa.StateUnavailableError, match="reply is no longer kept"):
            await a.ask(command, idempotency_key="k")
        with pytest.raises(sa.IdempotencyMismatchError):
            await a.ask(Put("another"), idempotency_key="k")
        assert (await a.get()).revision == revision
        assert (await sa.verify(provider)).ok


def large(number):
    return Put(f"{number:020000}")


async def test_keyed_asks_on_a_large_value_take_little_disk(tmp_path):
    async with opened(sa.SQLiteProvider(tmp_path / "ledger.db"), text) as root:
        for number in range(2000):
            await root.handle(text, "a").ask(large(number), idempotency_key=str(number))
    assert sum(map(os.path.getsize, tmp_path.iterdir())) < 3_000_000


async def test_large_values_do_not_hurry_pruning_past_a_feed(autojump_clock):
    async with opened(sa.MemoryProvider(), text) as root, root.feed() as changes:
        for number in range(100):
            await root.handle(text, "a").ask(large(number))
        assert (await anext(changes)).current.revision == 1


async def test_keys_add_little_to_a_file_that_keeps_everything(tmp_path):
    async def size(name, keyed):
        async with opened(sa.SQLiteProvider(tmp_path / name), state := texts()) as root:
            for number in range(100):
                key = str(number) if keyed else None
                await root.handle(state, "a").dispatch(large(number), idempotency_key=key)
        return os.path.getsize(tmp_path / name)

    assert await size("keyed.db", True) < 1.05 * await size("plain.db", False)
