"""What the loader does, and what each of its runs saw."""

from typing import NamedTuple

import statesman_actors as sa

from .domain import SCALES, Card, version_of


class Run(NamedTuple):
    tick: int
    client: object
    partition: str
    previous: sa.Snapshot


class Source:
    def __init__(self, world):
        self.world, self.runs = world, {}  # by the number that each returns

    async def load(self, context):
        world, client, number = self.world, context.deps, self.world.new_id()
        self.runs[number] = Run(world.tick(), client, context.partition, context.previous)
        await world.pause(0.02)
        return Card(number * SCALES[version_of(client)])
