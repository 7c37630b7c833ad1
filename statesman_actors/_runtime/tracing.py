"""The spans of loads, messages and effects. Without a tracer, a root has none of these objects."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import ParamSpec, TypeVar

from .._ledger.queue import Item
from .._model.tracing import Backlog, Details, Subject, Trace, Tracer
from .failures import logger

P = ParamSpec("P")
T = TypeVar("T")

_MOST_LINKS = 128  # OpenTelemetry's default. Past that it would drop the first, which matter most.


class Tracing:
    """The first tracer makes the spans, since only one can be current. Its errors are logged."""

    def __init__(self, root: str, tracers: Sequence[Tracer]) -> None:
        self._root, self._tracers, self._tracer = root, tracers, tracers[0]
        self._broken = False

    @classmethod
    def of(cls, root: str, instruments: Iterable[object]) -> Tracing | None:
        tracers = [each for each in instruments if isinstance(each, Tracer)]
        return cls(root, tracers) if tracers else None

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self._tracer._tracing(self._root):
            try:
                yield
            finally:
                self.report(())

    def cause(self) -> str | None:
        """The caller's span."""
        return self.safely(self._tracer._cause)

    def start(self, subject: Subject, causes: Iterable[str]) -> Span:
        links = list(islice(dict.fromkeys(causes), _MOST_LINKS))
        return Span(self, self.safely(self._tracer._start, subject, links), links)

    def start_for(self, item: Item) -> Span:
        details: Details = {"name": item.name, "attempt": item.attempts + 1}
        subject = Subject(item.kind, self._root, item.path, item.partition, details, item.id)
        return self.start(subject, [item.trace] if item.trace else [])

    def leave_trace(self) -> None:
        """From now on, the current context has no span."""
        self.safely(self._tracer._enter, None)

    def within(self, trace: Trace | None) -> contextlib.AbstractContextManager[None]:
        return _Within(self.safely, self._tracer, trace)

    def report(self, backlogs: Sequence[Backlog]) -> None:
        for tracer in self._tracers:
            self.safely(tracer._report, self, self._root, backlogs)

    def safely(self, function: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T | None:
        try:
            return function(*args, **options)
        except Exception:
            if not self._broken:
                self._broken = True
                logger.exception("Instrument %r failed; this is logged only once", self._tracer)
            return None


class _Within:
    """Makes a span current. `contextmanager` would assign to exceptions, which may be frozen."""

    def __init__(self, safely: Callable[..., object], tracer: Tracer, trace: Trace | None) -> None:
        self._safely, self._tracer, self._trace = safely, tracer, trace

    def __enter__(self) -> None:
        self._token = self._safely(self._tracer._enter, self._trace)

    def __exit__(self, *_: object) -> None:
        if self._token is not None:
            self._safely(self._tracer._leave, self._token)


class Span:
    __slots__ = ("_links", "_trace", "_tracing", "cause")

    def __init__(self, tracing: Tracing, trace: Trace | None, links: Iterable[str]) -> None:
        self._tracing, self._trace, self._links = tracing, trace, set(links)
        self.cause = None if trace is None else tracing.safely(trace.cause)

    def current(self) -> contextlib.AbstractContextManager[None]:
        return self._tracing.within(self._trace)

    def link(self, cause: str) -> None:
        if self._trace is not None and cause not in self._links and len(self._links) < _MOST_LINKS:
            self._links.add(cause)
            self._tracing.safely(self._trace.link, cause)

    def end(self, outcome: str, error: BaseException | None = None) -> None:
        """Only the first call counts. An error gives its class alone: its text may be secret."""
        trace, self._trace = self._trace, None
        if trace is not None:
            self._tracing.safely(
                trace.end, outcome, None if error is None else type(error).__name__
            )


class Causes:
    """The calls that have asked for one load. Those that come once it runs are linked too."""

    __slots__ = ("_span", "found")

    def __init__(self) -> None:
        self.found: dict[str, None] = {}
        self._span: Span | None = None

    def add(self, cause: str | None) -> None:
        if cause is not None and len(self.found) < _MOST_LINKS:
            self.found[cause] = None
            if self._span is not None:
                self._span.link(cause)

    def lead_to(self, span: Span) -> None:
        self._span = span
