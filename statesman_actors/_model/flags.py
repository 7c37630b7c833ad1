"""The bits of `Record.flags`. They are part of the storage format."""

VOID = 1  # the value was invalidated, and not replaced since
OWN_LIFETIME = 2  # the loader, not the state's policy, set `fresh_until`
FIRED = 4  # the timer has fired for `due`
MOVING = 8  # the timer has fired and left `due` as it was, but further firings will move it
NO_DEADLINE = 16  # the writer had a single timer, and it gave this value no deadline
FIRST = 32  # the partition was gone before this record
EXPIRED = 64  # a deletion that nobody asked for: the state's `expire_after` had passed
STILL_GONE = EXPIRED  # on any other record: all since a deletion have only carried on its emptiness
VACANT = 128  # it only stands for a partition that has no rows, and is never stored
CARRIED = 256  # from this bit up, a count of the records in a row that only carried content on
