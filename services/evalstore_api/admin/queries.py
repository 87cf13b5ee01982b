"""The SQL of the doctor and of the metrics."""

from collections.abc import Collection
from uuid import UUID

from asyncpg import Record

from evalstore.models.admin import WrongQuota
from evalstore_api.core.database import Connection

_HAS_OBJECT = "not destroyed and shared_object_id is null"


async def stored_files(connection: Connection, *, after: UUID, most: int) -> list[Record]:
    query = f"select id, size, content_hash from artifacts where id > $1 and {_HAS_OBJECT} order by id limit $2"
    return await connection.fetch(query, after, most)


async def describe_stored(connection: Connection, ids: Collection[UUID]) -> list[Record]:
    return await connection.fetch(
        """
        select a.*, (select name from datasets where id = a.dataset_id) as dataset_name
        from artifacts a where id = any($1::uuid[]) and not destroyed order by id
        """,
        ids,
    )


async def known_objects(connection: Connection, ids: Collection[UUID]) -> list[UUID]:
    """The ids that are files or pending objects. One statement reads both tables, as an id may move between them."""
    rows = await connection.fetch(
        """
        select id from artifacts where id = any($1::uuid[]) and not destroyed
        union all select id from loose_objects where id = any($1::uuid[])
        """,
        ids,
    )
    return [row["id"] for row in rows]


async def wrong_quotas(connection: Connection, *, most: int | None) -> list[WrongQuota]:
    rows = await connection.fetch(
        f"""
        select d.id as dataset_id, d.name as dataset_name, d.artifact_bytes, held.bytes as held_bytes
        from datasets d, lateral (
            select coalesce(sum(size), 0)::bigint as bytes from artifacts where dataset_id = d.id and {_HAS_OBJECT}
        ) held
        where d.artifact_bytes <> held.bytes order by d.id limit $1
        """,
        most,
    )
    return [WrongQuota(**row) for row in rows]


async def recount(tx: Connection, dataset_id: UUID) -> None:
    """Set a dataset's `artifact_bytes` to what it holds. The caller has its lock."""
    await tx.execute(
        f"""
        update datasets
        set artifact_bytes = (select coalesce(sum(size), 0) from artifacts where dataset_id = $1 and {_HAS_OBJECT})
        where id = $1
        """,
        dataset_id,
    )


async def outbox_backlog(connection: Connection, *, count_up_to: int) -> list[Record]:
    """For each `vhost`, the `depth` of its outbox and the `age` of its oldest message, in seconds."""
    return await connection.fetch(
        """
        select v.vhost, count(o.created_at) as depth,
            coalesce(extract(epoch from now() - min(o.created_at)), 0)::float8 as age
        from unnest(array['private', 'mesh']) v (vhost) left join lateral (
            select created_at from outbox where vhost = v.vhost order by id limit $1
        ) o on true
        group by v.vhost
        """,
        count_up_to,
    )


async def totals(connection: Connection, *, cap: int, near_the_cap: float, count_up_to: int) -> Record:
    """A column for each gauge, under the gauge's name."""
    (row,) = await connection.fetch(
        """
        select count(*) as datasets,
            coalesce(sum(example_count), 0) as examples,
            coalesce(sum(artifact_bytes), 0) as artifact_bytes,
            coalesce(max(artifact_bytes), 0) / $1::float8 as quota_fullest_ratio,
            count(*) filter (where artifact_bytes >= $1 * $2) as quota_nearly_full_datasets,
            (select count(*) from dead_letters where expires_at > now()) as dead_letters_waiting,
            (select count(*) from generations where status in ('queued', 'running')) as generations_drafting,
            (select count(*) from runs where finished_at is null) as runs_unfinished,
            (select count(*) filter (where state = 'discarded' and sweeps = 0) from (
                select state, sweeps from loose_objects order by due_at limit $3) soonest
            ) as objects_awaiting_destruction
        from datasets
        """,
        cap,
        near_the_cap,
        count_up_to,
    )
    return row
