"""Keeping watched derived partitions up to date, with one task for each."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import partial

import trio

from ..._model.errors import ProviderError, StatesmanError
from ..._model.heads import Head
from ..._model.records import FAULTED, REFRESHED, describe
from ..._model.times import FOREVER, backoff, micros
from ..changes.audience import Audiences
from ..changes.tail import POLL
from ..clock import longest_sleep
from ..heads import HeadChecker
from ..lifetime import Lifetime
from ..partition import Partition
from ..waiting import ParkingLot, Wakeup
from .evaluator import Evaluator
from .nodes import Node


class Follower:
    """What the watches of one derived partition share."""

    def __init__(self, node: Node) -> None:
        self.node, self.address = node, node.address
        self.watches = 0
        self.news = ParkingLot()
        self.error: Exception | None = None  # one that trying again would not end
        self.inputs: set[Partition] = set()
        self.scope, self.wakeup = trio.CancelScope(), Wakeup()


_Group = dict[Follower, None]


class Followers:
    def __init__(
        self,
        evaluator: Evaluator,
        checker: HeadChecker,
        audiences: Audiences,
        lifetime: Lifetime,
        now: Callable[[], int],
    ) -> None:
        self._evaluator, self._checker, self._audiences = evaluator, checker, audiences
        self._lifetime, self._now = lifetime, now
        self._followers: dict[Node, Follower] = {}
        # An input has one observer, however many depend on it.
        self._dependants: dict[Partition, tuple[Callable[[Head], None], _Group]] = {}
        self._busy: set[Follower] = set()
        self._quiet = ParkingLot()

    @property
    def quiet(self) -> bool:
        return not self._busy

    async def settle(self) -> None:
        for follower in self._followers.values():
            self._wake(follower)  # an input may have expired
        while self._busy:
            await self._quiet.park()

    def join(self, node: Node) -> Follower:
        """Add a watch to a partition, which must already have a result."""
        self._lifetime.check_open()
        if (follower := self._followers.get(node)) is None:
            follower = self._followers[node] = Follower(node)
            self._busy.add(follower)
            self._lifetime.spawn(f"{describe(node.address)} follower", self._follow, follower)
        follower.watches += 1
        return follower

    def leave(self, follower: Follower) -> None:
        follower.watches -= 1
        if not follower.watches:
            del self._followers[follower.node]
            follower.scope.cancel()

    def notice(self, node: Node) -> None:
        """The partition has a new result, which may have other inputs."""
        if (follower := self._followers.get(node)) is not None:
            follower.error = None
            follower.news.unpark_all()
            self._wake(follower)

    async def _follow(self, follower: Follower) -> None:
        failures = 0
        try:
            with follower.scope:
                while True:
                    try:
                        wake_at, failures = await self._catch_up(follower), 0
                    except ProviderError:
                        failures += 1
                        wake_at = self._now() + micros(backoff(failures, POLL, 1))
                    except (StatesmanError, RecursionError) as error:
                        follower.error, wake_at = error, FOREVER
                        follower.news.unpark_all()
                    self._rest(follower)
                    longest = longest_sleep() if wake_at < FOREVER else math.inf
                    await follower.wakeup.wait_until(wake_at, self._now(), longest)
                    self._busy.add(follower)
        finally:
            self._depend(follower, ())
            self._rest(follower)
            follower.news.unpark_all()

    async def _catch_up(self, follower: Follower) -> int:
        """Evaluate until the result rests on the latest heads. Returns when it expires."""
        while True:
            follower.wakeup.clear()
            result = follower.node.result
            assert result is not None
            basis = result.basis
            if basis.revisions.keys() != follower.inputs:
                await self._listen(follower, basis.revisions)
                continue
            moved, expired = basis.moved(), self._now() >= basis.expires
            if not (moved or expired):
                return basis.expires
            # If loads led to more loads, two watches could keep each other loading for ever.
            loaded = all(p.head.record.operation in (REFRESHED, FAULTED) for p in moved)
            await self._evaluator.evaluate(follower.node, follower, passive=loaded and not expired)

    async def _listen(self, follower: Follower, inputs: Collection[Partition]) -> None:
        """The tail tells only of commits from now on, so the heads are checked once as well."""
        self._depend(follower, inputs)
        try:
            await self._checker.make_all_current(inputs)
        except StatesmanError:
            self._depend(follower, ())  # so that the next try checks them too
            raise

    def _depend(self, follower: Follower, inputs: Collection[Partition]) -> None:
        before, follower.inputs = follower.inputs, set(inputs)
        for partition in follower.inputs - before:
            if partition not in self._dependants:
                followers: _Group = {}
                observer = partial(self._wake_all, followers)
                self._dependants[partition] = observer, followers
                partition.add_observer(observer)
                self._audiences.join(partition, watching=True)
            self._dependants[partition][1][follower] = None
        for partition in before - follower.inputs:
            del self._dependants[partition][1][follower]
            if not self._dependants[partition][1]:
                partition.remove_observer(self._dependants.pop(partition)[0])
                self._audiences.leave(partition, watching=True)

    def _wake_all(self, followers: _Group, _: Head) -> None:
        for follower in followers:
            self._wake(follower)

    def _wake(self, follower: Follower) -> None:
        if not self._lifetime.closed:
            self._busy.add(follower)
            follower.wakeup.set()

    def _rest(self, follower: Follower) -> None:
        self._busy.discard(follower)
        if not self._busy:
            self._quiet.unpark_all()
