"""One process, which opens and closes roots: by plan, to deploy, and after a rewind."""

import contextlib
import itertools
from functools import partial

import trio

import statesman_actors as sa

from .calls import SUBSCRIPTIONS, Calls, cancel_soon
from .clocks import OFFSETS, Clock, current_clock, true_time
from .history import NEVER, ran_out_of_patience, require, tells_of_a_rewind
from .plan import ALARM, LOG, NOTE, RATE, SIDE, MarkedNumbers, Numbers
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
        if self.world.rng.random() < 0.3:  # a held handle keeps its observation past eviction
            self.held[place] = handle
        if place[0] == NOTE and (snapshot := handle.cached).has_value:
            snapshot.value.append(0)  # a reader's copy is its own to spoil
        return handle

    async def run(self):
        world, plan = self.world, self.world.plan
        restarts = plan.restarts
        current_clock.set(self.clock)
        for life in itertools.count():
            client = Client(
                world.database,
                f"{self.name}{life}",
                self.clock,
                read_only=self.read_only,
                single_writer=plan.single_writer and not self.read_only,
            )
            self._declare(client)
            try:
                with trio.CancelScope() as scope:
                    if restarts and world.rng.random() < 0.2:
                        world.nursery.start_soon(cancel_soon, scope, world.rng.randrange(30))
                    async with self._open(client) as root:
                        self._serve(client, root)
                        if not restarts:
                            if not world.over:
                                await client.retired.wait()
                            if world.over:
                                return
                            continue
                        restarts -= 1
                        await trio.sleep(world.rng.choice([0.002, 0.02, 0.1]) * world.rng.random())
                        if world.rng.random() < 0.5:
                            scope.cancel()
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
        for kind in ("health", "cached"):
            if client not in self.world.closing:
                await self.ask(kind)
        client.retired.set()

    async def settle(self):
        """Return with a root that declares everything and has seen nothing that is lost."""
        world = self.world
        while True:
            await self.up.wait()
            client = self.client
            if world.database.rewound < NEVER and client not in world.closing:
                await self.ask("health")
            untimed = ALARM in client.states and client.states[ALARM].timer is None
            lacking = untimed or len(client.states) < len(world.plan.paths)
            if lacking or client.consumed != world.consumed:
                client.retired.set()
            elif client.noticed == NEVER and client not in world.closing:
                return
            await trio.sleep(0.01)

    async def ask(self, kind):
        call = self.world.begin(self.client, kind)
        await self.world.make(call, getattr(Calls(self.world, self, call), kind))
        return call

    def _declare(self, client):
        """Until the run winds down, each life of a process may be another version of the code."""
        world, plan, rng = self.world, self.world.plan, self.world.rng
        paths, consumed, secrets = plan.paths, world.consumed, plan.secrets
        marked = {path for path, sensitive in world.database.manifest().items() if sensitive}
        if plan.rewinds:  # the mark may be lost before this root reads it
            marked = set()
        timer = plan.timer
        if plan.mixed and not world.database.healthy:
            timer = world.releases.choice(["single", "named", "none"])
            if rng.random() < 0.4:
                paths = rng.sample(paths, rng.randint(1, len(paths)))
            consumed = [path for path in consumed if path in paths and rng.random() < 0.7]
            if rng.random() < 0.5:  # where no mark protects them, tokens would be spent twice
                secrets = [path for path in secrets if path == RATE and path not in marked]
        # Storage has to see the earlier release first, or that one would have removed the field.
        known = LOG in world.database.manifest() and not plan.rewinds
        later = known and world.releases.random() < 0.6
        log = (MarkedNumbers if later else Numbers) if plan.mixed else None
        client.states = plan.states(world.loader, paths, secrets, log, timer)
        client.consumed = consumed
        client.secrets = {*secrets, *marked}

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
        world = self.world
        self.root, self.client, self.held = root, client, {}
        self.up.set()
        kinds = world.rng.sample(SUBSCRIPTIONS, world.rng.choice([0, 0, 1, 2]))
        if client.consumed and not self.read_only:
            kinds.append("consume")
        for kind in kinds:
            world.nursery.start_soon(world.subscribe, self, kind)
        if world.plan.neighbours and not self.read_only:
            world.nursery.start_soon(self._neighbour, client)

    async def _neighbour(self, client):
        """A root of another name on the same provider object, with a lifetime of its own."""
        world, state = self.world, sa.State(SIDE[0], tuple[int, ...], partitioned=True)
        with contextlib.suppress(sa.ProviderError, sa.CommitUnknownError):
            async with sa.open_root("side", [state], client) as root:
                handle = root.handle(state, SIDE[1])
                for _ in range(6):
                    await world.pause(world.plan.pause)
                    call = world.begin(client, "set")
                    call.places, call.terms["value"] = (SIDE,), (call.id,)
                    write = partial(handle.set, (call.id,), metadata={"call": str(call.id)})
                    await world.make(call, write)
