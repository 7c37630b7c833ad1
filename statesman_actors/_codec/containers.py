"""Hooks for lists, tuples, sets, deques and mappings."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from types import GenericAlias
from typing import Any

import msgspec

from .hooks import Convert, Hooks, Mismatch, Part, expected, write_json


def array_hooks(cls: type, item: Hooks, wanted: str) -> Hooks:
    """`wanted` is the type as a refusal names it, here and below."""
    if cls is deque:
        return _deque_hooks(array_hooks(list, item, wanted), wanted)
    if cls in (set, frozenset):
        return _set_hooks(cls, array_hooks(list, item, wanted), wanted)
    encode_items, decode_items = _each(item.encode), _each(item.decode)
    if item.plain:
        decode_items = _by_msgspec(GenericAlias(list, item.plain))
        encode_items = _or_else(decode_items, encode_items)

    def encode(value: Any) -> object:
        if type(value) is cls:
            return encode_items(value)
        raise expected(wanted, value)

    def decode(data: Any) -> object:
        if type(data) is not list:
            raise expected(wanted, data)
        return decode_items(data) if cls is list else tuple(decode_items(data))

    def parts(items: Any) -> Iterator[Part]:
        if type(items) in (cls, list):
            yield from ((f"[{index}]", item, each) for index, each in enumerate(items))

    arguments = (item.plain,) if cls is list else (item.plain, ...)
    return Hooks(encode, decode, parts, parts, item.plain and GenericAlias(cls, arguments))


def _each(convert: Convert) -> Convert:
    return lambda items: list(map(convert, items))


def _or_else(quick: Convert, thorough: Convert) -> Convert:
    """msgspec does not know every class that may stand in for a number."""

    def convert(content: object) -> object:
        try:
            return quick(content)
        except msgspec.ValidationError:
            return thorough(content)

    return convert


def _by_msgspec(plain: Any) -> Convert:
    """Let msgspec check it all. It remembers a type only inside a Struct, hence the holder."""
    holder: Any = msgspec.defstruct("Holder", [("content", plain)], array_like=True)
    return lambda content: msgspec.convert((content,), holder).content


def _set_hooks(cls: type, as_list: Hooks, wanted: str) -> Hooks:
    def encode(value: Any) -> object:
        if type(value) not in (set, frozenset):
            raise expected(wanted, value)
        items = as_list.encode(list(value))
        sortable = set(map(type, items)) in ({int}, {float}, {str})
        return sorted(items, key=None if sortable else write_json)

    def decode(data: Any) -> object:
        value = cls(as_list.decode(data))
        if len(value) != len(data):
            raise Mismatch("a set holds the same item twice")
        return value

    def value_parts(value: Any) -> Iterator[Part]:
        if type(value) in (set, frozenset):
            yield from (("[...]", *part[1:]) for part in as_list.value_parts(list(value)))

    return Hooks(encode, decode, value_parts, as_list.data_parts)


def _deque_hooks(as_list: Hooks, wanted: str) -> Hooks:
    """A deque is a list, or `{"maxlen": n, "items": [...]}` if it is bounded."""

    def items_of(value: Any) -> list[Any]:
        if type(value) is deque:
            return list(value)
        raise expected(wanted, value)

    def encode(value: Any) -> object:
        items = as_list.encode(items_of(value))
        return items if value.maxlen is None else {"maxlen": value.maxlen, "items": items}

    def split(data: Any) -> tuple[Any, int | None]:
        if type(data) is not dict or data.keys() != {"maxlen", "items"}:
            return data, None
        items, maxlen = data["items"], data["maxlen"]
        if type(maxlen) is not int or (type(items) is list and len(items) > maxlen):
            raise Mismatch("maxlen must be an int no less than the number of items")
        return items, maxlen

    def decode(data: Any) -> object:
        items, maxlen = split(data)
        return deque(as_list.decode(items), maxlen)

    return Hooks(
        encode,
        decode,
        lambda value: [("", as_list, items_of(value))],
        lambda data: [("", as_list, split(data)[0])],
    )


def row_hooks(items: Sequence[Hooks], wanted: str) -> Hooks:
    def pairs(row: Any, cls: type[Sequence[Any]]) -> Iterator[tuple[Hooks, Any]]:
        if type(row) is not cls:
            raise expected(wanted, row)
        if len(row) != len(items):
            raise Mismatch(f"expected {len(items)} items, found {len(row)}")
        return zip(items, row, strict=True)

    def parts(row: Any, cls: type) -> Iterator[Part]:
        return ((f"[{index}]", *pair) for index, pair in enumerate(pairs(row, cls)))

    plains = tuple(item.plain for item in items)
    return Hooks(
        lambda value: [hooks.encode(each) for hooks, each in pairs(value, tuple)],
        lambda data: tuple([hooks.decode(each) for hooks, each in pairs(data, list)]),
        lambda value: parts(value, tuple),
        lambda data: parts(data, list),
        GenericAlias(tuple, plains) if plains and all(plains) else None,
    )


def table_hooks(cls: type, key: Hooks, item: Hooks, wanted: str) -> Hooks:
    plain = GenericAlias(dict, (str, item.plain)) if key.plain is str and item.plain else None
    encode_entries = _entries(key.encode, item.encode)
    decode_entries = _by_msgspec(plain) if plain else _entries(key.decode, item.decode)
    if plain:
        encode_entries = _or_else(decode_entries, encode_entries)

    def encode(value: Any) -> object:
        if type(value) is dict:
            return encode_entries(value)
        if isinstance(value, Mapping):
            return encode_entries(dict(value.items()))
        raise expected(wanted, value)

    def decode(data: Any) -> object:
        if type(data) is not dict:
            raise expected(wanted, data)
        return decode_entries(data) if cls is dict else cls(decode_entries(data))

    def parts(table: Any) -> Iterator[Part]:
        # Keys are data, so they stay out of the path.
        if isinstance(table, Mapping):
            for name, each in table.items():
                yield "[key]", key, name
                yield "[...]", item, each

    return Hooks(encode, decode, parts, parts, plain if cls is dict else None)


def _entries(key: Convert, item: Convert) -> Convert:
    def convert(table: dict[Any, Any]) -> dict[Any, Any]:
        converted = {key(name): item(each) for name, each in table.items()}
        if len(converted) != len(table):
            raise Mismatch("two keys mean the same")
        return converted

    return convert


def as_json_text(key: Hooks) -> Hooks:
    """JSON keys are strings, so a key that is not always one is written as its JSON text."""

    def decode(text: str) -> object:
        try:
            data = msgspec.json.decode(text)
        except msgspec.DecodeError:
            raise Mismatch("not a key of the declared type") from None
        return key.decode(data)

    def encode(value: object) -> str:
        return write_json(key.encode(value)).decode()

    return Hooks(encode, decode, key.value_parts)
