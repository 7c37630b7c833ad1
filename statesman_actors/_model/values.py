"""How one state's values become stored text, and come back."""

from __future__ import annotations

import copy
import enum
import inspect
from collections.abc import Callable
from typing import Any, Final

import msgspec

from .._codec import (
    CodecError,
    Proof,
    default_codec,
    differs,
    has_field_codecs,
    has_secrets,
    is_immutable,
    parse,
    unseen_proof,
)
from .._codec.evolution import Lenient, field_names, removed_fields
from .definition import Definition
from .earlier import NONE_STORED, Declaration, Declarations
from .errors import InvalidValueError, SchemaError, StatesmanError
from .policies import Codec
from .records import Address, Record, describe
from .times import FOREVER, micros

MAX_VALUE_BYTES = 16 * 1024 * 1024


class _Missing(enum.Enum):
    MISSING = enum.auto()


MISSING: Final = _Missing.MISSING
"""No value. `None` cannot say that, since it is a value."""

Encoded = tuple[str, int, Any]
"""A value ready to store: its text, the size of that in bytes, and the text decoded again.

The last is `MISSING` if the text also has fields that later code added.
"""


class Values:
    """A state's codec and windows, worked out once."""

    def __init__(self, state: Definition[Any]) -> None:
        self.state = state
        self.repeatable = _repeatable(state)
        self._parsed = parsed = parse(state.type)
        self.shared = is_immutable(parsed)
        self.fresh_for = micros(state.freshness.fresh_for)
        self.expires = self.fresh_for < FOREVER
        self.revalidate_for = micros(state.freshness.stale_while_revalidate)
        self.last_known_for = micros(state.freshness.keep_last_known_for)
        self.kept_for = FOREVER if state.expire_after is None else micros(state.expire_after)
        codec = _adapt(state.codec) if state.codec else default_codec(parsed)
        self._encode, self._decode = codec
        self._prove = None if state.codec else unseen_proof(parsed)
        self.custom = state.codec is not None or has_field_codecs(parsed)
        """Whether a codec of the application's has a part, which may skip what it does not know."""
        self.has_secrets = state.codec is None and has_secrets(parsed)
        """Whether the stored text has the content of a field that its type calls secret."""
        self.declaration = Declaration.of(state, parsed)
        self._on_undecodable: Callable[[Record, Exception], object] | None = None
        self._stored = NONE_STORED
        self._lenient: Lenient | None = None
        self._initial: Encoded | None = None
        if state.initial is not MISSING:
            try:
                self._initial = self.encode(state.initial, None)
            except Exception as error:
                reason = self._reason(error)
                raise ValueError(f"initial is refused: {reason}") from self._cause(error)

    def for_root(
        self,
        state: Definition[Any],
        stored: Declarations,
        on_undecodable: Callable[[Record, Exception], object],
    ) -> Values:
        values = copy.copy(self)
        values.state, values._on_undecodable = state, on_undecodable
        values.repeatable = _repeatable(state)
        values._stored, values._lenient = stored, None
        return values

    @property
    def hidden(self) -> bool:
        """Whether tools and errors have to keep the stored text to themselves."""
        return self.state.sensitive or self.has_secrets

    @property
    def lenient(self) -> Lenient:
        """The default codec, except that it reads past fields which later code added."""
        if self._lenient is None:
            self._lenient = Lenient(self._parsed, removed_fields(self._parsed, self._shapes()))
        return self._lenient

    def removed_fields(self) -> list[str]:
        """The paths of the fields that only an earlier declaration of this version had."""
        if self.state.codec is not None:
            return []
        return [each.path for each in removed_fields(self._parsed, self._shapes())]

    def _shapes(self) -> list[Any]:
        return self._stored.shapes(self.state.version)

    def declared_names(self) -> frozenset[str]:
        """Of all fields in this declaration and those before it."""
        own, shapes = self.declaration.shape, self._shapes()
        return field_names([own, *(shapes[: shapes.index(own)] if own in shapes else shapes)])

    def rewritten(self, value: object) -> str | None:
        """The text of a value that was read. A codec may be able to read what it cannot write."""
        try:
            return self._encode(value).decode()
        except Exception:
            return None

    def initial(self) -> Any:
        return MISSING if self._initial is None else self.copy(self._initial)

    def copy(self, encoded: Encoded) -> Any:
        """The value as an object of the caller's own, unless it is immutable."""
        text, _, value = encoded
        if value is MISSING and self.state.codec is None:
            return self.lenient.decode(text)[0]
        return value if self.shared and value is not MISSING else self._decode(text)

    def encode(self, value: object, address: Address | None) -> Encoded:
        """Prove that `value` reads back equal and that `validate` accepts it."""
        try:
            data, text, decoded = round_trip(value, self._encode, self._decode, self._prove)
        except Exception as error:
            raise self._refusal(value, address, error) from self._cause(error)
        if self.state.validate is not None:
            self.state.validate(decoded if self.shared else self._decode(text))
        return text, len(data), decoded

    def with_added(self, encoded: Encoded, text: str, address: Address) -> Encoded:
        """Prove that `text`, which has added fields too, reads back as the encoded value."""
        if (size := len(text.encode())) > MAX_VALUE_BYTES:
            raise self._refusal(None, address, _too_large(size))
        try:
            if (field := differs(encoded[2], self.copy((text, size, MISSING)))) is not None:
                raise _unequal(field)
        except Exception as error:
            raise SchemaError(
                f"{describe(address)} cannot keep the fields that later code added: "
                f"{self._reason(error)}. Nothing was written. Make this write from code that "
                "declares them, or replace the value whole with set()."
            ) from self._cause(error)
        return text, size, MISSING

    def decode(self, record: Record) -> Any:
        """A new copy of the record's value, upgraded to the declared version."""
        return self.read(record)[0]

    def read(self, record: Record) -> tuple[Any, bool]:
        """`decode`, and whether the record is sure to have no fields that later code added."""
        text = record.value
        assert text is not None
        try:
            if record.version != self.state.version:
                return self._decode(self._upgrade(text, record.version)), True
            try:
                return self._decode(text), not self.custom or self._predates_later_code(record)
            except CodecError:
                if self.state.codec is not None or self._predates_later_code(record):
                    raise
            return self.lenient.decode(text)[0], False
        except Exception as error:
            refusal = SchemaError(
                f"{describe(record.address)} revision {record.revision} does not decode: "
                f"{self._reason(error)}. Declare a matching type or a migration, or replace the "
                "value with set() or clear()."
            )
            if self._on_undecodable is not None:
                self._on_undecodable(record, refusal)
            raise refusal from self._cause(error)

    def as_json(self, record: Record) -> Any:
        """A value that does not decode, as plain data. It is upgraded if it is older."""
        text = record.value or ""
        if record.version < self.state.version:
            text = self._upgrade(text, record.version)
        return msgspec.json.decode(text)

    def _predates_later_code(self, record: Record) -> bool:
        return 0 < record.position <= self._stored.since

    def _upgrade(self, text: str, version: int) -> str:
        wanted = self.state.version
        if version > wanted:
            raise _VersionError(f"it has version {version}, newer than the declared {wanted}")
        if version not in self.state.migrations:
            raise _VersionError(f"it has version {version}, and no migration starts there")
        data = msgspec.json.decode(text)
        for step in range(version, wanted):
            data = self.state.migrations[step](data)
        return msgspec.json.encode(data).decode()

    def _refusal(self, value: object, address: Address | None, error: Exception) -> Exception:
        where = describe(address) if address else self.state.path
        if inspect.iscoroutine(value):
            value.close()
            return TypeError(f"{where}: got a coroutine for a value; a reducer is a plain def")
        return InvalidValueError(
            f"{where} cannot store this value: {self._reason(error)}. "
            "Make the value and the declared type match, or give the field a codec with "
            "Annotated[T, Codec(encode, decode)]."
        )

    def _reason(self, error: Exception) -> str:
        if isinstance(error, _VersionError):
            return str(error)
        if self.state.sensitive:
            return f"{type(error).__name__} (details withheld: the state is sensitive)"
        if isinstance(error, CodecError | StatesmanError):
            return str(error)
        if self.has_secrets:  # a migration or a codec may quote the stored text
            return f"{type(error).__name__} (details withheld: the state has a secret field)"
        return f"{type(error).__name__}: {error}"

    def _cause(self, error: Exception) -> Exception | None:
        return None if self.hidden else error


