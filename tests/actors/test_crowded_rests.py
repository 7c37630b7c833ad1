"""More lanes have to wait than a root remembers, as when old code meets a backlog of new items."""

import attrs
import pytest
import trio

import statesman_actors as sa
from statesman_actors._runtime.mail import rests
from statesman_actors.testing import settle
from tests.living.domain import opened

LANES = 300

Old = attrs.make_class("Job", {}, frozen=True)
New = attrs.make_class("Job", {"region": attrs.field(type=str, default="eu")}, frozen=True)


@attrs.frozen
class Done:
    pass


async def run(effect, ctx):
    return Done()


def jobs(job, handler=None):
    reducers = {job: lambda n, job: sa.Step(n, effects=[job]), Done: lambda n, _: n + 1}
    effects = {job: handler}
    return sa.State("job", int, partitioned=True, initial=0, reducers=reducers, effects=effects)


@pytest.mark.parametrize("kind", ["effect", "message"])
async def test_old_code_does_not_spin_on_a_backlog_of_new_items(kind, monkeypatch, autojump_clock):
    provider, tries, begin = sa.MemoryProvider(), [], rests.Rests.begin
    async with opened(provider, new := jobs(New)) as root:
        for number in range(LANES):
            handle = root.handle(new, str(number))
            await (handle.dispatch(New()) if kind == "effect" else handle.send(New(), after=1))

    monkeypatch.setattr(rests, "_MOST", 10)
    monkeypatch.setattr(rests, "_FOR_EACH_FORGOTTEN", 0.05)
    monkeypatch.setattr(rests.Rests, "begin", lambda *args: tries.append(1) or begin(*args))
    async with opened(provider, old := jobs(Old, run)) as root:
        await trio.sleep(5)
        assert LANES <= len(tries) <= 2 * LANES

        started = trio.current_time()  # its own work does not wait for a sweep
        await root.handle(old, "own").dispatch(Old())
        await settle(root)
        assert (await root.handle(old, "own").get()).value == 1
        assert trio.current_time() - started < 1

        tries.clear()
        await trio.sleep(rests.MAX_BACKOFF)
        assert len(tries) >= LANES
