"""One simulated database with many clients, and a journal of all that it ever committed."""

import contextvars
import copy
import itertools
import math

import attrs
import trio

from statesman_actors import ProviderError
from statesman_actors.providers.memory import MemoryStore
from statesman_actors.providers.protocol import Busy, Provider, Uncertain

LOCK_WAIT = 0.02
LOCK_KEPT = 0.005

current_call = contextvars.ContextVar("current_call", default=None)


@attrs.define
class Commit:
    tick: int
    client: "Client"
    call: object  # the call in whose own task it was made, if any
    records: list


class Database(MemoryStore):
    """`tick()` orders everything that happens in a simulation, also within one instant."""

    def __init__(self, rng, plan):
        super().__init__()
        self.rng, self.plan = rng, plan
        self.tick = itertools.count(1).__next__
        self.journal = []
        self.claims = []  # (tick, client)
        self.healthy = False
        self.locked_by, self.locked_until = None, 0
        self.appended, self.keeping, self.cells_put = [], False, False

    def append(self, records):
        stored = [copy.copy(record) for record in records]
        self.appended = self.appended + stored
        super().append(stored)

    def put(self, cells):
        self.cells_put = True
        super().put(cells)

    def keep_lock(self):
        self.keeping = self.plan.keeps_lock
        return self.keeping

    def commit(self, client, work):
        self.appended, self.keeping, self.cells_put = [], False, False
        token, call = self.tip().token, current_call.get()
        result = self.atomically(work)
        if self.appended or (call and (self.cells_put or call.kind == "revert")):
            self.journal.append(Commit(self.tick(), client, call, self.appended))
        if self.tip().token != token:
            self.claims.append((self.tick(), client))
        return result

    async def hog(self):
        """Another program holds the write lock for a while."""
        await trio.sleep(0.03 * self.rng.random())
        while self.locked_until > trio.current_time():
            await trio.sleep(0.001)
        self.locked_by, self.locked_until = None, trio.current_time() + 0.8

    def roll_back(self, work, error):
        def doomed(tx):
            work(tx)
            raise error

        self.atomically(doomed)


class Client(Provider):
    """What one process holds. It is slow, fails and loses answers as the plan says."""

    def __init__(self, database, name, **options):
        super().__init__(retention=database.plan.retention, **options)
        self.shared = database.plan.shared
        self.name, self.database = name, database
        self.troubles = []  # when it failed on purpose
        self._rng, self._plan = database.rng, database.plan
        self._down_until = 0
        self._open = self._writing = False

    def __repr__(self):
        return self.name

    async def open(self):
        await self._travel()
        self._open = True

    async def close(self):
        assert not self._writing, "closed during a write"
        self._open = False

    def peek(self):
        down = trio.current_time() < self._down_until and not self.database.healthy
        if down or self._rng.random() >= self._plan.peeks:
            return None
        return self.database.tip()

    async def read(self, work):
        assert self._open, "read from a closed provider"
        await self._travel()
        if self._fails():
            raise ProviderError("a read failed")
        result = work(self.database)
        await self._travel()
        return result

    async def write(self, work):
        assert self._open, "write to a closed provider"
        assert not self._writing, "writes overlap"
        database, self._writing = self.database, True
        try:
            await self._travel()
            await self._lock()
            kept = False
            with trio.CancelScope(shield=True):
                try:
                    await self._travel()
                    result = self._run(work)
                    kept = database.keeping
                    return result
                finally:
                    await self._answer(kept)
        finally:
            self._writing = False

    async def _lock(self):
        database = self.database
        for _ in range(4):
            if database.locked_by is self or database.locked_until <= trio.current_time():
                database.locked_by, database.locked_until = self, math.inf
                return
            await trio.sleep(LOCK_WAIT / 4 * self._rng.random())
        raise Busy("the write lock is taken")

    async def _answer(self, kept):
        database = self.database
        if not kept:
            database.locked_until = 0
        await self._travel()
        if kept:
            database.locked_until = trio.current_time() + LOCK_KEPT

    def _run(self, work):
        if not self._fails():
            return self.database.commit(self, work)
        down = trio.current_time() < self._down_until
        how = "early" if down else self._rng.choice(["early", "late", "lost", "landed", "landed"])
        if self._rng.random() < self._plan.outages:
            self._down_until = max(self._down_until, self._outage_end(down))
        if how == "early":
            raise ProviderError("a write failed")
        if how == "landed":
            self.database.commit(self, work)
            raise Uncertain("the answer was lost")
        error = ProviderError("the disk is full") if how == "late" else Uncertain("no answer")
        return self.database.roll_back(work, error)

    def _outage_end(self, down):
        return 0 if down else trio.current_time() + self._rng.choice([0.1, 0.5, 6, 12])

    def _fails(self):
        if self.database.healthy:
            return False
        now = trio.current_time()
        fails = now < self._down_until or self._rng.random() < self._plan.failures
        if fails:
            self.troubles.append(now)
        return fails

    async def _travel(self):
        chance = self._rng.random()
        if chance < self._plan.slowness:
            await trio.sleep(self._rng.choice([0.001, 0.001, 0.003, 0.01, 0.03]))
        elif chance < 0.8:
            for _ in range(self._rng.choice([1, 1, 2, 4])):
                await trio.lowlevel.checkpoint()