def round_trip(
    value: object, encode: Callable[[Any], bytes], decode: Callable[[str], Any], prove: Proof | None
) -> tuple[bytes, str, Any]:
    """The value as bytes, as text and decoded again. Raises unless it fits and reads back equal."""
    data = encode(value)
    check_size(len(data))
    text = data.decode()
    decoded = decode(text)
    if (field := differs(value, decoded)) is not None:
        raise _unequal(field)
    if prove is not None:
        prove(value, decoded, data)
    return data, text, decoded


def check_size(size: int) -> None:
    if size > MAX_VALUE_BYTES:
        raise _too_large(size)


def _unequal(field: str) -> CodecError:
    return CodecError(f"{field}: it does not read back equal")


def _too_large(size: int) -> CodecError:
    return CodecError(f"$: {size:,} bytes as JSON is over the limit of 16 MiB")


def _repeatable(state: Definition[Any]) -> bool:
    """Whether a load may be dropped and run again."""
    declared = state.refresh.repeatable
    return not state.sensitive if declared is None else declared


class _VersionError(Exception):
    """A stored version that the declaration cannot reach."""


def _adapt(codec: Codec[Any]) -> tuple[Callable[[Any], bytes], Callable[[str], Any]]:
    """A user's codec, held to writing JSON, and writing it on one line."""
    return (
        lambda value: msgspec.json.format(codec.encode(value), indent=-1),
        lambda text: codec.decode(text.encode()),
    )
