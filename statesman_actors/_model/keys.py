"""The keys of cells. They are part of the storage format.

A key is a kind and its subjects, joined by a tab, which no name of a root, path or consumer
holds. Partitions and idempotency keys may hold anything and be long, so they are hashed.
"""

from functools import lru_cache
from hashlib import blake2b

from .records import Address

SEPARATOR = "\t"

RETENTION = "retention"  # the namespace's
MANIFEST = "manifest"  # root: every state that a writer has declared for it
DECLARED = "declared"  # root, path: its declarations, in the order in which they were first seen
SENSITIVE = "sensitive"  # root, path: present once the state is so, or has a secret field
EPOCH = "epoch"  # root, path: its group invalidations
OVERFLOW = "overflow"  # root, path, serial number: a deletion that the epoch has no room for
PRUNED = "pruned"  # root, path: the highest position removed
SWEEP = "sweep"  # root, path, which sweep, its limits: how far pruning has got
CONSUMER = "consumer"  # root, name: its cursor
LEASE = "lease"  # "load" or "effects" and an address, or "consumer", root and name: who holds it
SESSION = "session"  # its id: the last position that it committed before another took over
OUTCOME = "outcome"  # a session's id: where its last plan landed, or that it never will
SKEW = "skew"  # the spans of commit times in which clocks disagreed
ERASED = "erased"  # the position of the namespace's last erasure
SCRATCH = "scratch"  # put and deleted by one transaction, which makes storage really write
RECEIPT = "receipt"  # address, idempotency key: what the first call committed
PIN = "pin"  # address, revision, idempotency key: that receipt depends on that record
COPY = "copy"  # address, revision: the value of a pruned record, which a receipt still needs
MAIL = "mail"  # root, path, id: a message that is waiting to be applied
EFFECT = "effect"  # root, path, id: an effect that has not ended
DELAYED = "delayed"  # root, the id with its time first: a message that is not due yet
AWAITED = "awaited"  # root, id: finds a delayed message by its partition
STUCK = "stuck"  # root, id: a parked message or effect, or a copy of a failing effect
ENTRY = "entry"  # root, path, list, rank, address: a partition's place in a sorted list
RANKS = "ranks"  # root, path, address: all the entries of that partition
UNWANTED = "unwanted"  # root, path: the indexes that a writer has found it does not declare
LISTED = "listed"  # root, path: how far each of its lists has caught up with the log
GONE = "gone"  # root, path, position: deleted partitions whose rows are still to be removed
FLOOR = "floor"  # root, path: the highest revision of any partition that has been removed
REMOVED = "removed"  # the position that the namespace's last removal of partitions used up
EXPIRY = "expiry"  # root, path: how far the search for expired partitions has got


def key(*parts: str) -> str:
    return SEPARATOR.join(parts)


def hashed(*parts: str) -> str:
    return blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()


@lru_cache(maxsize=4096)
def subject(address: Address) -> str:
    return hashed(*address)


def receipts_of(address: Address) -> str:
    """The prefix of the partition's receipts."""
    return key(RECEIPT, subject(address), "")
