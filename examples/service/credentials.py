"""Passwords and login tokens. Only their hashes are ever given to a state."""

import hashlib
import re
import secrets
from functools import partial

import trio

NAME = "[a-z0-9][a-z0-9_-]{0,63}"
"""A user's or a role's name. It has no slash, so "ada/" starts the logins of ada alone."""

MIN_PASSWORD = 12
SCRYPT_COST = 2**14
_SALT_BYTES = 16
_hashing = trio.CapacityLimiter(4)  # each hash takes 16 MiB


async def hash_password(password: str, salt: bytes | None = None) -> bytes:
    """The salt, followed by the hash."""
    salt = salt or secrets.token_bytes(_SALT_BYTES)
    scrypt = partial(hashlib.scrypt, password.encode(), salt=salt, n=SCRYPT_COST, r=8, p=5)
    return salt + await trio.to_thread.run_sync(scrypt, limiter=_hashing)


async def password_matches(password: str, stored: bytes) -> bool:
    """An empty `stored` matches nothing, and takes as long as any other."""
    return secrets.compare_digest(await hash_password(password, stored[:_SALT_BYTES]), stored)


def new_token(name: str) -> str:
    return f"{name}.{secrets.token_urlsafe(32)}"


def login_key(token: str) -> str:
    """A token's partition. Partitions' names appear in logs and tools, so it holds a hash."""
    if not (parts := re.fullmatch(rf"({NAME})\.[\w-]+", token)):
        raise ValueError("not a login token")
    return f"{parts[1]}/{hashlib.sha256(token.encode()).hexdigest()}"
