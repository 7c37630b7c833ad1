"""One run of searches, beside writers with and without the indexes. The journal is the judge."""

import itertools
import json
import random

import attrs
import trio

import statesman_actors as sa
from statesman_actors.testing import settle

from .calls import cancel_soon
from .clocks import Clock, current_clock, true_time
from .history import NEVER, Call, require
from .plan import Plan
from .storage import Client, Database
from .world import PATIENCE

WEIGHTS = {"set": 8, "refresh": 3, "clear": 1, "erase": 2, "revert": 1, "untag": 2, "find": 8}
WEIGHTS |= {"delete": 2, "prune": 1}
NAMES, TAGS = "abcdefg", "xyz"


@attrs.frozen
class Item:
    level: int
    tags: tuple[str, ...]
    began: int = 0  # the tick at which its load did


class IndexedDatabase(Database):
    def commit(self, client, work):
        result = super().commit(client, work)
        for cell in self.scan("entry\t", None, 10**6):
            heads = self.heads([(("sim", "item", json.loads(cell.value)), 0)])
            erased = not heads or list(sa.Operation)[heads[0].operation] in ("erased", "deleted")
            self.leaks += [(client, cell)] * erased
        return result


class Process:
    def __init__(self, world, name, read_only):
        self.world, self.name, self.read_only = world, name, read_only
        self.root = self.client = None
        self.clock = Clock(world.tick)

    async def run(self):
        world, plan, rng = self.world, self.world.plan, self.world.rng
        current_clock.set(self.clock)
        for life in itertools.count():
            if world.over:
                return
            client = Client(world.database, f"{self.name}{life}", read_only=self.read_only)
            indexes = ["level", ("tags", "level")] * (rng.random() < 0.7)
            options = {"partitioned": True, "loader": world.load, "indexes": indexes}
            client.state = sa.State("item", Item, **options)
            try:
                async with sa.open_root("sim", [client.state], client) as root:
                    self.root, self.client = root, client
                    with trio.move_on_after(0.5 * rng.random() if life < plan.restarts else NEVER):
                        await client.retired.wait()
                    self.root = None
                    if not world.database.healthy and rng.random() < 0.5:
                        client.die()
            except (sa.ProviderError, sa.CommitUnknownError):
                self.root = None
                await trio.sleep(0.05)


