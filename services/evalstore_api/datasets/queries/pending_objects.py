"""The S3 keys that no artifact holds: upload intents, and objects waiting to be destroyed.

Each key is recorded before it can be written, and its row is deleted only after the object is destroyed and its
upload URL has expired. So no outage can leave an object that nothing knows of.
"""

import asyncio
from collections.abc import Collection
from typing import NamedTuple
from uuid import UUID

from asyncpg import Record

from evalstore.errors import Gone
from evalstore_api.core import sweeper
from evalstore_api.core.artifact_store import STORAGE_CALL_SECONDS, storage_seconds
from evalstore_api.core.background import repeat
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, Services

# Each object has a staged and a final key, and S3 deletes 1,000 at a time.
_BATCH = 500


class Intent(NamedTuple):
    id: UUID
    filename: str
    declared_type: str
    size: int
    content_hash: str


def upload_gone() -> Gone:
    return Gone("The upload is unknown, already used, refused or expired. Start another.")


async def open_intent(call: Call, connection: Connection, intent: Intent) -> None:
    await connection.execute(
        """
        insert into loose_objects (
            id, filename, declared_type, size, content_hash, owner, state, due_at, writable_until)
        values ($1, $2, $3, $4, $5, $6, 'open', now() + $7 * interval '1 second', now() + $8 * interval '1 second')
        """,
        *intent,
        call.caller.id,
        call.settings.upload_expiry,
        call.settings.upload_expiry + storage_seconds(intent.size),
    )


async def open_for_copies(call: Call, connection: Connection, ids: Collection[UUID]) -> None:
    """Intents for objects that the store copies. They outlast the hour that copying a dataset may take."""
    await connection.execute(
        """
        insert into loose_objects (id, state, due_at, writable_until)
        select unnest($1::uuid[]), 'open', now() + interval '1 hour', now() + $2 * interval '1 second'
        """,
        ids,
        call.settings.upload_expiry + STORAGE_CALL_SECONDS,
    )


async def require_intent(call: Call, connection: Connection, upload_id: UUID) -> Intent:
    row = await connection.fetchrow(
        """
        select id, filename, declared_type, size, content_hash from loose_objects
        where id = $1 and owner = $2 and state = 'open' and due_at > now()
        """,
        upload_id,
        call.caller.id,
    )
    if row is None:
        raise upload_gone()
    return Intent(*row)


async def keep_open(tx: Connection, ids: Collection[UUID]) -> None:
    """Stop these intents from expiring. Whoever keeps them must link or abandon them."""
    kept = await tx.fetch(
        "update loose_objects set due_at = 'infinity' where id = any($1::uuid[]) and state = 'open' returning id",
        ids,
    )
    if len(kept) < len(ids):
        raise upload_gone()


async def link(call: Call, tx: Connection, *ids: UUID) -> None:
    """Linking and expiry both close an intent, and its row's lock lets only one of them win."""
    if await _close(call, tx, ids, "linked", even_kept=True) < len(ids):
        raise upload_gone()


async def abandon(call: Call, tx: Connection, ids: Collection[UUID], *, even_kept: bool = False) -> None:
    """Discard those of the intents that are still open. One that was linked or kept meanwhile is safe."""
    if ids:
        await _close(call, tx, ids, "discarded", even_kept=even_kept)


async def discard(call: Call, tx: Connection, artifact_ids: Collection[UUID]) -> None:
    """Have the objects of artifacts that nothing holds destroyed, once `tx` commits."""
    call.services.database.after_commit(tx, call.services.sweep_due.notify)
    await tx.execute(
        """
        insert into loose_objects (id, state, due_at, writable_until)
        select id, 'discarded', now(), now() from unnest($1::uuid[]) as id
        on conflict (id) do update set state = 'discarded', due_at = now(), sweeps = 0
        """,
        artifact_ids,
    )


async def sweep_forever(services: Services) -> None:
    """Destroy the pending objects that are due, and whatever else is left under the staging prefix."""
    settings = services.settings

    async def destroy(rows: list[Record]) -> None:
        discarded = [row["id"] for row in rows if row["state"] == "discarded"]
        await services.store.destroy(staged=[row["id"] for row in rows], final=discarded)

    async def sweep_staging() -> None:
        # For a PUT that began before its grant expired, and ended after its row was deleted.
        await services.store.sweep_staging(settings.upload_expiry + STORAGE_CALL_SECONDS)

    await asyncio.gather(
        sweeper.sweep_forever(
            services, batch=_BATCH, lease=_lease, destroy=destroy, delete=_delete, reschedule=_reschedule
        ),
        repeat(sweep_staging, every=settings.sweep_interval),
    )


async def _close(call: Call, tx: Connection, ids: Collection[UUID], state: str, *, even_kept: bool) -> int:
    call.services.database.after_commit(tx, call.services.sweep_due.notify)
    closed = await tx.fetch(
        """
        update loose_objects set state = $2, due_at = now(), filename = null
        where id = any($1::uuid[]) and state = 'open' and ($3 or isfinite(due_at)) returning id
        """,
        ids,
        state,
        even_kept,
    )
    return len(closed)


async def _lease(connection: Connection, most: int, seconds: float) -> list[Record]:
    """An intent that is still open when it falls due has expired, and is discarded."""
    return await connection.fetch(
        """
        update loose_objects
        set state = case state when 'open' then 'discarded' else state end,
            filename = null, due_at = now() + $2 * interval '1 second'
        where id = any(array(
            select id from loose_objects where due_at <= now() order by due_at limit $1 for update skip locked))
        returning id, state, writable_until <= now() as is_last_time
        """,
        most,
        seconds,
    )


async def _delete(connection: Connection, rows: list[Record]) -> None:
    # Here and in `_reschedule`, a row that was discarded since its lease has another state, and so stays due.
    await connection.executemany(
        "delete from loose_objects where id = $1 and state = $2", [(row["id"], row["state"]) for row in rows]
    )


async def _reschedule(connection: Connection, rows: list[Record]) -> None:
    await connection.executemany(
        """
        update loose_objects set sweeps = sweeps + 1, due_at = case state
            when 'linked' then writable_until
            else least(writable_until, now() + 2 ^ least(sweeps, 20) * interval '1 second') end
        where id = $1 and state = $2
        """,
        [(row["id"], row["state"]) for row in rows],
    )
