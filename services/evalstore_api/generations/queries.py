"""The SQL of generations, of their drafts, and of the fingerprints of datasets' prompts."""

from collections.abc import AsyncIterator, Collection, Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from asyncpg import Record
from pydantic import TypeAdapter

from evalstore.errors import NotFound
from evalstore.models.agents import Agent
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.examples import NewExample
from evalstore.models.generations import Draft, DraftFile, Generation, GenerationStatus, JobError
from evalstore_api.core.database import Connection
from evalstore_api.core.paging import Window
from evalstore_api.datasets.queries.files import AdmittedFile

_BATCH_SIZES = TypeAdapter(dict[int, int])
_FILES = TypeAdapter(list[AdmittedFile])

_CURSOR_BYTES = 500_000
_CURSOR_ROWS = 1000
_UNSEEN = """
    from example_revisions
    where dataset_id = $1 and valid_from > 0 and valid_from > $2 and valid_from <= $3 and valid_to > $3
"""


@dataclass
class GenerationState:
    """A row of `generations`. It is changed in memory under its lock, and then saved."""

    id: UUID
    project: str
    status: GenerationStatus
    dataset_id: UUID | None
    requested: int
    review: bool
    focus: str | None
    orchestrator: Agent
    target: Agent | None
    name: str | None
    description: str | None
    created_by: str
    created_at: datetime
    deadline: datetime
    open_batches: dict[int, int]
    finished_at: datetime | None = None
    drafted: int = 0
    created: int = 0
    file_bytes: int = 0
    batches_sent: int = 0
    fruitless_batches: int = 0
    error_code: str | None = None
    error_message: str | None = None
    """While drafting, the latest reason why a batch fell short."""

    @property
    def has_ended(self) -> bool:
        return self.status.has_ended

    def note_fault(self, code: str, message: str) -> None:
        self.error_code, self.error_message = code, message

    def describe(self) -> Generation:
        error = None
        if self.error_code and self.error_message and not self.status.is_drafting:
            error = JobError(code=self.error_code, message=self.error_message)
        return Generation(**vars(self), target_agent=self.target and self.target.name, error=error)


class StoredDraft(NamedTuple):
    id: UUID
    fingerprint: UUID
    content: NewExample
    files: list[AdmittedFile]

    @property
    def file_bytes(self) -> int:
        return sum(file.size for file in self.files)

    def describe(self) -> Draft:
        files = {file.role: DraftFile(**dict(file)) for file in self.files}
        return Draft(
            **dict(self.content),
            id=self.id,
            input_artifact=files.get(ArtifactRole.INPUT),
            expected_artifact=files.get(ArtifactRole.EXPECTED),
        )


_COLUMNS = [field.name for field in fields(GenerationState)]
_SAVE = f"""
    insert into generations ({", ".join(_COLUMNS)}) values ({", ".join(f"${n + 1}" for n in range(len(_COLUMNS)))})
    on conflict (id) do update set {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS[1:])}
"""


async def save(tx: Connection, job: GenerationState) -> None:
    stored = vars(job) | {
        "orchestrator": job.orchestrator.model_dump_json(),
        "target": job.target and job.target.model_dump_json(),
        "open_batches": _BATCH_SIZES.dump_json(job.open_batches).decode(),
    }
    await tx.execute(_SAVE, *(stored[column] for column in _COLUMNS))


async def get(connection: Connection, generation_id: UUID) -> GenerationState:
    return _found(await connection.fetchrow("select * from generations where id = $1", generation_id), generation_id)


async def lock(tx: Connection, generation_id: UUID) -> GenerationState:
    row = await tx.fetchrow("select * from generations where id = $1 for no key update", generation_id)
    return _found(row, generation_id)


async def lock_unended(tx: Connection, dataset_id: UUID) -> list[GenerationState]:
    rows = await tx.fetch(
        "select * from generations where dataset_id = $1 and finished_at is null for no key update",
        dataset_id,
    )
    return [_job(row) for row in rows]


