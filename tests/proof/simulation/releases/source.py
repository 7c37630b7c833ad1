"""What the loader does, and what each of its runs saw."""

from typing import NamedTuple

import statesman_actors as sa

from .domain import SCALES, Card, version_of


class Run(NamedTuple):
    tick: int
    client: object
    partition: str
    context: sa.LoadContext


class Source:
    def __init__(self, world):
        self.world, self.runs = world, {}  # by the number that each returns
        self._extras = []  # (context, number or None) for each run of the optional field
        self.loader = self.load
        if world.plan.optional:
            self.loader = sa.fan_in(Card, number=self.number, extra=sa.optional(self.extra))

    def extra_of(self, run):
        """What the optional field gave in that load, or `None` if it failed."""
        return next((number for context, number in self._extras if context is run.context), 0)

    async def load(self, context):
        return Card(await self.number(context))

    async def number(self, context):
        world, client, number = self.world, context.deps, self.world.new_id()
        self.runs[number] = Run(world.tick(), client, context.partition, context)
        await world.pause(0.02)
        return number * SCALES[version_of(client)]

    async def extra(self, context):
        number = self.world.new_id() if self.world.rng.random() < 0.6 else None
        self._extras.append((context, number))
        await self.world.pause(0.02)
        if number is None:
            raise LookupError("no answer")
        return number * SCALES[version_of(context.deps)]
