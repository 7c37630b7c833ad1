"""The random calls. Each notes what it asks for on its `Call`, and returns what it got."""

import types

import trio

import statesman_actors as sa

from ..clocks import to_datetime
from ..history import cancel_soon
from .domain import (
    ALARM,
    NOTE,
    RATE,
    MarkedNumbers,
    Numbers,
    Push,
    Refused,
    dislikes,
    mixed,
    push,
    pushed,
)
from .outbox import Outbox

MODES = [sa.Read.CURRENT, sa.Read.CURRENT, sa.Read.FRESH, sa.Read.FRESH, *sa.Read]


class Calls:
    """One method for each kind of call that `WEIGHTS` names, and for `cached`."""

    def __init__(self, work, process, call):
        self.work, self.call, self.terms = work, call, call.terms
        self.rng, self.plan, self.root = work.rng, work.plan, process.root
        self.process, self.states = process, call.client.states
        self.paths = [path for path in self.states if path in self.plan.paths]

    async def get(self):
        return await self._handle().get(**self._read_terms())

    async def cached(self):
        return self._handle().cached

    async def get_many(self):
        path = self.rng.choice(self.paths)
        self.call.places = tuple((path, partition) for partition in self.plan.partitions)
        state = self.states[path]
        return await self.root.get_many(state, self.plan.partitions, **self._read_terms())

    async def set(self):
        handle, options = self._handle(), self._write_terms()
        path, number = self.call.place[0], self.terms["number"]
        value = (number,)
        if path == ALARM:
            value = (self._deadline(), number)
        elif path == NOTE and self.plan.skip_unchanged:
            value = (number % 2,)
        self.terms["value"] = value
        if (cls := self.states[path].type) in (Numbers, MarkedNumbers):
            value = Numbers(value) if cls is Numbers else MarkedNumbers(value, number)
        return await handle.set(list(value) if path == NOTE else value, **options)

    async def update(self):
        handle, options, command = self._handle(), self._write_terms(), self._command()
        return await handle.update(lambda value: push(value, command), **options)

    async def dispatch(self):
        handle, options = self._handle(), self._write_terms()
        return await handle.dispatch(self._command(), **options)

    async def invalidate(self):
        return await self._handle().invalidate(**self._write_terms())

    async def clear(self):
        return await self._handle().clear(**self._write_terms())

    async def erase(self):
        return await self._handle().erase(expected_revision=self._expected())

    async def refresh(self):
        handle = self._handle(RATE)
        if self.rng.random() < self.plan.keys:
            self.terms["key"] = f"refresh {self.rng.randrange(2)}"
        key, metadata = self.terms.get("key"), {"call": str(self.call.id)}
        return await handle.refresh(
            expected_revision=self._expected(), metadata=metadata, idempotency_key=key
        )

    async def dispatch_many(self):
        """Each command is judged as a call of its own."""
        path, parts = self.rng.choice(self.paths), []
        for _ in range(self.rng.randint(2, 4)):
            part = self.work.begin(self.call.client, "dispatch")
            part.places = ((path, self.rng.choice(self.plan.partitions)),)
            part.terms.update(number=part.id, picky=self.rng.random() < 0.2)
            parts.append(part)
        self.terms["parts"] = [part.id for part in parts]
        pairs = [(part.place[1], Push(part.id, part.terms["picky"])) for part in parts]
        results = [sa.StatesmanError()] * len(parts)
        try:
            results = await self.root.dispatch_many(self.states[path], pairs)
        finally:
            for part, result in zip(parts, results, strict=True):
                if type(result) is sa.StatesmanError:
                    part.cancelled = True
                elif isinstance(result, Exception):
                    part.error = result
                else:
                    part.result = result
                self.work.world.finish(part)

    async def transact(self):
        handles = self._handles()
        key = self._key()
        number, picky = self._command().number, self.terms["picky"]
        writes = [True] + [self.rng.random() < 0.6 for _ in handles[1:]]
        if key is None and self.rng.random() < 0.15:
            writes = [False] * len(handles)
        self.terms["writes"] = [p for p, w in zip(self.call.places, writes, strict=True) if w]

        def function(tx):
            values = tuple(tuple(tx.get(handle)) for handle in handles)
            for handle, written in zip(handles, writes, strict=True):
                if written and number % 2:
                    tx.set(handle, pushed(tx.get(handle), mixed(number, values)))
                elif written:
                    tx.dispatch(handle, Push(mixed(number, values)))
            if picky and dislikes(*values):
                raise Refused(values)
            return values

        metadata = {"call": str(self.call.id)}
        capture = await self.root.transact(
            handles, function, metadata=metadata, idempotency_key=key
        )
        self.terms.update(read=capture.result, replayed=capture.replayed)
        return capture.position, [capture[handle] for handle in handles]

    async def capture(self):
        handles = self._handles()
        as_of = self.terms["position"] = self._position() if self.rng.random() < 0.3 else None
        capture = await self.root.capture(*handles, as_of=as_of)
        return capture.position, [capture[handle] for handle in handles]

    async def as_of(self):
        if self.rng.random() < 0.7:
            self.terms["position"] = self._position()
            return await self._handle().as_of(position=self.terms["position"])
        self.terms["time"] = self.process.clock() - self.rng.choice([0, 1000, 20_000, 100_000])
        return await self._handle().as_of(time=to_datetime(self.terms["time"]))

    async def history(self):
        """The call's id picks the page."""
        page = {"limit": [100, 2][self.call.id % 2], "before": [None, None, 3][self.call.id % 3]}
        self.terms["page"] = page
        return await self._handle().history(**page)

    async def partitions(self):
        return await self.root.partitions(self._state())

    async def revert(self):
        self.terms["position"] = self._position()
        return await self.root.revert(self._state(), to=self.terms["position"])

    async def invalidate_all(self):
        self.terms["prefix"] = self.rng.choice(["", "a", "b"])
        await self.root.invalidate(self._state(), self.terms["prefix"])

    async def signal(self):
        partition = self.rng.choice([None, *self.plan.partitions])
        self.call.places = ((RATE, partition),)
        if partition is None:
            self.terms["prefix"] = ""
        await self.root.signal("news", partition)

    async def prune(self):
        await self.root.prune()

    async def health(self):
        return await self.root.health()

    async def wait_for(self):
        handle = self._handle()
        revision = self.terms["beyond"] = handle.cached.revision
        with trio.move_on_after(0.05):
            return await handle.wait_for(lambda snapshot: snapshot.revision > revision)

    async def forget_consumer(self):
        await self.root.forget_consumer("passing")

    async def watch(self):
        async with self._handle().watch() as changes:
            self.terms["entered"] = self.work.tick()
            while (snapshot := await self._next(changes)) is not None:
                await self._see(snapshot, changes.skipped)

    async def watch_all(self):
        async with self.root.watch(self._state()) as changes:
            self.terms["entered"] = self.work.tick()
            while (snapshot := await self._next(changes)) is not None:
                await self._see(snapshot, changes.skipped)

    async def feed(self):
        after = self.terms["position"] = self._position() if self.rng.random() < 0.5 else None
        async with self.root.feed(self._state(), after=after) as changes:
            self.terms.update(entered=self.work.tick(), after=changes.position)
            while (change := await self._next(changes)) is not None:
                await self._see(change.current, change.previous)

    async def consume(self):
        def started():
            self.terms["entered"] = self.work.tick()

        outbox, status = Outbox(self.work, self.call), types.SimpleNamespace(started=started)
        await self.root.consume(
            "outbox", outbox.handle, *self._consumed(), **outbox.options, task_status=status
        )

    async def consume_until_forgotten(self):
        def handle(change):
            self.call.seen.append((self.work.tick(), change.current, change.previous))

        if self._consumed():
            await self.root.consume("passing", handle, *self._consumed(), start="now")

    def _consumed(self):
        self.terms["paths"] = self.call.client.consumed
        return [self.states[path] for path in self.terms["paths"]]

    async def _next(self, changes):
        """A wait that is cancelled loses nothing."""
        while self.rng.random() < self.plan.cancellations:
            with trio.CancelScope() as scope:
                self.work.nursery.start_soon(cancel_soon, scope, self.rng.randrange(8))
                return await anext(changes, None)
        return await anext(changes, None)

    async def _see(self, snapshot, detail):
        self.call.seen.append((self.work.tick(), snapshot, detail))
        await self.work.pause(self.plan.pause)

    def _state(self):
        path = self.rng.choice(self.paths)
        self.call.places = ((path, None),)
        return self.states[path]

    def _handle(self, path=None):
        place = path or self.rng.choice(self.paths), self.rng.choice(self.plan.partitions)
        self.call.places = (place,)
        return self._reach(place)

    def _handles(self):
        places = [place for place in self.work.places if place[0] in self.states]
        self.call.places = tuple(self.rng.sample(places, min(len(places), self.rng.randint(1, 3))))
        return [self._reach(place) for place in self.call.places]

    def _reach(self, place):
        handle = self.process.handle(place)
        if place[0] == NOTE and (snapshot := handle.cached).has_value:
            snapshot.value.append(0)  # a reader's copy is its own to spoil
        return handle

    def _read_terms(self):
        self.terms.update(
            mode=self.rng.choice(MODES), allow_last_known_on_fault=self.rng.random() < 0.3
        )
        return self.terms

    def _write_terms(self):
        return {
            "idempotency_key": self._key(),
            "expected_revision": self._expected(),
            "metadata": {"call": str(self.call.id)},
        }

    def _key(self):
        """Calls that share a key push the same number, so many of them are true repeats."""
        self.terms["number"] = self.call.id
        skips = self.plan.skip_unchanged and any(path == NOTE for path, _ in self.call.places)
        if skips or self.rng.random() >= self.plan.keys:
            return None
        number = self.rng.randrange(5000, 5002)
        family = self.call.kind if self.rng.random() < 0.6 else "any"
        self.terms.update(number=number, key=f"{family} {number}")
        return self.terms["key"]

    def _command(self):
        self.terms["picky"] = "key" not in self.terms and self.rng.random() < 0.25
        return Push(self.terms["number"], self.terms["picky"])

    def _expected(self):
        if self.rng.random() >= 0.2:
            return None
        head = self.work.database.heads([(("sim", *self.call.place), 0)])
        revision = head[0].revision if head else 0
        self.terms["expected"] = max(0, revision + self.rng.choice([-1, 0, 0, 0, 1]))
        return self.terms["expected"]

    def _position(self):
        return max(0, self.work.database.tip().position - self.rng.choice([0, 1, 2, 3, 5, 9]))

    def _deadline(self):
        return (self.process.clock() // 20_000 + self.rng.choice([0, 1, 1, 3])) * 20_000


WEIGHTS = {
    "get": 12,
    "get_many": 2,
    "set": 6,
    "update": 4,
    "dispatch": 8,
    "invalidate": 3,
    "clear": 1,
    "erase": 1,
    "refresh": 4,
    "dispatch_many": 2,
    "transact": 8,
    "capture": 3,
    "as_of": 2,
    "history": 1,
    "partitions": 1,
    "revert": 1,
    "invalidate_all": 2,
    "signal": 2,
    "prune": 2,
    "health": 1,
    "wait_for": 1,
    "forget_consumer": 1,
}
SUBSCRIPTIONS = ["watch", "watch", "watch_all", "feed", "consume_until_forgotten"]
