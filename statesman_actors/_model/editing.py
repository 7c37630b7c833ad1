"""The way from a head to an edit's argument, and from the edit's result back to stored text.

Every edit takes this way, so that it keeps the fields which later code has added to the value.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._codec.evolution import Carrier, PlainCarrier, Uncertain, inserts_objects
from .errors import SchemaError
from .heads import Head
from .records import Address, describe
from .snapshots import unavailable
from .values import MISSING, Encoded, Values

Encode = Callable[[object, Address], Encoded]


def editing(base: Head) -> tuple[Any, Encode]:
    """What a reducer starts from, and the function that encodes its result."""
    value = base.take()
    if value is not MISSING and (base.exact or base.record.value is None):
        return value, base.values.encode
    editor = Editor()

    def encode(result: object, address: Address) -> Encoded:
        encoded = editor.encode(base.values, result, address)
        editor.finish()
        return encoded

    return editor.start(base, value), encode


class Editor:
    """For one edit, which in a transaction may move objects between partitions."""

    __slots__ = ("_carrier", "_given", "_plain", "_untracked", "_written")

    def __init__(self) -> None:
        self._carrier: Carrier | None = None
        self._plain: dict[Address, PlainCarrier] = {}
        self._given: dict[Address, str | None] = {}  # the stored texts
        self._untracked: dict[Address, str | None] = {}  # those that the carrier has not read
        self._written: dict[Address, tuple[Values, str]] = {}

    def start(self, base: Head, value: Any = MISSING) -> Any:
        """The head's value. `value` is that, if the caller has already taken it."""
        if value is MISSING and (value := base.take()) is MISSING:
            raise unavailable(base.stored(), "has no value to change")
        text, address = base.record.value, base.record.address
        self._given[address] = text
        if base.exact or text is None:
            self._untracked[address] = text
            return value
        values = base.values
        if values.custom:
            known = values.rewritten(value)
            if known is None or known == text or self._skips_fields(values, address, text, known):
                self._untracked[address] = known
                return value
        return value if values.state.codec else self._read(values, address, text)

    def _skips_fields(self, values: Values, address: Address, text: str, known: str) -> bool:
        """Whether an application's codec has skipped added fields, to be carried as JSON."""
        names = values.declared_names()
        kept = known
        if values.state.codec is None:  # what the default codec skips is carried in its own way
            trial = Carrier()
            try:
                value = trial.read(address, values.lenient, text)
                kept = trial.write(address, values.lenient, value) or known
            except Uncertain as doubt:
                raise _refusal(values, address, doubt) from None
        if PlainCarrier(text, kept, names).has_added:
            self._plain[address] = PlainCarrier(text, known, names)
        return address in self._plain

    def resume(self, values: Values, address: Address, written: Encoded) -> Any:
        """The value that this edit has itself just encoded."""
        if written[2] is MISSING and address not in self._plain:
            return self._read(values, address, written[0])
        self._untracked[address] = written[0]
        return values.copy(written)

    def encode(self, values: Values, value: object, address: Address) -> Encoded:
        encoded, text = values.encode(value, address), None
        self._written[address] = values, encoded[0]
        try:
            if address in self._plain:
                text = self._plain[address].write(encoded[0])
            elif self._carrier is not None and values.state.codec is None:
                if before := self._untracked.get(address):  # to tell its objects from new ones
                    self._read(values, address, before)
                text = self._carrier.write(address, values.lenient, value)
        except Uncertain as doubt:
            raise _refusal(values, address, doubt) from None
        return encoded if text is None else values.with_added(encoded, text, address)

    def finish(self) -> None:
        """Refuse the edit if an object that it has removed may be among those that it inserted."""
        if not self._written or (self._carrier is None and not self._plain):
            return
        try:
            removed = self._carrier and self._carrier.finish()
            plainly = next((each.removed for each in self._plain.values() if each.removed), None)
            for address, (values, text) in self._written.items():
                path = plainly or (removed if values.custom else None)
                if path and inserts_objects(self._before(address), text):
                    raise Uncertain(path)
        except Uncertain as doubt:
            # The field may be from any of the values, so a sensitive one decides what is shown.
            address = max(self._written, key=lambda each: self._written[each][0].state.sensitive)
            raise _refusal(self._written[address][0], address, doubt) from None

    def _before(self, address: Address) -> str | None:
        return self._plain[address].known if address in self._plain else self._given.get(address)

    def _read(self, values: Values, address: Address, text: str) -> Any:
        self._untracked.pop(address, None)
        self._carrier = self._carrier or Carrier()
        try:
            return self._carrier.read(address, values.lenient, text)
        except Uncertain as doubt:
            raise _refusal(values, address, doubt) from None


def _refusal(values: Values, address: Address, doubt: Uncertain) -> SchemaError:
    field = "a field" if values.state.sensitive else f"the field {doubt.path}"
    return SchemaError(
        f"{describe(address)} has {field}, which later code added, and this write changes the "
        "value so that it is not certain which item that belongs to. Nothing was written. Make "
        "this write from code that declares the field, or replace the value whole with set()."
    )
