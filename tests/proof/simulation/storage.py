"""One simulated database with many clients, and a journal of all that it ever committed."""

import contextvars
import copy
import itertools
import json
import math
import pickle

import attrs
import trio

from statesman_actors import Operation, ProviderError
from statesman_actors.providers.memory import MemoryStore
from statesman_actors.providers.protocol import Busy, Provider, Uncertain

from .clocks import true_time
from .history import NEVER, require

LOCK_WAIT = 0.02
LOCK_KEPT = 0.005
OPERATIONS = list(Operation)

# The keys of cells, as the storage format has them
MANIFEST, EPOCH, ENTRY, REMOVED = "manifest\tsim", "epoch\t", "entry\t", "removed"
WAITING = "mail\t", "effect\t", "delayed\t"

current_call = contextvars.ContextVar("current_call", default=None)


def change_id(record):
    return f"{record.position}-{record.commit_id:x}"


@attrs.define
class Commit:
    tick: int
    client: "Client"
    call: object  # the call in whose own task it was made, if any
    records: list
    moment: int  # the true time


@attrs.define
class Timeline:
    """All that storage committed on its way to one state."""

    journal: list = attrs.Factory(list)
    ends: list = attrs.Factory(lambda: [(0, 0)])  # (tick, position) for each move of the tip
    claims: list = attrs.Factory(list)  # (tick, client)
    manifests: list = attrs.Factory(list)  # (client, whether each stored state is sensitive)
    pruned: dict = attrs.Factory(dict)  # the tick at which each position was removed

    def position_at(self, tick):
        return max(position for moved, position in self.ends if moved < tick)

    def displaced(self, client, tick):
        claims = [claimant for claimed, claimant in self.claims if claimed < tick]
        return bool(claims) and claims[-1] is not client

    def copy(self):
        return Timeline(*map(copy.copy, attrs.astuple(self, recurse=False)))


