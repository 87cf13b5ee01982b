"""The SQL of the copies that are staged for trials."""

from collections.abc import Collection
from uuid import UUID

from asyncpg import Record

from evalstore_api.core.database import Connection


async def insert_copy(
    tx: Connection, copy_id: UUID, namespace: str, run_id: UUID, trial_id: UUID, writable_seconds: float
) -> None:
    await tx.execute(
        """
        insert into staged_copies (id, namespace, run_id, trial_id, writable_until)
        values ($1, $2, $3, $4, now() + $5 * interval '1 second')
        """,
        copy_id,
        namespace,
        run_id,
        trial_id,
        writable_seconds,
    )


async def release_copies(tx: Connection, run_id: UUID, trial_ids: Collection[UUID]) -> bool:
    """Make these trials' copies due. False if they have none."""
    released = await tx.fetch(
        """
        update staged_copies set run_id = null, trial_id = null, due_at = now()
        where run_id = $1 and trial_id = any($2::uuid[]) returning id
        """,
        run_id,
        list(trial_ids),
    )
    return bool(released)


async def make_copy_due_if_released(connection: Connection, copy_id: UUID) -> bool:
    query = "update staged_copies set due_at = now() where id = $1 and run_id is null returning true"
    return bool(await connection.fetchval(query, copy_id))


async def lease_copies(connection: Connection, most: int, seconds: float) -> list[Record]:
    return await connection.fetch(
        """
        update staged_copies set due_at = now() + $2 * interval '1 second'
        where id = any(array(
            select id from staged_copies where due_at <= now() order by due_at limit $1 for update skip locked))
        returning id, namespace, due_at, writable_until <= now() as is_last_time
        """,
        most,
        seconds,
    )


async def delete_copies(connection: Connection, leased: list[Record]) -> None:
    await connection.executemany("delete from staged_copies where id = $1", [(row["id"],) for row in leased])


async def reschedule_copies(connection: Connection, leased: list[Record]) -> None:
    """A row that was made due again since its lease has another `due_at`, and so stays due."""
    await connection.executemany(
        "update staged_copies set due_at = writable_until where id = $1 and due_at is not distinct from $2",
        [(row["id"], row["due_at"]) for row in leased],
    )
