"""A root stops once the log lacks a commit that it has seen, and at no other time."""

import contextlib

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Add, Source, account, background, note, opened
from tests.living.machines import back_up, client, until

CALLS = {
    "get": lambda root, a: a.get(),
    "get of another": lambda root, a: root.handle(account, "b").get(),
    "get_many": lambda root, a: root.get_many(account, ["a"]),
    "capture": lambda root, a: root.capture(a),
    "as_of": lambda root, a: a.as_of(position=1),
    "dispatch": lambda root, a: a.dispatch(Add(1)),
    "transact": lambda root, a: root.transact([a], lambda tx: tx.dispatch(a, Add(1))),
    "invalidate": lambda root, a: root.invalidate(account),
    "revert": lambda root, a: root.revert(account, to=1),
}
SUBSCRIPTIONS = {
    "watch": lambda root: root.handle(account, "a").watch(),
    "root watch": lambda root: root.watch(),
    "feed": lambda root: root.feed(),
}


async def write(storage, *values, state=account):
    async with opened(client(storage), state) as other:
        for value in values:
            await other.handle(state, "a").set(value)
        await other.prune()


async def history(storage):
    async with opened(client(storage), account) as other:
        return [s.value for s in reversed(await other.handle(account, "a").history())]


@pytest.mark.parametrize("call", CALLS)
async def test_every_call_refuses_a_log_that_has_another_record_at_its_revision(storage, call):
    async with opened(client(storage), account) as root:
        a = root.handle(account, "a")
        await a.set(100)
        restore = back_up(storage)
        await a.set(1100)
        restore()
        await write(storage, 30)
        for again in (call, "get", "dispatch"):
            with pytest.raises(sa.ProviderError, match="rewound") as caught:
                await CALLS[again](root, a)
            assert type(caught.value) is sa.ProviderError
        with pytest.raises(sa.ProviderError, match="rewound"):
            _ = a.cached
    assert await history(storage) == [100, 30]


@pytest.mark.parametrize("since", [(), (30, 31, 32), "pruned"], ids=["shorter", "longer", "pruned"])
@pytest.mark.parametrize("writer", ["itself", "another"])
async def test_a_rewind_is_logged_once_and_reported_until_the_root_is_opened_again(
    storage, caplog, since, writer
):
    provider = client(storage)
    async with opened(provider, account) as root:
        a = root.handle(account, "a")
        await a.set(100)
        restore = back_up(storage)
        await (a.set(1100) if writer == "itself" else write(storage, 1100))
        assert (await a.get()).value == 1100
        restore()
        if since == "pruned":
            brief = sa.State("account", int, partitioned=True, retention=sa.Retention(revisions=1))
            await write(storage, 30, 31, state=brief)
            await write(storage, 32, state=brief)
        else:
            await write(storage, *since)
        before = root.now()
        first, second = await root.health(), await root.health()
        assert not first.ok
        assert [(p.kind, "rewound" in p.error) for p in first.problems] == [("rewound", True)]
        assert before <= first.problems[0].since <= root.now()
        assert second.problems == first.problems
    assert [(r.levelname, "rewound" in r.message) for r in caplog.records] == [("ERROR", True)]
    async with opened(provider, account) as root:
        assert (await root.handle(account, "a").get()).value == (32 if since else 100)
        assert (await root.health()).ok


async def test_a_refresh_is_not_refused_for_a_revision_that_the_log_has_lost(storage):
    source = Source()
    state = source.state()
    async with opened(client(storage), state) as root:
        a = root.handle(state, "a")
        await a.set(100)
        restore = back_up(storage)
        await a.set(1100)
        restore()
        with pytest.raises(sa.ProviderError, match="rewound"):
            await a.refresh(expected_revision=1)
    assert not source.calls


async def test_dispatch_many_says_what_it_stored_before_a_rewind_stopped_it(storage):
    provider, results = FaultyProvider(client(storage)), []

    async def dispatch():
        results.extend(await root.dispatch_many(account, [("b", Add(1))] * 6))

    async with opened(provider, account, mailbox_size=2) as root, trio.open_nursery() as nursery:
        second_commit = provider.pause("write", skip=1)
        nursery.start_soon(dispatch)
        await second_commit.reached.wait()
        restore = back_up(storage)
        await write(storage, 1100)
        await root.handle(account, "a").get()
        restore()
        assert not (await root.health()).ok
    async with opened(client(storage), account) as root:
        assert (await root.handle(account, "b").get()).value == 2
    assert [snapshot.value for snapshot in results[:2]] == [1, 2]
    assert [(isinstance(e, sa.ProviderError), "rewound" in str(e)) for e in results[2:]] == [
        (True, True)
    ] * 4


