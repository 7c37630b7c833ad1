"""Indexes between real processes, of which one does not declare them."""

import contextlib

import statesman_actors as sa
from tests.finding import devices
from tests.finding.devices import Device, device, names
from tests.living.domain import opened
from tests.processes.forked import forked
from tests.processes.test_living import Child


@contextlib.contextmanager
def running(deploy, shared):
    with forked(devices.__name__, deploy, shared.location) as process:
        yield Child(process)


async def ask(child, *message):
    child.say(message)
    return await child.hear()


async def test_every_process_finds_each_acknowledged_write_at_once(shared):
    partitions = [f"d{n:03}" for n in range(150)]
    async with opened(shared.provider(), device) as root:
        with running("indexed", shared) as new, running("unindexed", shared) as old:
            assert [await new.hear(), await old.hear()] == ["open", "open"]
            for level in range(1, 13):
                moved = partitions[level:]
                assert await ask(old if level % 3 else new, "set", moved, level) == "done"
                new.say(["find", level])  # both catch up with the log at once
                assert await names(root, device, {"level": level}) == moved
                assert await new.hear() == moved
                assert await root.count(device, {"level": sa.Between(None, level - 1)}) == level - 1
            await root.handle(device, "tagged").set(Device(tags=("t",)))
            assert await ask(new, "invalidate", "t") == "done"
            assert [s.status for s in await root.find(device, {"tags": "t"})] == ["invalidated"]
    assert (await sa.verify(shared.provider())).problems == ()
