"""What must happen in the end: subscribers reach the head, timers fire, and work drains."""

import json
from functools import partial

import trio

from statesman_actors import Status
from statesman_actors._model.deadlines import marks_of

from ..history import NEVER, require
from ..storage import change_id
from .domain import ALARM, RATE


def lagging(work, position, time):
    """Whatever has yet to deal with the commits up to `position` and the deadlines up to `time`."""
    records = [r for c in work.database.journal for r in c.records if r.position <= position]
    live = [call for call in work.calls.values() if call.end == NEVER]
    behind = [call for call in live if _subscriber_lags(work, call, records)]
    if any(call.kind == "consume" for call in live):
        behind += _unconsumed(work, records)
    if ALARM in work.plan.paths:
        heads = work.database.heads([(("sim", ALARM, name), 0) for name in work.plan.partitions])
        behind += [("timer", head) for head in heads if _overdue(head, time)]
    for process in work.processes:
        counts = process.root.statistics() if process.up.is_set() else None
        if (
            counts is None
            or counts.pending_writes
            or (
                not work.plan.refresh.every
                and (counts.loads_in_flight or counts.active_partitions > work.plan.max_active)
            )
        ):
            behind.append((process.client, counts))
    return behind


async def check_ageing(work):
    """With the clocks right again, a record goes once the next one is older than the retention.

    Pruning does not trust a writer's clock that is behind an earlier commit time which has since
    passed. If these writes were such, later ones have to set it going.
    """
    claims = [client for _, client in work.database.timeline.claims]
    process = next((p for p in work.processes if p.client in claims[-1:]), work.processes[0])
    client, calls = process.client, []
    place, earlier = work.places[0], list(work.database.journal)
    for _ in range(2):
        if client not in work.closing:
            calls.append(call := work.begin(client, "clear"))
            call.places, handle = (place,), process.handle(place)
            await work.make(call, partial(handle.clear, metadata={"call": str(call.id)}))
    await trio.sleep(4 * work.plan.retention.seconds)
    if client not in work.closing:
        calls.append(await work.call(process, "prune"))
        if all(call.returned for call in calls):
            gone = calls[0].result.position in work.database.timeline.pruned
            times = [r.time for commit in earlier for r in commit.records]
            if not gone and any(calls[0].began < time <= calls[-1].ended for time in times):
                await check_ageing(work)
            else:
                require(gone, "age retention has stopped", *calls)


def _overdue(head, time):
    if head.value is None:
        return False
    due = json.loads(head.value)[0]
    return due <= time and (due, True) not in marks_of(head).values()


def _reached(call):
    return call.seen[-1][1].position if call.seen else 0


def _subscriber_lags(work, call, records):
    if call.kind.startswith("consume"):
        return False
    if "entered" not in call.terms:
        return True
    path, partition = call.place
    if call.kind == "watch" and path == RATE and _awaits_reload(work, call):
        return True
    after = call.terms.get("after", 0)
    if call.kind == "watch_all":
        earlier = [c for c in work.database.journal if c.tick < call.terms["entered"]]
        after = max((r.position for commit in earlier for r in commit.records), default=0)
    return any(
        record.position > max(after, _reached(call))
        for record in records
        if record.address[1] == path and partition in (None, record.address[2])
    )


def _awaits_reload(work, call):
    """A watched partition reloads when it is invalidated."""
    loads = not call.client.read_only and not work.plan.single_writer
    return loads and len(call.seen) > 1 and call.seen[-1][1].status is Status.INVALIDATED


def _unconsumed(work, records):
    """A record that was pruned before its turn is the concern of the check of the order."""
    pruned, handled = work.database.timeline.pruned, {c.id for _, _, c in work.deliveries}
    owed = [r for r in records if r.address[1] in work.consumed and r.position not in pruned]
    return [("unconsumed", record) for record in owed if change_id(record) not in handled][:1]
