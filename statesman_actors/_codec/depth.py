"""A fixed limit on nesting.

Decoding recurses. Were Python's own limit the only one, a writer with a short stack could store a
value that a reader with a longer one cannot decode.
"""

from itertools import accumulate

from .hooks import CodecError

_MAX_DEPTH = 100
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1, as signed bytes
_OTHERS = bytes(set(range(256)) - set(b'[{]}"'))


def check_depth(text: bytes) -> None:
    """Refuse JSON that nests too deeply, without a step of Python for each item."""
    if len(text) <= 2 * _MAX_DEPTH:
        return
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _OTHERS)
    # Dropping two quotes in a row moves no bracket into or out of a string, and leaves few.
    steps = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    if max(accumulate(memoryview(steps).cast("b")), default=0) > _MAX_DEPTH:
        raise CodecError(f"$: nested more than {_MAX_DEPTH} levels deep")
