"""The SQL of copying a dataset, and of a purge's work outside the datasets.

`copied_examples` records which examples are copies of one another, so that a purge can reach them all.
"""

from collections.abc import Collection, Mapping, Sequence
from uuid import UUID

from asyncpg import Record

from evalstore._internal.rows import CONTENT_FIELDS, JSON_FIELDS
from evalstore.models.artifacts import ArtifactRole
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.files import PlacedFile
from evalstore_api.datasets.queries.revisions import Revision, revision_columns, rows_affected

_CONTENT = ", ".join(CONTENT_FIELDS)
_JSON_CONTENT = ", ".join(name for name in CONTENT_FIELDS if name in JSON_FIELDS)
# Each sequence number has three ids: its example's, and then one for each role's file.
_ID_OFFSETS = {None: 0, ArtifactRole.INPUT: 1, ArtifactRole.EXPECTED: 2}


async def lock_for_copying(tx: Connection, dataset_id: UUID) -> None:
    """Wait for a purge of the dataset, and make the next one wait. Other writers and copies go on."""
    await tx.execute("select pg_advisory_xact_lock_shared(uuid_hash_extended($1, 0))", dataset_id)


async def lock_against_copying(tx: Connection, dataset_id: UUID) -> None:
    await tx.execute("select pg_advisory_xact_lock(uuid_hash_extended($1, 0))", dataset_id)


async def origin_of(tx: Connection, dataset_id: UUID, example_id: UUID) -> UUID:
    origin_id: UUID = await tx.fetchval(
        "select coalesce((select origin_id from copied_examples where dataset_id = $1 and example_id = $2), $2)",
        dataset_id,
        example_id,
    )
    return origin_id


async def descendants(tx: Connection, origin_id: UUID) -> list[Record]:
    """The dataset and id of the origin, if it still exists, and of each of its copies."""
    return await tx.fetch(
        """
        (select dataset_id, example_id from example_revisions where example_id = $1 limit 1)
        union all select dataset_id, example_id from copied_examples where origin_id = $1
        """,
        origin_id,
    )


async def any_untraced_from(tx: Connection, origin_id: UUID) -> bool:
    """Whether this origin, or a younger one, is untraced."""
    return bool(await tx.fetchval("select exists (select from untraced_origins where origin_id >= $1)", origin_id))


async def revisions_of(tx: Connection, example_ids: Collection[UUID]) -> list[Revision]:
    query = f"select {revision_columns()} from example_revisions where example_id = any($1::uuid[])"
    return list(map(Revision._make, await tx.fetch(query, example_ids)))


async def file_hashes(tx: Connection, example_ids: Collection[UUID]) -> list[str]:
    query = "select distinct content_hash from artifacts where example_id = any($1::uuid[]) and size > 0"
    return [row["content_hash"] for row in await tx.fetch(query, example_ids)]


async def untraced_matches(
    tx: Connection, origin_id: UUID, example_ids: Collection[UUID], texts: Sequence[str], escaped: Sequence[str]
) -> list[Record]:
    """The examples of other origins that share something with these, where the younger origin is untraced.

    A copy keeps its example's source through any edit, so only examples with the same source are looked at.
    Each record has the `origin_id`, the `dataset_id`, and what is `shared`: one of the texts, a prompt, or null for an
    example that is the same in every field and in its number. `escaped` are the texts as a JSON field has them.
    """
    return await tx.fetch(
        f"""
        with own as materialized (select * from example_revisions where example_id = any($2::uuid[])),
        untraced as (
            select origin_id, origin_id as example_id from untraced_origins where origin_id > $1
            union all
            select origin_id, example_id from untraced_origins join copied_examples using (origin_id)
            where origin_id > $1
        ), others as (
            select origin_id, r.* from untraced join example_revisions r using (example_id)
            union all
            select coalesce(origin_id, example_id), r.*
            from example_revisions r left join copied_examples using (dataset_id, example_id)
            where exists (select from untraced_origins where origin_id = $1) and coalesce(origin_id, example_id) < $1
        )
        select distinct origin_id, dataset_id, shared from others r, lateral (
            select text from unnest($3::text[], $4::text[]) as texts (text, escaped)
            where strpos(concat_ws(e'\\n', {_CONTENT}), text) > 0 or strpos(concat({_JSON_CONTENT}), escaped) > 0
            union all select content_hash from artifacts
            where id in (r.input_artifact_id, r.expected_artifact_id) and content_hash = any($3::text[])
            union all select r.prompt from own where strpos(own.prompt, r.prompt) > 0
            union all select null from own where own.sequence_number = r.sequence_number
                and ({_qualified("own")}) is not distinct from ({_qualified("r")})
        ) found (shared)
        where source in (select source from own) and dataset_id not in (select dataset_id from own)
            and dataset_id not in (select id from datasets where bundled)
        """,
        origin_id,
        example_ids,
        texts,
        escaped,
    )


def _qualified(table: str) -> str:
    return ", ".join(f"{table}.{name}" for name in CONTENT_FIELDS)


