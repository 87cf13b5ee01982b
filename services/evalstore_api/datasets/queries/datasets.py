"""The SQL of datasets and their versions."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

import asyncpg

from evalstore.errors import KeyTaken, NameTaken, NotFound
from evalstore.models.datasets import CreateDataset, ListDatasets, TargetType
from evalstore_api.core import audit, names
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.paging import Window
from evalstore_api.datasets.queries.revisions import Revision


class Dataset(NamedTuple):
    """A row of `datasets`."""

    id: UUID
    name: str
    description: str | None
    category: str
    target_type: TargetType
    version: int
    example_count: int
    last_sequence_number: int
    used_fields: list[str]
    artifact_bytes: int
    created_at: datetime
    updated_at: datetime
    managed_by: str | None
    applied_version: int | None
    bundled: bool
    project: str
    schema: str | None

    @property
    def snapshot(self) -> "Snapshot":
        return Snapshot(
            self.id, self.name, self.used_fields, self.version, self.example_count, self.last_sequence_number
        )


class Snapshot(NamedTuple):
    """One version of a dataset. A read that goes by it is not affected by what is written meanwhile."""

    dataset_id: UUID
    dataset_name: str
    used_fields: list[str]
    version: int
    example_count: int
    last_sequence_number: int


def dataset_not_found(dataset_id: UUID) -> NotFound:
    return NotFound(f"There is no dataset with the id {dataset_id}.")


def name_taken(name: str) -> NameTaken:
    return NameTaken(f"A dataset named {name!r} already exists. Choose another name.")


async def get(connection: Connection, dataset_id: UUID) -> Dataset:
    return _found(await connection.fetchrow("select * from datasets where id = $1", dataset_id), dataset_id)


async def lock(tx: Connection, dataset_id: UUID) -> Dataset:
    return _found(await tx.fetchrow("select * from datasets where id = $1 for no key update", dataset_id), dataset_id)


async def lock_all(tx: Connection, dataset_ids: Collection[UUID]) -> list[Dataset]:
    """Those that still exist. They are locked in the order of their ids, so that two callers cannot deadlock."""
    rows = await tx.fetch(
        "select * from datasets where id = any($1::uuid[]) order by id for no key update", list(dataset_ids)
    )
    return [Dataset(*row) for row in rows]


async def named(connection: Connection, project: str, name: str) -> Dataset | None:
    """The project's own dataset of that name, or else the bundled one."""
    query = "select * from datasets where name = $2 and (project = $1 or bundled) order by bundled limit 1"
    row = await connection.fetchrow(query, project, name)
    return Dataset(*row) if row else None


async def claim_name(tx: Connection, project: str, name: str, *, renamed: UUID | None = None) -> None:
    rivals = "select name from datasets where (project = $1 or bundled) and id is distinct from $2"
    await names.claim(tx, "a dataset", name, rivals, project, renamed, scope=project)


async def search(
    connection: Connection, project: str, request: ListDatasets, window: Window[UUID]
) -> tuple[list[Dataset], int]:
    if request.name is not None:
        matching, wanted, order = "name = $1 and", request.name, "name, bundled"
    else:
        matching, wanted, order = "$1 = '' and", "", "id"
    matching += """
        (project = $3 or bundled) and ($2 = '' or strpos(
            upper(concat_ws(e'\\n', name, description) collate "und-x-icu"), upper($2 collate "und-x-icu")) > 0)
        """
    text = request.search or ""
    count = await connection.fetchval("select count(*) from datasets where " + matching, wanted, text, project)
    rows = await connection.fetch(
        f"select * from datasets where {matching} and id > $4 order by {order} offset $5 limit $6",
        wanted,
        text,
        project,
        window.mark or UUID(int=0),
        window.skip,
        window.size + 1,
    )
    return [Dataset(*row) for row in rows], count


async def insert(
    tx: Connection, project: str, request: CreateDataset, created_by: str, *, bundled_id: UUID | None = None
) -> Dataset | None:
    """The new dataset at version 0, or None if its name is taken."""
    row = await tx.fetchrow(
        """
        with dataset as (
            insert into datasets (id, name, description, category, target_type, bundled, project)
            select $1, $2, $3, $4, $5, $7, $8 where not exists (select from datasets where name = $2 and bundled)
            on conflict (name, project) do nothing returning *
        ), first_version as (
            insert into dataset_versions (dataset_id, version, created_at, created_by)
            select id, 0, created_at, $6 from dataset
        )
        select * from dataset
        """,
        bundled_id or new_id(),
        request.name,
        request.description,
        request.category,
        request.target_type,
        created_by,
        bundled_id is not None,
        project,
    )
    return Dataset(*row) if row else None


async def update(tx: Connection, edited: Dataset) -> Dataset:
    try:
        row = await tx.fetchrow(
            """
            update datasets
            set name = $2, description = $3, category = $4, target_type = $5, schema = $6, updated_at = now()
            where id = $1 returning *
            """,
            edited.id,
            edited.name,
            edited.description,
            edited.category,
            edited.target_type,
            edited.schema,
        )
    except asyncpg.UniqueViolationError:
        raise name_taken(edited.name) from None
    return _found(row, edited.id)


