"""What loaders saw, and what became of their values.

Where loads cannot be repeated, the source is one of single-use tokens: a load spends the stored
value, and the one that it returns is the only one that the source will take next.
"""

import itertools

from statesman_actors import Operation

from ..clocks import AGREEING
from ..history import NEVER, require

WINNERS = Operation.SET, Operation.CLEARED, Operation.ERASED, Operation.REVERTED
"""A new login or a logout, after which nobody needs the token that a load under way returns."""


def check_overlaps(work):
    """One load at a time in a process; with a lease that has not run out, among all of them."""
    plan = work.plan
    offsets = {offset for process in work.processes for offset in process.clock.offsets()}
    agreeing = max(offsets) - min(offsets) < AGREEING
    leased = plan.single_use or (plan.refresh.across_processes and agreeing)
    for one, other in itertools.combinations(work.loads.values(), 2):
        if one.place == other.place and other.start < one.end:
            exclusive = leased and not _may_lose_its_lease(work, one)
            require(one.client is not other.client and not exclusive, "loads overlap", one, other)


def check_batches(work):
    """`max_concurrent` counts calls, except for those that a loader waits for."""
    plan = work.plan
    for loads in work.batches:
        require(len(loads) <= plan.batch_size, "a batch is too large", *loads)
        require(len({load.client for load in loads}) == 1, "a batch mixes roots", *loads)
    if plan.refresh.max_concurrent == 1 and not plan.nested_loads:
        for (one, *_), (other, *_) in itertools.combinations(work.batches, 2):
            apart = one.client is not other.client or one.end < other.start
            require(apart, "too many calls at once", one, other)


def check_load(model, load):
    versions = model.versions[load.place]
    require(load.previous.revision < len(versions), "a load began on no stored head", load)
    base, *later = versions[load.previous.revision :]
    given = tuple(load.previous.value) if load.previous.has_value else None
    require(given == base.value, "a loader was not given the stored value", load, base)
    if not model.plan.single_use or _undone(model.work, load):
        return
    # A close waits one timeout in all, also for a load that a loader asks for meanwhile.
    late = model.work.closing.get(load.client, load.start) < load.start
    require(
        load.overran or late or not load.cancelled, "a load that spent a token was cut short", load
    )
    if load.succeeded and not load.overran and not model.made[load]:
        ending = next((v for v in later if v.operation is not Operation.INVALIDATED), None)
        lapsed = _may_lose_its_lease(model.work, load)
        replaced = ending is not None and (ending.operation in WINNERS or lapsed)
        client = load.client
        gave_up = client.closing_took >= model.plan.refresh.timeout * 1e6 - 1
        pending = model.lost and ending is None  # it may be stored after the rewind
        excused = replaced or pending or gave_up or model.displaced(client, NEVER)
        require(excused, "a single-use token was lost", load, ending)


def _may_lose_its_lease(work, load):
    """A holder may be cut off from storage for the length of its lease, or the lease be undone."""
    return load.client.cut_off or work.plan.tight or _undone(work, load)


def _undone(work, load):
    return load.client.exposed and work.database.rewound < NEVER
