"""The calls that start the script's jobs, and those that mend or remove what waits."""

import trio

from statesman_actors._admin import actions
from statesman_actors._ledger import stuck as stuck_items

from .. import console
from ..history import require
from .checks import visible_revision
from .script import PATHS

WEIGHTS = {"ask": 10, "dispatch": 4, "transact": 6, "send": 14, "mend": 4, "erase": 1, "delete": 1}


class _Mending:
    def __init__(self, work, call):
        self.work, self.call, self.rng, self.script = work, call, work.rng, work.script

    def _place(self):
        self.call.places = (self.rng.choice(self.script.places),)
        return self.call.place

    async def _mend(self, items, retry, discard):
        """Retry or discard what is stuck. A poisoned message's error is its number."""
        for stuck in (item for item in items if item.path in PATHS):
            if stuck.kind == "message":
                job = self.script.jobs[int(stuck.error.message)]
            else:
                numbers = [run.number for run in self.work.runs if run.id == stuck.id]
                require(numbers, "an effect's id changed before it got stuck", stuck)
                job = self.script.jobs[numbers[0]]
            if self.rng.random() < 0.25:
                self.work.discarded.add(job)
                await discard(stuck.id)
            else:
                job.cured |= self.rng.random() < 0.8
                await retry(stuck.id)


class Calls(_Mending):
    def __init__(self, work, process, call):
        super().__init__(work, call)
        self.process, self.root = process, process.root

    async def ask(self):
        job, key = self._job()
        options = {"metadata": {"job": str(job.number)}, "expected_revision": self._expected(job)}
        return await self.process.handle(job.place).ask(job.payload, **key, **options)

    async def dispatch(self):
        job, key = self._job()
        await self.process.handle(job.place).dispatch(job.payload, **key)

    async def send(self):
        job, key = self._job()
        self.call.terms["task"] = trio.lowlevel.current_task().name
        command = self.work.command_of[self.call.client](job)
        await self.process.handle(job.place).send(command, after=job.delay, **key)

    async def transact(self):
        places = self.rng.sample(self.script.places, min(2, len(self.script.places)))
        jobs = {self.process.handle(place): self.script.new("transact", place) for place in places}
        self.call.terms["jobs"] = [job.number for job in jobs.values()]
        await self.root.transact(
            jobs, lambda tx: [tx.dispatch(handle, job.payload) for handle, job in jobs.items()]
        )

    async def erase(self):
        await self.process.handle(self._place()).erase()

    async def delete(self):
        await self.process.handle(self._place()).delete()

    async def mend(self):
        await self._mend(await self._stuck(), self.root.retry, self.root.discard)

    async def look(self):
        await self.process.handle(self._place()).get()

    async def _stuck(self):
        """All that is stuck, page by page. The call's id picks their size, and `after`'s form."""
        limit, items, after = [1, 2, 100][self.call.id % 3], [], None
        before = self.work.database.cells_of("stuck\t")
        while True:
            page = await self.root.stuck(after, limit)
            items += page
            ids = [item.id for item in items]
            in_order = len(page) <= limit and ids == sorted(set(ids))
            require(in_order, "a page of stuck work is wrong", self.call, limit, ids)
            if len(page) < limit:
                break
            after = self.call.terms["after"] = page[-1] if self.call.id % 2 else page[-1].id
        for cell in self.work.database.cells_of("stuck\t"):
            untouched = any(cell is earlier for earlier in before)
            listed = cell.key.split("\t")[-1] in ids
            require(listed or not untouched, "stuck work is not listed", self.call, cell, ids)
        return items

    def _expected(self, job):
        """The call's id picks some that have no key. They expect the head, or the next revision."""
        if self.call.terms["key"] is not None or self.call.id % 4:
            return None
        heads = self.work.database.heads([(("sim", *job.place), 0)])
        revision = visible_revision(heads[0]) if heads else 0
        self.call.terms["expected"] = revision + (self.call.id % 3 == 0)
        return self.call.terms["expected"]

    def _job(self):
        """A new job, or that of an earlier call with a key."""
        call, keyed = self.call, self.work.keyed
        earlier = [other for other in keyed if other.kind == call.kind]
        if earlier and self.rng.random() < 0.4:
            first = self.rng.choice(earlier)
            call.terms.update(jobs=first.terms["jobs"], key=first.terms["key"])
        else:
            call.terms.update(jobs=[self.script.new(call.kind).number], key=None)
            if self.rng.random() < self.work.plan.lasting_keys:
                call.terms["key"] = f"key {call.id}"
                keyed.append(call)
        return self.script.jobs[call.terms["jobs"][0]], {"idempotency_key": call.terms["key"]}


class Repairs(_Mending):
    async def erase(self):
        await console.repair(self.call.client, "erase", self._place())

    async def delete(self):
        await console.repair(self.call.client, "delete", self._place())

    async def mend(self):
        async with console.opened(self.call.client) as ledger:
            items = await ledger.read(lambda tx: stuck_items.page(tx, "sim", None, 100))
            await self._mend(
                items,
                lambda item: actions.retry(ledger, "sim", item),
                lambda item: actions.discard(ledger, "sim", item),
            )
