"""The SQL of artifacts: the files that examples have, or once had."""

from collections.abc import Collection
from typing import NamedTuple
from uuid import UUID

from asyncpg import Record

from evalstore.models.artifacts import Artifact, ArtifactRole
from evalstore.models.base import Model
from evalstore.models.history import FileName
from evalstore_api.core.database import Connection
from evalstore_api.core.paging import Window


class AdmittedFile(Model):
    """Bytes under their final key, waiting to be linked to an example."""

    id: UUID
    role: ArtifactRole
    filename: str
    mime_type: str
    size: int
    content_hash: str
    description: str | None = None

    def is_same_as(self, artifact: Artifact) -> bool:
        compared = ("filename", "mime_type", "content_hash", "description")
        return all(getattr(self, field) == getattr(artifact, field) for field in compared)


class StoredArtifact(NamedTuple):
    id: UUID
    artifact: Artifact
    destroyed: bool
    object_id: UUID
    """Names its bytes in S3. It is the artifact's own id, unless it shares an earlier artifact's bytes."""


class PlacedFile(NamedTuple):
    sequence_number: int
    example_id: UUID
    role: ArtifactRole
    stored: StoredArtifact

    @property
    def name(self) -> FileName:
        return FileName(example_id=self.example_id, role=self.role, **dict(self.stored.artifact))


async def in_version(
    connection: Connection,
    dataset_id: UUID,
    version: int,
    *,
    only_destroyed: bool = False,
    limit: int | None = None,
) -> list[PlacedFile]:
    """The files of the version's examples, in sequence order."""
    rows = await connection.fetch(
        """
        select a.*, r.sequence_number from artifacts a, lateral (
            select * from example_revisions where example_id = a.example_id and valid_from <= $2
            order by valid_from desc limit 1
        ) r
        where a.dataset_id = $1 and (a.destroyed or not $3)
            and r.valid_to > $2 and a.id in (r.input_artifact_id, r.expected_artifact_id)
        limit $4
        """,
        dataset_id,
        version,
        only_destroyed,
        limit,
    )
    return sorted(PlacedFile(r["sequence_number"], r["example_id"], ArtifactRole(r["role"]), _stored(r)) for r in rows)


async def by_ids(connection: Connection, ids: Collection[UUID]) -> dict[UUID, Artifact]:
    rows = await connection.fetch("select * from artifacts where id = any($1::uuid[])", ids)
    return {row["id"]: Artifact(**row) for row in rows}


async def names_of(connection: Connection, example_ids: Collection[UUID]) -> list[FileName]:
    rows = await connection.fetch("select * from artifacts where example_id = any($1::uuid[])", example_ids)
    return [FileName(**row) for row in rows]


async def get(connection: Connection, artifact_id: UUID) -> StoredArtifact | None:
    row = await connection.fetchrow("select * from artifacts where id = $1", artifact_id)
    return _stored(row) if row else None


async def of_role(connection: Connection, example_id: UUID, role: ArtifactRole) -> list[StoredArtifact]:
    """Every file that the role has had, latest first."""
    rows = await connection.fetch(
        "select * from artifacts where example_id = $1 and role = $2 order by version desc", example_id, role
    )
    return [_stored(row) for row in rows]


async def with_bytes(connection: Connection, example_id: UUID, file: AdmittedFile) -> StoredArtifact | None:
    """An artifact of the example, in the file's role, that still has the file's bytes."""
    row = await connection.fetchrow(
        """
        select * from artifacts where example_id = $1 and role = $2 and content_hash = $3 and not destroyed
        order by version desc limit 1
        """,
        example_id,
        file.role,
        file.content_hash,
    )
    return _stored(row) if row else None


async def with_hashes(connection: Connection, dataset_id: UUID, hashes: Collection[str]) -> list[Record]:
    """The dataset's artifacts that still have any of these contents."""
    return await connection.fetch(
        """
        select *, coalesce(shared_object_id, id) as object_id from artifacts
        where dataset_id = $1 and not destroyed and content_hash = any($2::text[])
        """,
        dataset_id,
        hashes,
    )


async def written_in(tx: Connection, dataset_id: UUID, version: int) -> list[Record]:
    """For each file of the revisions that this version made: its example, its id, and the id of the one before it."""
    return await tx.fetch(
        """
        select r.example_id, file.id, file.replaced_id from example_revisions r
        left join lateral (
            select * from example_revisions where example_id = r.example_id and valid_from < $2
            order by valid_from desc limit 1
        ) old on true,
        lateral (
            values (r.input_artifact_id, old.input_artifact_id), (r.expected_artifact_id, old.expected_artifact_id)
        ) file (id, replaced_id)
        where r.dataset_id = $1 and r.valid_from > 0 and r.valid_from = $2 and file.id is not null
            and coalesce(r.input_artifact_id, r.expected_artifact_id) is not null
        """,
        dataset_id,
        version,
    )


async def existing_among(connection: Connection, ids: Collection[UUID]) -> set[UUID]:
    rows = await connection.fetch("select id from artifacts where id = any($1::uuid[]) and not destroyed", ids)
    return {row["id"] for row in rows}


async def existing_page(connection: Connection, dataset_id: UUID, window: Window[UUID]) -> tuple[list[Record], int]:
    """A page of the artifacts whose bytes the dataset holds, and the number of all."""
    existing = "from artifacts where dataset_id = $1 and not destroyed"
    count = await connection.fetchval(f"select count(*) {existing}", dataset_id)
    rows = await connection.fetch(
        f"select * {existing} and id > $2 order by id offset $3 limit $4",
        dataset_id,
        window.mark or UUID(int=0),
        window.skip,
        window.size + 1,
    )
    return rows, count