class IndexWorld:
    def __init__(self, seed):
        self.rng = rng = random.Random(f"indexes {seed}")
        self.plan = plan = Plan(rng, random.Random(seed))
        plan.rewinds = plan.skewed = False
        plan.shared = True
        self.database = IndexedDatabase(rng, plan)
        self.database.leaks, self.tick = [], self.database.tick
        self.processes = [
            Process(self, name, plan.follower and name == "C") for name in "ABC"[: plan.processes]
        ]
        self.calls, self.over, self._ids = {}, False, itertools.count(1)

    def events(self):
        return []

    async def run(self):
        with trio.move_on_after(PATIENCE) as scope:
            async with trio.open_nursery() as self.nursery:
                for process in self.processes:
                    self.nursery.start_soon(process.run)
                async with trio.open_nursery() as callers:
                    for _ in range(self.plan.callers):
                        callers.start_soon(self._caller)
                self.database.healthy = True
                for process in self.processes:
                    await self._call(process, "settle")
                    await self._call(process, "find")
                self.over = True
                while any(process.root for process in self.processes) or self.nursery.child_tasks:
                    for process in filter(lambda process: process.client, self.processes):
                        process.client.retired.set()
                    await trio.sleep(0.05)
        require(not scope.cancelled_caught, "a caller or a closing root is left waiting")
        self.verification = await sa.verify(Client(self.database, "auditor", read_only=True))

    async def load(self, context):
        item = self._item(self.tick())
        await trio.sleep(self.rng.choice([0, 0.01, 0.1]))
        return item

    def _item(self, began=0):
        rng = self.rng
        return Item(rng.randrange(-3, 4), tuple(rng.sample(TAGS, rng.randrange(3))), began)

    async def _caller(self):
        rng = self.rng
        for _ in range(self.plan.calls):
            await trio.sleep(rng.choice([0, 0, 0.003, 0.03, 0.3]))
            kind = rng.choices(list(WEIGHTS), WEIGHTS.values())[0]
            await self._call(rng.choice(self.processes), kind)

    async def _call(self, process, kind):
        while process.root is None:
            await trio.sleep(0.05)
        root, client, scope = process.root, process.client, trio.CancelScope()
        if kind in ("find", "untag") and not client.state.indexes:
            return
        call = Call(next(self._ids), client, self.tick(), true_time(), kind)
        self.calls[call.id] = call
        if not self.database.healthy and self.rng.random() < self.plan.cancellations:
            self.nursery.start_soon(cancel_soon, scope, self.rng.randrange(30))
        with scope:
            try:
                call.result = await self._begin(call, root, client.state)
            except (sa.StatesmanError, trio.ClosedResourceError) as error:
                call.error = error
        call.cancelled, call.end, call.ended = scope.cancelled_caught, self.tick(), true_time()

    def _begin(self, call, root, state):
        rng, terms = self.rng, call.terms
        handle = root.handle(state, rng.choice(NAMES))
        match call.kind:
            case "set":
                return handle.set(self._item())
            case "revert":
                return root.revert(state, to=rng.randint(0, self.database.tip().position))
            case "prune":
                return root.prune()
            case "settle":
                return settle(root)
            case "untag":
                terms["tag"] = rng.choice(TAGS)
                return root.invalidate(state, where={"tags": terms["tag"]})
            case "find":
                terms.update(tag=rng.choice([None, *TAGS]), low=rng.randrange(-4, 2))
                terms["limit"] = rng.choice([1, 2, 100])
                where = {"tags": terms["tag"]} if terms["tag"] else {}
                where["level"] = sa.Between(terms["low"], None)
                return root.find(state, where, limit=terms["limit"])
        return getattr(handle, call.kind)()

    def check(self):
        require(not self.database.leaks, "an erased partition has an entry", *self.database.leaks)
        for call in self.calls.values():
            if call.returned and call.kind == "find":
                found = [(each.partition, each.revision) for each in call.result]
                possible = [_answer(heads, **call.terms) for heads in self._heads_during(call)]
                require(found in possible, "a search is not linearizable", call, *possible)
            elif call.returned and call.kind == "untag":
                self._check_untag(call)
        require(self.verification.ok, "verify finds problems", *self.verification.problems)

    def _heads_during(self, call):
        heads = {}
        for commit in self.database.journal:
            if commit.tick > call.end:
                break
            if commit.tick > call.start:
                yield heads
            heads = heads | {record.address[2]: record for record in commit.records}
        yield heads

    def _check_untag(self, call):
        def tagged(record):
            return (
                record.status == "ready" and call.terms["tag"] in json.loads(record.value)["tags"]
            )

        first, *_, last = [*self._heads_during(call)] * 2
        spared = [head for name, head in first.items() if last[name] is head and tagged(head)]
        require(not spared, "an invalidation by tag spared a match", call, *spared)
        for commit in self.database.journal:
            for record in commit.records if commit.tick > call.end else ():
                if list(sa.Operation)[record.operation] == "refreshed" and tagged(record):
                    late = json.loads(record.value)["began"] > call.start
                    require(late, "a load that a tag overtook is stored", call, record)


def _answer(heads, tag, low, limit):
    values = {name: json.loads(head.value) for name, head in heads.items() if head.value}
    places = sorted(
        (value["level"], name)
        for name, value in values.items()
        if value["level"] >= low and (tag is None or tag in value["tags"])
    )
    return [(name, heads[name].revision) for _, name in places[:limit]]
