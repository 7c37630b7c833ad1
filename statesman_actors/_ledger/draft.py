"""A write transaction in progress: it gives records their positions, and moves the tip."""

from collections.abc import Sequence
from typing import NamedTuple

from .._model import keys
from .._model.records import Address, Cell, Record, Tip, place
from ..providers.protocol import Writer
from . import lineage, skew

_DAY = 86_400 * 10**6


class Appended(NamedTuple):
    """A record without its content."""

    address: Address
    operation: int
    revision: int
    position: int


class Draft:
    """What work gets under the write lock. When the work returns, `tip` is stored."""

    shift = 0
    """Once it is committed: what to add to a position that the work saw. See `Guess`."""

    marked = False

    def __init__(self, tx: Writer, tip: Tip, session: int, commit_id: int, now: int) -> None:
        self.tx = tx
        self.start = self.tip = tip
        self.session = session
        self.commit_id = commit_id
        self.now = now  # by the writer's own clock, under the lock
        self.unseen: list[Appended] = []  # what `append_unseen` stored

    @property
    def foreign(self) -> int:
        return self.tip.foreign_to(self.session)

    def outcome(self, value: str | None) -> Cell:
        """The session's cell that shows whether a commit has landed."""
        # An expiry that seldom changes spares the index of expiries an entry for each commit.
        expires = self.now - self.now % _DAY + lineage.REMEMBERED
        return Cell(keys.key(keys.OUTCOME, str(self.session)), value, expires)

    def mark(self) -> None:
        """Have it looked up if its answer is lost, even if it appends nothing."""
        if self.tip.position == self.start.position:
            self.marked = True
            self.tx.put([self.outcome(f"[{self.commit_id}]")])

    def stamp(self, records: Sequence[Record]) -> None:
        """Give records their positions. Those of one atomic commit must share one time."""
        tip = self.tip
        if tip.session != self.session:
            lineage.hand_over(self.tx, tip, self.now)
        skew.note(self.tx, tip, self.now)
        self._advance(*place(records, tip, self.commit_id, self.now))

    def _advance(self, position: int, time: int) -> None:
        tip = self.tip
        since = tip.since if tip.session == self.session else tip.position
        self.tip = Tip(position, time, self.session, since, tip.token, tip.claimed)

    def append_unseen(self, records: Sequence[Record]) -> None:
        """Append records that no actor built, and have even this session's actors reread."""
        if records:
            self.stamp(records)
            self.tip = self.tip._replace(since=self.tip.position)
            self.tx.append(records)
            self.unseen += [
                Appended(r.address, r.operation, r.revision, r.position) for r in records
            ]

    def use_up_position(self) -> int:
        """For a change to heads that appends nothing: have every actor, of any session, reread."""
        self.stamp([])
        self.tip = self.tip._replace(position=self.tip.position + 1, since=self.tip.position + 1)
        return self.tip.position

    def claim(self, claim_id: int) -> tuple[int, int]:
        """Become the single writer. A rewound log hands a token out again, hence the random id."""
        self.tip = self.tip._replace(token=self.tip.token + 1, claimed=claim_id)
        return self.tip.token, claim_id

    def release_claim(self) -> int | None:
        """End whichever claim stands, and return its token."""
        self.tip = self.tip._replace(claimed=0)
        return self.tip.token if self.start.claimed else None

    def adopt(self, position: int, time: int, session: int, token: int) -> None:
        """End the log where a restored one ended. Its writer's claim is not restored."""
        # A root that is still open recognises the log by that session.
        session, token = session or self.session, max(token, self.start.token)
        self.tip = Tip(position, time, session, since=position, token=token)
