"""Writing cells with the next batch. They belong to no partition, so they pass no actor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._ledger.commit import Condition
from ..._model.records import Cell
from .attempt import CommitAttempt
from .committer import Committer
from .proposal import Proposal
from .request import Request


class _CellWrite(Request):
    def __init__(self, conditions: Sequence[Condition], cells: Sequence[Cell]) -> None:
        super().__init__()
        self._conditions, self._cells = conditions, cells

    def subject(self) -> str:
        return self._conditions[0].key.replace("\t", " ")

    def propose(self, proposal: Proposal) -> bool:
        for condition in self._conditions:
            proposal.require(condition, self.unmet)
        proposal.put(*self._cells)
        return True

    def result_if_unmet(self, key: str, found: Cell | None) -> bool:
        return False


async def put_if(committer: Committer, conditions: Sequence[Condition], *cells: Cell) -> bool:
    """Store the cells if the conditions hold, and say whether they did."""
    return bool(await commit_alone(committer, _CellWrite(conditions, cells)))


async def commit_alone(committer: Committer, request: Request) -> Any:
    """The result of a request that needs no partition's head."""
    _submit(committer, [request])
    return await request.wait()


def _submit(committer: Committer, writes: Sequence[Request]) -> None:
    for write in writes:
        attempt = CommitAttempt((), committer.now(), lambda _, again: _submit(committer, again))
        attempt.add(write)
        committer.submit(attempt)
