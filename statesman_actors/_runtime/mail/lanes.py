"""Taking work from the lanes of one state: one task for a lane at a time, and lanes in turn.

Storage is the only queue. Memory holds just the names of some lanes that are worth a look. A name
comes from a commit of this root, or from a sweep, which finds whatever else there is. A small
message that this root has just stored is kept with its lane's name, and presumed to be first there.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import islice

import attrs

from ..._ledger import claims, queue
from ..._ledger.queue import Found, Item
from ..._model.errors import StatesmanError
from ..._model.records import Cell, Tip
from ..._model.times import micros
from ...providers.brief import brief
from ...providers.protocol import Reader, may_plan
from ..lifetime import Lifetime
from ..storage import Storage
from ..tasks import TaskPool
from ..waiting import ParkingLot, Wakeup
from .rests import Rests
from .sweep import Sweep
from .work import Front, Served, Work

_MOST_WANTED = 4096  # lanes of one share. Those beyond are left to a sweep.
_AT_ONCE = 256  # lanes in one read
_SMALL = 2048  # characters of a message that is delivered from memory
_RETRY = 0.5  # seconds after a read that failed


@attrs.define(eq=False)
class _Share:
    """The lanes whose first item is of one sort. No share waits for another's places."""

    key: object
    free: int
    wanted: dict[str, Found | None] = attrs.Factory(dict)  # with the item presumed to be first
    taken: int = 0
    sweep: Sweep = attrs.field(init=False)


