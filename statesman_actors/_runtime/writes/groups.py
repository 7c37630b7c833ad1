"""Running transactions in groups: hold their actors, chain them, commit once, let go.

Transactions that share a partition form a group, and groups run side by side. A partition is in
one group at a time, and a group never waits for a load, so holds cannot deadlock. A hold queues in
the mailbox like any write, so neither side starves the other.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence

from ..._model.records import Address, describe
from ..actors.directory import Directory
from ..commits.chain import Chain
from ..commits.committer import Committer
from ..commits.queue import RequestQueue, Withdrawals
from ..commits.request import Request, Turn
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..partition import Partition
from ..waiting import Wakeup, own_copy

_GROUP = 1024


class Spanning(Request):
    """A request that needs several partitions to itself."""

    __slots__ = ("partitions",)

    def __init__(self, partitions: Sequence[Partition]) -> None:
        Request.__init__(self)
        self.partitions = partitions

    def needs(self, address: Address) -> bool:
        return any(partition.address == address for partition in self.partitions)


class Groups:
    def __init__(
        self, directory: Directory, committer: Committer, checker: HeadChecker, lifetime: Lifetime
    ) -> None:
        self._checker = checker
        self._directory, self._committer, self._lifetime = directory, committer, lifetime
        self._arrivals: deque[Spanning] = deque()
        self._deferred: list[Spanning] = []  # they need a partition that is busy or wanted
        self._busy: set[Partition] = set()  # the partitions of the running groups
        self._wanted: set[Partition] = set()  # the partitions of the deferred requests
        self._look_at_deferred = False
        self._withdrawals = Withdrawals()
        self._changed = Wakeup()

    @property
    def waiting(self) -> int:
        return len(self._arrivals) + len(self._deferred)

    def add(self, request: Spanning) -> None:
        self._arrivals.append(request)
        self._changed.set()

    def count_withdrawal(self) -> None:
        if self._withdrawals.count(self._arrivals, self.waiting):
            self._look_at_deferred = True  # `_start_groups` drops those that were deferred
            self._changed.set()

    async def run(self) -> None:
        try:
            while True:
                await self._changed.wait()
                self._start_groups()
        finally:
            for request in (*self._deferred, *self._arrivals):
                request.fail(self._lifetime.closed_error())

    def _start_groups(self) -> None:
        requests, room = [], self._directory.most_busy - len(self._busy)
        while self._arrivals and room > 0:  # the others wait until a group has ended
            requests.append(request := self._arrivals.popleft())
            room -= 0 if request.done else len(request.partitions)
        if self._look_at_deferred:
            requests, self._deferred = self._deferred + requests, []
            self._wanted, self._look_at_deferred = set(), False
        free, blocked = list[Spanning](), list[Spanning]()
        for request in requests:
            if request.done:
                continue
            needed = request.partitions
            if self._busy.isdisjoint(needed) and self._wanted.isdisjoint(needed):
                free.append(request)
            else:
                blocked.append(request)
                self._wanted.update(needed)
        for related in _related(free):
            for request in related[_GROUP:]:
                self._deferred.append(request)
                self._wanted.update(request.partitions)
            group = related[:_GROUP]
            partitions = _partitions_of(group)
            self._busy.update(partitions)
            name = f"{self._lifetime.name} transactions"
            self._lifetime.spawn(name, self._run_group, group, partitions)
        self._deferred += blocked
        if self._arrivals and len(self._busy) < self._directory.most_busy:
            self._changed.set()

    async def _run_group(self, group: list[Spanning], partitions: list[Partition]) -> None:
        queue = RequestQueue()
        queue.put_back(group)
        try:
            holds = [(partition, self._directory.hold(partition)) for partition in partitions]
            await self._read_heads(
                group, [p for p, turn in holds if turn is None and p.checked < 0]
            )
            for partition, turn in holds:
                try:
                    if turn is not None:
                        await turn.wait()
                except Exception as error:  # its actor could not read its head
                    _fail(group, partition, error)
            await self._commit_all(group, queue)
        finally:
            queue.close(self._lifetime.closed_error)
        for partition, turn in holds:
            self._directory.release(partition, turn)
        self._busy.difference_update(partitions)
        if not self._wanted.isdisjoint(partitions):
            self._look_at_deferred = True
        if self._look_at_deferred or self._arrivals:
            self._changed.set()

    async def _read_heads(self, group: list[Spanning], unread: list[Partition]) -> None:
        if not unread:
            return
        try:
            damaged = (await self._checker.check_sound(unread)).damaged
            errors = {p: damaged[p.address] for p in unread if p.address in damaged}
            for partition, damage in errors.items():
                _fail(group, partition, own_copy(damage, describe(partition.address)))
        except Exception as error:
            for request in group:
                if any(partition.checked < 0 for partition in request.partitions):
                    request.fail(own_copy(error, request.subject()))

    async def _commit_all(self, group: list[Spanning], queue: RequestQueue) -> None:
        chain = Chain(queue, self._committer)
        queue.send(Turn())  # comes last, when every request is done
        while (request := await queue.receive()) and not isinstance(request, Turn):
            if chain.must_back_off:
                queue.put_back([request])
                await chain.back_off()
            else:
                chain.commit(request, _partitions_of(r for r in group if not r.done))


def _fail(group: list[Spanning], partition: Partition, error: Exception) -> None:
    for request in group:
        if not request.done and request.needs(partition.address):
            request.fail(own_copy(error))


def _partitions_of(requests: Iterable[Spanning]) -> list[Partition]:
    return list({partition: None for request in requests for partition in request.partitions})


def _related(requests: list[Spanning]) -> Iterable[list[Spanning]]:
    """The requests in sets that share no partition, each in order of arrival."""
    leaders: dict[Partition, Partition] = {}

    def leader(partition: Partition) -> Partition:
        while (above := leaders.setdefault(partition, partition)) is not partition:
            leaders[partition] = leaders[above]
            partition = leaders[above]
        return partition

    for request in requests:
        first = leader(request.partitions[0])
        for partition in request.partitions[1:]:
            leaders[leader(partition)] = first
    groups: dict[Partition, list[Spanning]] = {}
    for request in requests:
        groups.setdefault(leader(request.partitions[0]), []).append(request)
    return groups.values()