async def insert_version(
    tx: Connection,
    dataset: Dataset,
    revisions: Sequence[Revision],
    *,
    counts: tuple[int, int, int, int],
    created_by: str,
    message: str | None,
    event: tuple[str, str | None],
    audit_entry: audit.Entry | None = None,
) -> None:
    """Store `dataset` as it is in its new version, with the revisions and the event's routing key and body.

    `counts` are the examples added, changed, moved and removed.
    """
    # One statement, since every round trip under the lock is time that all other writers wait.
    try:
        await tx.execute(
            """
            with revisions as (
                insert into example_revisions select * from unnest($1::example_revisions[])
            ), event as (
                insert into outbox (vhost, routing_key, body) select 'mesh', $2, $3 where $3::text is not null
            ), audit_entry as (
                insert into audit_entries select * from unnest($16::audit_entries[])
            ), dataset as (
                update datasets
                set version = $5, example_count = $6, last_sequence_number = $7, used_fields = $8, updated_at = $9
                where id = $4
            )
            insert into dataset_versions (
                dataset_id, version, example_count, last_sequence_number, created_at,
                created_by, message, added, changed, moved, removed)
            values ($4, $5, $6, $7, $9, $10, $11, $12, $13, $14, $15)
            """,
            [revision._asdict() for revision in revisions],  # asyncpg matches a mapping to the columns by name.
            *event,
            dataset.id,
            dataset.version,
            dataset.example_count,
            dataset.last_sequence_number,
            dataset.used_fields,
            dataset.updated_at,
            created_by,
            message,
            *counts,
            [audit_entry] if audit_entry else [],
        )
    except asyncpg.UniqueViolationError as error:
        # The detail reads: Key (dataset_id, key)=(<id>, <key>) already exists.
        key = (error.detail or "").partition(f"{dataset.id}, ")[2].rpartition(")")[0]
        raise KeyTaken(f"Another example in this dataset has the key {key!r}. Keys must be unique.") from None


async def room_in_project(tx: Connection, project: str) -> int | None:
    """How many more bytes the project's files may have, or None if it has no limit.

    With a limit, the project stays locked, so that uploads to several of its datasets cannot pass it together.
    """
    query = "select artifact_bytes_limit from projects where name = $1 and artifact_bytes_limit >= 0 for no key update"
    if (limit := await tx.fetchval(query, project)) is None:
        return None
    return int(
        limit - await tx.fetchval("select coalesce(sum(artifact_bytes), 0) from datasets where project = $1", project)
    )


async def record_apply(tx: Connection, dataset_id: UUID, manifest: str | None, version: int | None) -> None:
    await tx.execute(
        """
        update datasets set managed_by = coalesce($2, managed_by), applied_version = coalesce($3, applied_version)
        where id = $1
        """,
        dataset_id,
        manifest,
        version,
    )


async def messages_with(connection: Connection, dataset_id: UUID, texts: Collection[str]) -> list[tuple[int, str]]:
    """The versions whose message contains any of the texts."""
    rows = await connection.fetch(
        """
        select version, message from dataset_versions
        where dataset_id = $1 and message is not null
            and exists (select from unnest($2::text[]) as wanted where strpos(message, wanted) > 0)
        """,
        dataset_id,
        texts,
    )
    return [(row["version"], row["message"]) for row in rows]


async def replace_message(tx: Connection, dataset_id: UUID, version: int, message: str) -> None:
    await tx.execute(
        "update dataset_versions set message = $3 where dataset_id = $1 and version = $2", dataset_id, version, message
    )


async def delete(tx: Connection, dataset_id: UUID) -> None:
    await tx.execute("delete from example_revisions where dataset_id = $1 and valid_from > 0", dataset_id)
    await tx.execute("delete from datasets where id = $1", dataset_id)
    await tx.execute("delete from copied_examples where dataset_id = $1", dataset_id)
    await tx.execute("delete from prompt_fingerprints where dataset_id = $1", dataset_id)


async def snapshot_of(connection: Connection, dataset_id: UUID, version: int | str | None) -> Snapshot:
    """The dataset at a version's number or a release's name, or else as it is now."""
    number, release = (None, version) if isinstance(version, str) else (version, None)
    row = await connection.fetchrow(
        """
        select d.id, d.name, d.used_fields, v.version, v.example_count, v.last_sequence_number, d.version
        from datasets d left join lateral (
            select * from dataset_versions
            where dataset_id = d.id and version = case
                when $3::text is null then coalesce($2, d.version)
                else (select version from releases where dataset_id = $1 and name = $3 and not deleted) end
            limit 1
        ) v on true
        where d.id = $1
        """,
        dataset_id,
        number,
        release,
    )
    if row is None:
        raise dataset_not_found(dataset_id)
    *fields, latest = row
    if row[3] is None:
        missing = f"version {number}" if release is None else f"release named {release!r}"
        raise NotFound(f"The dataset has no {missing}. Its latest version is {latest}.")
    return Snapshot(*fields)


def _found(row: asyncpg.Record | None, dataset_id: UUID) -> Dataset:
    if row is None:
        raise dataset_not_found(dataset_id)
    return Dataset(*row)
