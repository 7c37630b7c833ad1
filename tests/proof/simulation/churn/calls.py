"""The calls that are made while partitions come and go. Each notes its terms for the checks."""

import statesman_actors as sa

from ..plan import to_datetime
from .domain import BOX, NAME, Box, Push

WEIGHTS = {
    "set": 4,
    "push": 6,
    "send": 2,
    "transact": 3,
    "delete": 5,
    "delete_many": 2,
    "prune": 5,
    "get": 8,
    "refresh": 2,
    "invalidate": 2,
    "invalidate_many": 1,
    "as_of": 4,
    "revert": 1,
    "partitions": 1,
    "history": 1,
}
SUBSCRIPTIONS = "watch", "feed", "root_feed"


class Calls:
    def __init__(self, world, process, call):
        self.world, self.rng, self.domain = world, world.rng, world.domain
        self.process, self.root, self.call = process, process.root, call

    def _handle(self, paths=None):
        places = [place for place in self.domain.places if not paths or place[0] in paths]
        self.call.places = self.call.places or (self.rng.choice(places),)
        return self.process.handle(self.call.place)

    def _state(self):
        self.call.terms["path"] = path = self.rng.choice(self.domain.paths)
        return self.call.client.states[path]

    def _prefix(self):
        prefix = self.rng.choice(["", NAME, *self.domain.names])
        self.call.places = tuple(
            (path, name)
            for path, name in self.domain.places
            if path == self.call.terms["path"] and name.startswith(prefix)
        )
        return prefix

    def _number(self):
        """That of a new write, or of an earlier one with a key, which this one then repeats."""
        call, keyed = self.call, self.world.keyed
        earlier = [other for other in keyed if other.kind == call.kind]
        if earlier and self.rng.random() < 0.4:
            first = self.rng.choice(earlier)
            call.places, call.terms = first.places, first.terms
        else:
            call.terms.update(number=call.id, key=None)
            if self.rng.random() < self.world.plan.keys:
                call.terms["key"] = f"key {call.id}"
                keyed.append(call)
        return call.terms["number"], {"idempotency_key": call.terms["key"]}

    def _expected(self):
        """Sometimes 0, or a revision that the partition has now or had in an earlier life."""
        if not self.call.terms.get("key") and self.rng.random() < 0.25:
            records = [r for commit in self.world.database.journal for r in commit.records]
            had = [r.revision for r in records if r.address[1:] == self.call.place]
            self.call.terms["expected"] = self.rng.choice([0, *had[-3:]])
        return {"expected_revision": self.call.terms.get("expected")}

    def _position(self):
        return max(0, self.world.database.tip().position - self.rng.randrange(8))

    async def set(self):
        number, key = self._number()
        return await self._handle().set(Box((number,)), **key, **self._expected())

    async def push(self):
        number, key = self._number()
        alarm = self.call.began + 20_000 if self.rng.random() < 0.3 else None
        command = Push(number, self.call.terms.setdefault("alarm", alarm))
        return await self._handle([BOX]).dispatch(command, **key, **self._expected())

    async def send(self):
        number, key = self._number()
        after = self.call.terms.setdefault("after", self.rng.choice([0, 0, 0.01, 0.1]))
        await self._handle([BOX]).send(Push(number), after=after, **key)

    async def transact(self):
        number, key = self._number()
        call, rng = self.call, self.rng
        call.places = call.places or tuple(rng.sample(self.domain.places, 2))
        verbs = [rng.choice(["delete", "push" if p[0] == BOX else "set"]) for p in call.places]
        verbs = call.terms.setdefault("verbs", dict(zip(call.places, verbs, strict=True)))
        handles = {self.process.handle(place): verb for place, verb in verbs.items()}

        def function(tx):
            for handle, verb in handles.items():
                if verb == "delete":
                    tx.delete(handle)
                elif verb == "push":
                    tx.dispatch(handle, Push(number))
                else:
                    tx.set(handle, Box((number,)))

        return await self.root.transact(handles, function, **key)

    async def delete(self):
        return await self._handle().delete(**self._expected())

    async def delete_many(self):
        return await self.root.delete(self._state(), partition_prefix=self._prefix())

    async def prune(self):
        await self.root.prune()

    async def get(self):
        return await self._handle().get()

    async def refresh(self):
        return await self._handle(set(self.domain.paths) - {BOX}).refresh()

    async def invalidate(self):
        return await self._handle().invalidate()

    async def invalidate_many(self):
        await self.root.invalidate(self._state(), self._prefix())

    async def as_of(self):
        if self.rng.random() < 0.6:
            self.call.terms["position"] = position = self._position()
            return await self._handle().as_of(position=position)
        self.call.terms["time"] = time = self.process.clock() - self.rng.randrange(1, 50_000)
        return await self._handle().as_of(time=to_datetime(time))

    async def revert(self):
        self.call.terms["to"] = to = self._position()
        return await self.root.revert(self._state(), to=to)

    async def partitions(self):
        return await self.root.partitions(self._state(), self._prefix())

    async def history(self):
        return await self._handle().history()

    async def watch(self):
        await self._follow(self._handle([BOX]).watch())

    async def feed(self):
        await self._follow(self._handle(self.domain.followed).feed(after=None))

    async def root_feed(self):
        self.call.terms["after"] = after = self._position()
        await self._follow(self.root.feed(*self._followed(), after=after))

    async def consume(self):
        await self.root.consume("reader", self._note, *self._followed())

    def _followed(self):
        return [self.call.client.states[path] for path in self.domain.followed]

    async def _follow(self, subscription):
        async with subscription:
            async for item in subscription:
                await self._note(item)

    async def _note(self, item):
        snapshot = item.current if isinstance(item, sa.Change) else item
        self.call.seen.append((self.world.tick(), snapshot))
        await self.world.pause(self.call.terms.setdefault("pace", self.rng.choice([0, 0.01, 0.1])))


def possible(kind, domain):
    """Whether a run with these states can make such a call."""
    if kind in ("push", "send", "watch"):
        return BOX in domain.paths
    if kind in ("feed", "root_feed"):
        return bool(domain.followed)
    return kind != "refresh" or domain.paths != [BOX]
