"""What keeps failing shows in health, with its cause and since when, and is logged in measure."""

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers import Setback
from statesman_actors.testing import FaultyProvider, settle
from tests.living.domain import Alarm, Source, account, alarms, background, note, opened
from tests.living.machines import client


async def problems(root):
    health = await root.health()
    assert health.ok == (not health.problems)
    return [(p.kind, p.subject, p.error, p.since) for p in health.problems]


async def test_failing_writes_are_a_problem_until_storage_takes_one(provider, mock_clock):
    provider = FaultyProvider(provider)
    async with opened(provider, account) as root:
        provider.fail("write", times=None, error=sa.ProviderError("the disk is full"))
        began = root.now()
        for _ in range(2):
            with pytest.raises(sa.ProviderError):
                await root.handle(account, "a").set(1)
            mock_clock.jump(10)
            assert await problems(root) == [("writes", repr(provider), "the disk is full", began)]
        provider.heal()
        assert await problems(root) == []
        assert (await root.handle(account, "a").set(1)).position == 1


async def test_writes_that_fail_with_a_providers_own_exception_are_a_problem_too(provider):
    provider = FaultyProvider(provider)
    async with opened(provider, account) as root:
        provider.fail("write", times=None, error=OSError("the disk is full"))
        with pytest.raises(sa.ProviderError):
            await root.handle(account, "a").set(1)
        ((kind, _, error, _),) = await problems(root)
        assert (kind, "the disk is full" in error) == ("writes", True)
        provider.heal()
        assert await problems(root) == []


async def test_a_write_that_is_refused_is_no_problem(provider):
    async with opened(provider, account) as root:
        with pytest.raises(ZeroDivisionError):
            await root.handle(account, "a").update(lambda n: 1 // n)
        with pytest.raises(ValueError, match="past the head"):
            await root.revert(account, to=99)
        assert await problems(root) == []


async def test_a_providers_failing_upkeep_is_a_problem(provider, mock_clock):
    provider, failing = FaultyProvider(provider), []
    provider.inner.setbacks = lambda: failing
    async with opened(provider, account) as root:
        began = root.now()
        mock_clock.jump(7)
        failing.append(Setback(sa.ProviderError("checkpoints fail"), 7))
        assert await problems(root) == [("upkeep", repr(provider), "checkpoints fail", began)]
        failing.clear()
        assert await problems(root) == []


@pytest.mark.parametrize("cure", ["it fires", "it is withdrawn", "another process withdraws it"])
async def test_a_failing_timer_is_a_problem(storage, mock_clock, cure):
    broken = [True]
    state = alarms(lambda value: 1 / 0 if broken else Alarm())
    async with opened(client(storage), state) as root:
        began = root.now()
        await root.handle(state, "a").set(Alarm(began))
        for _ in range(2):
            await settle(root)
            error = "ZeroDivisionError: division by zero"
            assert await problems(root) == [("timer", "app:alarm['a']", error, began)]
            mock_clock.jump(10)
        if cure == "it fires":
            broken.clear()
            mock_clock.jump(30)
        elif cure == "it is withdrawn":
            await root.handle(state, "a").clear()
        else:
            async with opened(client(storage), state) as other:
                await other.handle(state, "a").clear()
        await settle(root)
        assert await problems(root) == []


async def test_a_head_that_does_not_decode_is_a_problem_until_it_is_replaced(storage, mock_clock):
    numbers = sa.State("note", int, partitioned=True)
    async with opened(client(storage), note) as old, opened(client(storage), numbers) as root:
        await old.handle(note, "a").set("text")
        began = root.now()
        for _ in range(2):
            with pytest.raises(sa.SchemaError) as raised:
                await root.handle(numbers, "a").get()
            mock_clock.jump(10)
            assert await problems(root) == [("schema", "app:note['a']", str(raised.value), began)]
        await old.handle(note, "a").clear()
        assert await problems(root) == []
        await root.handle(numbers, "a").history()
        assert await problems(root) == []


@pytest.mark.parametrize("partitioned", [False, True])
async def test_health_answers_after_a_feed_met_a_record_that_was_partitioned_otherwise(
    provider, partitioned
):
    before = sa.State("note", str, partitioned=not partitioned)
    async with opened(provider, before) as root:
        await root.handle(before, None if partitioned else "a").set("text")
    async with opened(provider, sa.State("note", int, partitioned=partitioned)) as root:
        async with root.feed() as changes:
            assert not (await anext(changes)).current.has_value
        assert await problems(root) == []


def tracebacks(caplog):
    return [type(record.exc_info[1]) for record in caplog.records if record.exc_info]


async def test_an_outage_of_a_source_gets_one_traceback_for_each_state_and_kind(
    provider, mock_clock, caplog
):
    source = Source()
    states = source.state("one"), source.state("two")
    async with opened(provider, *states) as root:
        for source.error in (OSError("down"), KeyError("gone")):
            for state in states:
                await root.get_many(state, [str(n) for n in range(125)], sa.Read.REFRESH_IF_STALE)
        assert tracebacks(caplog) == [OSError, OSError, KeyError, KeyError]
        assert len(caplog.records) == 4
        mock_clock.jump(61)
        await root.handle(states[0], "0").refresh()
        assert caplog.records[-1].message.endswith("since the last report: 125)")
    assert (len(tracebacks(caplog)), len(caplog.records)) == (4, 8)


async def test_failing_timers_and_handlers_get_one_traceback_and_a_count_a_minute(
    autojump_clock, caplog
):
    state = alarms(lambda value: 1 / 0)
    async with opened(sa.MemoryProvider(), state) as root, background() as nursery:
        await root.dispatch_many(state, [(str(n), Alarm(root.now())) for n in range(20)])
        await nursery.start(root.consume, "mail", lambda change: {}["missing"])
        await trio.sleep(30 * 60)
    assert sorted(tracebacks(caplog), key=str) == [KeyError, ZeroDivisionError]
    assert 30 < len(caplog.records) <= 2 * 32


async def test_a_faults_text_cannot_pass_for_a_log_entry(caplog):
    source = Source()
    state, source.error = source.state(), OSError("down\nERROR forged \x1b[2J\rCRITICAL forged")
    async with opened(sa.MemoryProvider(), state) as root:
        await root.get_many(state, ["a", "b\nERROR forged"])
    assert "forged" in caplog.text
    assert not {"\x1b", "\r"} & set(caplog.text)
    assert all(line.startswith(("WARNING", "Traceback", " ")) for line in caplog.text.splitlines())


@attrs.frozen
class Page:
    title: int
    views: int = 0


@pytest.mark.parametrize("wrap", [lambda loader: loader, sa.optional], ids=["needed", "optional"])
async def test_a_fan_in_fault_names_its_field(provider, wrap):
    views = Source()
    views.error = OSError("down")
    loader = sa.fan_in(Page, title=Source().load, views=wrap(views.load))
    state = sa.State("page", Page, loader=loader)
    async with opened(provider, state) as root:
        for _ in range(2):
            assert str((await root.handle(state).refresh()).error) == "OSError: views: down"
            await root.handle(state).clear()


async def test_a_root_cannot_be_open_on_a_provider_and_on_a_wrapper_of_it(provider):
    wrapper = FaultyProvider(provider)
    for first, second in (
        (provider, wrapper),
        (wrapper, provider),
        (wrapper, FaultyProvider(provider)),
    ):
        async with opened(first, account) as root:
            with pytest.raises(sa.DeclarationError, match="already open"):
                async with opened(second, account):
                    pass
            await root.handle(account, "a").set(1)
