"""Values that nest deeply."""

import functools
from typing import (
    Any,
    Literal,
    TypedDict,
)

import pytest

from statesman_actors._codec import CodecError, default_codec
from tests.model.kinds import (
    Nested,
)


def nest(wrap, levels, value):
    return functools.reduce(lambda inner, _: wrap(inner), range(levels), value)


@pytest.mark.parametrize(
    ("tp", "wrap", "core"),
    [
        (Any, lambda inner: [inner], '[{\\"[\\'),
        (dict[str, Any], lambda inner: {"]}": inner}, 1),
        (Nested, lambda inner: (inner,), 1),
    ],
)
def test_nesting_is_limited_so_that_a_reader_deep_in_its_stack_can_decode(tp, wrap, core):
    encode, decode = default_codec(tp)
    deepest = nest(wrap, 100, core)
    read = nest(lambda call: lambda: call(), 300, lambda: decode(encode(deepest)))
    assert read() == deepest
    with pytest.raises(CodecError, match="more than 100 levels"):
        encode(wrap(deepest))


def test_width_is_not_depth():
    encode, decode = default_codec(Any)
    wide = [{"a": ["[" * 200]}] * 200
    assert decode(encode(wide)) == wide


class Negate(TypedDict):
    of: "Negate | Double | int"
    kind: Literal["negate"]


class Double(TypedDict):
    of: "Negate | Double | int"
    kind: Literal["double"]


def test_choosing_among_nested_unions_does_not_double_the_work_at_each_level():
    encode, decode = default_codec(Negate | Double)
    good, bad = (nest(lambda of: {"of": of, "kind": "double"}, 50, core) for core in (1, None))
    assert decode(encode(good)) == good
    with pytest.raises(CodecError, match="fits no member"):
        encode(bad)
    good["of"]["of"] = 2  # nothing is remembered from one call to the next
    assert decode(encode(good)) == good
