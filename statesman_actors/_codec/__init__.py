"""The default value codec, and what else the runtime needs to know about types and values.

`parse` reads an annotation into the tree in `nodes`. `build` turns that tree into conversion
hooks, and `describe` answers questions about it. `compare` and `hashing` look only at values.
"""

from .build import default_codec
from .compare import difference
from .describe import is_immutable, shape
from .hashing import digest
from .hooks import CodecError

__all__ = ["CodecError", "default_codec", "difference", "digest", "is_immutable", "shape"]
