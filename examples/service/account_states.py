"""Who may do what: users, their logins, their roles' grants, and the permissions that follow."""

import enum
from uuid import UUID

import attrs

import statesman_actors as sa

LOGIN_SECONDS = 8 * 3600


class Permission(enum.StrEnum):
    READ = "read"
    EDIT = "edit"
    INVALIDATE = "invalidate"
    MONITOR = "monitor"
    INSPECT = "inspect"
    ADMIN = "admin"


@attrs.frozen
class User:
    id: UUID
    roles: frozenset[str]
    password_hash: bytes = attrs.field(repr=False)


@attrs.frozen
class Login:
    """The id keeps a login from passing to a later user of the same name."""

    user: str
    user_id: UUID


user = sa.State("user", User, partitioned=True, sensitive=True, indexes=["roles"])
login = sa.State("login", Login, partitioned=True, expire_after=LOGIN_SECONDS)
grants = sa.State("grants", frozenset[Permission], partitioned=True, initial=frozenset())


async def permissions_of(ctx: sa.DerivedContext) -> frozenset[Permission] | None:
    """What one login may do, or `None` if it has expired, or it or its user was deleted."""
    try:
        session = await ctx.get(login, ctx.partition)
        owner = await ctx.get(user, session.user)
    except sa.StateUnavailableError:
        return None
    if owner.id != session.user_id:
        return None
    return frozenset().union(*[await ctx.get(grants, role) for role in sorted(owner.roles)])


permissions = sa.Derived(
    "permissions", frozenset[Permission] | None, permissions_of, partitioned=True
)
