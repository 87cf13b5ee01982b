"""The SQL of generations and of their drafts."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, NamedTuple, get_type_hints
from uuid import UUID

from asyncpg import Record
from pydantic import TypeAdapter

from evalstore._internal import exact_json
from evalstore.checks._near_duplicates import Sketch
from evalstore.errors import NotFound
from evalstore.models.agents import Agent
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.examples import NewExample, Tool, used_fields
from evalstore.models.generations import (
    Draft,
    DraftFile,
    DropReason,
    Generation,
    GenerationStatus,
    JobError,
    Like,
    SourceReport,
)
from evalstore_api.core.database import Connection
from evalstore_api.core.paging import Window
from evalstore_api.datasets.queries.files import AdmittedFile
from evalstore_api.generations.queries.fingerprints import nearest

_FILES = TypeAdapter(list[AdmittedFile])
_TOOLS = TypeAdapter(list[Tool])
_OWN_COLUMNS = ("prompt", "expected_response", "tags")

_MOST_WARNINGS = 50
_LONGEST_WARNING = 500
_LONGEST_TOOLS = 50_000


class BatchPassage(NamedTuple):
    id: int
    copies: list[UUID]
    """The pending objects from which workers read its text. A batch that is delivered again has several."""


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
    """When the job ends unless it makes progress first."""
    open_batches: dict[int, int]
    checked_version: int = 0
    held_back: int = 0
    sources: list[SourceReport] = field(default_factory=list)
    like_run: Like | None = None
    like_dataset_id: UUID | None = None
    batch_passages: dict[int, BatchPassage] = field(default_factory=dict)
    dropped: dict[DropReason, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    finished_at: datetime | None = None
    drafted: int = 0
    created: int = 0
    version: int | None = None
    dismissed: bool = False
    file_bytes: int = 0
    batches_sent: int = 0
    fruitless_batches: int = 0
    error_code: str | None = None
    error_message: str | None = None
    """While drafting, the latest reason why a batch fell short."""

    @property
    def has_ended(self) -> bool:
        return self.status.has_ended

    @property
    def unasked(self) -> int:
        return self.requested - self.drafted - sum(self.open_batches.values())

    def count_dropped(self, reason: DropReason, count: int) -> None:
        if count:
            self.dropped[reason] = self.dropped.get(reason, 0) + count

    def warn(self, warning: str) -> None:
        warning = warning.replace("\0", "")[:_LONGEST_WARNING]
        if warning in self.warnings or len(self.warnings) > _MOST_WARNINGS:
            return
        self.warnings.append(warning if len(self.warnings) < _MOST_WARNINGS else "There were further warnings.")

    def note_fault(self, code: str, message: str) -> None:
        self.error_code, self.error_message = code, message

    def describe(self) -> Generation:
        error = None
        if self.error_code and self.error_message and not self.status.is_drafting:
            error = JobError(code=self.error_code, message=self.error_message)
        return Generation(**vars(self), target_agent=self.target and self.target.name, like=self.like_run, error=error)


class StoredDraft(NamedTuple):
    id: UUID
    fingerprint: UUID
    content: NewExample
    files: list[AdmittedFile]
    passage: int | None = None
    """The id of the one that it quotes."""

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
_TYPES = get_type_hints(GenerationState)
_AS_JSON: dict[str, TypeAdapter[Any]] = {
    column: TypeAdapter(_TYPES[column])
    for column in (
        *("orchestrator", "target", "open_batches", "sources", "like_run", "batch_passages", "dropped", "warnings"),
    )
}
_SAVE = f"""
    insert into generations ({", ".join(_COLUMNS)}) values ({", ".join(f"${n + 1}" for n in range(len(_COLUMNS)))})
    on conflict (id) do update set {", ".join(f"{column} = excluded.{column}" for column in _COLUMNS[1:])}
"""


async def save(tx: Connection, job: GenerationState) -> None:
    stored = vars(job) | {
        column: adapter.dump_json(value).decode()
        for column, adapter in _AS_JSON.items()
        if (value := getattr(job, column)) is not None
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


async def dismiss(tx: Connection, project: str, generation_id: UUID) -> GenerationState:
    """One that has not ended has no failure to put aside yet, and stays as it is."""
    row = await tx.fetchrow(
        """
        update generations set dismissed = status in ('failed', 'partial') where id = $1 and project = $2
        returning *
        """,
        generation_id,
        project,
    )
    return _found(row, generation_id)


async def dismiss_all(tx: Connection, dataset_id: UUID) -> None:
    query = "update generations set dismissed = true where dataset_id = $1 and status in ('failed', 'partial')"
    await tx.execute(query, dataset_id)


async def overdue(connection: Connection) -> list[UUID]:
    rows = await connection.fetch(
        "select id from generations where status in ('queued', 'running') and deadline <= now() limit 100"
    )
    return [row["id"] for row in rows]


async def page(
    connection: Connection, project: str, dataset_id: UUID | None, window: Window[UUID], *, only_pending: bool
) -> tuple[list[GenerationState], int]:
    matching = f"{'dataset_id = $1' if dataset_id else '$1::uuid is null'} and project = $2"
    if only_pending:
        matching += " and (finished_at is null or status in ('failed', 'partial') and not dismissed)"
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


async def latest_prompts(
    connection: Connection, generation_id: UUID, passage: int | None, *, count: int, length: int
) -> list[str]:
    """Of the job's drafts, or of those that quote this passage."""
    rows = await connection.fetch(
        """
        select left(prompt, $4) from drafts
        where generation_id = $1 and ($2::int is null or passage = $2) order by id desc limit $3
        """,
        generation_id,
        passage,
        count,
        length,
    )
    return [row[0] for row in rows]


