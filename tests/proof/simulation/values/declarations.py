"""Processes differ: what one declared must outlast the others, and each keeps its own time."""

import itertools

import statesman_actors as sa

from ..clocks import ORIGIN
from ..history import require


def check_declarations(model):
    for (_, before), (client, after) in itertools.pairwise(model.timeline.manifests):
        require(after.keys() >= before.keys(), "the stored manifest lost a state", client, after)
        kept = all(after[path] for path, sensitive in before.items() if sensitive)
        require(kept, "a state is no longer sensitive", client, after)
    for version in model.log:
        secret = version.place[0] in version.writer.secrets
        if secret and version.operation is sa.Operation.SET and version.revision > 1:
            before = model.versions[version.place][version.revision - 1]
            require(before.pruned <= version.start, "a sensitive state keeps history", version)


def check_written_at(model):
    """A record tells the time of its commit by its writer's clock, whatever the log's time is."""
    for version in model.log:
        cause = version.cause  # a timer has none
        offsets = version.writer.clock.offsets(cause.start if cause else 0, version.start)
        low = (cause.began if cause else ORIGIN) + min(offsets)
        own = low <= version.written_at <= version.moment + max(offsets)
        require(own, "a record is not dated by its writer's clock", version, cause)


def check_hidden(call, snapshot):
    if snapshot.path in call.client.secrets and snapshot.has_value:
        shown = repr(snapshot.value) in repr(snapshot)
        require(not shown, "a sensitive value is shown", call, snapshot)
