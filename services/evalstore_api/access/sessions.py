"""Random secrets that stand for a token for a while: a browser's session, or a link that starts one."""

import hmac
import secrets
import time
from datetime import timedelta
from typing import Literal

from evalstore_api.access import queries
from evalstore_api.access.authentication import ADMIN
from evalstore_api.core import audit
from evalstore_api.core.operation import Caller, Services

Kind = Literal["session", "link"]
_LIFETIMES: dict[Kind, timedelta] = {"session": timedelta(days=14), "link": timedelta(hours=1)}


def lifetime(kind: Kind, caller: Caller) -> timedelta:
    """The provider cannot tell us that it has withdrawn a role, so nothing outlasts its token."""
    seconds = _LIFETIMES[kind].total_seconds()
    return timedelta(seconds=min(seconds, caller.vouched_until - time.time()) if caller.vouched_until else seconds)


async def start(services: Services, kind: Kind, caller: Caller) -> str:
    secret = secrets.token_urlsafe(32)
    async with services.database.transaction() as tx:
        # Each project that the caller may enter learns of it. Making a link is recorded when the link is used.
        for project in [*caller.grants, *([None] if caller.role else [])] if kind == "session" else ():
            await audit.insert(tx, caller.id, caller.name, audit.Action("signIn", project, {}))
        await queries.insert_session(
            tx,
            _hash(services, kind, secret),
            lifetime(kind, caller),
            token_id=None if caller == ADMIN or caller.vouched_until else caller.id,
            oidc_caller=caller if caller.vouched_until else None,
        )
    return secret


async def find(services: Services, kind: Kind, secret: str) -> Caller | None:
    async with services.database.connection() as connection:
        holder = await queries.find_session_holder(connection, _hash(services, kind, secret), admin=ADMIN)
    # Taking the OIDC provider out of the settings ends the sessions of its callers.
    return None if holder and holder.vouched_until and not services.provider else holder


async def end(services: Services, kind: Kind, secret: str) -> bool:
    """False if it had ended already, so that only one of two racing uses of a link counts."""
    async with services.database.connection() as connection:
        return await queries.delete_session(connection, _hash(services, kind, secret))


def _hash(services: Services, kind: Kind, secret: str) -> bytes:
    # Keyed with the admin token, which has no row to delete: changing it ends every session.
    key = services.settings.admin_token.strip().encode(errors="surrogateescape")
    return hmac.digest(key, f"{kind} {secret}".encode(errors="replace"), "sha256")
