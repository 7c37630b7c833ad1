"""How long each side waits for the other, in seconds.

`SILENCE`, `CONNECT` and `GRACE` together stay under the 15 s in which a waiting call has to fail.
"""

CONNECT = 5
"""For a connection, unless the user has set a `connect_timeout`."""

LOCK_ATTEMPT = 0.2
"""In the queue for a lock, before the ledger is told that it is busy."""

SILENCE = 8.0
"""For an answer, unless the server shows on another connection that it is at work on it."""

GRACE = 1.0
"""For a server that was just found unreachable to come back. All waiting calls share this time."""

STATEMENT = 600.0
"""For one statement, however hard the server works."""

PAUSED_HOLDER = 10.0
"""The server throws out a client that holds a write lock and gives no sign of life."""