async def test_a_follower_notices_too(shared):
    await write(shared, 100)
    restore = back_up(shared)
    await write(shared, 1100)
    async with opened(shared.provider(read_only=True), account) as follower:
        assert (await follower.handle(account, "a").get()).value == 1100
        restore()
        await write(shared, 30)
        with pytest.raises(sa.ProviderError, match="rewound"):
            await follower.handle(account, "a").get()


async def test_a_single_writer_whose_token_is_handed_out_again_cannot_write(shared):
    await write(shared, 100)
    restore = back_up(shared)
    async with opened(shared.provider(single_writer=True), account) as first:
        restore()
        async with opened(shared.provider(single_writer=True), account) as second:
            with pytest.raises(sa.WriterChangedError):
                await first.handle(account, "a").set(1)
            await second.handle(account, "a").set(2)


async def test_every_root_of_the_provider_stops(storage):
    provider = client(storage)
    async with opened(provider, account) as root, sa.open_root("other", [note], provider) as other:
        restore = back_up(storage)
        await other.handle(note, "n").set("lost")
        restore()
        await write(storage, 30)
        for handle in (root.handle(account, "a"), other.handle(note, "n")):
            with pytest.raises(sa.ProviderError, match="rewound"):
                await handle.get()


@contextlib.asynccontextmanager
async def rewinding(storage):
    """A root that has written 100 and 1100, and a function that makes those 100, 30 and 31."""
    provider = FaultyProvider(client(storage))
    async with opened(provider, account) as root:
        await root.handle(account, "a").set(100)
        restore = back_up(storage)
        await root.handle(account, "a").set(1100)

        async def rewind():
            for call in ("read", "write"):  # so that the root never sees the log while it is short
                provider.fail(call, times=None)
            restore()
            await write(storage, 30, 31)
            provider.heal()

        yield root, rewind


@pytest.mark.parametrize("subscribe", SUBSCRIPTIONS)
async def test_a_subscriber_raises_and_never_skips(storage, subscribe):
    seen = []
    async with rewinding(storage) as (root, rewind), SUBSCRIPTIONS[subscribe](root) as changes:
        await rewind()
        with pytest.raises(sa.ProviderError, match="rewound"), trio.fail_after(20):
            async for change in changes:
                seen.append(getattr(change, "current", change).value)
                assert 31 not in seen


async def test_wait_for_and_consume_raise_and_the_next_consumer_gets_the_new_commits(storage):
    seen, raised = [], []

    async def failing(call, *args):
        with pytest.raises(sa.ProviderError, match="rewound"):
            await call(*args)
        raised.append(call)

    def handler(change):
        seen.append(change.current.value)

    async with rewinding(storage) as (root, rewind), background() as nursery:
        nursery.start_soon(failing, root.consume, "mail", handler)
        nursery.start_soon(failing, root.handle(account, "a").wait_for, lambda s: s.value == 31)
        await until(lambda: seen == [100, 1100])
        await settle(root)
        await rewind()
        await until(lambda: len(raised) == 2)
    async with opened(client(storage), account) as root, background() as nursery:
        await nursery.start(root.consume, "mail", handler)
        await settle(root)
    assert seen == [100, 1100, 100, 30, 31]


async def test_a_rewind_past_commits_that_a_root_never_saw_does_not_stop_it(storage):
    async with opened(client(storage), account) as root:
        await root.handle(account, "a").set(100)
        restore = back_up(storage)
        await write(storage, 1100)
        restore()
        await write(storage, 30)
        assert (await root.handle(account, "a").dispatch(Add(1))).value == 31


async def test_many_writers_with_lost_answers_and_pruning_raise_no_false_alarm(storage, caplog):
    brief = sa.State("brief", int, partitioned=True, initial=0, retention=sa.Retention(revisions=1))

    async def work(name):
        for _ in range(3):
            provider = FaultyProvider(client(storage))
            async with opened(provider, brief) as root, background() as nursery:
                nursery.start_soon(read, root)
                for turn in range(10):
                    if turn % 4 == 1:
                        provider.lose_answer()
                    await root.handle(brief, "hot").update(lambda n: n + 1)
                    await root.handle(brief, name).set(turn)
                await root.prune()
                assert (await root.health()).ok

    async def read(root):
        while True:
            await root.capture(root.handle(brief, "hot"))
            await trio.sleep(0.002)

    async with opened(client(storage), brief) as idle:
        await idle.handle(brief, "hot").set(0)
        async with trio.open_nursery() as nursery:
            for name in "abcd":
                nursery.start_soon(work, name)
        assert (await idle.handle(brief, "hot").get()).value == 120
    assert not caplog.records