async def count_holding(tx: Connection, dataset_id: UUID, text: str, escaped: str, *, anywhere: bool) -> int:
    """How many examples have ever had the text as their prompt or a file's hash. With `anywhere`, within any field."""
    count: int = await tx.fetchval(
        f"""
        select count(*) from (
            select example_id from example_revisions where dataset_id = $1 and valid_from > 0 and case
                when $4 then strpos(concat_ws(e'\\n', {_CONTENT}), $2) > 0 or strpos(concat({_JSON_CONTENT}), $3) > 0
                else prompt = $2 end
            union select example_id from artifacts where dataset_id = $1 and content_hash = $2
        ) holders
        """,
        dataset_id,
        text,
        escaped,
        anywhere,
    )
    return count


async def record_origins(tx: Connection, copy_id: UUID, original_id: UUID, version: int, first_id: UUID) -> None:
    """Record the example that each example of a copy descends from."""
    await tx.execute(
        f"""
        insert into copied_examples (dataset_id, example_id, origin_id)
        select $3, {_id_expression(0)}, coalesce(
            (select origin_id from copied_examples where dataset_id = $1 and example_id = r.example_id), r.example_id)
        from example_revisions r
        where dataset_id = $1 and sequence_number > 0 and valid_from <= $2 and valid_to > $2
        """,
        original_id,
        version,
        copy_id,
        *_id_parameters(first_id),
    )


async def copy_artifacts(tx: Connection, copy_id: UUID, first_id: UUID, files: Mapping[UUID, PlacedFile]) -> None:
    """`files` are the original's, by the ids that they get in the copy."""
    await tx.execute(
        """
        with counted as (update datasets set artifact_bytes = $2 where id = $1)
        insert into artifacts (
            id, dataset_id, example_id, version, role, filename, mime_type, size, content_hash, description)
        select new.id, $1, new.example_id, 0, role, filename, mime_type, size, content_hash, description
        from unnest($3::uuid[], $4::uuid[], $5::uuid[]) as new (id, example_id, original_id),
            lateral (select * from artifacts where id = new.original_id limit 1) original
        """,
        copy_id,
        sum(file.stored.artifact.size for file in files.values()),
        list(files),
        [id_in_copy(first_id, file.sequence_number) for file in files.values()],
        [file.stored.id for file in files.values()],
    )


async def copy_revisions(tx: Connection, copy_id: UUID, first_id: UUID, original: Snapshot) -> int:
    """Returns how many examples were copied."""
    example, given, expected = map(_id_expression, _ID_OFFSETS.values())
    # A file that was destroyed has no new artifact, so its look-up gives null.
    status = await tx.execute(
        f"""
        insert into example_revisions (
            sequence_number, {_CONTENT}, source, dataset_id, valid_from,
            example_id, input_artifact_id, expected_artifact_id)
        select sequence_number, {_CONTENT}, source, $3, 1, {example},
            case when input_artifact_id is not null then (select id from artifacts where id = {given}) end,
            case when expected_artifact_id is not null then (select id from artifacts where id = {expected}) end
        from example_revisions
        where dataset_id = $1 and sequence_number > 0 and valid_from <= $2 and valid_to > $2
        order by sequence_number
        """,
        original.dataset_id,
        original.version,
        copy_id,
        *_id_parameters(first_id),
    )
    return rows_affected(status)


def id_in_copy(first_id: UUID, sequence_number: int, role: ArtifactRole | None = None) -> UUID:
    """The id of a copied example, or of its file. Python and SQL both compute it, and so agree without a join."""
    return UUID(int=first_id.int + 3 * sequence_number + _ID_OFFSETS[role])


def _id_expression(offset: int) -> str:
    """`id_in_copy` in SQL. $4 and $5 are the `_id_parameters`."""
    return f"encode($4::bytea || int8send($5 + 3 * sequence_number + {offset:d}), 'hex')::uuid"


def _id_parameters(first_id: UUID) -> tuple[bytes, int]:
    return first_id.bytes[:8], int.from_bytes(first_id.bytes[8:], signed=True)


async def forget_origins(tx: Connection, dataset_id: UUID, example_ids: list[UUID]) -> None:
    await tx.execute(
        "delete from copied_examples where dataset_id = $1 and example_id = any($2::uuid[])", dataset_id, example_ids
    )


async def delete_last_imports(tx: Connection, dataset_ids: Collection[UUID]) -> None:
    await tx.execute("delete from last_imports where dataset_id = any($1::uuid[])", dataset_ids)


async def idempotency_records_about(tx: Connection, ids: Collection[UUID]) -> list[Record]:
    """Those whose stored reply names any of the ids, and has a field that could quote an example."""
    return await tx.fetch(
        """
        select caller, key_hash, receipt from receipts
        where receipt ~ '"(filename|focus|columns)":' and receipt like any($1::text[])
        """,
        [f"%{each}%" for each in ids],
    )


async def replace_stored_reply(tx: Connection, record: Record, reply: str) -> None:
    await tx.execute(
        "update receipts set receipt = $4 where caller = $1 and key_hash = $2 and receipt = $3", *record, reply
    )


async def dead_letter_ids(tx: Connection) -> list[UUID]:
    return [row["id"] for row in await tx.fetch("select id from dead_letters order by id")]


async def dead_letter(tx: Connection, letter_id: UUID) -> Record | None:
    return await tx.fetchrow(
        "select body, message_id, correlation_id, project from dead_letters where id = $1", letter_id
    )
