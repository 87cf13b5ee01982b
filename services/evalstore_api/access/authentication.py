"""From an `Authorization` header to a caller."""

import hashlib
import hmac
import re
import time
from typing import Any

import jwt

from evalstore.errors import Forbidden, Unauthorized
from evalstore.models.tokens import Role
from evalstore_api.access import queries
from evalstore_api.core.identity_provider import Key, Provider
from evalstore_api.core.operation import Caller, Services
from evalstore_api.core.settings import ApiSettings

ADMIN = Caller("admin", "admin", Role.ADMIN)
SERVER_NAME = "evalstore"
"""Who history says wrote the bundled datasets."""

NAME_PREFIX = "oidc:"
"""People choose their own usernames, and in history none may pass for the admin token or a stored one."""

# For a token that is fresh from a provider whose clock is ahead. Expiry is checked without it.
CLOCK_SKEW_SECONDS = 60
_NAME_CLAIMS = ("preferred_username", "email", "upn", "unique_name", "sub")
_SPACE_SEPARATED_CLAIMS = ("scope", "scp")
_GRANT = re.compile(rf"(?:([\w-]{{1,63}}):)?({'|'.join(Role)})", re.ASCII)
_FAULTS: dict[type[Exception], str] = {
    jwt.ExpiredSignatureError: "has expired",
    jwt.ImmatureSignatureError: "is not valid yet",
    jwt.InvalidIssuerError: "is from another issuer than EVAL_OIDC_ISSUER",
    jwt.InvalidSignatureError: "is not signed with a key that the identity provider publishes",
    jwt.MissingRequiredClaimError: "lacks one of the claims iss, aud, sub and exp",
}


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
        settings = services.settings
        claims = await verify_jwt(
            services.provider, settings, token, audience=settings.oidc_audience, grace_seconds=grace_seconds
        )
        return caller_of(claims, settings)
    return await holder_of(services, secret_hash)


async def holder_of(services: Services, secret_hash: bytes) -> Caller:
    """Nothing is cached, so a deleted token stops working at once on every replica."""
    if _is_admin(services, secret_hash):
        return ADMIN
    async with services.database.connection() as connection:
        holder = await queries.find_token_holder(connection, secret_hash)
    if holder is None:
        raise Unauthorized("The token is wrong, has expired, or was deleted. Ask an admin for a new one.")
    return holder


def _is_admin(services: Services, secret_hash: bytes) -> bool:
    return hmac.compare_digest(secret_hash, hash_secret(services.settings.admin_token.strip()))


async def verify_jwt(
    provider: Provider, settings: ApiSettings, token: str, *, audience: str | None, grace_seconds: float = 0
) -> dict[str, Any]:
    """The claims of a JWT that the OIDC provider signed."""
    try:
        unverified = jwt.decode_complete(token, options={"verify_signature": False})
        # First, so that another issuer's token is no reason to ask ours for keys.
        if unverified["payload"].get("iss") != settings.oidc_issuer:
            raise jwt.InvalidIssuerError
        header = unverified["header"]
        keys = [key for key in await provider.keys_for(header.get("kid")) if header.get("alg") in key.algorithms]
        claims = _verified_claims(token, keys, settings, audience, grace_seconds)
        if float(claims["exp"]) + grace_seconds <= time.time():
            raise jwt.ExpiredSignatureError
    except jwt.InvalidAudienceError:
        setting = "EVAL_OIDC_AUDIENCE" if audience == settings.oidc_audience else "EVAL_OIDC_CLIENT_ID"
        raise Unauthorized(f"The token is for another audience than {setting}.") from None
    except (jwt.PyJWTError, ValueError, TypeError, OverflowError) as error:
        raise Unauthorized(f"The token {_FAULTS.get(type(error), 'is not a valid JWT')}.") from None
    return claims


def caller_of(claims: dict[str, Any], settings: ApiSettings) -> Caller:
    """Who the provider's verified claims stand for, whether they came as a bearer token or by a sign-in."""
    # The same for all of a subject's tokens, so that a write can be repeated under a renewed one.
    subject = hashlib.sha256(f"{claims['iss']} {claims['sub']}".encode(errors="surrogatepass")).hexdigest()
    name = NAME_PREFIX + _name(claims)
    roles, expires_at = _roles(claims, settings), float(claims["exp"])
    return Caller(f"oidc {subject}", name[: settings.name_max_length], roles.pop("", None), expires_at, roles)


def role_claim(claims: dict[str, Any], settings: ApiSettings) -> object:
    return _claim(claims, settings.oidc_role_claim)


def _verified_claims(
    token: str, keys: list[Key], settings: ApiSettings, audience: str | None, grace_seconds: float
) -> dict[str, Any]:
    for key in keys:
        try:
            claims = jwt.decode(
                token,
                key.public_key,
                key.algorithms,
                options={"require": ["iss", "aud", "sub", "exp"], "enforce_minimum_key_length": True},
                issuer=settings.oidc_issuer,
                audience=audience,
                leeway=CLOCK_SKEW_SECONDS + grace_seconds,
            )
        except jwt.InvalidSignatureError:  # A token that names no key is tried with each.
            continue
        if not claims["sub"]:
            raise jwt.MissingRequiredClaimError("sub")
        return claims
    raise jwt.InvalidSignatureError


def _name(claims: dict[str, Any]) -> str:
    name = next(value for claim in _NAME_CLAIMS if isinstance(value := claims.get(claim), str) and value)
    return name.encode(errors="replace").decode().replace("\0", "?")


def _roles(claims: dict[str, Any], settings: ApiSettings) -> dict[str, Role]:
    """The highest role in each project, and under the empty name the one in all of them.

    With a mapping, only the names in it count: a group that happens to be called admin gives nothing.
    """
    path, roles = settings.oidc_role_claim, dict[str, Role]()
    value = role_claim(claims, settings)
    if isinstance(value, str):
        value = value.split() if path in _SPACE_SEPARATED_CLAIMS else [value]
    for name in (name for name in value if isinstance(name, str)) if isinstance(value, list) else ():
        grants = name if settings.oidc_roles is None else settings.oidc_roles.get(name, [])
        for grant in [grants] if isinstance(grants, str) else grants:
            if found := _GRANT.fullmatch(grant):
                project, role = found[1] or "", Role(found[2])
                roles[project] = max(role, roles.get(project, role), key=lambda role: role.rank)
    if not roles:
        raise Forbidden(f"The token is valid, but its claim {path!r} gives no role in evalstore. Ask an admin for one.")
    return roles


def _claim(claims: object, path: str) -> object:
    """A claim's own name may hold dots, as one that is a URL does."""
    if not isinstance(claims, dict):
        return None
    if path in claims:
        return claims[path]
    nested = (_claim(value, path[len(name) + 1 :]) for name, value in claims.items() if path.startswith(f"{name}."))
    return next((value for value in nested if value is not None), None)
