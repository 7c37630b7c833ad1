"""What one opener declared must outlast another that declares less."""

import itertools

import statesman_actors as sa

from .history import require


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


def check_hidden(call, snapshot):
    if snapshot.path in call.client.secrets and snapshot.has_value:
        shown = repr(snapshot.value) in repr(snapshot)
        require(not shown, "a sensitive value is shown", call, snapshot)
