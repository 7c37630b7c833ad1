"""Hooks for a field with a codec of its own, and for a class that only wraps another value."""

from collections.abc import Callable
from typing import Any

import msgspec

from .hooks import Hooks, Mismatch, Part, expected
from .nodes import Coded, Wrapper, full_name


class FieldCodec:
    """What `Annotated[T, ...]` recognises as a codec. The public `Codec` derives from it."""

    __slots__ = ()

    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


def coded_hooks(node: Coded) -> Hooks:
    def encode(value: object) -> object:
        text = node.encode(value)
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, TypeError):
            raise Mismatch("its codec must return UTF-8 JSON") from None

    return Hooks(encode, lambda data: node.decode(msgspec.json.encode(data)))


def wrapper_hooks(node: Wrapper, content: Hooks) -> Hooks:
    def unwrap(value: object) -> object:
        if not isinstance(value, node.cls):
            raise expected(full_name(node.cls), value)
        return node.unwrap(value)

    def value_parts(value: object) -> list[Part]:
        return [("", content, unwrap(value))]

    return Hooks(
        lambda value: content.encode(unwrap(value)),
        lambda data: node.cls(content.decode(data)),
        value_parts,
        lambda data: [("", content, data)],
    )
