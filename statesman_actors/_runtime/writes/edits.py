"""What a write that builds on the stored value needs to know about that value's loads.

Loads lie above writes, so this only says what they have to supply.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from ..._ledger.commit import Condition
from ..._model.heads import Head
from ..partition import Partition


class Edit(Protocol):
    """One call's dealings with the loads of one partition, over all of that call's attempts."""

    def may_start_from(self, base: Head, now: int) -> bool:
        """Whether the value is fresh enough, and no load of this root has to come first."""

    def guard(self) -> Condition | None:
        """The condition that no other process is loading, or `None` if that does not matter."""

    def depend_on(self, cell: str) -> None:
        """Nothing is to be loaded for it once the cell with this key has gone."""

    async def wait(self, *, elsewhere: bool = False) -> None:
        """Wait for a load, and with `elsewhere` for the one that failed the guard."""


class Dismissed(Exception):
    """What `Edit.wait` raises if the cell that the edit depends on has gone."""


NewEdit = Callable[[Partition], Edit | None]
"""Returns `None` for a partition whose writes never wait for a load."""


class NeedsLoad(NamedTuple):
    """The result of a request that may not start from the head that it found."""

    partition: Partition
    elsewhere: bool = False
