"""Two states in three versions. Each version counts in a smaller unit than the one before.

All versions have one shape, so code that overlooks a record's version reads a wrong number.
"""

import json
from functools import partial

import attrs

import statesman_actors as sa

from ..history import require

CARD, COPY = PATHS = "card", "copy"  # the second has a loader
SCALES = {1: 1, 2: 10, 3: 1000}


@attrs.frozen
class Card:
    """`number` names the write or the load. An edit keeps the number before it as `extra`."""

    number: int
    extra: int = 0


class Invalid(Exception):
    """What `validate` raises. Its argument is the number, in the unit of the first version."""


AS_ARRAY = sa.Codec(
    lambda card: json.dumps([card.number, card.extra]).encode(),
    lambda data: Card(*json.loads(data)),
)


class Domain:
    def __init__(self, plan):
        self.plan = plan

    def states(self, version, source):
        steps = {n: partial(self._migrate, SCALES[n + 1] // SCALES[n]) for n in range(1, version)}
        common = {"partitioned": True, "version": version, "migrations": steps}
        common["codec"] = AS_ARRAY if self.plan.own_codec else None
        common["validate"] = partial(self._validate, version) if self.plan.validates else None
        loading = {
            "loader": source.loader,
            "freshness": sa.Freshness(self.plan.freshness.fresh_for),
            "refresh": sa.Refresh(self.plan.on_first_read, self.plan.when_stale),
        }
        return {
            CARD: sa.State(CARD, Card, initial=Card(0), **common),
            COPY: sa.State(COPY, Card, **loading, **common),
        }

    def stored(self, record):
        """A record's number and extra, in the unit of the first version."""
        if record is None or record.value is None:
            return None
        data = json.loads(record.value)
        require(isinstance(data, list) == self.plan.own_codec, "the wrong codec wrote", record)
        return unscaled(Card(*data) if self.plan.own_codec else Card(**data), record.version)

    def refuses(self, number):
        return self.plan.validates and number % 5 == 3

    def _validate(self, version, card):
        if self.refuses(number := unscaled(card, version)[0]):
            raise Invalid(number)

    def _migrate(self, factor, stored):
        if self.plan.own_codec:
            return [number * factor for number in stored]
        return {name: number * factor for name, number in stored.items()}


def unscaled(card, version):
    return card.number / SCALES[version], card.extra / SCALES[version]


def version_of(client):
    return client.states[CARD].version


def too_new(record, client):
    return record is not None and record.value is not None and record.version > version_of(client)
