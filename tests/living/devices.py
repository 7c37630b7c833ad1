"""One state as several deploys declare it. `python -m tests.living.devices DEPLOY PLACE` is one.

Each `fire` leaves its deadline in place and counts, so a second firing shows.
"""

import sys
from datetime import datetime

import attrs
import trio

import statesman_actors as sa
from statesman_actors.testing import settle
from tests.living.child import hear, say
from tests.living.domain import opened
from tests.storages import SharedStorage


@attrs.frozen
class Device:
    offline_at: datetime | None = None
    report_at: datetime | None = None
    offline: int = 0
    reports: int = 0
    touches: int = 0


def touch(value):
    return attrs.evolve(value, touches=value.touches + 1)


OFFLINE = sa.Timer(lambda d: d.offline_at, lambda d: attrs.evolve(d, offline=d.offline + 1))
REPORT = sa.Timer(lambda d: d.report_at, lambda d: attrs.evolve(d, reports=d.reports + 1))


def devices(timer, **options):
    reducers = {Device: lambda _, new: new, int: lambda value, _: touch(value)}
    options |= {"partitioned": True, "initial": Device(), "reducers": reducers}
    return sa.State("device", Device, timer=timer, **options)


DEPLOYS = {
    "none": devices(None),
    "single": devices(OFFLINE),
    "one": devices({"offline": OFFLINE}),
    "both": devices({"offline": OFFLINE, "report": REPORT}),
}
NAMES = [f"d{n}" for n in range(100)]


async def counts(root, state, name="a"):
    value = (await root.handle(state, name).get()).value
    return value.offline, value.reports


async def main(deploy, location):
    state = DEPLOYS[deploy]
    async with opened(SharedStorage(location).provider(), state) as root:
        say("open")
        for _ in range(await hear()):
            await root.dispatch_many(state, [(name, 1) for name in NAMES])
            await trio.sleep(0.05)
        await settle(root)
        say("done")


if __name__ == "__main__":
    trio.run(main, *sys.argv[1:])
