"""Watching a derived partition."""

from __future__ import annotations

from typing import TypeVar

from ..._model.snapshots import Snapshot, decodable
from ..changes.subscription import Subscription
from ..changes.tail import Tail
from ..lifetime import Lifetime
from ..storage import Storage
from ..waiting import checkpoint, own_copy
from .answers import Result
from .followers import Follower, Followers
from .nodes import Node
from .readers import Readers

T = TypeVar("T")


class DerivedWatch(Subscription[Snapshot[T]]):
    """A derived partition's results, each different from the one before. A slow reader skips."""

    def __init__(
        self,
        tail: Tail,
        storage: Storage,
        lifetime: Lifetime,
        readers: Readers,
        followers: Followers,
        node: Node,
        *,
        with_status: bool,
    ) -> None:
        super().__init__(tail, storage, lifetime)
        self._readers, self._followers, self._node = readers, followers, node
        self._with_status = with_status  # whether a change of status alone is news
        self._follower: Follower | None = None
        self._first: Result | None = None
        self._given: object = None

    async def _start(self) -> None:
        self._first = await self._readers.read(self._node)
        decodable(self._first.snapshot())
        self._follower = self._followers.join(self._node)

    def _stop(self) -> None:
        if self._follower is not None:
            self._followers.leave(self._follower)

    def _wake(self) -> None:
        assert self._follower is not None
        self._follower.news.unpark_all()

    async def _next(self) -> Snapshot[T]:
        follower = self._follower
        assert follower is not None
        await checkpoint()
        while True:
            self._check_live()
            result, self._first = self._first or self._node.result, None
            assert result is not None
            news = result.content, self._with_status and result.basis.stale
            if news != self._given and not self._withdrawn(result):
                self._given = news
                return result.snapshot()
            if follower.error is not None:
                raise own_copy(follower.error)
            if result is self._node.result:
                await follower.news.park()

    def _withdrawn(self, result: Result) -> bool:
        """The follower is about to replace such a result."""
        return result.withdrawn(self._storage.ledger.now(), self._tail.erasures)
