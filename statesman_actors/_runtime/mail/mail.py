"""A root's messages and effects as one part: the lanes of each state, and who serves them."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import trio

from ..._ledger import queue, stuck
from ..._ledger.queue import Item
from ..._ledger.stuck import Stuck
from ..._model.events import Problem
from ..._model.records import Cell, describe
from ..._model.times import micros, to_datetime
from ...providers.protocol import Reader
from ..commits.committer import Committed, Committer
from ..lifetime import Lifetime
from ..states import OpenState, States
from ..storage import Storage
from ..tasks import TaskPool
from ..telemetry import Telemetry
from ..writes.lease import Renewals
from .courier import Applier, Courier
from .effects import EffectRunner, NewContext
from .lanes import Lanes
from .lookout import Lookout
from .rests import Rests
from .work import Work

_CLOSING = 2  # seconds in which effects may store their results and give back their leases
_UNCLAIMED = 60  # seconds after which an item that no process knows is a problem


class Mail:
    def __init__(
        self,
        states: States,
        new_context: NewContext,
        applier: Applier,
        committer: Committer,
        storage: Storage,
        lifetime: Lifetime,
        telemetry: Telemetry,
    ) -> None:
        self._states, self._storage, self._root = states, storage, lifetime.name
        self._now: Callable[[], int] = committer.now
        self._lanes: dict[tuple[str, str], Lanes] = {}  # by path and kind
        self._rests: dict[Lanes, Rests] = {}
        self._runners: list[EffectRunner] = []
        root, tasks, failures = lifetime.name, TaskPool(lifetime), telemetry.failures
        renewals = Renewals(lifetime)

        def new_rests(state: OpenState, what: str) -> Rests:
            return Rests(what, failures, self._now, sensitive=state.state.sensitive)

        def add(state: OpenState, work: Work, rests: Rests) -> None:
            lanes = Lanes(state.path, work, rests, storage, lifetime, tasks, self._now)
            self._lanes[state.path, work.kind], self._rests[lanes] = lanes, rests

        for state in () if storage.provider.read_only else states:
            if state.state.reducers:
                rests = new_rests(state, "messages")
                add(state, Courier(root, state, applier, rests).work, rests)
            if any(state.state.effects.values()):
                rests = new_rests(state, "effects")
                parts = new_context, applier, rests, renewals, committer, storage, lifetime
                self._runners.append(runner := EffectRunner(root, state, *parts, telemetry))
                add(state, runner.work, rests)
        self.lookout = Lookout(list(self._lanes.values()), storage, lifetime, self._now)
        self.lookout.released.listen(self._expect)
        if not storage.alone:  # once it has seen a parked message, it looks out for a retry
            applier.parked.listen(self.look_again)

    @property
    def has_lanes(self) -> bool:
        return bool(self._lanes)

    @property
    def quiet(self) -> bool:
        lanes = self._lanes.values()
        return not lanes or (not self.lookout.due and all(each.quiet for each in lanes))

    def notice(self, committed: Committed) -> None:
        for proposal in committed.proposals:
            for entry in proposal.queued:
                if entry.delayed:
                    self.lookout.expect(entry.item.time)
                else:
                    self._expect(entry.item, entry.cells[0])

    def look_again(self, _: None = None) -> None:
        """Work may have been stored that `notice` has not seen."""
        self.lookout.expect(0)

    async def run(self) -> None:
        if self._lanes:
            await self.lookout.run()

    async def settle(self) -> None:
        if self._lanes:
            await self.lookout.look(patient=False)
        for lanes in self._lanes.values():
            await lanes.until_quiet()

    async def finish(self) -> None:
        """Before the root closes: stop the effects, so that their leases are given back at once."""
        for runner in self._runners:
            runner.stop()
        with trio.move_on_after(_CLOSING, shield=True):
            for lanes in self._lanes.values():
                if lanes.kind == "effect":
                    await lanes.until_idle()

    async def stuck(self, after: str | None, limit: int) -> list[Stuck]:
        return await self._storage.read_at_tip(
            lambda tx, _: stuck.page(tx, self._root, after, limit)
        )

    async def retry(self, item_id: str) -> bool:
        item = await self._storage.write(lambda draft: stuck.retry(draft, self._root, item_id))
        if item is not None:
            self._expect(item)
        return item is not None

    async def discard(self, item_id: str) -> bool:
        root, paths = self._root, self._states.by_path
        found = await self._storage.write(lambda d: stuck.discard(d, root, paths, item_id))
        self.look_again()  # for whatever waited behind it
        return found

    async def problems(self) -> list[Problem]:
        resting = {lanes: rests.lanes() for lanes, rests in self._rests.items()}

        def read(tx: Reader) -> tuple[list[Problem], dict[Lanes, set[str]]]:
            still = {
                lanes: set(queue.read_lanes(tx, lanes.prefix, rests, 1))
                for lanes, rests in resting.items()
            }
            return [*stuck.problems(tx, self._root), *self._unclaimed(tx)], still

        problems, still = await self._storage.read(read)
        for lanes, rests in resting.items():
            for lane in rests.keys() - still[lanes]:
                self._rests[lanes].end(lane)
                del rests[lane]
            if rests:
                oldest = min(rests.values(), key=lambda rest: rest.since)
                since = to_datetime(oldest.since)
                problems.append(Problem("stuck", oldest.subject, oldest.error, since))
        return problems + [problem for runner in self._runners for problem in runner.problems()]

    def _expect(self, item: Item, new: Cell | None = None) -> None:
        if (lanes := self._lanes.get((item.path, item.kind))) is not None:
            lanes.expect(item, new)

    def _unclaimed(self, tx: Reader) -> Iterator[Problem]:
        before = self._now() - micros(_UNCLAIMED)
        for item in stuck.unclaimed(tx, self._root, self._states.by_path, before, self._handles):
            text = f"No process has taken the {item.kind} {item.name} ({item.id}). Declare it."
            where = describe((self._root, item.path, item.partition))
            yield Problem("stuck", where, text, to_datetime(item.time))

    def _handles(self, item: Item) -> bool:
        state = self._states.by_path[item.path].state
        return (state._reducers if item.kind == "message" else state._effects).can_handle(item.name)
