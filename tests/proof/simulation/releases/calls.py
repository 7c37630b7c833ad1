"""The calls of one release. Each returns the snapshots that it got."""

import statesman_actors as sa

from .domain import CARD, COPY, PATHS, SCALES, Card, version_of

WEIGHTS = {
    "get": 10,
    "get_many": 2,
    "capture": 2,
    "history": 2,
    "set": 6,
    "update": 6,
    "transact": 3,
    "invalidate": 3,
    "clear": 1,
    "load": 10,
}


class Calls:
    def __init__(self, work, process, call):
        self.process, self.root, self.call = process, process.root, call
        self.rng, self.partitions = work.rng, work.plan.partitions
        self.number = call.id * SCALES[version_of(call.client)]
        self.metadata = {"call": str(call.id)}

    async def get(self):
        return [await self._handle(CARD).get()]

    async def load(self):
        mode = self.rng.choice([sa.Read.CURRENT] * 4 + [sa.Read.REFRESH_IF_STALE])
        self.call.terms["mode"] = mode
        return [await self._handle(COPY).get(mode)]

    async def get_many(self):
        found = await self.root.get_many(self.call.client.states[CARD], self.partitions)
        return list(found.values())

    async def capture(self):
        return list(await self.root.capture(self._handle(CARD)))

    async def history(self):
        return await self._handle(CARD).history()

    async def set(self):
        return [await self._handle(*PATHS).set(Card(self.number), metadata=self.metadata)]

    async def update(self):
        return [await self._handle(CARD).update(self._edited, metadata=self.metadata)]

    async def transact(self):
        handle = self._handle(CARD)

        def edit(tx):
            tx.set(handle, self._edited(tx.get(handle)))

        return list(await self.root.transact([handle], edit, metadata=self.metadata))

    async def invalidate(self):
        return [await self._handle(*PATHS).invalidate(metadata=self.metadata)]

    async def clear(self):
        return [await self._handle(*PATHS).clear(metadata=self.metadata)]

    def _edited(self, card):
        return Card(self.number, card.number)

    def _handle(self, *paths):
        self.call.places = ((self.rng.choice(paths), self.rng.choice(self.partitions)),)
        return self.process.handle(self.call.place)
