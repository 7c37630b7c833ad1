"""The calls that are made while partitions come and go. Each notes its terms for the checks."""

import json

import attrs

import statesman_actors as sa
from statesman_actors._admin import actions, repairs

from .. import console
from ..clocks import from_datetime, to_datetime
from ..derived import Reads
from .domain import BOX, NAME, QUOTE, TAGS, Box, MarkedBox, Push, pushed

WEIGHTS = {
    "set": 6,
    "push": 6,
    "send": 3,
    "transact": 3,
    "clear": 1,
    "erase": 2,
    "delete": 5,
    "delete_many": 2,
    "prune": 5,
    "get": 8,
    "refresh": 3,
    "invalidate": 2,
    "invalidate_many": 1,
    "signal": 2,
    "untag": 2,
    "as_of": 4,
    "revert": 2,
    "partitions": 1,
    "history": 1,
    "scan": 1,
    "find": 6,
    "count": 1,
    "get_view": 4,
    "watch_view": 1,
    "skip": 3,
    "forget": 1,
}
SUBSCRIPTIONS = "watch", "feed", "root_feed"
SEARCHES = "find", "count", "untag"


class _Choices:
    def __init__(self, work, call):
        self.work, self.rng, self.domain, self.call = work, work.rng, work.domain, call

    def _place(self, paths=None):
        places = [place for place in self.domain.places if not paths or place[0] in paths]
        self.call.places = self.call.places or (self.rng.choice(places),)
        return self.call.place

    def _path(self):
        self.call.terms["path"] = path = self.rng.choice(self.domain.paths)
        return path

    def _alarm(self):
        alarm = self.call.began + 20_000 if self.rng.random() < 0.3 else None
        return self.call.terms.setdefault("alarm", alarm)

    def _box(self, cls):
        """A repeat has to mean the same in both releases."""
        terms = self.call.terms
        marked = cls is MarkedBox and not terms.get("key")
        return pushed(
            cls(mark=terms["number"]) if marked else cls(), terms["number"], self._alarm()
        )

    def _prefix(self):
        prefix = self.rng.choice(["", NAME, *self.domain.names])
        self.call.places = tuple(
            (path, name)
            for path, name in self.domain.places
            if path == self.call.terms["path"] and name.startswith(prefix)
        )
        return prefix

    def _expected(self):
        """Sometimes 0, or a revision that the partition has now or had in an earlier life."""
        if not self.call.terms.get("key") and self.rng.random() < 0.25:
            records = [r for commit in self.work.database.journal for r in commit.records]
            had = [r.revision for r in records if r.address[1:] == self.call.place]
            self.call.terms["expected"] = self.rng.choice([0, *had[-3:]])
        return {"expected_revision": self.call.terms.get("expected")}


