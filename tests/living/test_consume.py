from functools import partial

import pytest
import trio

import statesman_actors as sa
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Add, account, background, note, opened


class Seen(list):
    """A handler that keeps each value, and fails on those in `bad`."""

    def __init__(self, *bad):
        self.bad, self.times = set(bad), []

    async def __call__(self, change):
        self.append(change.current.value)
        self.times.append(trio.current_time())
        if change.current.value in self.bad:
            raise OSError("mail is down")


async def write(root, count):
    await root.dispatch_many(account, [("a", Add(1))] * count)


async def drain(root, handler, *states, name="mail", **options):
    async with background() as nursery:
        nursery.start_soon(partial(root.consume, name, handler, *states, **options))
        await settle(root)
    return handler


async def test_a_consumer_gets_each_commit_in_order_and_resumes_from_its_cursor(storage):
    seen = Seen()
    async with trio.open_nursery() as nursery, opened(storage.provider(), account, note) as root:
        await write(root, 1500)
        await nursery.start(root.consume, "mail", seen, account)
        await root.handle(note, "n").set("not for it")
        await write(root, 2)
        await settle(root)
    assert seen == [*range(1, 1503)]
    async with opened(storage.provider(), account, note) as root:
        await write(root, 1)
        assert await drain(root, Seen(), account) == [1503]
        assert len(await drain(root, Seen(), account, name="audit")) == 1503


@pytest.mark.parametrize(("start", "first"), [("beginning", [1, 2, 3]), ("now", []), (2, [3])])
async def test_start_counts_only_the_first_time(provider, start, first):
    async with opened(provider, account) as root:
        await write(root, 3)
        assert await drain(root, Seen(), start=start) == first
        await write(root, 1)
        assert await drain(root, Seen(), start=start) == [4]


async def test_a_consumer_cancelled_in_a_handler_gets_that_change_again(provider):
    async with opened(provider, account) as root:
        await write(root, 5)
        with trio.CancelScope() as scope:

            async def handler(change):
                if change.current.value == 3:
                    scope.cancel()
                    await trio.lowlevel.checkpoint()

            await root.consume("mail", handler)
        assert await drain(root, Seen()) == [3, 4, 5]


async def test_a_failing_handler_is_retried_with_backoff_and_nothing_passes_it(
    provider, autojump_clock, caplog
):
    seen = Seen(2)
    async with opened(provider, account) as root, background() as nursery:
        await write(root, 3)
        await nursery.start(root.consume, "mail", seen)
        await trio.sleep(1)
        assert seen == [1, 2, 2, 2, 2]
        seen.bad.clear()
        await trio.sleep(1)
    assert seen[5:] == [2, 3]
    for n in range(4):
        assert 0.075 * 2**n <= seen.times[n + 2] - seen.times[n + 1] <= 0.1 * 2**n
    first, rest = caplog.messages
    assert all("'mail'" in text and "mail is down" in text for text in (first, rest))
    assert rest.endswith("since the last report: 3)")


async def test_on_error_may_retry_and_then_skip(provider, autojump_clock):
    seen, decisions, asked = Seen(2), ["skip", None, "retry"], []

    def on_error(change, error):
        asked.append((change.current.value, type(error)))
        return decisions.pop()

    async with opened(provider, account) as root, background() as nursery:
        await write(root, 3)
        await nursery.start(partial(root.consume, "mail", seen, on_error=on_error))
        await trio.sleep(1)
    assert (seen, asked) == ([1, 2, 2, 2, 3], [(2, OSError)] * 3)


@pytest.mark.parametrize(
    ("on_error", "error"), [(lambda *_: 1 / 0, ZeroDivisionError), (lambda *_: True, TypeError)]
)
async def test_a_broken_on_error_is_logged_and_the_change_retried(
    provider, autojump_clock, caplog, on_error, error
):
    seen = Seen(2)
    async with opened(provider, account) as root, background() as nursery:
        await write(root, 3)
        await nursery.start(partial(root.consume, "mail", seen, on_error=on_error))
        await trio.sleep(1)
        seen.bad.clear()
        await trio.sleep(1)
    assert seen == [1, 2, 2, 2, 2, 2, 3]
    assert f"on_error failed: {error.__name__}" in caplog.messages[0]


async def test_a_change_that_is_erased_while_it_fails_comes_again_as_a_tombstone(
    provider, autojump_clock
):
    seen = Seen(2)
    async with opened(provider, account) as root, background() as nursery:
        await write(root, 2)
        await nursery.start(root.consume, "mail", seen)
        await settle(root)
        await root.handle(account, "a").erase()
        await trio.sleep(1)
    assert seen == [1, 2, 0, 0]


