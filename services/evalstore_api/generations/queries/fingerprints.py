"""The SQL of the fingerprints and sketches of datasets' prompts."""

from collections.abc import AsyncIterator, Collection, Sequence
from uuid import UUID

from asyncpg import Record

from evalstore._internal.rows import Row
from evalstore.checks import Case, File
from evalstore.checks._near_duplicates import MOST_WORDS_CHANGED, Sketch
from evalstore_api.core.database import Connection

_MOST_NEIGHBOURS = 24
"""For each prompt. It is enough for the check to tell a template's prompts from near duplicates."""

_CURSOR_BYTES = 500_000
_CURSOR_ROWS = 1000
_UNSEEN = """
    from example_revisions
    where dataset_id = $1 and valid_from > 0 and valid_from > $2 and valid_from <= $3 and valid_to > $3
"""
# The current examples among the revisions `found`.
_CASES = f"""
    select r.* from found, lateral (
        select {", ".join(Row._fields)},
            (select content_hash from artifacts where id = input_artifact_id) as input_hash,
            (select content_hash from artifacts where id = expected_artifact_id) as expected_hash
        from example_revisions
        where example_id = found.example_id and valid_from = found.valid_from and valid_to + 0 = 2147483647 limit 1
    ) r
"""


async def current_among(tx: Connection, dataset_id: UUID, fingerprints: Collection[UUID]) -> set[UUID]:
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


async def lock(tx: Connection, dataset_id: UUID) -> tuple[int, int] | None:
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


async def insert(tx: Connection, dataset_id: UUID, prompts: Sequence[tuple[bytes, UUID, int, Sketch]]) -> None:
    records = [(dataset_id, digest.hex(), example, version, *sketch) for digest, example, version, sketch in prompts]
    await tx.copy_records_to_table("prompt_fingerprints", records=records)


async def set_version(tx: Connection, dataset_id: UUID, version: int) -> None:
    await tx.execute("update fingerprinted_versions set version = $2 where dataset_id = $1", dataset_id, version)


async def delete(tx: Connection, dataset_ids: Collection[UUID], example_ids: Collection[UUID]) -> None:
    await tx.execute(
        "delete from prompt_fingerprints where dataset_id = any($1::uuid[]) and example_id = any($2::uuid[])",
        dataset_ids,
        example_ids,
    )


def nearest(columns: str, rows: str) -> str:
    """SQL for those of the `rows`, which have a block and a sketch, that are nearest to the sketches in $2 and $3."""
    return f"""
        select distinct near.* from unnest($2::int[], $3::bigint[]) as wanted (block, sketch), lateral (
            select {columns} from {rows} stored
            where stored.block = wanted.block
                and bit_count((stored.sketch # wanted.sketch)::bit(64)) <= {MOST_WORDS_CHANGED}
            order by bit_count((stored.sketch # wanted.sketch)::bit(64)), {columns} limit {_MOST_NEIGHBOURS}
        ) near
    """


async def examples_near(connection: Connection, dataset_id: UUID, sketches: Sequence[Sketch]) -> list[Case]:
    """The current examples that could be near duplicates of prompts with these sketches."""
    query = f"""
        with alike as materialized (
            select example_id, valid_from, block, sketch from prompt_fingerprints
            where dataset_id = $1 and block = any($2::int[])
        ), found as ({nearest("example_id, valid_from", "alike")}) {_CASES}
    """
    return list(map(_case, await connection.fetch(query, dataset_id, *zip(*sketches, strict=True))))


async def examples_since(connection: Connection, dataset_id: UUID, version: int, *, limit: int) -> list[Case]:
    """The current examples that were added or changed after this version."""
    query = f"with found as (select example_id, valid_from {_UNSEEN} limit $4) {_CASES}"
    return list(map(_case, await connection.fetch(query, dataset_id, version, 2**31 - 2, limit)))


def _case(row: Record) -> Case:
    given, expected = (File(digest) if digest else None for digest in (row["input_hash"], row["expected_hash"]))
    return Case(Row._make(row[: len(Row._fields)]), None, given, expected)