async def unended_or_of(tx: Connection, dataset_ids: Collection[UUID]) -> list[tuple[UUID, UUID | None, str]]:
    """The id, dataset and project of each generation that has not ended, or that belongs to one of these datasets."""
    rows = await tx.fetch(
        "select * from generations where finished_at is null or dataset_id = any($1::uuid[]) order by id",
        dataset_ids,
    )
    return [(row["id"], row["dataset_id"], row["project"]) for row in rows]


async def mark_running(connection: Connection, generation_id: UUID) -> None:
    await connection.execute(
        "update generations set status = 'running' where id = $1 and status = 'queued'", generation_id
    )


async def overdue(connection: Connection) -> list[UUID]:
    rows = await connection.fetch(
        "select id from generations where status in ('queued', 'running') and deadline <= now() limit 100"
    )
    return [row["id"] for row in rows]


async def page(
    connection: Connection, project: str, dataset_id: UUID | None, window: Window[UUID]
) -> tuple[list[GenerationState], int]:
    matching = f"{'dataset_id = $1' if dataset_id else '$1::uuid is null'} and project = $2"
    count = await connection.fetchval(f"select count(*) from generations where {matching}", dataset_id, project)
    rows = await connection.fetch(
        f"select * from generations where {matching} and id < $3 order by id desc offset $4 limit $5",
        dataset_id,
        project,
        window.mark or UUID(int=2**128 - 1),
        window.skip,
        window.size + 1,
    )
    return [_job(row) for row in rows], count


async def sample_prompts(connection: Connection, job: GenerationState, *, count: int, length: int) -> list[str]:
    """The job's latest drafts, and examples spread over the dataset from a random start."""
    rows = await connection.fetch(
        """
        (select left(prompt, $4) from drafts where generation_id = $1 order by id desc limit $3)
        union
        select left(example.prompt, $4)
        from (
            select last_sequence_number, (last_sequence_number + $3 - 1) / $3 as step from datasets
            where id = $2 and example_count > 0
        ) dataset, generate_series(1 + floor(random() * step)::bigint, last_sequence_number, step) as start,
        lateral (
            select prompt from example_revisions
            where dataset_id = $2 and sequence_number > 0 and sequence_number >= start and valid_to + 0 = 2147483647
            order by sequence_number limit 1
        ) example
        """,
        job.id,
        job.dataset_id,
        count,
        length,
    )
    return [row[0] for row in rows]


async def insert_drafts(tx: Connection, generation_id: UUID, drafts: Sequence[StoredDraft]) -> None:
    rows = []
    for draft_id, digest, content, files in drafts:
        text = (content.prompt, content.expected_response, content.tags)
        rows.append((generation_id, draft_id, digest, *text, _FILES.dump_json(files).decode()))
    await tx.executemany("insert into drafts values ($1, $2, $3, $4, $5, $6, $7)", rows)


async def read_drafts(
    connection: Connection, generation_id: UUID, *, after: UUID | None = None, limit: int | None = None
) -> list[StoredDraft]:
    rows = await connection.fetch(
        "select * from drafts where generation_id = $1 and id > $2 order by id limit $3",
        generation_id,
        after or UUID(int=0),
        limit,
    )
    return [
        StoredDraft(
            row["id"],
            row["fingerprint"],
            NewExample(prompt=row["prompt"], expected_response=row["expected_response"], tags=row["tags"]),
            _FILES.validate_json(row["files"]),
        )
        for row in rows
    ]


async def draft_sizes(connection: Connection, generation_id: UUID, window: Window[UUID]) -> dict[UUID, int]:
    """The bytes of each draft of a page, and of the one after it."""
    rows = await connection.fetch(
        """
        select id, octet_length(prompt) + coalesce(octet_length(expected_response), 0) + pg_column_size(tags) as bytes
        from drafts where generation_id = $1 and id > $2 order by id offset $3 limit $4
        """,
        generation_id,
        window.mark or UUID(int=0),
        window.skip,
        window.size + 1,
    )
    return {row["id"]: row["bytes"] for row in rows}


async def draft_fingerprints(connection: Connection, generation_id: UUID) -> set[UUID]:
    rows = await connection.fetch("select fingerprint from drafts where generation_id = $1", generation_id)
    return {row["fingerprint"] for row in rows}


