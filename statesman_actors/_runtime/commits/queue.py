"""Requests in the order of their arrival, for the one task that serves them."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..waiting import Sleeper
from .request import Request, Turn

R = TypeVar("R", bound=Request)


class Withdrawals:
    """Clears a queue of withdrawn requests, which would pile up while storage is stuck."""

    __slots__ = ("_count",)

    def __init__(self) -> None:
        self._count = 0

    def count(self, queue: deque[R], waiting: int) -> bool:
        """Count one. Once they are over half of those `waiting`, drop them and return true."""
        self._count += 1
        if 2 * self._count <= waiting:
            return False
        kept = [request for request in queue if not request.done]
        queue.clear()
        queue.extend(kept)
        self._count = 0
        return True


class RequestQueue(Sleeper):
    """A channel that can also take requests back at its front, and be paused.

    Its task sleeps while it is paused, and is woken only if there is then more to do.
    """

    __slots__ = ("_closed_error", "_paused", "_requests", "_withdrawals")

    def __init__(self) -> None:
        super().__init__()
        self._requests: deque[Request] = deque()
        self._paused = False
        self._withdrawals = Withdrawals()
        self._closed_error: Callable[[], Exception] | None = None

    def send(self, request: Request) -> None:
        if self._closed_error is not None:
            request.fail(self._closed_error())
            return
        self._requests.append(request)
        if not self._paused:
            self._wake()

    async def receive(self) -> Request | None:
        """The next request, or `None` once it is closed. It is a checkpoint only if it waits."""
        while self._paused or not self._requests:
            if self._closed_error is not None:
                return None
            await self._sleep()
        return self._requests.popleft()

    def receive_chainable(self) -> Request | None:
        """The next request, if there is one and it can join the commit of those before it."""
        requests = self._requests
        return requests.popleft() if requests and not isinstance(requests[0], Turn) else None

    def put_back(self, requests: Sequence[Request]) -> None:
        self._requests.extendleft(reversed(requests))
        if self._closed_error is not None:
            self.fail_all(self._closed_error)

    def pause(self) -> None:
        self._paused = True

    def resume(self) -> bool:
        """Returns whether any request is waiting."""
        self._paused = False
        if not self._requests:
            return False
        self._wake()
        return True

    def count_withdrawal(self) -> None:
        self._withdrawals.count(self._requests, len(self._requests))

    def fail_all(self, error: Callable[[], Exception]) -> None:
        while self._requests:
            self._requests.popleft().fail(error())

    def close(self, error: Callable[[], Exception]) -> None:
        """End the task's loop. Whatever waits, or comes later, fails with `error()`."""
        self._closed_error = error
        self.fail_all(error)
        self._wake()
