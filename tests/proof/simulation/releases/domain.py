"""Two states in three versions. Each version counts in a smaller unit than the one before.

All versions have one shape, so code that overlooks a record's version reads a wrong number.
"""

import json

import attrs

import statesman_actors as sa

CARD, COPY = PATHS = "card", "copy"  # the second has a loader
SCALES = {1: 1, 2: 10, 3: 1000}


@attrs.frozen
class Card:
    """`number` names the write or the load. An edit keeps the number before it as `extra`."""

    number: int
    extra: int = 0


def _migration(factor):
    return lambda stored: {name: number * factor for name, number in stored.items()}


class Domain:
    def __init__(self, plan):
        self.plan = plan

    def states(self, version, source):
        steps = {n: _migration(SCALES[n + 1] // SCALES[n]) for n in range(1, version)}
        common = {"partitioned": True, "version": version, "migrations": steps}
        loading = {"loader": source.load, "freshness": sa.Freshness(self.plan.freshness.fresh_for)}
        return {
            CARD: sa.State(CARD, Card, initial=Card(0), **common),
            COPY: sa.State(COPY, Card, **loading, **common),
        }

    def stored(self, record):
        """A record's number and extra, in the unit of the first version."""
        if record is None or record.value is None:
            return None
        return unscaled(Card(**json.loads(record.value)), record.version)


def unscaled(card, version):
    return card.number / SCALES[version], card.extra / SCALES[version]


def version_of(client):
    return client.states[CARD].version


def too_new(record, client):
    return record is not None and record.value is not None and record.version > version_of(client)
