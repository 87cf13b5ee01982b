"""From an `Authorization` header to a caller."""

import hashlib
import hmac

from evalstore.errors import Unauthorized
from evalstore.models.tokens import Role
from evalstore_api.call import Caller, Services
from evalstore_api.tokens import jwts

ADMIN = Caller("admin", "admin", Role.ADMIN)


def hash_secret(secret: str) -> bytes:
    # Our secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="surrogateescape")).digest()


def bearer_token(authorization: str | None) -> str | None:
    scheme, _, token = (authorization or "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" and token else None


async def authenticate(services: Services, token: str | None, *, grace_seconds: float = 0) -> Caller:
    """`grace_seconds` is for how long past its expiry a provider's token still counts."""
    if token is None:
        # A token that is sent still counts without authentication, so that a solver stays a solver.
        if services.settings.no_auth:
            return ADMIN
        raise Unauthorized("Send a token, in the header `Authorization: Bearer TOKEN`. `evalstore env` prints one.")
    secret_hash = hash_secret(token)
    # A JWT has three parts with dots between them, and a stored token has no dot.
    if services.provider and token.count(".") == 2 and not _is_admin(services, secret_hash):
        return await jwts.verify(services.provider, services.settings, token, grace_seconds=grace_seconds)
    return await holder_of(services, secret_hash)


async def holder_of(services: Services, secret_hash: bytes) -> Caller:
    """Nothing is cached, so a deleted token stops working at once on every replica."""
    if _is_admin(services, secret_hash):
        return ADMIN
    async with services.database.connection() as connection:
        row = await connection.fetchrow("select id, name, role from tokens where secret_hash = $1", secret_hash)
    if row is None:
        raise Unauthorized("The token is wrong, or was deleted. Ask an admin for a new one.")
    return Caller(str(row["id"]), row["name"], Role(row["role"]))


def _is_admin(services: Services, secret_hash: bytes) -> bool:
    return hmac.compare_digest(secret_hash, hash_secret(services.settings.admin_token.strip()))
