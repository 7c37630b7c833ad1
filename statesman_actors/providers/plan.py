"""A commit as data, for storage that is so far away that each question costs a round trip."""

from collections.abc import Sequence
from typing import NamedTuple

from .._model.records import Address, Cell, Record

BLANK = "\0"
"""It stands on both sides of a blank in a cell's value. JSON text never holds it."""


class Plan(NamedTuple):
    """What a commit assumes, and what it stores if storage finds all of that true under the lock.

    It was made for an empty log. Storage moves it behind the tip: it adds the tip's position to
    each position, and raises each time to the tip's. It fills in the blanks of the cells in the
    same way: `+3` is position 3, and `>7` is time 7. If there are records, the last becomes the
    tip, and a session that is displaced from the tip gets its cell.

    Storage also sets the `outcome` cell to the JSON array of `number` and the tip that it found.
    """

    number: int
    """Assumed: the array in the `outcome` cell, if there is one, starts with a lower number."""
    outcome: Cell
    session: int
    now: int
    """Assumed: the tip's time is at most this, plus the time that the plan has been under way."""
    claim: tuple[int, int] | None
    """Assumed: the tip has this token and claim, or no claim."""
    marks: Sequence[tuple[int, int]]
    """Assumed: each session has reached its position, by the tip or else by its cell."""
    bases: Sequence[tuple[Address, int]]
    """Assumed: `Reader.heads` finds nothing for these."""
    expected: Sequence[Cell]
    """Assumed: these are stored exactly so. Those without a value are absent."""
    records: Sequence[Record]
    cells: Sequence[Cell]
    session_prefix: str
    """A session's cell has this key, followed by its id. It holds the position that it reached."""
    session_lifetime: int
    """That cell expires so long after `now` or the tip's time, whichever is later."""


def position_blank(position: int) -> str:
    return f"{BLANK}+{position}{BLANK}"


def time_blank(time: int) -> str:
    return f"{BLANK}>{time}{BLANK}"
