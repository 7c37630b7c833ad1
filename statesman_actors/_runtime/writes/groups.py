"""Running transactions in groups: hold their actors, chain them, commit once, let go.

Transactions that share a partition form a group, and groups run side by side. A partition is in
one group at a time, and a group never waits for a load, so holds cannot deadlock. A hold queues in
the mailbox like any write, so neither side starves the other.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ..._model.records import Address
from ..actors.directory import Directory
from ..commits.chain import Chain
from ..commits.committer import Committer
from ..commits.queue import RequestQueue
from ..commits.request import Request, Turn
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
    def __init__(self, directory: Directory, committer: Committer, lifetime: Lifetime) -> None:
        self._directory, self._committer, self._lifetime = directory, committer, lifetime
        self._arrivals: list[Spanning] = []
        self._deferred: list[Spanning] = []  # behind a group, or behind one another
        self._busy: set[Partition] = set()  # in a group
        self._wanted: set[Partition] = set()  # by the deferred
        self._look_at_deferred = False
        self._withdrawals = 0
        self._changed = Wakeup()

    @property
    def waiting(self) -> int:
        return len(self._arrivals) + len(self._deferred)

    def add(self, request: Spanning) -> None:
        self._arrivals.append(request)
        self._changed.set()

    def count_withdrawal(self) -> None:
        """While storage is stuck, nothing else takes withdrawn requests off the list."""
        self._withdrawals += 1
        if 2 * self._withdrawals > len(self._deferred):
            self._look_at_deferred = True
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
        requests, self._arrivals = self._arrivals, []
        if self._look_at_deferred:
            requests, self._deferred = self._deferred + requests, []
            self._wanted, self._look_at_deferred, self._withdrawals = set(), False, 0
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

    async def _run_group(self, group: list[Spanning], partitions: list[Partition]) -> None:
        queue = RequestQueue()
        queue.put_back(group)
        try:
            mailboxes = [self._directory.enter(partition) for partition in partitions]
            holds = [Turn(mailbox.pause) for mailbox in mailboxes]
            for mailbox, hold in zip(mailboxes, holds, strict=True):
                mailbox.send(hold)
            for partition, hold in zip(partitions, holds, strict=True):
                try:
                    await hold.wait()
                except Exception as error:  # its head could not be read
                    for request in group:
                        if request.needs(partition.address):
                            request.fail(own_copy(error))
            await self._commit_all(group, queue)
        finally:
            queue.close(self._lifetime.closed_error)
        for partition, mailbox, hold in zip(partitions, mailboxes, holds, strict=True):
            if hold.taken:
                mailbox.resume()
            self._directory.leave(partition)
        self._busy.difference_update(partitions)
        if not self._wanted.isdisjoint(partitions):
            self._look_at_deferred = True
            self._changed.set()

    async def _commit_all(self, group: list[Spanning], queue: RequestQueue) -> None:
        chain = Chain(queue, self._committer)
        queue.send(Turn())  # comes last, when every request is done
        while (request := await queue.receive()) and not isinstance(request, Turn):
            if chain.must_back_off:
                queue.put_back([request])
                await chain.back_off()
            else:
                chain.commit(request, _partitions_of(r for r in group if not r.done))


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