async def sample_examples(
    connection: Connection, dataset_id: UUID, *, count: int, length: int
) -> tuple[list[str], list[Tool]]:
    """The prompts of examples spread over the dataset from a random start, and the tools of one of them."""
    rows = await connection.fetch(
        """
        select left(example.prompt, $3), case when octet_length(tools) <= $4 then tools end
        from (
            select last_sequence_number, (last_sequence_number + $2 - 1) / $2 as step from datasets
            where id = $1 and example_count > 0
        ) dataset, generate_series(1 + floor(random() * step)::bigint, last_sequence_number, step) as start,
        lateral (
            select prompt, tools from example_revisions
            where dataset_id = $1 and sequence_number > 0 and sequence_number >= start and valid_to + 0 = 2147483647
            order by sequence_number limit 1
        ) example
        """,
        dataset_id,
        count,
        length,
        _LONGEST_TOOLS,
    )
    tools = random.choice(rows)[1] if rows else None
    return [row[0] for row in rows], _TOOLS.validate_python(exact_json.loads(tools)) if tools else []


async def insert_drafts(
    tx: Connection, generation_id: UUID, drafts: Sequence[StoredDraft], sketches: Sequence[Sketch]
) -> None:
    rows = []
    for (draft_id, digest, content, files, passage), sketch in zip(drafts, sketches, strict=True):
        own = [getattr(content, name) for name in _OWN_COLUMNS]
        others = {name: value for name, value in used_fields(content).items() if name not in _OWN_COLUMNS}
        documents = (_FILES.dump_json(files).decode(), exact_json.dumps(others))
        rows.append((generation_id, draft_id, digest, *own, *documents, passage, *sketch))
    await tx.executemany("insert into drafts values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)", rows)


async def read_drafts(
    connection: Connection, generation_id: UUID, *, after: UUID | None = None, limit: int | None = None
) -> list[StoredDraft]:
    rows = await connection.fetch(
        "select * from drafts where generation_id = $1 and id > $2 order by id limit $3",
        generation_id,
        after or UUID(int=0),
        limit,
    )
    return list(map(_draft, rows))


async def drafts_near(connection: Connection, generation_id: UUID, sketches: Sequence[Sketch]) -> list[StoredDraft]:
    """The drafts that could be near duplicates of prompts with these sketches."""
    if not sketches:
        return []
    query = f"""
        with alike as materialized (
            select id, block, sketch from drafts where generation_id = $1 and block = any($2::int[])
        )
        select * from drafts where generation_id = $1 and id = any(array({nearest("id", "alike")}))
    """
    return list(map(_draft, await connection.fetch(query, generation_id, *zip(*sketches, strict=True))))


async def taken_keys(
    connection: Connection, keys: Collection[str], dataset_id: UUID | None, generation_id: UUID | None
) -> set[str]:
    """Those of the keys that a current example of the dataset has, or a draft of the generation."""
    rows = await connection.fetch(
        """
        select key from example_revisions
        where dataset_id = $2 and key = any($1::text[]) and key is not null and valid_to = 2147483647
        union all
        select other_fields::json ->> 'key' from drafts
        where generation_id = $3 and other_fields::json ->> 'key' = any($1::text[])
        """,
        keys,
        dataset_id,
        generation_id,
    )
    return {row[0] for row in rows}


async def draft_sizes(connection: Connection, generation_id: UUID, window: Window[UUID]) -> dict[UUID, int]:
    """The bytes of each draft of a page, and of the one after it."""
    rows = await connection.fetch(
        """
        select id, octet_length(prompt) + coalesce(octet_length(expected_response), 0) + pg_column_size(tags)
            + octet_length(other_fields) as bytes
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


async def delete_drafts(
    tx: Connection, generation_id: UUID, only: Sequence[UUID] | None
) -> tuple[list[AdmittedFile], list[int | None]]:
    """Delete all the drafts, or those with the fingerprints in `only`. Returns their files and their passages."""
    rows = await tx.fetch(
        """
        delete from drafts where generation_id = $1 and ($2::uuid[] is null or fingerprint = any($2))
        returning files, passage
        """,
        generation_id,
        only,
    )
    return [file for row in rows for file in _FILES.validate_json(row["files"])], [row["passage"] for row in rows]


def _found(row: Record | None, generation_id: UUID) -> GenerationState:
    if row is None:
        raise NotFound(f"There is no generation with the id {generation_id}.")
    return _job(row)


def _job(row: Record) -> GenerationState:
    parsed: dict[str, Any] = {"status": GenerationStatus(row["status"])}
    parsed |= {column: adapter.validate_json(row[column]) for column, adapter in _AS_JSON.items() if row[column]}
    return GenerationState(**(dict(row) | parsed))


def _draft(row: Record) -> StoredDraft:
    content = NewExample(**{name: row[name] for name in _OWN_COLUMNS}, **exact_json.loads(row["other_fields"]))
    return StoredDraft(row["id"], row["fingerprint"], content, _FILES.validate_json(row["files"]), row["passage"])


async def ids_of(tx: Connection, dataset_ids: set[UUID]) -> list[UUID]:
    rows = await tx.fetch("select id from generations where dataset_id = any($1::uuid[])", dataset_ids)
    return [row["id"] for row in rows]