class Calls(_Choices):
    def __init__(self, work, process, call):
        super().__init__(work, call)
        self.process, self.root, self.cls = process, process.root, work.releases[call.client].cls

    def _handle(self, paths=None):
        return self.process.handle(self._place(paths))

    def _state(self):
        return self.call.client.states[self._path()]

    def _number(self):
        """That of a new write, or of an earlier one with a key, which this one then repeats."""
        call, keyed = self.call, self.work.keyed
        earlier = [other for other in keyed if other.kind == call.kind]
        if earlier and self.rng.random() < 0.4:
            first = self.rng.choice(earlier)
            call.places, call.terms = first.places, first.terms
        else:
            call.terms.update(number=call.id, key=None)
            if self.rng.random() < self.work.plan.lasting_keys:
                call.terms["key"] = f"key {call.id}"
                keyed.append(call)
        return call.terms["number"], {"idempotency_key": call.terms["key"]}

    def _push(self, number):
        place, sequel = self._place(), (None, False)
        if self.rng.random() < self.domain.sequels:
            sequel = self.rng.choice([(place, True), (self.rng.choice(self.domain.places), False)])
        return Push(number, self._alarm(), *self.call.terms.setdefault("sequel", sequel))

    def _position(self):
        return max(
            0,
            self.work.database.tip().position
            - self.rng.randrange(8 * len(self.work.plan.workloads)),
        )

    def _where(self):
        rng, level = self.rng, sa.Between(self.rng.randrange(-4, 2), None)
        numbers = [n for call in self.work.calls.values() if (n := call.terms.get("number"))]
        wheres = [{"level": level}, {"tags": rng.choice(TAGS), "level": level}]
        wheres += [{"numbers": rng.choice(numbers[-5:] or [0])}]
        wheres += [{"mark": sa.Between(rng.randrange(2), None)}] * (self.cls is MarkedBox)
        return self.call.terms.setdefault("where", rng.choice(wheres))

    def _limit(self):
        return self.call.terms.setdefault("limit", self.rng.choice([1, 2, 100]))

    def _after(self):
        """Every other listing starts after one of its partitions, which need not exist."""
        places = sorted(self.call.places)
        if self.call.id % 2 or not places:
            return None
        start = self.call.id // 2 % len(places)
        self.call.places = tuple(places[start + 1 :])
        return self.call.terms.setdefault("after", places[start][1])

    def _page_before(self):
        """Every other search goes on from the end of an earlier one, by any root of its release."""
        work = self.work
        earlier = [
            call
            for call in work.calls.values()
            if call.kind == "find" and call.result and work.releases[call.client].cls is self.cls
            if not (call.terms["path"] == QUOTE and self.domain.sensitive)  # in no known order
        ]
        if self.call.id % 2 or not earlier:
            return {}
        last = earlier[-1]
        return {"path": last.terms["path"], "where": last.terms["where"], "after": last.result[-1]}

    async def set(self):
        _, key = self._number()
        return await self._handle().set(self._box(self.cls), **key, **self._expected())

    async def push(self):
        number, key = self._number()
        return await self._handle().dispatch(self._push(number), **key, **self._expected())

    async def send(self):
        number, key = self._number()
        after = self.call.terms.setdefault("after", self.rng.choice([0, 0, 0.01, 0.1]))
        await self._handle().send(self._push(number), after=after, **key)

    async def transact(self):
        number, key = self._number()
        call, rng = self.call, self.rng
        call.places = call.places or tuple(rng.sample(self.domain.places, 2))
        verbs = [rng.choice(["delete", "delete", "push", "set"]) for _ in call.places]
        verbs = call.terms.setdefault("verbs", dict(zip(call.places, verbs, strict=True)))
        handles = {self.process.handle(place): verb for place, verb in verbs.items()}

        box = self._box(self.cls)

        def function(tx):
            for handle, verb in handles.items():
                if verb == "delete":
                    tx.delete(handle)
                elif verb == "push":
                    tx.dispatch(handle, Push(number))
                else:
                    tx.set(handle, box)

        return await self.root.transact(handles, function, **key)

    async def clear(self):
        return await self._handle().clear(**self._expected())

    async def erase(self):
        return await self._handle().erase(**self._expected())

    async def delete(self):
        return await self._handle().delete(**self._expected())

    async def delete_many(self):
        return await self.root.delete(self._state(), partition_prefix=self._prefix())

    async def prune(self):
        await self.root.prune()

    async def get(self):
        return await self._handle().get()

    async def refresh(self):
        return await self._handle([QUOTE]).refresh()

    async def invalidate(self):
        return await self._handle().invalidate()

    async def invalidate_many(self):
        await self.root.invalidate(self._state(), self._prefix())

    async def signal(self):
        await self.root.signal("gossip", self.rng.choice([None, *self.domain.names]))

    async def untag(self):
        self.call.terms["where"] = where = {"tags": self.rng.choice(TAGS)}
        await self.root.invalidate(self._state(), where=where)

    async def scan(self):
        return await self.root.scan(self._state(), self._prefix(), self._after(), self._limit())

    async def find(self):
        terms = self.call.terms
        terms |= {"path": self._path(), "where": self._where()} | self._page_before()
        state, after = self.call.client.states[terms["path"]], terms.get("after")
        return await self.root.find(state, terms["where"], after=after, limit=self._limit())

    async def count(self):
        return await self.root.count(self._state(), self._where())

    async def get_view(self):
        await Reads(self.work, self.process, self.call).get()

    async def watch_view(self):
        await Reads(self.work, self.process, self.call).watch()

    async def as_of(self):
        if self.rng.random() < 0.6:
            self.call.terms["position"] = position = self._position()
            return await self._handle().as_of(position=position)
        time = from_datetime(self.root.now()) - self.rng.randrange(1, 50_000)
        self.call.terms["time"] = time
        return await self._handle().as_of(time=to_datetime(time))

    async def revert(self):
        self.call.terms["to"] = to = self._position()
        return await self.root.revert(self._state(), to=to)

    async def partitions(self):
        return await self.root.partitions(self._state(), self._prefix(), self._after())

    async def look(self):
        await self.root.partitions(self._state())

    async def history(self):
        return await self._handle().history()

    async def watch(self):
        await self._follow(self._handle([BOX]).watch())

    async def feed(self):
        await self._follow(self._handle(self.domain.followed).feed(after=None))

    async def root_feed(self):
        self.call.terms["after"] = after = self._position()
        async with self.root.feed(*self._followed(), after=after) as feed:
            async for page in feed.pages():
                for change in page:
                    await self._note(change)

    async def consume(self):
        async def handle(change):
            """While there is an operator to skip them, it chokes on some changes."""
            position = change.current.position
            if self.work.plan.repairs and position % 7 == 3 and not self.work.database.healthy:
                self.work.choked.add(position)
                raise LookupError(position)
            await self._note(change)

        await self.root.consume("reader", handle, *self._followed())

    def _followed(self):
        return [self.call.client.states[path] for path in self.domain.followed]

    async def _follow(self, subscription):
        async with subscription:
            async for item in subscription:
                await self._note(item)

    async def _note(self, item):
        snapshot = item.current if isinstance(item, sa.Change) else item
        self.call.seen.append((self.work.tick(), snapshot))
        await self.work.pause(self.call.terms.setdefault("pace", self.rng.choice([0, 0.01, 0.1])))


