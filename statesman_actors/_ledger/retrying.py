"""Trying again while another writer holds the lock."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from .._model.errors import ProviderError
from .._model.times import backoff
from ..providers.protocol import Busy

T = TypeVar("T")

PATIENCE = 30
"""Seconds for which a write is retried, against a held lock or against other writers."""


async def patiently(attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat `attempt` while it raises `Busy`, for up to `PATIENCE` seconds."""
    give_up, failures = trio.current_time() + PATIENCE, 0
    while True:
        try:
            return await attempt()
        except Busy as error:
            if trio.current_time() >= give_up:
                raise still_busy(error) from error
        failures += 1
        await trio.sleep(busy_pause(failures))


def busy_pause(failures: int) -> float:
    """The provider has already waited, so the first retries come at once."""
    return 0 if failures < 3 else backoff(failures - 2, 0.001, 0.05)


def still_busy(error: Busy) -> ProviderError:
    return ProviderError(f"{error}, and has been for {PATIENCE} s. Find what holds the lock.")
