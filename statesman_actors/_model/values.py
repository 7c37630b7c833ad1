"""How one state's values become stored text, and come back."""

from __future__ import annotations

import copy
import enum
import inspect
from collections.abc import Callable
from typing import Any, Final

import msgspec

from .._codec import CodecError, default_codec, difference, is_immutable
from .definition import Definition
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
"""A value ready to store: its text, the size of that in bytes, and the text decoded again."""


class Values:
    """A state's codec and windows, worked out once."""

    def __init__(self, state: Definition[Any]) -> None:
        self.state = state
        self.repeatable = _repeatable(state)
        self.shared = is_immutable(state.type)
        self.fresh_for = micros(state.freshness.fresh_for)
        self.expires = self.fresh_for < FOREVER
        self.revalidate_for = micros(state.freshness.stale_while_revalidate)
        self.last_known_for = micros(state.freshness.keep_last_known_for)
        codec = _adapt(state.codec) if state.codec else default_codec(state.type)
        self._encode, self._decode = codec
        self._on_undecodable: Callable[[Record, Exception], object] | None = None
        self._initial: Encoded | None = None
        if state.initial is not MISSING:
            try:
                self._initial = self.encode(state.initial, None)
            except Exception as error:
                reason = self._reason(error)
                raise ValueError(f"initial is refused: {reason}") from self._cause(error)

    def for_root(
        self, state: Definition[Any], on_undecodable: Callable[[Record, Exception], object]
    ) -> Values:
        values = copy.copy(self)
        values.state, values._on_undecodable = state, on_undecodable
        values.repeatable = _repeatable(state)
        return values

    def initial(self) -> Any:
        return MISSING if self._initial is None else self.copy(self._initial)

    def copy(self, encoded: Encoded) -> Any:
        """The value, for someone who must not be able to change anyone else's."""
        return encoded[2] if self.shared else self._decode(encoded[0])

    def encode(self, value: object, address: Address | None) -> Encoded:
        """Prove that `value` reads back equal and that `validate` accepts it."""
        try:
            data = self._encode(value)
            if len(data) > MAX_VALUE_BYTES:
                raise CodecError(f"$: {len(data):,} bytes as JSON is over the limit of 16 MiB")
            text = data.decode()
            decoded = self._decode(text)
            if value != decoded and (field := difference(value, decoded)) is not None:
                raise CodecError(f"{field}: it does not read back equal")
        except Exception as error:
            raise self._refusal(value, address, error) from self._cause(error)
        if self.state.validate is not None:
            self.state.validate(decoded if self.shared else self._decode(text))
        return text, len(data), decoded

    def decode(self, record: Record) -> Any:
        """A new copy of the record's value, upgraded to the declared version."""
        assert record.value is not None
        try:
            if record.version == self.state.version:
                return self._decode(record.value)
            return self._decode(self._upgrade(record.value, record.version))
        except Exception as error:
            refusal = SchemaError(
                f"{describe(record.address)} revision {record.revision} does not decode: "
                f"{self._reason(error)}. Declare a matching type or a migration, or replace the "
                "value with set() or clear()."
            )
            if self._on_undecodable is not None:
                self._on_undecodable(record, refusal)
            raise refusal from self._cause(error)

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
            "Make it match the state's type, or give the state a codec that can hold it."
        )

    def _reason(self, error: Exception) -> str:
        if isinstance(error, _VersionError):
            return str(error)
        if self.state.sensitive:
            return f"{type(error).__name__} (details withheld: the state is sensitive)"
        if isinstance(error, CodecError | StatesmanError):
            return str(error)
        return f"{type(error).__name__}: {error}"

    def _cause(self, error: Exception) -> Exception | None:
        return None if self.state.sensitive else error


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
