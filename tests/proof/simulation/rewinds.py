"""What a root must do once storage has gone back to an earlier copy.

The run then has two timelines, which share the commits before the copy. Each gets a model. A call
that ended before the rewind is judged by the lost one, a call that began after it by the one that
stands, and a call that spans it must agree as a whole with either.
"""

import statesman_actors as sa

from .history import NEVER, Load, Violation, require


def judge(call, checks):
    """Check a call or a load. `checks` has one for each timeline, in order."""
    rewound = call.client.database.rewound
    # A loader starts some time after its look at storage, and a cached read takes no look.
    unaware = isinstance(call, Load) or call.terms.get("mode") is sa.Read.CACHED
    if call.end < rewound or rewound == NEVER:
        checks[0](call)
    elif call.client.exposed and (call.start < rewound or unaware):
        try:
            checks[0](call)
        except Violation:
            checks[1](call)
    else:
        checks[1](call)


def check_rewind(lost, standing):
    """A root that has seen what is lost takes no more writes, and says why."""
    world = lost.world
    database, knows = world.database, {}
    for call in world.calls.values():
        if call.returned and _saw_what_is_lost(lost, call):
            knows[call.client] = min(knows.get(call.client, NEVER), max(call.end, database.rewound))
    for version in standing.log:
        # A write that was already on its way to storage was built on what the root saw earlier.
        blind = version.cause and version.cause.start > knows.get(version.writer, NEVER)
        require(not blind, "a root wrote on a log that lost what it had seen", version)
    for call in world.calls.values():
        noticed = call.start > call.client.noticed
        if call.kind == "health" and call.returned:
            well = call.result.ok and (noticed or call.start > knows.get(call.client, NEVER))
            require(not well, "health is ok after a rewind", call)
        elif noticed and call.kind != "dispatch_many" and call.terms.get("paths") != []:
            answered = call.returned or call.seen
            require(not answered, "a root answered after it found the log rewound", call)


def _saw_what_is_lost(lost, call):
    database = lost.world.database
    positions = [version.position for version in lost.made[call]]
    if call.kind == "get" and call.end < database.rewound:
        positions.append(call.result.position)
    return max(positions, default=0) > database.copied_at
