"""A batch of rows as the parameters of one statement.

Taking a field out of JSON is slow in SQLite, and most columns are the same in all rows of a batch.
So those are bound once, and only the rest are in the JSON, which is the first parameter. Three more
follow for each column: where it is, its one value, and its path in an item of the JSON.

The parameters have no numbers, because Python 3.12.0 to 3.12.3 warn of those.
"""

from collections.abc import Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from ..sql.batches import as_json
from ..sql.connection import Columns

_BOUND, _WHOLE_ITEM, _IN_ITEM = range(3)


def select(columns: Columns) -> str:
    # The OFFSET keeps the subquery whole, so that an item is rendered once, not once a column.
    items = "SELECT value AS item FROM json_each(?) LIMIT -1 OFFSET 0"
    field = (
        f"CASE ? WHEN {_BOUND} THEN ? WHEN {_WHOLE_ITEM} THEN item ELSE json_extract(item, ?) END"
    )
    fields = ", ".join(f"{field} AS {name}" for name, _ in columns)
    return f"WITH items AS ({items}) SELECT {fields} FROM items"


def parameters(rows: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
    count = len(rows)
    fields: list[Any] = [_BOUND] * (3 * len(rows[0]))
    fields[1::3] = rows[0]
    if count == 1:
        return "[0]", *fields
    width, flat = len(rows[0]), list(chain.from_iterable(rows))
    varying = [
        n
        for n, first in enumerate(rows[0])
        if rows[-1][n] != first or flat[n::width].count(first) < count
    ]
    for place, n in enumerate(varying):
        fields[3 * n : 3 * n + 3] = _IN_ITEM if len(varying) > 1 else _WHOLE_ITEM, 0, f"$[{place}]"
    items = list(map(itemgetter(*varying), rows)) if varying else [0] * count
    return as_json(items), *fields
