"""The declaration of a derived state."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import attrs

from .declarations import State
from .errors import DeclarationError
from .policies import declaring

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


@attrs.frozen(init=False, eq=False, repr=False)
class Derived(Generic[T]):
    """A value that `compute` works out from other states. It is kept in memory only."""

    path: str
    type: Any
    compute: Callable[[Any], Awaitable[T]]
    partitioned: bool
    # A result is checked, copied and shown as a value of one of these would be.
    _plain: State[T]
    _sensitive: State[T]

    def __init__(
        self,
        path: str,
        type: TypeForm[T],
        compute: Callable[[Any], Awaitable[T]],
        *,
        partitioned: bool = False,
    ) -> None:
        with declaring(f"Derived {path!r}"):
            if not callable(compute) or inspect.isasyncgenfunction(compute):
                raise TypeError("compute must be an async function that takes a DerivedContext")
            try:
                plain = State(path, type, partitioned=partitioned)
            except DeclarationError as error:
                raise (error.__cause__ or error) from None
        sensitive = State(path, type, partitioned=partitioned, sensitive=True)
        self.__attrs_init__(path, type, compute, partitioned, plain, sensitive)

    def __repr__(self) -> str:
        return f"<Derived {self.path}>"


def split(
    root: str, declared: Iterable[State[Any] | Derived[Any]]
) -> tuple[list[State[Any]], list[Derived[Any]]]:
    """The stored and the derived states among those that a root is given."""
    given = list(declared)
    stored = [state for state in given if not isinstance(state, Derived)]
    derived = [state for state in given if isinstance(state, Derived)]
    paths = {state.path for state in stored if isinstance(state, State)}
    for state in derived:
        if state.path in paths:
            raise DeclarationError(f"Root {root!r} has {state.path} twice: list it once")
        paths.add(state.path)
    return stored, derived
