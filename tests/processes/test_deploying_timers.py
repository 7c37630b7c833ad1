"""Old and new timers in real processes on one storage."""

import contextlib
import itertools

import attrs
import pytest

import statesman_actors as sa
from tests.living import devices
from tests.living.devices import DEPLOYS, NAMES
from tests.living.domain import after, opened
from tests.processes.forked import forked
from tests.processes.test_living import Child

ROUNDS = 8


@contextlib.contextmanager
def running(deploy, shared):
    with forked(devices.__name__, deploy, shared.location) as process:
        yield Child(process)


@pytest.mark.parametrize(("old", "new"), [("none", "single"), ("single", "both")])
async def test_a_deploy_under_load_a_rollback_and_the_deploy_again(shared, old, new):
    script, stages = DEPLOYS["none"], [(old, new), (old,), (new, new)]
    async with opened(shared.provider(), script) as root:
        for stage in stages:
            with contextlib.ExitStack() as stack:
                children = [stack.enter_context(running(deploy, shared)) for deploy in stage]
                assert {await child.hear() for child in children} == {"open"}
                for child in children:
                    child.say(ROUNDS)
                for name in NAMES:
                    times = {"offline_at": after(root, -1), "report_at": after(root, -2)}
                    await root.handle(script, name).update(lambda d, t=times: attrs.evolve(d, **t))
                assert {await child.hear() for child in children} == {"done"}
            if new in stage:  # the load may have ended before the last deadline was set
                with running(new, shared) as last:
                    last.say(0)
                    assert [await last.hear(), await last.hear()] == ["open", "done"]
        for name in NAMES:
            history = [s.value for s in await root.handle(script, name).history(limit=1000)]
            assert history[0].touches == 5 * ROUNDS
            timers = {"offline": "offline_at"} | ({"reports": "report_at"} if new == "both" else {})
            for count, at in timers.items():
                fired = [
                    getattr(later, at)
                    for later, earlier in itertools.pairwise(history)
                    if getattr(later, count) > getattr(earlier, count)
                ]
                set_first, *_, set_last = sorted({getattr(d, at) for d in history} - {None})
                assert len(fired) == len(set(fired))
                assert {set_first, set_last} <= set(fired)
    assert (await sa.verify(shared.provider())).ok
