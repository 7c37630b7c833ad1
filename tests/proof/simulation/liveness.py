"""What must happen in the end: subscribers reach the head, timers fire, and work drains."""

from statesman_actors import Status

from .history import NEVER
from .plan import ALARM, RATE


def lagging(world, position, time):
    """Whatever has yet to deal with the commits up to `position` and the deadlines up to `time`."""
    records = [r for c in world.database.journal for r in c.records if r.position <= position]
    live = [call for call in world.calls.values() if call.end == NEVER]
    behind = [call for call in live if _subscriber_lags(world, call, records)]
    if any(call.kind == "consume" for call in live):
        behind += _unconsumed(world, records)
    if ALARM in world.plan.paths:
        overdue = world.database.due("sim", ALARM, (0, ""), 1)
        behind += [("timer", *deadline) for deadline in overdue if deadline[0] <= time]
    for process in world.processes:
        counts = process.root.statistics() if process.up.is_set() else None
        if (
            counts is None
            or counts.pending_writes
            or (
                not world.plan.refresh.every
                and (counts.loads_in_flight or counts.active_partitions > world.plan.max_active)
            )
        ):
            behind.append((process.client, counts))
    return behind


def _reached(call):
    return call.seen[-1][1].position if call.seen else 0


def _subscriber_lags(world, call, records):
    if call.kind.startswith("consume"):
        return False
    if "entered" not in call.terms:
        return True
    path, partition = call.place
    if call.kind == "watch" and path == RATE and _awaits_reload(world, call):
        return True
    after = call.terms.get("after", 0)
    if call.kind == "watch_all":
        earlier = [c for c in world.database.journal if c.tick < call.terms["entered"]]
        after = max((r.position for commit in earlier for r in commit.records), default=0)
    return any(
        record.position > max(after, _reached(call))
        for record in records
        if record.address[1] == path and partition in (None, record.address[2])
    )


def _awaits_reload(world, call):
    """A watched partition reloads when it is invalidated."""
    loads = not call.client.read_only and not world.plan.single_writer
    return loads and len(call.seen) > 1 and call.seen[-1][1].status is Status.INVALIDATED


def _unconsumed(world, records):
    paths = [state.path for state in world.consumed]
    consumers = [call for call in world.calls.values() if call.kind == "consume"]
    reached = max(map(_reached, consumers))
    return [("unconsumed", r) for r in records if r.address[1] in paths and r.position > reached][
        :1
    ]