async def input_bytes(connection: Connection, dataset_ids: Collection[UUID]) -> dict[UUID, int]:
    """The part of each dataset's `artifact_bytes` that its input files take."""
    rows = await connection.fetch(
        """
        select id, (
            select coalesce(sum(size), 0)::bigint from artifacts
            where dataset_id = wanted.id and role = $2 and not destroyed and shared_object_id is null)
        from unnest($1::uuid[]) as wanted (id)
        """,
        dataset_ids,
        ArtifactRole.INPUT,
    )
    return {row[0]: row[1] for row in rows}


async def insert(
    tx: Connection, dataset_id: UUID, example_id: UUID, file: AdmittedFile, shared_object_id: UUID | None
) -> Artifact:
    """Record the file, and count its bytes unless they are shared."""
    (row,) = await tx.fetch(
        """
        with counted as (
            update datasets set artifact_bytes = artifact_bytes + $7 where id = $2 and $10::uuid is null)
        insert into artifacts (
            id, dataset_id, example_id, role, filename, mime_type, size, content_hash, description,
            shared_object_id, version)
        select $1, $2, $3, $4, $5, $6, $7, $8, $9, $10, coalesce(max(version) + 1, 0)
        from artifacts where example_id = $3 and role = $4
        returning *
        """,
        file.id,
        dataset_id,
        example_id,
        file.role,
        file.filename,
        file.mime_type,
        file.size,
        file.content_hash,
        file.description,
        shared_object_id,
    )
    return Artifact(**row)


async def holders_of(tx: Connection, artifact_ids: Collection[UUID]) -> list[Record]:
    """For each object behind these artifacts: its latest artifact, the `ids` of all that share it, and its holders.

    The holders are `is_current`, true if a current example has it, and the names of the `releases` that do.
    """
    return await tx.fetch(
        """
        select distinct on (object_id) object_id, sharing.ids, holders.is_current, holders.releases,
            a.example_id, a.role, a.filename, a.version, a.size
        from artifacts a, coalesce(a.shared_object_id, a.id) as object_id, lateral (
            select array_agg(id) as ids from artifacts
            where example_id = a.example_id and object_id in (id, shared_object_id)
        ) sharing, lateral (
            select bool_or(r.valid_to = 2147483647) as is_current,
                coalesce(array_agg(release.name) filter (where release.name is not null), '{}') as releases
            from example_revisions r left join releases release
                on release.dataset_id = r.dataset_id and not release.deleted
                and release.version <@ int4range(r.valid_from, r.valid_to)
            where r.example_id = a.example_id and array[r.input_artifact_id, r.expected_artifact_id] && sharing.ids
        ) holders
        where a.id = any($1::uuid[]) and not a.destroyed
        order by object_id, a.version desc
        """,
        artifact_ids,
    )


async def mark_destroyed(tx: Connection, dataset_id: UUID, artifact_ids: Collection[UUID], freed: int) -> int:
    """Credit the dataset with `freed` bytes, and return the bytes that it still holds."""
    total: int = await tx.fetchval(
        """
        with destroyed as (update artifacts set destroyed = true where id = any($3::uuid[]))
        update datasets set artifact_bytes = artifact_bytes - $2 where id = $1 returning artifact_bytes
        """,
        dataset_id,
        freed,
        artifact_ids,
    )
    return total


async def object_ids(tx: Connection, dataset_id: UUID) -> list[UUID]:
    """The S3 objects that the dataset holds."""
    rows = await tx.fetch(
        "select id from artifacts where dataset_id = $1 and not destroyed and shared_object_id is null", dataset_id
    )
    return [row["id"] for row in rows]


async def texts_of(tx: Connection, example_ids: Collection[UUID]) -> dict[UUID, list[str]]:
    """The name and description of every artifact that the examples ever had, by its id."""
    rows = await tx.fetch(
        "select id, filename, description from artifacts where example_id = any($1::uuid[])", example_ids
    )
    return {row["id"]: [text for text in (row["filename"], row["description"]) if text] for row in rows}


async def delete_of(tx: Connection, example_ids: Collection[UUID]) -> None:
    await tx.execute("delete from artifacts where example_id = any($1::uuid[])", example_ids)


async def any_under_a_repeated_prompt(connection: Connection, dataset_id: UUID, version: int) -> bool:
    """Whether an example of the version has a file, and a prompt that another has too."""
    found: bool = await connection.fetchval(
        """
        select exists (
            select from example_revisions
            where dataset_id = $1 and sequence_number > 0 and valid_from <= $2 and valid_to > $2
            group by hashtextextended(prompt, 0)
            having count(*) > 1 and count(coalesce(input_artifact_id, expected_artifact_id)) > 0)
        """,
        dataset_id,
        version,
    )
    return found


async def exist_in(connection: Connection, dataset_id: UUID) -> bool:
    query = "select exists (select from artifacts where dataset_id = $1 and not destroyed)"
    return bool(await connection.fetchval(query, dataset_id))


def _stored(row: Record) -> StoredArtifact:
    return StoredArtifact(row["id"], Artifact(**row), row["destroyed"], row["shared_object_id"] or row["id"])
