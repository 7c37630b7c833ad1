"""What storage remembers of the declarations that a state had before this one."""

from typing import Any

import msgspec
from msgspec.structs import replace

from .._codec import Node, outline, shape
from .._codec.evolution import is_shape
from .definition import Definition


class Declaration(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its version and shape identify it. The other fields let tools check a value."""

    version: int
    shape: Any
    outline: Any = None
    has_codec: bool = False
    validates: bool = False

    @classmethod
    def of(cls, state: Definition[Any], parsed: Node) -> "Declaration":
        has_codec, validates = state.codec is not None, state.validate is not None
        exact = None if has_codec else outline(parsed)
        return cls(state.version, shape(parsed), exact, has_codec, validates)

    def same_as(self, other: "Declaration") -> bool:
        return (self.version, self.shape) == (other.version, other.shape)

    def __post_init__(self) -> None:
        if not is_shape(self.shape):
            raise ValueError("not the shape of a type")


class Declarations(msgspec.Struct, frozen=True, omit_defaults=True):
    """A state's declarations, in the order in which storage first saw them."""

    since: int
    """The log's position when this list was begun. Who wrote the records up to it is unknown."""
    declarations: tuple[Declaration, ...]
    loaded: bool = False
    """Whether any had a loader, so that some process may have a load in flight."""
    unrepeatable: bool = False
    """Whether any said `repeatable=False`."""

    def including(self, declaration: Declaration, state: Definition[Any]) -> "Declarations":
        """The list with this state's declaration in it.

        A known declaration keeps its place. It also keeps `validates`, since a script may declare
        the state without its `validate`.
        """
        known = list(self.declarations)
        place = next((i for i, each in enumerate(known) if each.same_as(declaration)), len(known))
        validates = any(each.validates for each in (declaration, *known[place : place + 1]))
        known[place : place + 1] = [replace(declaration, validates=validates)]
        loaded = self.loaded or state.loader is not None
        unrepeatable = self.unrepeatable or state.refresh.repeatable is False
        return Declarations(self.since, tuple(known), loaded, unrepeatable)

    def shapes(self, version: int) -> list[Any]:
        """Between versions there is a migration, so only those of one are compared."""
        return [each.shape for each in self.declarations if each.version == version]


NONE_STORED = Declarations(0, ())
