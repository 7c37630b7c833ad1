"""What the lanes of a state hand out, and what they ask of whoever serves them."""

from __future__ import annotations

import enum
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from ..._ledger.queue import Found, Item
from ..._model.records import Cell


class Front(msgspec.Struct, gc=False):
    """The first items of a lane, the cell after them, and its lease if it has one."""

    lane: str
    found: list[Found]
    following: Cell | None = None
    lease: Cell | None = None
    presumed: bool = False  # the lane was not read, so a commit has to prove that nothing is before


class Served(enum.Enum):
    DONE = enum.auto()  # every item of the front has left the lane
    AGAIN = enum.auto()  # the lane has to be read again
    LEFT = enum.auto()  # it is resting, or another process has it


class Work(NamedTuple):
    """What is done with the lanes of one state's messages, or of its effects."""

    kind: str
    share_of: Callable[[Item], object]  # a key of `places`, if it is for this process
    places: Mapping[Any, int]  # how many lanes each share may serve at once
    batch: int  # items that a front has at most
    leased: bool
    serve: Callable[[Front], Awaitable[Served]]
    paused_for: Callable[[object], float] = lambda share: 0  # seconds in which it serves no lane
    start: Callable[[Front, Callable[[Served], object]], bool] = lambda front, then: False
    """Serve it without a task if that is possible, and then report how it went."""
