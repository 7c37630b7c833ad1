"""One process, which opens and closes roots: by plan, to deploy, and after a rewind."""

import contextlib
import itertools

import trio

import statesman_actors as sa

from .clocks import OFFSETS, Clock, current_clock, true_time
from .history import NEVER, cancel_soon, ran_out_of_patience, require, tells_of_a_rewind
from .storage import Client


class Process:
    """Each time it starts it has a new provider and a new root, of the same name as all others."""

    def __init__(self, world, name, read_only):
        self.world, self.name, self.read_only = world, name, read_only
        self.root = self.client = None
        self.up = trio.Event()
        self.held = {}
        self.clock = Clock(world.tick)
        if world.plan.skewed:
            self.clock.set(world.rng.choice(OFFSETS))

    def handle(self, place):
        handle = self.root.handle(self.client.states[place[0]], place[1])
        if self.world.rng.random() < 0.4:  # a held handle keeps its observation past eviction
            self.held[place] = handle
        return handle

    async def run(self):
        world, plan, rng = self.world, self.world.plan, self.world.rng
        restarts = plan.restarts
        current_clock.set(self.clock)
        for life in itertools.count():
            client = self._new_client(life)
            try:
                with trio.CancelScope() as scope:
                    if restarts and rng.random() < 0.2:
                        world.nursery.start_soon(cancel_soon, scope, rng.randrange(30))
                    async with self._open(client) as root:
                        self._serve(client, root)
                        if not restarts:
                            if not world.over:
                                await client.retired.wait()
                            if world.over:
                                return
                            continue
                        restarts -= 1
                        await trio.sleep(rng.choice([0.002, 0.02, 0.1, 0.3]) * rng.random())
                        ending = rng.choice(["close", "cancel", "die"])
                        if ending == "cancel":
                            scope.cancel()
                        elif ending == "die" and not world.database.healthy:
                            client.die()
            except (sa.ProviderError, sa.CommitUnknownError) as error:
                excused = client.troubles or (plan.tight and ran_out_of_patience(error))
                excused = excused or (client.exposed and tells_of_a_rewind(error))
                require(excused, "a root failed to open on healthy storage", client, error)
                await trio.sleep(0.05)
            finally:
                world.closing.setdefault(client, world.tick())

    async def recover(self, client):
        """Its root has told of a rewind. It is asked a little more before it is opened again."""
        await self.world.pause(0.03)
        if client not in self.world.closing:
            await self._ask_health()
        for workload in self.world.workloads.values():
            if client not in self.world.closing:
                await workload.after_rewind(self)
        client.retired.set()

    async def settle(self):
        """Return with a root that declares everything and has seen nothing that is lost."""
        world = self.world
        while True:
            await self.up.wait()
            client = self.client
            if world.database.rewound < NEVER and client not in world.closing:
                await self._ask_health()
            if client.lacking:
                client.retired.set()
            elif client.noticed == NEVER and client not in world.closing:
                return
            await trio.sleep(0.01)

    async def _ask_health(self):
        asker = self.world.workloads.get("values", self.world)  # that one judges the answer
        await asker.make(asker.begin(self.client, "health"), self.root.health)

    def _new_client(self, life):
        """Until the run winds down, each life of a process may be another version of the code."""
        world = self.world
        claims = world.plan.single_writer and not self.read_only
        how = {"read_only": self.read_only, "single_writer": claims}
        client = Client(world.database, f"{self.name}{life}", self.clock, **how)
        for workload in world.workloads.values():
            client.states |= workload.declare(client)
        return client

    @contextlib.asynccontextmanager
    async def _open(self, client):
        world, closing = self.world, NEVER
        names = "idle_timeout", "max_active", "mailbox_size", "idempotency_window"
        options = {name: getattr(world.plan, name) for name in names}
        states = client.states.values()
        try:
            async with sa.open_root("sim", states, client, deps=client, **options) as root:
                try:
                    yield root
                finally:
                    world.closing[client], closing = world.tick(), true_time()
                    self.up = trio.Event() if self.up.is_set() else self.up
        finally:
            client.closing_took = true_time() - closing

    def _serve(self, client, root):
        self.root, self.client, self.held = root, client, {}
        self.up.set()
        for workload in self.world.workloads.values():
            workload.serve(self)
