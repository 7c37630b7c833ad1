"""The spans of the messages in one delivery: from the first try of each, until the commit."""

from __future__ import annotations

from collections.abc import Callable

from ..._ledger.queue import Item
from ..tracing import Span, Tracing


class MessageSpans:
    def __init__(self, tracing: Tracing) -> None:
        self._tracing = tracing
        self._spans: dict[str, Span] = {}  # by id, in the order of the letters
        self._errors: dict[str, BaseException] = {}  # of the last try

    def apply(self, item: Item, apply: Callable[[str | None], object]) -> None:
        """`apply` gets the cause of whatever the reducer's step lists."""
        if (span := self._spans.get(item.id)) is None:
            span = self._spans[item.id] = self._tracing.start_for(item)
        self._errors.pop(item.id, None)
        try:
            with span.current():
                apply(span.cause)
        except BaseException as error:
            self._errors[item.id] = error
            raise

    def end(self, done: int, failure: BaseException | None) -> None:
        """The first `done` were applied or parked. The rest are left to another delivery."""
        failure = failure if isinstance(failure, Exception) else None  # it may be `Cancelled`
        for index, (item_id, span) in enumerate(self._spans.items()):
            error = self._errors.get(item_id)
            if index < done:
                span.end("done" if error is None else "failed", error)
            else:
                span.end("left", failure or error)
        self._spans.clear()
        self._errors.clear()
