"""What storage remembers of the declarations that a state had before this one."""

from typing import Any

import msgspec

from .._codec.evolution import is_shape


class Declaration(msgspec.Struct, frozen=True):
    version: int
    shape: Any

    def __post_init__(self) -> None:
        if not is_shape(self.shape):
            raise ValueError("not the shape of a type")


class Declarations(msgspec.Struct, frozen=True):
    """A state's declarations, in the order in which storage first saw them."""

    since: int
    """The log's position when this list was begun. Who wrote the records up to it is unknown."""
    declarations: tuple[Declaration, ...]

    def including(self, declaration: Declaration) -> "Declarations":
        known = declaration in self.declarations
        return self if known else Declarations(self.since, (*self.declarations, declaration))

    def shapes(self, version: int) -> list[Any]:
        """Between versions there is a migration, so only those of one are compared."""
        return [each.shape for each in self.declarations if each.version == version]


NONE_STORED = Declarations(0, ())
