"""Pydantic's models and types under the default codec."""

import enum
import functools
import json
import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar
from uuid import uuid4

import attrs
import pydantic
import pytest
from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

import statesman_actors as sa
from statesman_actors._codec import CodecError, default_codec, is_immutable
from tests.model.trips import restarted

T = TypeVar("T")
PATTERN = sa.Codec(lambda p: json.dumps(p.pattern).encode(), lambda b: re.compile(json.loads(b)))


class Colour(enum.Enum):
    RED = "red"


class Aliased(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, extra="forbid")
    first_name: str
    a: int = Field(alias="b")
    b: int = Field(validation_alias=pydantic.AliasPath("x", 0), serialization_alias="y")
    hidden: int = Field(0, exclude=True)


class Login(BaseModel):
    password: pydantic.SecretStr
    key: pydantic.SecretBytes | None = None
    pin: pydantic.Secret[int] | None = None


class Special(BaseModel):
    site: pydantic.HttpUrl
    database: pydantic.PostgresDsn
    at: pydantic.AwareDatetime
    address: pydantic.IPvAnyAddress
    size: pydantic.ByteSize
    count: pydantic.PositiveInt
    id: pydantic.UUID4
    anything: pydantic.JsonValue
    parsed: pydantic.Json[list[int]]
    pattern: Annotated[re.Pattern, PATTERN]


class Converted(BaseModel):
    cents: Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)]
    _calls: list = pydantic.PrivateAttr(default_factory=list)

    @pydantic.computed_field
    @functools.cached_property
    def euros(self) -> int:
        return self.cents // 100

    @pydantic.field_serializer("cents")
    def _rounded(self, cents):
        return "about a euro"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Owner(BaseModel):
    pet: Cat | Dog = Field(discriminator="kind")
    heir: "Owner | None" = None
    home: "Later | None" = None


class Later(BaseModel):
    rooms: int


class Page(BaseModel, Generic[T]):
    items: list[T]


class Open(BaseModel, extra="allow"):
    name: str


class ByValue(BaseModel, use_enum_values=True):
    colour: Colour
    others: list[Colour] = []


@pydantic.dataclasses.dataclass(frozen=True)
class Checked:
    cents: Annotated[int, pydantic.AfterValidator(lambda euros: euros * 100)] = Field(alias="euros")
    tags: list[str] = Field(default_factory=list)


@attrs.frozen
class Mixed:
    logins: dict[str, Login]


VALUES = [
    Aliased.model_validate({"firstName": "Ada", "b": 1, "x": [2], "hidden": 3}),
    Login(password="hunter2", key=b"\xff", pin=1234),
    Special(
        site="https://example.com",
        database="postgres://u:p@one:1,two:2/db",
        at=datetime(2030, 1, 1, tzinfo=UTC),
        address="2001:db8::1",
        size="1KiB",
        count=1,
        id=uuid4(),
        anything={"a": [1, None]},
        parsed="[1]",
        pattern="a+",
    ),
    Converted(cents=2),
    Owner(pet=Dog(), heir=Owner(pet=Cat()), home={"rooms": 2}),
    Page[Login](items=[Login(password="a")]),
    Open(name="a", colour="red", sizes=[1]),
    Open(name="a"),
    ByValue(colour=Colour.RED, others=["red"]),
    pydantic.RootModel[dict[str, int]]({"a": 1}),
    Checked(euros=2),
    Mixed({"a": Login(password="a")}),
]


@pytest.mark.parametrize("value", VALUES, ids=lambda value: type(value).__name__)
async def test_a_model_reads_back_the_same(value):
    read = await restarted(type(value), value)
    assert (read, repr(read)) == (value, repr(value))
    if isinstance(value, BaseModel):
        assert read.model_dump(exclude_unset=True) == value.model_dump(exclude_unset=True)
        assert read.model_copy(deep=True) == value


def test_fields_are_stored_by_name_and_secrets_by_content():
    assert json.loads(default_codec(Aliased)[0](VALUES[0])) == {
        "first_name": "Ada",
        "a": 1,
        "b": 2,
        "hidden": 3,
    }
    assert json.loads(default_codec(Login)[0](Login(password="a"))) == {
        "password": "a",
        "key": None,
        "pin": None,
        "$unset": ["key", "pin"],
    }


def test_a_missing_field_gets_its_default_as_pydantic_would_give_it():
    class Settings(BaseModel):
        name: str
        home: Path = Field("/srv", validate_default=True)
        title: str = Field(default_factory=lambda fields: fields["name"].title())
        tags: list[str] = []

    decode = default_codec(Settings)[1]
    read = decode('{"name": "ada"}')
    assert (read, read.model_fields_set) == (Settings(name="ada"), {"name"})
    assert read.tags is not decode('{"name": "ada"}').tags
    assert default_codec(Checked)[1]('{"cents": 200}') == Checked(euros=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"rooms": "2"}', r"\$\.rooms: expected int, found str"),
        ("{}", r"\$\.rooms: missing field"),
        ('{"rooms": 2, "floors": 1}', r"\$\.floors: unknown field"),
        ('{"rooms": 2, "$extra": {}}', r"\$\.\$extra: unknown field"),
        ('{"rooms": 2, "$unset": 1}', "expected a list"),
    ],
)
def test_a_model_is_decoded_strictly(text, message):
    with pytest.raises(CodecError, match=message):
        default_codec(Later)[1](text)


async def test_what_a_model_holds_outside_its_fields_is_refused_by_name():
    used = Converted(cents=1)
    used._calls.append(1)
    with pytest.raises(sa.InvalidValueError, match=r"\$\._calls: it does not read back equal"):
        await restarted(Converted, used)
    with pytest.raises(sa.InvalidValueError, match=r"\$\.model_extra.*expected plain JSON"):
        await restarted(Open, Open(name="a", at=Path()))
    with pytest.raises(sa.InvalidValueError, match=r"\$\.rooms: expected int, found str"):
        await restarted(Later, Later(rooms=1).model_copy(update={"rooms": "2"}))


def test_only_a_frozen_model_is_shared_between_readers():
    assert is_immutable(Aliased)
    assert not any(map(is_immutable, [Later, Open, Converted, Checked]))
