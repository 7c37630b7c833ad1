"""Reading and editing a value to which a later version of the application has added fields.

`shapes` compares a type with its earlier declarations, which tells an added field from a removed
one. `lenient` reads past the added ones. For an edit, `items` lists the objects in the value
before and after, `matching` pairs them up, and `carrier` gives each new one the fields of its old
one. `leftovers` refuses the edit if an object without a partner leaves a doubt. `plain` does the
like for a codec that is the application's own.

None of this runs for a value that the strict codec can read.
"""

from .carrier import Carrier
from .given import Uncertain
from .lenient import Lenient
from .plain import PlainCarrier, field_names, inserts_objects
from .shapes import is_shape, removed_fields

__all__ = [
    "Carrier",
    "Lenient",
    "PlainCarrier",
    "Uncertain",
    "field_names",
    "inserts_objects",
    "is_shape",
    "removed_fields",
]
