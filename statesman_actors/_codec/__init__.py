"""The default value codec, and what else the runtime needs to know about types and values.

`parse` reads an annotation into the tree in `nodes`. `build` turns that tree into conversion
hooks, and `describe` answers questions about it. `compare` and `hashing` look only at values.
`unseen` proves of a round trip what equality cannot.
`evolution` deals with fields that another version of the application stored.
"""

from .build import cached_codec, default_codec
from .compare import difference, differs
from .custom import FieldCodec
from .describe import has_field_codecs, has_secrets, is_immutable, shape
from .hashing import digest
from .hooks import CodecError
from .meaning import meaning
from .nodes import Node
from .outline import outline
from .parse import parse
from .unseen import Proof, proven_codec, unseen_proof
from .zones import without_zones, zoned_moments

__all__ = [
    "CodecError",
    "FieldCodec",
    "Node",
    "Proof",
    "cached_codec",
    "default_codec",
    "difference",
    "differs",
    "digest",
    "has_field_codecs",
    "has_secrets",
    "is_immutable",
    "meaning",
    "outline",
    "parse",
    "proven_codec",
    "shape",
    "unseen_proof",
    "without_zones",
    "zoned_moments",
]