async def delete_drafts(tx: Connection, generation_id: UUID, only: Sequence[UUID] | None) -> list[AdmittedFile]:
    """Delete all the drafts, or those with the fingerprints in `only`. Returns their files."""
    rows = await tx.fetch(
        """
        delete from drafts where generation_id = $1 and ($2::uuid[] is null or fingerprint = any($2))
        returning files
        """,
        generation_id,
        only,
    )
    return [file for row in rows for file in _FILES.validate_json(row["files"])]


async def current_fingerprints(tx: Connection, dataset_id: UUID, fingerprints: Collection[UUID]) -> set[UUID]:
    """Those of the fingerprints that are stored for a current example of the dataset."""
    rows = await tx.fetch(
        """
        select wanted from unnest($2::uuid[]) as wanted, lateral (
            select from prompt_fingerprints f
            where dataset_id = $1 and fingerprint = wanted and 2147483647 = (
                select valid_to from example_revisions where example_id = f.example_id and valid_from = f.valid_from)
            limit 1
        ) found
        """,
        dataset_id,
        fingerprints,
    )
    return {row["wanted"] for row in rows}


async def lock_fingerprints(tx: Connection, dataset_id: UUID) -> tuple[int, int] | None:
    """The version that the fingerprints are complete up to, and the latest. None if the dataset is gone."""
    # The upsert locks the row, so that one transaction does the work and the others wait for it.
    # The key share waits out a deletion of the dataset, which would otherwise fail the foreign key.
    versions = await tx.fetchrow(
        """
        insert into fingerprinted_versions as done select id, 0 from datasets where id = $1 for key share
        on conflict (dataset_id) do update set version = done.version
        returning done.version, (select version from datasets where id = $1)
        """,
        dataset_id,
    )
    return (versions[0], versions[1]) if versions else None


async def prompts_between(tx: Connection, dataset_id: UUID, after: int, version: int) -> AsyncIterator[list[Record]]:
    """Batches of the revisions in `version` that were made after the version `after`."""
    span = (dataset_id, after, version)
    longest = await tx.fetchval(f"select coalesce(max(octet_length(prompt)), 1) {_UNSEEN}", *span)
    cursor = await tx.cursor(f"select prompt, example_id, valid_from {_UNSEEN}", *span)
    while rows := await cursor.fetch(max(1, min(_CURSOR_ROWS, _CURSOR_BYTES // longest))):
        yield rows


async def insert_fingerprints(tx: Connection, dataset_id: UUID, prompts: Sequence[tuple[bytes, UUID, int]]) -> None:
    records = [(dataset_id, digest.hex(), example_id, valid_from) for digest, example_id, valid_from in prompts]
    await tx.copy_records_to_table("prompt_fingerprints", records=records)


async def set_fingerprinted_version(tx: Connection, dataset_id: UUID, version: int) -> None:
    await tx.execute("update fingerprinted_versions set version = $2 where dataset_id = $1", dataset_id, version)


async def delete_fingerprints(tx: Connection, dataset_ids: Collection[UUID], example_ids: Collection[UUID]) -> None:
    await tx.execute(
        "delete from prompt_fingerprints where dataset_id = any($1::uuid[]) and example_id = any($2::uuid[])",
        dataset_ids,
        example_ids,
    )


def _found(row: Record | None, generation_id: UUID) -> GenerationState:
    if row is None:
        raise NotFound(f"There is no generation with the id {generation_id}.")
    return _job(row)


def _job(row: Record) -> GenerationState:
    parsed: dict[str, Any] = {
        "status": GenerationStatus(row["status"]),
        "orchestrator": Agent.model_validate_json(row["orchestrator"]),
        "target": row["target"] and Agent.model_validate_json(row["target"]),
        "open_batches": _BATCH_SIZES.validate_json(row["open_batches"]),
    }
    return GenerationState(**(dict(row) | parsed))


async def ids_of(tx: Connection, dataset_ids: set[UUID]) -> list[UUID]:
    rows = await tx.fetch("select id from generations where dataset_id = any($1::uuid[])", dataset_ids)
    return [row["id"] for row in rows]
