"""The bits of `Record.flags`. They are part of the storage format."""

VOID = 1  # the value was invalidated, and not replaced since
OWN_LIFETIME = 2  # the loader, not the state's policy, set `fresh_until`
FIRED = 4  # the timer has fired for `due`
MOVING = 8  # the timer has fired and left `due` as it was, but further firings will move it
NO_DEADLINE = 16  # the writer had a single timer, and it gave this value no deadline
FIRST = 32  # the record before this one deleted the partition
EXPIRED = 64  # a deletion that nobody asked for: the state's `expire_after` had passed
# The same bit on a record that is no deletion: the partition has had no content since it was
# deleted, because the records in between only invalidated it or stored faults.
STILL_GONE = EXPIRED
VACANT = 128  # it only stands for a partition that has no rows, and is never stored
# The bits from this one up count the records in a row, ending with this one, that kept or edited
# the content before them instead of replacing it. See `Record.replaced_at`.
CARRIED = 256
