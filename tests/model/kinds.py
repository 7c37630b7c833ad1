"""Types that the tests of the codec share."""

import dataclasses
import enum
from datetime import UTC, date, datetime
from typing import (
    ClassVar,
    Final,
    Generic,
    NamedTuple,
    NewType,
    NotRequired,
    Self,
    TypedDict,
    TypeVar,
)

import attrs
import pydantic
from typing_extensions import TypeAliasType

T = TypeVar("T")
UserId = NewType("UserId", int)
Pair = TypeAliasType("Pair", tuple[T, T], type_params=(T,))
Nested = TypeAliasType("Nested", "int | tuple[Nested, ...]")
OldNested = int | list["OldNested"]


class Color(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1


class Corner(enum.Enum):
    ORIGIN = (0, 0)


class Access(enum.Flag):
    READ = 1
    WRITE = 2


@attrs.frozen
class Item:
    price: int
    note: str = ""


@attrs.frozen
class SaleItem(Item):
    pass


@dataclasses.dataclass
class Order:
    items: list[Item]


@attrs.frozen
class Empty:
    pass


@attrs.frozen
class Fancy:
    _secret: int
    renamed: str = attrs.field(alias="other")
    tags: tuple[str, ...] = attrs.field(converter=tuple, kw_only=True)
    attrs_: int = attrs.field(init=False, default=7)


@dataclasses.dataclass(frozen=True)
class Derived:
    base: int = dataclasses.field(kw_only=True)
    double: int = dataclasses.field(init=False)
    unused: ClassVar["Missing"]  # noqa: F821

    def __post_init__(self):
        if self.base < 0:
            raise RuntimeError(f"hunter2 {self.base}")
        object.__setattr__(self, "double", self.base * 2)


@attrs.frozen
class Positive:
    n: int = attrs.field(validator=attrs.validators.gt(0))


@attrs.frozen
class Box(Generic[T]):
    content: "T"


@attrs.frozen
class Crate(Box[list[T]], Generic[T]):
    spare: Final[T]


@attrs.frozen
class Tree:
    children: "tuple[Tree, ...]" = ()
    twin: Self | None = None


@dataclasses.dataclass
class Shadowing:
    date: "date | None" = None


@attrs.frozen
class Outline:
    parts: OldNested


class Point(NamedTuple):
    x: int
    y: float = 0.0


class Movie(TypedDict):
    title: str
    year: "NotRequired[int]"


class Remake(Movie, total=False):
    of: "Remake"


class Model(pydantic.BaseModel):
    n: int


MOMENT = datetime(2024, 5, 6, 7, 8, 9, 10, UTC)
ITEM = {"price": 1, "note": ""}


def holder(tp):
    return dataclasses.make_dataclass("Holder", [("field", tp)])
