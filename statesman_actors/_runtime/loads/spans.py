"""The span of one call of a loader or a batch function."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal

from ..._model.tracing import Subject
from ..tracing import Span, Tracing
from .load import Load


def start_span(
    tracing: Tracing,
    verb: Literal["load", "batch"],
    loads: Sequence[Load],
    more: Iterable[str] = (),
) -> Span:
    """Start a span that is linked to the callers who asked for these loads, and to `more`."""
    root, path, partition = loads[0].partition.address
    subject = Subject(verb, root, path, partition, {})
    if len(loads) > 1:
        subject = Subject(verb, root, path, "", {"batch.size": len(loads)})
    causes = [load.causes for load in loads if load.causes is not None]
    span = tracing.start(subject, (*(cause for each in causes for cause in each.found), *more))
    if verb == "load":
        for each in causes:
            each.lead_to(span)
    return span


def end_span(span: Span, errors: Iterable[BaseException | None]) -> None:
    """End it as failed if any partition has an error, and name the first."""
    error = next((each for each in errors if each is not None), None)
    span.end("done" if error is None else "failed", error)