@pytest.mark.parametrize("keep", [sa.Retention(revisions=1), sa.Retention(positions=1)])
async def test_pruning_never_passes_a_consumer_until_it_is_forgotten(storage, keep):
    async with opened(storage.provider(retention=keep), account) as root:
        a = root.handle(account, "a")
        await drain(root, Seen())
        await drain(root, Seen(), name="audit")
        await write(root, 10)
        await root.prune()
        assert await drain(root, Seen()) == [*range(1, 11)]
        await root.prune()
        assert len(await a.history()) == 10
        assert [await root.forget_consumer("audit") for _ in range(2)] == [True, False]
        await root.prune()
        assert len(await a.history()) <= 2


async def test_forgetting_a_running_consumer_ends_it_for_good(provider):
    async with opened(provider, account) as root:
        async with trio.open_nursery() as nursery:
            await nursery.start(root.consume, "mail", Seen())
            await write(root, 2)
            await settle(root)
            await root.forget_consumer("mail")
        assert (await root.health()).consumers == ()
        assert await drain(root, Seen()) == [1, 2]


async def test_a_second_consumer_of_one_name_stands_by_and_takes_over(provider, autojump_clock):
    first, second = Seen(), Seen()
    async with opened(provider, account) as root, background() as outer:
        async with background() as inner:
            await inner.start(root.consume, "mail", first)
            await settle(root)
            await outer.start(root.consume, "mail", second)
            await trio.sleep(7)
            await write(root, 2)
            await settle(root)
        await write(root, 1)
        await trio.sleep(0.3)
    assert (first, second) == ([1, 2], [3])


@pytest.mark.parametrize("call", ["read", "write"])
async def test_a_consumer_outlasts_an_outage(provider, autojump_clock, call):
    faulty, seen = FaultyProvider(provider), Seen()
    async with opened(faulty, account) as root, background() as nursery:
        await nursery.start(root.consume, "mail", seen)
        await write(root, 1)
        await settle(root)
        faulty.fail(call, times=None, skip=int(call == "write"))
        await write(root, 1)
        await trio.sleep(7)
        faulty.heal()
        await write(root, 1)
        await trio.sleep(2)
        assert list(dict.fromkeys(seen)) == [1, 2, 3]
        assert [lag.lag for lag in (await root.health()).consumers] == [0]


async def test_a_consumer_that_stopped_during_an_outage_can_run_again(provider, autojump_clock):
    faulty, seen = FaultyProvider(provider), Seen()
    async with opened(faulty, account) as root, background() as outer:
        async with background() as inner:
            await inner.start(root.consume, "mail", seen)
            await settle(root)
            faulty.fail("write", times=None)
        faulty.heal()
        await write(root, 1)
        await outer.start(root.consume, "mail", seen)
        await trio.sleep(6)
    assert seen == [1]


async def test_a_handler_may_write_once_per_change_with_its_id(provider):
    async with opened(provider, account, note) as root:
        total = root.handle(account, "total")

        async def count(change):
            await total.dispatch(Add(1), idempotency_key=change.id)

        for text in "abc":
            await root.handle(note, "n").set(text)
        await drain(root, count, note)
        await drain(root, count, note, name="again")
        assert total.cached.value == 3


@pytest.mark.parametrize(
    ("name", "handler", "start", "error"),
    [
        ("", print, 0, ValueError),
        ("mail", None, 0, TypeError),
        ("mail", print, "end", ValueError),
        ("mail", print, 1, ValueError),
    ],
)
async def test_a_consumer_with_wrong_arguments_is_not_registered(
    provider, name, handler, start, error
):
    async with opened(provider, account) as root:
        with pytest.raises(error):
            await root.consume(name, handler, start=start)
        await settle(root)
        assert (await root.health()).consumers == ()


async def test_a_consumer_that_lost_its_lease_never_moves_the_cursor_back(shared, autojump_clock):
    faulty = FaultyProvider(shared.provider())
    async with opened(faulty, account) as root, opened(shared.provider(), account) as far:
        async with background() as nursery:
            await nursery.start(root.consume, "mail", Seen())
            await settle(root)
            faulty.fail("write", times=None)
            await write(far, 1)
            await trio.sleep(7)
            await write(far, 2)
            assert await drain(far, Seen()) == [1, 2, 3]
            faulty.heal()
            retaken = faulty.pause("write", after=True)
            await retaken.reached.wait()
            nursery.cancel_scope.cancel()
            retaken.resume()
        assert await drain(far, Seen()) == []


async def test_a_follower_may_feed_but_not_consume(shared):
    async with opened(shared.provider(), account) as root:
        await write(root, 1)
    async with opened(shared.provider(read_only=True), account) as root, root.feed() as changes:
        assert (await anext(changes)).current.value == 1
        with pytest.raises(sa.ReadOnlyError):
            await root.consume("mail", Seen())
