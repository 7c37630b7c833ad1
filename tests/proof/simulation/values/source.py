"""The loader, which is slow, fails, hangs, reads other partitions and asks for pauses."""

import contextlib

import trio

import statesman_actors as sa

from ..clocks import true_time
from ..history import Load
from ..pauses import Pauses
from .domain import RATE


class Source:
    def __init__(self, world):
        self.plan, self.rng, self.tick, self.pause = world.plan, world.rng, world.tick, world.pause
        self.loads, self.pauses, self._new_id = {}, Pauses(), world.new_id
        self.batches = []  # the loads of each call
        self.loader = self._loader()

    def _loader(self):
        """A batch function is the state's loader, or the one field of a `fan_in`."""
        if not self.plan.batches:
            return self.load
        loader = sa.batched(self.load_all, self.plan.batch_size)
        return loader if self.plan.batches == "direct" else sa.fan_in(_only, field=loader)

    async def load(self, context):
        (result,) = (await self.load_all([context])).values()
        if isinstance(result, Exception):
            raise result
        return result

    async def load_all(self, contexts):
        rng, plan, client, root = self.rng, self.plan, contexts[0].deps, contexts[0].root
        self.pauses.note_call(client)
        loads = dict(map(self._begin_load, contexts))
        self.batches.append(list(loads))
        try:
            await self.pause(0.02)
            if rng.random() < plan.nested_loads:
                other = root.handle(client.states[RATE], rng.choice(plan.partitions))
                with contextlib.suppress(sa.LoaderCycleError, sa.StateUnavailableError):
                    await other.get(rng.choice([sa.Read.CURRENT, sa.Read.FRESH]))
            failing = [load for load in loads if rng.random() < plan.loader_faults]
            if failing and rng.random() < 0.1:
                await trio.sleep_forever()
            if failing and plan.retry_after and rng.random() < plan.retry_after:
                raise self.pauses.ask(client, rng.choice([0.005, 0.05]))
            results = {}
            for load, own in loads.items():
                load.succeeded = load not in failing
                value = (load.id,) if own is None else sa.Loaded((load.id,), own)
                results[load.place[1]] = value if load.succeeded else LookupError(load.id)
            return results
        except trio.Cancelled:
            for load in loads:
                load.cancelled = True
            raise
        finally:
            for load in loads:
                load.end, load.ended = self.tick(), true_time()
                load.overran = load.ended - load.began >= plan.refresh.timeout * 1e6 - 1

    def _begin_load(self, context):
        """Returns the load, and the lifetime that it will give its value, if any."""
        own = self.rng.choice([None, None, None, 0, 0.02])
        lifetime = self.plan.freshness.fresh_for if own is None else own
        client, place, previous = context.deps, (RATE, context.partition), context.previous
        load = Load(self._new_id(), client, place, self.tick(), true_time(), lifetime, previous)
        self.loads[load.id] = load
        return load, own


def _only(field):
    return field
