"""The SQL of releases: the names that users give to versions."""

from typing import NamedTuple
from uuid import UUID

from evalstore.models.history import Release
from evalstore_api.core.database import Connection
from evalstore_api.core.names import claim
from evalstore_api.core.paging import Window

_IS_REDACTED = """
    (select redacted from dataset_versions where (dataset_id, version) = (r.dataset_id, r.version)) as redacted
"""


class StoredRelease(NamedTuple):
    release: Release
    deleted: bool


async def names(connection: Connection, dataset_id: UUID) -> list[str]:
    rows = await connection.fetch(
        "select name from releases where dataset_id = $1 and not deleted order by 1", dataset_id
    )
    return [row["name"] for row in rows]


async def versions_by_name(connection: Connection, dataset_id: UUID) -> dict[str, int]:
    rows = await connection.fetch(
        "select name, version from releases where dataset_id = $1 and not deleted order by name", dataset_id
    )
    return {row["name"]: row["version"] for row in rows}


async def page(connection: Connection, dataset_id: UUID, window: Window[tuple[int, str]]) -> list[Release]:
    version, name = window.mark or (2**31 - 1, "")
    rows = await connection.fetch(
        f"""
        select *, {_IS_REDACTED} from releases r where dataset_id = $1 and not deleted and (version, name) < ($2, $3)
        order by version desc, name desc offset $4 limit $5
        """,
        dataset_id,
        version,
        name,
        window.skip,
        window.size + 1,
    )
    return [Release(**row) for row in rows]


async def find(connection: Connection, dataset_id: UUID, name: str) -> StoredRelease | None:
    query = f"select *, {_IS_REDACTED} from releases r where dataset_id = $1 and name = $2"
    row = await connection.fetchrow(query, dataset_id, name)
    return StoredRelease(Release(**row), row["deleted"]) if row else None


async def claim_name(tx: Connection, dataset_id: UUID, name: str) -> None:
    """Deleted releases count, or a release could seem to have moved."""
    await claim(tx, "a release", name, "select name from releases where dataset_id = $1", dataset_id, scope=dataset_id)


async def save(tx: Connection, dataset_id: UUID, name: str, version: int, created_by: str) -> Release:
    (row,) = await tx.fetch(
        f"""
        insert into releases as r (dataset_id, name, version, created_by) values ($1, $2, $3, $4)
        on conflict (dataset_id, name) do update set deleted = false, created_by = $4, created_at = now()
        returning *, {_IS_REDACTED}
        """,
        dataset_id,
        name,
        version,
        created_by,
    )
    return Release(**row)


async def delete(tx: Connection, dataset_id: UUID, name: str) -> None:
    await tx.execute("update releases set deleted = true where dataset_id = $1 and name = $2", dataset_id, name)
