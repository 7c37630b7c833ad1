"""FaultyProvider hits the calls that it is told to, and no others."""

from datetime import timedelta

import pytest
import trio

import statesman_actors as sa
from statesman_actors.providers.protocol import Uncertain
from statesman_actors.testing import FaultyProvider
from tests.runtime.writers import counter, open_app, start


@pytest.fixture
async def faulty(provider):
    faulty = FaultyProvider(provider)
    await faulty.open()
    yield faulty
    await faulty.close()


def position(tx):
    return tx.tip().position


def advance(tx):
    tx.set_tip(tx.tip()._replace(position=position(tx) + 1))


async def outcomes(call, work, count):
    """A dot for each call that returns, an x for each that fails."""
    marks = ""
    for _ in range(count):
        try:
            await call(work)
            marks += "."
        except sa.ProviderError:
            marks += "x"
    return marks


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "x...."),
        ({"times": 2}, "xx..."),
        ({"skip": 2}, "..x.."),
        ({"times": None, "skip": 1}, ".xxxx"),
    ],
)
async def test_a_failure_hits_the_chosen_calls_before_they_reach_storage(faulty, options, expected):
    faulty.fail("write", **options)
    assert await outcomes(faulty.read, position, 2) == ".."
    assert await outcomes(faulty.write, advance, 5) == expected
    assert await faulty.read(position) == expected.count(".")


async def test_rules_play_out_in_the_order_they_were_made(faulty):
    faulty.fail("read", skip=1)
    faulty.fail("read", skip=1, times=2)
    assert await outcomes(faulty.read, position, 6) == ".x.xx."


async def test_a_failure_raises_the_error_that_it_was_given(faulty):
    faulty.fail("read", error=(error := OSError()))
    with pytest.raises(OSError) as caught:
        await faulty.read(position)
    assert caught.value is error


@pytest.mark.parametrize("duration", [90, timedelta(seconds=90)])
async def test_a_delay_passes_on_trios_clock(faulty, autojump_clock, duration):
    faulty.delay("write", duration)
    await outcomes(faulty.write, advance, 2)
    assert (trio.current_time(), await faulty.read(position)) == (90, 2)


@pytest.mark.parametrize("after", [False, True])
async def test_a_pause_holds_a_call_before_or_after_storage(faulty, nursery, mock_clock, after):
    pause = faulty.pause("write", after=after)
    assert not pause.reached.is_set()
    call = await start(nursery, faulty.write, advance)
    assert (pause.reached.is_set(), call.outcome) == (True, "waiting")
    assert await faulty.read(position) == after
    pause.resume()
    assert (await call.end(), await faulty.read(position)) == (None, 1)


@pytest.mark.parametrize("committed", [True, False])
async def test_a_lost_answer_hides_whether_the_work_was_committed(faulty, committed):
    faulty.lose_answer(committed=committed)
    ran = []
    with pytest.raises(Uncertain):
        await faulty.write(lambda tx: ran.append(advance(tx)))
    assert (len(ran), await faulty.read(position)) == (1, committed)


async def test_healing_drops_the_rules_and_resumes_the_pauses(faulty, nursery, mock_clock):
    faulty.pause("read")
    faulty.fail("write", times=None)
    call = await start(nursery, faulty.read, position)
    faulty.heal()
    assert await call.end() == 0
    assert await outcomes(faulty.write, advance, 2) == ".."


async def test_a_rule_on_reads_also_hits_a_warm_read(provider):
    async with open_app(faulty := FaultyProvider(provider)) as root:
        await (handle := root.handle(counter, "a")).set(1)
        faulty.fail("read")
        with pytest.raises(sa.ProviderError):
            await handle.get()
        assert (await handle.get()).value == 1


def test_it_claims_what_the_inner_provider_claims(tmp_path):
    retention = sa.Retention(revisions=3, revert_only=True)
    inner = sa.SQLiteProvider(tmp_path / "ledger.db", retention=retention, read_only=True)
    faulty = FaultyProvider(inner)
    assert (faulty.capabilities, faulty.read_only) == (inner.capabilities, True)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda faulty: faulty.fail("commit"), "'commit'"),
        (lambda faulty: faulty.fail("read", times=0), "times"),
        (lambda faulty: faulty.fail("read", skip=-1), "skip"),
    ],
)
def test_a_rule_that_could_never_hit_is_refused(make, cause):
    with pytest.raises(ValueError, match=cause):
        make(FaultyProvider(sa.MemoryProvider()))