class Database(MemoryStore):
    """`tick()` orders everything that happens in a simulation, also within one instant."""

    def __init__(self, rng, plan):
        super().__init__()
        self.rng, self.plan = rng, plan
        self.tick = itertools.count(1).__next__
        self.timelines = [Timeline()]  # the last one stands
        self.copied_at = self.rewound = NEVER  # a position, and a tick
        self._copy, self._copied = None, trio.Event()
        self._trimmed = []
        self.breaches = []  # (promise, evidence)
        self._clearings = set()
        self.healthy = False
        self.locked_by, self.locked_until = None, 0
        self.appended, self.keeping, self.swept = [], False, False

    @property
    def timeline(self):
        return self.timelines[-1]

    @property
    def journal(self):
        return self.timeline.journal

    @property
    def doomed(self):
        """Whether it holds commits that a rewind would lose."""
        return self._copy is not None

    def manifest(self):
        """Whether each stored state is sensitive."""
        states = [s for cell in self.cells([MANIFEST]) for s in json.loads(cell.value)["states"]]
        return {state["path"]: state["sensitive"] for state in states}

    def cells_of(self, *kinds):
        return [cell for kind in kinds for cell in self.scan(kind, None, 10**6)]

    def items_for(self, paths, kinds=WAITING):
        """The cells of the messages and effects for those states."""
        return [c for c in self.cells_of(*kinds) if json.loads(c.value)["path"] in paths]

    def tables(self):
        return {name: getattr(self, name) for name in vars(MemoryStore())}

    def append(self, records):
        stored = [copy.copy(record) for record in records]
        self.appended = self.appended + stored
        super().append(stored)

    def put(self, cells):
        self.swept |= any(cell.key.startswith(EPOCH) for cell in cells)
        super().put(cells)

    def trim(self, first_kept):
        older = [(address, n) for address, kept in first_kept for n in range(1, kept)]
        self._trimmed += [record.position for record in self.records(older)]
        return super().trim(first_kept)

    def remove(self, addresses):
        self._trimmed += [
            r.position for a in addresses for r in self._histories.get(a, {}).values()
        ]
        return super().remove(addresses)

    def keep_lock(self):
        self.keeping = self.plan.keeps_lock
        return self.keeping

    def commit(self, client, work):
        self.appended, self.keeping, self.swept = [], False, False
        self._trimmed = []
        tip, manifest, call = self.tip(), self.cells([MANIFEST]), current_call.get()
        backup, removed = self._backup(), self.cells([REMOVED])
        result = self.atomically(work)
        if backup and self.appended:
            self._copy, self.copied_at = backup, tip.position
            self._copied.set()
        timeline, tick = self.timeline, self.tick()
        if self.appended or (call and (self.swept or call.kind == "revert")):
            timeline.journal.append(Commit(tick, client, call, self.appended, true_time()))
        if self.tip().position != tip.position:
            timeline.ends.append((tick, self.tip().position))
            self._check_log(client, tick, tip, self.cells([REMOVED]) != removed)
        if client.operator == "clear":  # its deletion only stops a load
            self._clearings.update(record.commit_id for record in self.appended)
        self._check_entries(client)
        if self.tip().token != tip.token:
            timeline.claims.append((tick, client))
        if self.cells([MANIFEST]) != manifest:
            timeline.manifests.append((client, self.manifest()))
        timeline.pruned.update(dict.fromkeys(self._trimmed, tick))
        return result

    def check(self):
        for promise, evidence in self.breaches:
            require(False, promise, *evidence)

    def _expect(self, condition, promise, *evidence):
        """It cannot raise here, as the runtime would take that for a fault of storage."""
        if not condition:
            self.breaches.append((promise, evidence))

    def _check_log(self, client, tick, before, removed):
        """Only a removal uses up a position without a record."""
        records, end = self.appended, self.tip().position
        positions = [record.position for record in records] + [end] * removed
        in_a_row = positions == list(range(before.position + 1, end + 1))
        self._expect(in_a_row, "positions do not run 1, 2, 3", before, *records)
        times = [before.time, *(record.time for record in records)]
        self._expect(times == sorted(times), "commit times fell", before, *records)
        self._expect(all(r.commit_end <= end for r in records), "a commit is incomplete", *records)
        displaced = before.claimed if client.operator else self.timeline.displaced(client, tick)
        self._expect(not displaced, "a displaced writer wrote", client, *records)

    def _check_entries(self, client):
        for cell in self.cells_of(ENTRY):
            head = self._heads.get((*cell.key.split("\t")[1:3], json.loads(cell.value)))
            operation = head and OPERATIONS[head.operation]
            asked = operation is Operation.DELETED and head.deleted_at
            wiped = asked and head.commit_id not in self._clearings
            erased = head is None or operation is Operation.ERASED or wiped
            self._expect(not erased, "an erased partition has an entry", client, cell)

    def _backup(self):
        plan = self.plan
        if plan.rewinds and self.copied_at == NEVER and len(self.journal) + 1 >= plan.copied_before:
            return pickle.dumps(self.tables()), self.timeline.copy()
        return None

    async def rewind(self, processes):
        """A failover to a replica that lagged. One client may be slow to find the new server."""
        await self._copied.wait()
        await trio.sleep(self.rng.choice([0, 0.003, 0.03, 0.1]) * self.rng.random())
        if not self.healthy:
            (tables, timeline), self._copy = self._copy, None
            vars(self).update(pickle.loads(tables))
            self.timelines.append(timeline)
            self.rewound = self.tick()
            late = self.rng.choice(processes).client
            if late is not None:
                late.away_until = trio.current_time() + self.rng.choice([0, 0.05, 0.15])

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

    def __init__(self, database, name, clock, *, operator=None, **options):
        super().__init__(retention=database.plan.retention, **options)
        self.shared = database.plan.shared
        self.name, self.database, self.clock = name, database, clock
        self.operator = operator  # if it has no root: the one kind of command that it runs
        self.states, self.consumed = {}, []  # what its root declares
        self.lacking = False  # it declares less than the newest code, and leaves work to that
        self.secrets = set()  # the paths that its root must treat as sensitive
        self.exposed = False  # it was shown storage between the copy and the rewind
        self.noticed = NEVER  # the tick at which its root first told of a rewind
        self.retired = trio.Event()  # its root is to close
        self.cut_off = False  # it met an outage that outlasts a lease
        self.closing_took = 0
        self.away_until = 0
        self.troubles = []  # when it failed on purpose
        self._rng, self._plan = database.rng, database.plan
        self._down_until = 0
        self._open = self._writing = False

    def __repr__(self):
        return self.name

    def die(self):
        """As when its process is killed, nothing more of it reaches storage."""
        self._down_until, self.cut_off = NEVER, True

    async def open(self):
        await self._travel()
        self._open = True

    async def close(self):
        assert not self._writing, "closed during a write"
        self._open = False

    def peek(self):
        down = trio.current_time() < self._down_until and not self.database.healthy
        if down or self._rng.random() >= self._plan.peeks or trio.current_time() < self.away_until:
            return None
        self.exposed |= self.database.doomed
        return self.database.tip()

    async def read(self, work):
        assert self._open, "read from a closed provider"
        await self._connect()
        if self._fails():
            raise ProviderError("a read failed")
        self.exposed |= self.database.doomed
        result = work(self.database)
        await self._travel()
        return result

    async def write(self, work):
        assert self._open, "write to a closed provider"
        assert not self._writing, "writes overlap"
        database, self._writing = self.database, True
        try:
            await self._connect()
            await self._lock()
            kept = False
            with trio.CancelScope(shield=True):
                try:
                    await self._travel()
                    result = self._run(work)
                    kept = database.keeping
                    return result
                finally:
                    self.exposed |= database.doomed
                    await self._answer(kept)
        finally:
            self._writing = False

    async def _connect(self):
        await self._travel()
        if trio.current_time() < self.away_until:
            await trio.sleep_until(self.away_until)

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
            self.cut_off |= self._down_until > trio.current_time() + 1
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
