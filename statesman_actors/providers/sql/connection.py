"""What differs between SQL databases: connecting, locking, table definitions, JSON functions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from ..._model.errors import ProviderError
from ..._model.records import Tip
from ..plan import Plan

FORMAT = 2
"""The version of the tables that this release reads and writes."""

NAMESPACE_SPAN = 2**44
"""A record's id is its namespace's id times this, plus its position."""

Columns = tuple[tuple[str, type], ...]
"""The names of some input's columns, each with `int` or `str`."""


class Dialect(ABC):
    """How a database spells the parts of a query that differ. The defaults are SQLite's."""

    json_array: ClassVar[str]
    """The function that makes a JSON array of its arguments."""

    json_aggregate: ClassVar[str]
    """The aggregate that makes a JSON array of a column."""

    among: ClassVar[str] = "IN ({})"
    """The test that an indexed column is in a subquery, answered from that index."""

    cell_in_input: ClassVar[str] = "namespace = ? AND key IN (SELECT key FROM input)"
    """The test that a cell's key is in `input`, answered from the index of the cells."""

    @staticmethod
    @abstractmethod
    def input(columns: Columns) -> str:
        """A SELECT of those columns from a batch of rows, which `input_parameters` gives it."""

    @staticmethod
    @abstractmethod
    def input_parameters(rows: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        """The first is JSON, and is the only one that grows with the number of rows."""

    @staticmethod
    def look_up(table: str, alias: str, condition: str, *, optional: bool = False) -> str:
        """A join that looks the condition up in an index, once for each row to its left.

        With `optional`, a row that finds nothing is kept, with nulls.
        """
        return f"{'LEFT' if optional else 'CROSS'} JOIN {table} {alias} ON ({condition})"

    @staticmethod
    def placeholders(sql: str) -> str:
        """Spell each `?` of a finished statement as the database wants it."""
        return sql


class Connection(Dialect):
    """One connection, used by one thread. Every failure comes out as a `ProviderError`."""

    @abstractmethod
    def prepare(self, namespace: str) -> int:
        """Check the format and return the namespace's id, creating both unless read-only.

        Raises `Busy` if that needs a lock which is not to be had soon.
        """

    @abstractmethod
    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Run a statement in this dialect, and return its rows, if it has any."""

    def change(self, sql: str, parameters: Sequence[object] = ()) -> None:
        """Run a statement that has no rows. It may wait, and fail, with the next call."""
        self.execute(sql, parameters)

    pipelines: ClassVar[bool] = False
    """Whether `execute_all` is much quicker than one statement after another."""

    def execute_all(self, statements: Sequence[tuple[str, Sequence[object]]]) -> list[list[Any]]:
        """Run queries, and return the rows of each."""
        return [self.execute(*statement) for statement in statements]

    @abstractmethod
    def begin_read(self) -> None:
        """Start a transaction that sees one snapshot."""

    @abstractmethod
    def begin_write(self, namespace: int) -> Tip | None:
        """Start a transaction that holds the namespace's write lock, or raise `Busy` soon.

        Returns the tip if that came with the lock.
        """

    @abstractmethod
    def commit(self, *, scrub: bool) -> None:
        """Commit durably, or raise `Uncertain`. With `scrub`, drop old copies of what changed."""

    def ready_for_plan(self) -> bool:
        """Whether `commit_plan` can be called now."""
        return False

    def commit_plan(self, namespace: int, make: Callable[[], Plan | None]) -> Tip | None:
        """A whole transaction. Returns the tip that the plan followed, unless nothing is stored."""
        return None

    @abstractmethod
    def rollback(self) -> None:
        """End the transaction, if there is one. Never raises."""

    @abstractmethod
    def close(self) -> None:
        """Never raises."""


def check_format(found: int, store: str, *, read_only: bool) -> None:
    """Refuse tables that this release must not use. `found` is 0 if there are none."""
    if found > FORMAT:
        raise ProviderError(
            f"{store} has storage format {found}, newer than the {FORMAT} that this release "
            "knows. It was left untouched; upgrade statesman-actors."
        )
    if not found and read_only:
        raise ProviderError(f"{store} holds no ledger. Open it with a writer first.")


def no_namespace(store: str, namespace: str) -> ProviderError:
    return ProviderError(f"{store} has no namespace {namespace!r}. Open it with a writer first.")
