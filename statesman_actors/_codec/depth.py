"""A fixed limit on nesting.

Decoding recurses. With only Python's own limit, a writer could store a value that a reader deeper
in its call stack cannot decode.
"""

from itertools import accumulate

from .hooks import CodecError

_MAX_DEPTH = 100
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1, as signed bytes
_OTHERS = bytes(set(range(256)) - set(b'[{]}"'))


def check_depth(text: bytes) -> None:
    """Refuse JSON that nests too deeply, without a Python loop over its items."""
    if len(text) <= 2 * _MAX_DEPTH:
        return
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _OTHERS)
    # Keep the brackets outside strings. Dropping adjacent quotes first only makes this faster.
    steps = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if max(accumulate(memoryview(steps).cast("b")), default=0) > _MAX_DEPTH:
        raise CodecError(f"$: nested more than {_MAX_DEPTH} levels deep")