class Repairs(_Choices):
    async def _repair(self, action, **terms):
        return await console.repair(
            self.call.client, action, self._place(), **terms, **self._expected()
        )

    async def _on_prefix(self, action):
        path = self._path()
        return await console.act_on(self.call.client, action, path, prefix=self._prefix())

    async def set(self):
        self.call.terms["number"] = self.call.id
        box = self._box(self.rng.choice([Box, MarkedBox]) if self.work.plan.mixed else Box)
        return await self._repair("set", value=json.dumps(attrs.asdict(box)))

    async def clear(self):
        return await self._repair("clear")

    async def erase(self):
        return await self._repair("erase")

    async def delete(self):
        return await self._repair("delete")

    async def delete_many(self):
        return await self._on_prefix(repairs.delete_all)

    async def invalidate(self):
        path, name = self._place()
        await console.act_on(self.call.client, actions.invalidate, path, partition=name)

    async def invalidate_many(self):
        await self._on_prefix(actions.invalidate)

    async def signal(self):
        name = self.rng.choice([None, *self.domain.names])
        await console.act(self.call.client, actions.signal, "gossip", name)

    async def skip(self):
        return await console.act(self.call.client, actions.skip_change, "reader")

    async def forget(self):
        return await console.act(self.call.client, actions.forget_consumer, "reader")


def possible(kind, domain, plan):
    """Whether a run with these states can make such a call."""
    if kind in ("skip", "forget"):
        return domain.consumes and plan.repairs
    if kind in ("feed", "root_feed"):
        return bool(domain.followed)
    if kind in ("refresh", "signal"):
        return QUOTE in domain.paths
    return kind != "watch" or BOX in domain.paths
