"""What is written to the root "depot", so that every flag and kind of cell is left in storage."""

from datetime import timedelta

import trio
from opentelemetry.sdk.trace import TracerProvider

import statesman_actors as sa
from statesman_actors.testing import settle

from ..format_1.states import AGES, START
from . import states as d

SOON, NEVER = START + timedelta(hours=1), START + timedelta(seconds=AGES)


async def write_with_earlier_code(root):
    await root.handle(d.device_by_battery, "old").set(d.Device("rome", 50))
    await root.handle(d.reminders_without_timer, "unlisted").set((SOON, NEVER))
    await root.handle(d.plain_label).set(d.PlainLabel("fragile"))
    await settle(root)


async def write_values(root):
    await root.handle(d.label).set(d.Label("fragile", "red"))
    await root.handle(d.specimen, "one").set(d.Specimen())
    await root.handle(d.ratio).set(1 + 2j, metadata={"by": "clerk"})
    tea, token = root.handle(d.stock, "tea"), root.handle(d.token, "ada")
    await tea.set(7, idempotency_key="pruned")
    await tea.ask(d.Add(1), idempotency_key="ask")
    await tea.dispatch(d.Add(2), idempotency_key="kept")
    await token.set(d.Token("eve"))
    await token.ask(d.Rename("ada"), idempotency_key="rename")


async def write_deadlines(root):
    for name, device in {
        "fired": d.Device("oslo", 80, ("beta",), offline_at=START, report_at=SOON),
        "overdue": d.Device("oslo", 15, offline_at=SOON, report_at=SOON - timedelta(seconds=1)),
        "later": d.Device("oslo", 5, ("beta", "roof"), offline_at=NEVER),
    }.items():
        await root.handle(d.device, name).set(device)
        await settle(root)
    await root.invalidate(d.device, where={"tags": "roof"})
    await root.handle(d.reminders, "equal").set((START, START))
    await settle(root)


async def delete(root):
    """The consumer keeps the rows of logins, so only those of the member are removed."""
    for name in "removed", "removed", "removed", "kept":
        await root.handle(d.member, name).set(name)
    await root.handle(d.member, "removed").delete()
    for name in "deleted", "again", "expired":
        await root.handle(d.login, name).set(name)
    await root.handle(d.login, "deleted").delete()
    await root.handle(d.login, "again").delete()
    await root.handle(d.login, "again").set("back")
    for number in range(65):  # one more than an epoch holds
        await root.delete(d.token, partition_prefix=f"guest {number}")
    await root.prune()
    await root.handle(d.member, "nobody").invalidate()


async def expire_behind_the_log(root):
    await root.handle(d.login, "skewed").set("skewed")
    trio.lowlevel.current_clock().jump(100)
    await root.prune()
    await root.handle(d.login, "unswept").set("unswept")


async def leave_stuck_work(root, outside):
    await root.handle(d.stock, "jam").send(d.Add(-1))
    await settle(root)
    outside.down |= {"failing", "parked"}
    await start(root, "failing", d.Ship("tea"))
    await start(root, "parked", d.Refund("tea"))
    await root.handle(d.stock, "delayed").send(d.Add(1), after=3600, idempotency_key="send")
    await root.handle(d.stock, "delayed").send(d.Add(100), after=AGES)
    await settle(root)


async def leave_waiting_work(root, outside):
    """A handler and a loader hang, with their leases, and more work waits behind each."""
    outside.slow |= {"running", "waiting"}
    await start(root, "running", d.Ship("tea"), d.Ship("jam"))
    with TracerProvider().get_tracer("fixture").start_as_current_span("request"):
        for text in "first", "second":
            await root.handle(d.inbox, "waiting").send(d.Note(text))
    while not outside.slow <= set(outside.calls):
        await trio.testing.wait_all_tasks_blocked(0.01)


async def start(root, partition, *effects):
    await root.handle(d.order, partition).update(lambda _: sa.Step(("placed",), effects=effects))
