"""What a root must do once storage has gone back to an earlier copy."""

from ..history import NEVER, require


def check_rewind(lost, standing):
    """A root that has seen what is lost takes no more writes, and says why."""
    work = lost.work
    database, knows = work.database, {}
    for call in work.calls.values():
        if call.returned and _saw_what_is_lost(lost, call):
            knows[call.client] = min(knows.get(call.client, NEVER), max(call.end, database.rewound))
    for version in standing.log:
        # A write that was already on its way to storage was built on what the root saw earlier.
        blind = version.cause and version.cause.start > knows.get(version.writer, NEVER)
        require(not blind, "a root wrote on a log that lost what it had seen", version)
    for call in work.calls.values():
        noticed = call.start > call.client.noticed
        if call.kind == "health" and call.returned:
            well = call.result.ok and (noticed or call.start > knows.get(call.client, NEVER))
            require(not well, "health is ok after a rewind", call)
        elif noticed and call.kind != "dispatch_many" and call.terms.get("paths") != []:
            answered = call.returned or call.seen
            require(not answered, "a root answered after it found the log rewound", call)


def _saw_what_is_lost(lost, call):
    database = lost.work.database
    positions = [version.position for version in lost.made[call]]
    if call.kind == "get" and call.end < database.rewound:
        positions.append(call.result.position)
    return max(positions, default=0) > database.copied_at