class Lanes:
    def __init__(
        self,
        path: str,
        work: Work,
        rests: Rests,
        storage: Storage,
        lifetime: Lifetime,
        tasks: TaskPool,
        now: Callable[[], int],
    ) -> None:
        self._work, self._storage, self._lifetime = work, storage, lifetime
        self._tasks, self._now = tasks, now
        self.kind = work.kind
        self.prefix = queue.lanes_prefix(lifetime.name, path, work.kind)
        self._name = f"{lifetime.name}:{path} {work.kind}s"
        # A plan cannot prove that an item is first, and saves more time than the read takes.
        self._presumes = work.kind == "message" and not may_plan(storage.provider)
        self._rests = rests
        rests.ends_at.listen(self.sweep_at)
        self._shares = {key: _Share(key, places) for key, places in work.places.items()}
        for share in self._shares.values():
            ready_at, feed = partial(self._ready_at, share), partial(self._feed, share)
            share.sweep = Sweep(self._name, self.prefix, ready_at, feed, storage, lifetime, now)
            rests.forgotten.listen(share.sweep.put_off)
        self._busy: set[str] = set()  # being read or served
        self._changed, self._progress, self._started = Wakeup(), ParkingLot(), False

    @property
    def quiet(self) -> bool:
        return not self._busy and not any(s.wanted or s.sweep.due for s in self._shares.values())

    def expect(self, item: Item, new: Cell | None = None) -> None:
        """This item has been stored in its lane: just now, if its `new` cell is given."""
        if (share := self._shares.get(self._work.share_of(item))) is None:
            return
        lane = item.lane
        alone = self._presumes and lane not in share.wanted and lane not in self._busy
        if alone and new is not None and len(new.value or "") <= _SMALL:
            self._want(share, lane, Found(item, new))
        else:
            self._want(share, lane)

    def sweep_at(self, time: int, *, patient: bool = False) -> None:
        """A `patient` sweep leaves new messages to the process that sent them."""
        for share in self._shares.values():
            share.sweep.expect(time, patient=patient)

    async def until_quiet(self) -> None:
        for share in self._shares.values():
            await share.sweep.until_done()
        while self._busy or any(share.wanted for share in self._shares.values()):
            self._lifetime.check_open()
            await self._progress.park()

    async def until_idle(self) -> None:
        while self._busy and not self._lifetime.closed:
            await self._progress.park()

    def _want(self, share: _Share, lane: str, first: Found | None = None) -> None:
        # The busy lanes may all be wanted again, and must leave room for those that can start.
        if len(share.wanted) >= _MOST_WANTED + len(self._busy):
            share.sweep.expect(0)
            return
        share.wanted[lane] = first
        self._changed.set()
        if not self._started and not self._lifetime.closed:
            self._started = True
            self._lifetime.spawn(self._name, self._run)

    async def _feed(self, share: _Share, lanes: list[str]) -> None:
        """Queue what a sweep has found, and hold the sweep up until it has had its turn."""
        for lane in lanes:
            self._want(share, lane)
        turn = share.taken + len(share.wanted)
        while share.taken < turn and len(share.wanted) > _AT_ONCE + len(self._busy):
            await self._progress.park()

    def _ready_at(self, share: _Share, lane: str, first: Item | None) -> int | None:
        """For a sweep: when the lane has work for this share, unless it has none."""
        if lane in self._busy:  # the task at work may not have seen all that it holds now
            return 0
        if first is not None and self._shares.get(self._work.share_of(first)) is not share:
            return None
        return self._not_before(share, lane, 0 if first is None else first.retry_at)

    def _not_before(self, share: _Share, lane: str, retry_at: int) -> int:
        time, pause = self._rests.until(lane, retry_at), self._work.paused_for(share.key)
        return max(time, self._now() + micros(pause) + 1) if pause else time

    async def _run(self) -> None:
        try:
            while True:
                await self._changed.wait()
                if not self._lifetime.closing and (unread := self._take_turns()):
                    await self._read(unread)
        finally:
            self._progress.unpark_all()

    def _take_turns(self) -> dict[str, _Share]:
        """Start on the lanes that there are places for. Returns those that have to be read."""
        unread = {}
        for share in self._shares.values():
            idle = (lane for lane in share.wanted if lane not in self._busy)
            for lane in list(islice(idle, min(share.free, _AT_ONCE))):
                first = share.wanted.pop(lane)
                self._busy.add(lane)
                share.free, share.taken = share.free - 1, share.taken + 1
                if first is None:
                    unread[lane] = share
                else:
                    self._start(share, Front(lane, [first], presumed=True))
                self._changed.set()
        return unread

    async def _read(self, chosen: dict[str, _Share]) -> None:
        read = partial(_read_fronts, self.prefix, list(chosen), self._work)
        try:
            fronts = await self._storage.read_at_tip(brief(read, len(chosen)))
        except StatesmanError:
            fronts = {}
            self.sweep_at(self._now() + micros(_RETRY))
        for lane, share in chosen.items():
            cells, lease = fronts.get(lane, ([], None))
            found = self._decoded(cells[: self._work.batch])
            following = cells[len(found)] if len(cells) > len(found) else None
            self._start(share, Front(lane, found, following, lease))
            if cells and cells[0].value is None:  # the read was full
                self._want(share, lane)

    def _start(self, share: _Share, front: Front) -> None:
        if not self._may_serve(share, front):
            self._release(share, front.lane)
        elif not self._work.start(front, partial(self._served, share, front)):
            self._tasks.start(self._name, partial(self._serve, share, front))

    def _decoded(self, cells: list[Cell]) -> list[Found]:
        found = []
        for cell in cells:
            if cell.value is None:
                break
            try:
                found.append(Found(queue.from_cell(cell), cell))
            except StatesmanError as damage:
                if not found:
                    self._rests.begin(queue.id_of(cell), cell.key.replace("\t", " "), damage)
                break
        return found

    def _may_serve(self, share: _Share, front: Front) -> bool:
        if not front.found or self._lifetime.closing or not self._storage.ledger.writable:
            return False
        first = front.found[0].item
        if not front.presumed and self._shares.get(self._work.share_of(first)) is not share:
            self.expect(first)
            return False
        ready_at = self._not_before(share, front.lane, first.retry_at)
        if ready_at and ready_at > self._now():
            share.sweep.expect(ready_at)
            return False
        return True

    async def _serve(self, share: _Share, front: Front, _: object) -> None:
        served = Served.LEFT
        try:
            served = await self._work.serve(front)
        finally:
            self._served(share, front, served)

    def _served(self, share: _Share, front: Front, served: Served) -> None:
        self._release(share, front.lane)
        if served is Served.AGAIN:
            self._want(share, front.lane)
        elif front.following is not None and served is Served.DONE:
            if found := self._decoded([front.following]):
                self.expect(found[0].item)
            else:
                self._want(share, front.lane)

    def _release(self, share: _Share, lane: str) -> None:
        self._busy.remove(lane)
        share.free += 1
        self._changed.set()
        if self._progress:
            self._progress.unpark_all()


def _read_fronts(
    prefix: str, lanes: list[str], work: Work, tx: Reader, _: Tip
) -> dict[str, tuple[list[Cell], Cell | None]]:
    """With one cell more than can be served, which tells whether the lane goes on."""
    by_lane = queue.read_lanes(tx, prefix, lanes, work.batch + 1)
    wanted = {lane: claims.effects_lease(lane) for lane in by_lane if work.leased}
    leases = {cell.key: cell for cell in tx.cells(list(wanted.values()))}
    return {lane: (cells, leases.get(wanted.get(lane, ""))) for lane, cells in by_lane.items()}
