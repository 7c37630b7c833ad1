"""Handlers that meet a missing value, fail or hang, and what other processes learn of that."""

from datetime import timedelta
from functools import partial

import pytest
import trio

from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import background, note, opened
from tests.living.machines import client, until


@pytest.mark.parametrize("how", ["clear", "erase"])
@pytest.mark.parametrize("in_a_nursery", [False, True])
async def test_asking_for_a_missing_value_passes_over_the_change(
    provider, caplog, how, in_a_nursery
):
    seen, asked = [], []

    async def send(change):
        seen.append(change.current.value)

    async def send_twice(change):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(send, change)
            nursery.start_soon(trio.sleep, 0)

    async with opened(provider, note) as root, background() as nursery:
        await getattr(root.handle(note, "a"), how)()
        await root.handle(note, "b").set("later")
        consume = partial(root.consume, on_error=lambda *given: asked.append(given))
        await nursery.start(consume, "mail", send_twice if in_a_nursery else send)
        await settle(root)
        assert (seen, asked, (await root.health()).ok) == (["later"], [], True)
    assert ["passes over" in record.message for record in caplog.records] == [True]


async def test_another_missing_value_is_an_ordinary_failure(provider, autojump_clock):
    seen = []
    async with opened(provider, note) as root, background() as nursery:

        async def handler(change):
            seen.append((await root.handle(note, "address").get()).value)

        await root.handle(note, "a").set("order")
        await nursery.start(root.consume, "mail", handler)
        await settle(root)
        assert [problem.kind for problem in (await root.health()).problems] == ["consumer"]
        await root.handle(note, "address").set("home")
        await until(lambda: seen == ["home", "home"])


async def test_an_async_on_error_is_refused_at_once(provider):
    async def on_error(change, error):
        return "skip"

    async with opened(provider, note) as root:
        with pytest.raises(TypeError, match="on_error"), trio.fail_after(5):
            await root.consume("mail", print, on_error=on_error)
        assert not (await root.health()).consumers


@pytest.mark.parametrize("message", ["mail is down", "nul \0 and \ud800"])
async def test_a_failing_handler_shows_in_every_process_until_it_succeeds(
    storage, autojump_clock, caplog, message
):
    broken = [OSError(message)]

    def handler(change):
        if broken:
            raise broken[0]

    async with opened(client(storage), note) as root, opened(client(storage), note) as other:
        await root.handle(note, "a").set("x")
        began = root.now()
        for _ in range(2):  # a restart changes nothing
            async with background() as nursery:
                await nursery.start(root.consume, "mail", handler)
                await trio.sleep(1)
            health = await other.health()
            (problem,), (lag,) = health.problems, health.consumers
            assert (health.ok, problem.kind, problem.subject) == (False, "consumer", "mail")
            assert problem.error == lag.error == f"OSError: {message}".replace("\ud800", "?")
            assert began <= problem.since == lag.failing_since < began + timedelta(seconds=0.5)
        broken.clear()
        async with background() as nursery:
            await nursery.start(root.consume, "mail", handler)
            await settle(root)
            assert (await other.health()).ok
    assert b"OSError" in caplog.text.encode()  # a log file can take it


async def test_a_hung_handler_is_reported_after_a_minute(provider, mock_clock, caplog):
    entered, answered = trio.Event(), trio.Event()

    async def handler(change):
        entered.set()
        await answered.wait()

    async def reported():
        mock_clock.jump(0.5)
        return (await root.health()).problems

    async with opened(provider, note) as root, background() as nursery:
        await root.handle(note, "a").set("x")
        await nursery.start(root.consume, "mail", handler)
        await entered.wait()
        began = root.now()
        while not (problems := await reported()):
            assert root.now() < began + timedelta(seconds=70)
        assert root.now() >= began + timedelta(seconds=60)
        assert "has not returned" in problems[0].error
        assert began <= problems[0].since < began + timedelta(seconds=5)
        assert ["has not returned" in record.message for record in caplog.records] == [True]
        answered.set()
        await settle(root)
        assert (await root.health()).ok


async def test_a_timeout_ends_a_handler_and_the_change_is_retried(provider, autojump_clock):
    calls, errors = [], []

    async def handler(change):
        calls.append(change.id)
        await trio.sleep(3600 if len(calls) < 3 else 0)

    async with opened(provider, note) as root, background() as nursery:
        await root.handle(note, "a").set("x")
        consume = partial(root.consume, timeout=1, on_error=lambda _, error: errors.append(error))
        await nursery.start(consume, "mail", handler)
        await trio.sleep(1.5)
        assert "timed out after 1 s" in (await root.health()).problems[0].error
        await trio.sleep(2)
        assert (await root.health()).ok
    assert calls == calls[:1] * 3
    assert [type(error) for error in errors] == [trio.TooSlowError] * 2


async def test_an_erasure_by_another_process_ends_the_retries_of_that_value(
    storage, autojump_clock
):
    seen = []

    def handler(change):
        seen.append(change.current.value)
        if seen[-1] == "secret":
            raise OSError(f"cannot send {seen[-1]}")

    async with (
        opened(client(storage), note) as root,
        opened(client(storage), note) as other,
        background() as nursery,
    ):
        await root.handle(note, "a").set("secret")
        await root.handle(note, "b").set("later")
        await nursery.start(root.consume, "mail", handler)
        await trio.sleep(1.6)
        assert "secret" in repr(await other.health())
        await other.handle(note, "a").erase()
        assert "secret" not in repr(await other.health())
        await trio.sleep(0.1)
        seen.clear()
        await until(lambda: seen)
        await settle(root)
        assert (seen, (await other.health()).ok) == (["later"], True)


async def test_an_error_that_crosses_an_erasure_does_not_store_the_value_again(
    storage, autojump_clock
):
    provider, failed = FaultyProvider(client(storage)), trio.Event()

    async def handler(change):
        if not change.current.has_value:
            await trio.sleep_forever()
        await other.handle(note, "a").erase()
        failed.set()
        raise OSError(f"cannot send {change.current.value}")

    async with opened(provider, note) as root, opened(client(storage), note) as other:
        await root.handle(note, "a").set("secret")
        async with background() as nursery:
            await nursery.start(root.consume, "mail", handler)
            await failed.wait()
            await trio.sleep(0.5)
        assert "secret" not in repr(await other.health())
