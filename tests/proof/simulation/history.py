"""What callers and loaders saw, for the checks to judge afterwards."""

import math

import attrs
import trio

import statesman_actors as sa

NEVER = math.inf

PATIENCE = 120
"""Simulated seconds after which a caller counts as left waiting."""

CATCH_UP = 45
"""Simulated seconds that subscribers and timers get, once storage is healthy again."""


class Violation(AssertionError):
    """The runtime broke a promise."""


def require(condition, promise, *evidence):
    if not condition:
        raise Violation("\n    ".join([promise, *map(repr, evidence)]))


def ran_out_of_patience(error):
    """Whether it says that other writers, or a held lock, outlasted all retries."""
    if isinstance(error, sa.ConcurrencyError):
        return error.expected_revision is None
    return isinstance(error, sa.ProviderError) and "the write lock is taken" in str(error)


def tells_of_a_rewind(outcome):
    return isinstance(outcome, sa.ProviderError | sa.Health) and "lost commits" in str(outcome)


async def cancel_soon(scope, steps):
    """Cancel within the same instant, between two of the runtime's steps."""
    for _ in range(steps):
        await trio.lowlevel.checkpoint()
    scope.cancel()


class Span:
    """`start` and `end` are ticks. `began` and `ended` are true times."""

    @property
    def offsets(self):
        return self.client.clock.offsets(self.start, self.end)

    @property
    def earliest(self):
        """The lowest time that its process's clock can have shown meanwhile."""
        return self.began + min(self.offsets)

    @property
    def latest(self):
        return self.ended + max(self.offsets)


@attrs.define(eq=False)
class Call(Span):
    """One use of the public API."""

    id: int
    client: object
    start: int
    began: int
    kind: str = ""
    places: tuple = ()  # (path, partition)
    terms: dict = attrs.Factory(dict)
    end: float = NEVER
    ended: float = NEVER
    deadline: float = NEVER  # the time at which it is cancelled
    result: object = None
    error: BaseException | None = None
    cancelled: bool = False
    seen: list = attrs.Factory(list)  # by a subscriber

    @property
    def place(self):
        return self.places[0]

    @property
    def returned(self):
        return self.end < NEVER and self.error is None and not self.cancelled

    @property
    def may_have_written(self):
        return self.returned or isinstance(self.error, sa.CommitUnknownError)

    def __repr__(self):
        outcome = "cancelled" if self.cancelled else repr(self.error or self.result)
        return (
            f"#{self.id} {self.client} {self.kind} {list(self.places)} {self.terms} "
            f"ticks {self.start}..{self.end} times {self.began}..{self.ended} -> {outcome}"
        )


@attrs.define(eq=False)
class Load(Span):
    """One run of the loader. Its value, or its error's message, is its id."""

    id: int
    client: object
    place: tuple
    start: int
    began: int
    lifetime: float
    previous: sa.Snapshot
    end: float = NEVER
    ended: float = NEVER
    succeeded: bool = False
    cancelled: bool = False
    overran: bool = False  # it took all of its timeout, so a value that it returned may be dropped

    @property
    def may_fault(self):
        return self.overran or not self.succeeded
