"""Which function handles a command or an effect, and which class a stored name stands for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from .steps import Context, wants_context

H = TypeVar("H")


class Reducer(NamedTuple):
    function: Callable[..., Any]
    with_context: bool

    @classmethod
    def of(cls, function: Callable[..., Any], usual: int) -> Reducer:
        return cls(function, wants_context(function, usual))

    def run(self, address: tuple[str, str, str], now: int, *arguments: object) -> Any:
        if self.with_context:
            return self.function(*arguments, Context.at(address, now))
        return self.function(*arguments)


class Handlers(Generic[H]):
    """The handler of each declared class. A subclass gets the handler of its nearest base."""

    def __init__(self, by_class: Mapping[type, H]) -> None:
        self.by_class = by_class
        self._by_name: dict[str, type] = {}

    def declared_for(self, cls: type) -> type | None:
        """The class whose handler is the one for `cls`."""
        if cls in self.by_class:
            return cls
        return next((base for base in cls.__mro__ if base in self.by_class), None)

    def named(self, name: str) -> type | None:
        if (found := self._by_name.get(name)) is None:
            classes = (*self.by_class, *(c for base in self.by_class for c in _subclasses(base)))
            if (found := next((c for c in classes if c.__name__ == name), None)) is None:
                return None
            self._by_name[name] = found
        return found

    def can_handle(self, name: str) -> bool:
        """Whether the class of that name is known here, and its handler is not `None`."""
        cls = self.named(name)
        declared = cls and self.declared_for(cls)
        return declared is not None and self.by_class[declared] is not None

    def __str__(self) -> str:
        return ", ".join(cls.__name__ for cls in self.by_class) or "none"


def _subclasses(cls: type) -> Iterator[type]:
    """The newest first, since attrs and dataclasses replace a class to give it slots."""
    direct: list[type] = type.__subclasses__(cls)
    for subclass in reversed(direct):
        yield subclass
        yield from _subclasses(subclass)
