"""What a root asks of an instrument that does more than receive events. `otel.py` has one.

A *cause* names a span in text: its W3C `traceparent` and then, after a space, any `tracestate`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

CAUSE = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}( .+)?")

Details = Mapping[str, str | int]


class Subject(NamedTuple):
    """What a span is about. `partition` is empty if there is none, or there are several."""

    verb: Literal["load", "batch", "message", "effect"]
    root: str
    path: str
    partition: str
    details: Details
    id: str = ""  # of a message or an effect. It has a hash of the partition's name.


class Backlog(NamedTuple):
    """Stored work of one sort. If it is `capped`, there is more than was looked at."""

    status: Literal["waiting", "delayed", "parked", "failing"]
    kind: str
    path: str  # empty for delayed messages, which are stored by their time
    items: int = 0
    age: float = 0  # of the oldest, in seconds
    capped: bool = False


class Trace(ABC):
    """The instrument's side of a span."""

    @abstractmethod
    def cause(self) -> str | None: ...

    @abstractmethod
    def link(self, cause: str) -> None: ...

    @abstractmethod
    def end(self, outcome: str, error_type: str | None) -> None: ...


class Tracer(ABC):
    @abstractmethod
    def _tracing(self, root: str) -> AbstractContextManager[object]:
        """In this block, that root starts the spans of its loads itself."""

    @abstractmethod
    def _cause(self) -> str | None:
        """The current span, if there is one."""

    @abstractmethod
    def _start(self, subject: Subject, causes: Sequence[str]) -> Trace:
        """A span that is the child of none, and is not current."""

    @abstractmethod
    def _enter(self, current: Trace | None) -> object:
        """Make that span current, or none. Returns a token for `_leave`."""

    @abstractmethod
    def _leave(self, token: object) -> None: ...

    @abstractmethod
    def _report(self, source: object, root: str, backlogs: Sequence[Backlog]) -> None:
        """These replace what `source` has reported before."""
