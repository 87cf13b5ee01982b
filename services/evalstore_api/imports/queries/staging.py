"""The SQL that stages a file's rows and then writes them as the dataset's next version.

The rows wait in temporary tables, so that the dataset need not be locked while the file is parsed.
"""

from collections.abc import AsyncIterable, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple
from uuid import UUID

from evalstore._internal import exact_json
from evalstore._internal.rows import CONTENT_FIELDS, Row
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.imports import ImportResult
from evalstore_api.core.database import USUAL_PLANS, Connection
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.files import AdmittedFile
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS, Revision, revision_columns, rows_affected
from evalstore_api.datasets.versions import Counts
from evalstore_api.imports.queries.pairs import DETAIL_COLUMNS, FILE_COLUMNS, UNPAIRED_ROWS, Columns

_TABLES = f"""
    create temporary table incoming on commit drop as
    select {", ".join(Row._fields)},
        -- own_number is the row's own, if it has one. given_number is that, or else the one of the row above.
        null::uuid as id, null::bigint as given_number, null::bigint as own_number,
        null::uuid as exported_id,
        -- For a bundle: each file, what it is matched by, and the type and description that the import gives it.
        input_artifact_id, expected_artifact_id, null::text as input_file, null::text as expected_file,
        null::jsonb as input_details, null::jsonb as expected_details
    from example_revisions with no data;

    -- Which stored example each row stands for, and on what basis.
    create temporary table pairs (
        id uuid, example_id uuid, stored_number bigint, is_identical boolean, basis text
    ) on commit drop;

    create temporary table revised (like example_revisions) on commit drop;
"""


_CONTENT = ", ".join(CONTENT_FIELDS)
_IS_CURRENT = "r.dataset_id = $1 and r.valid_from > 0 and r.valid_to = 2147483647"
_RENUMBERED = "pairs join incoming using (id) where pairs.stored_number <> incoming.sequence_number"
_NO_CHANGE = {"dataset_created": False, "created": 0, "updated": 0, "deleted": 0, "moved": 0, "schema_report": None}


class Written(NamedTuple):
    counts: Counts
    last_sequence_number: int
    dropped_artifacts: list[UUID]
    """Those of the revisions that were closed. Their successors may hold them still."""


async def create_tables(tx: Connection) -> None:
    await tx.execute(_TABLES)


async def insert_incoming(tx: Connection, records: AsyncIterable[tuple[object, ...]]) -> None:
    await tx.copy_records_to_table(
        "incoming", records=records, columns=(*Row._fields, "id", "given_number", "own_number", "exported_id")
    )


async def insert_directly(tx: Connection, records: AsyncIterable[tuple[object, ...]]) -> None:
    """Store the rows of an empty dataset as revisions, without staging them."""
    columns = (*Row._fields, "example_id", "dataset_id", "valid_from", "source")
    await tx.copy_records_to_table("example_revisions", records=records, columns=columns)


async def insert_revised(tx: Connection, revisions: Sequence[Revision]) -> None:
    await tx.copy_records_to_table("revised", records=revisions, columns=Revision._fields)


async def sort_by_given_numbers(tx: Connection) -> None:
    async with whole_table_plans(tx):
        await _renumber(tx, "select id, given_number as wanted, given_number as place from incoming")


async def attach_files(tx: Connection, columns: Columns, numbers: Sequence[int], files: Sequence[AdmittedFile]) -> None:
    """Note each of a bundle's files beside the staged row that has its number."""
    async with whole_table_plans(tx):
        for role in ArtifactRole:
            placed = [(number, file) for number, file in zip(numbers, files, strict=True) if file.role is role]
            details = columns.details_of(role)
            await tx.execute(
                f"""
                update incoming set {ARTIFACT_COLUMNS[role]} = file.id, {FILE_COLUMNS[role]} = file.identity,
                    {DETAIL_COLUMNS[role]} = file.details
                from unnest($1::bigint[], $2::uuid[], $3::text[], $4::jsonb[])
                    as file (number, id, identity, details)
                where file.number = incoming.given_number
                """,
                [number for number, _ in placed],
                [file.id for _, file in placed],
                [file.content_hash + file.filename for _, file in placed],
                [exact_json.dumps({name: getattr(file, name) for name in details}) for _, file in placed],
            )


async def _renumber(tx: Connection, query: str) -> None:
    """Number the rows in the order of the query's `place`. Each gets its `wanted` number, or else the next free one."""
    await tx.execute(
        f"""
        update incoming set sequence_number = numbered.number
        from (
            select id, rank + greatest(max(wanted - rank) over (order by rank), 0) as number
            from (select id, wanted, row_number() over (order by place, id) as rank from ({query}) places) ranked
        ) numbered
        where numbered.id = incoming.id and numbered.number <> incoming.sequence_number
        """
    )


@asynccontextmanager
async def whole_table_plans(tx: Connection) -> AsyncIterator[None]:
    """Temporary tables have no statistics. Hash joins take linear time whatever the planner guesses."""
    await tx.execute(
        """
        set local enable_seqscan = on; set local enable_nestloop = off; set local enable_mergejoin = off;
        set local enable_sort = on; set local work_mem = '64MB'
        """
    )
    yield
    await tx.execute(f"set local enable_nestloop to default; set local enable_mergejoin to default; {USUAL_PLANS}")


async def write_append(tx: Connection, dataset: Dataset, source: str, *, added: int, changed: int) -> Written:
    dropped = await _write_revised(tx, dataset) if changed else []
    last = dataset.last_sequence_number + added
    if added:
        number = f"{dataset.last_sequence_number:d} + row_number() over (order by sequence_number)"
        await _insert_new(tx, dataset, source, number)
    return Written(Counts(added=added, changed=changed), last, dropped)


async def write_replace(
    tx: Connection,
    dataset: Dataset,
    source: str,
    *,
    added: int,
    changed: int,
    removed: int,
    is_numbered: bool,
) -> Written:
    if not is_numbered and await _keeps_stored_order(tx):
        # So deleting a row from a file without numbers does not move all the rows below it.
        await _renumber(
            tx,
            "select id, stored_number as wanted, sequence_number as place from incoming left join pairs using (id)",
        )
    dropped = []
    if removed:
        dropped += await _close(tx, dataset, "not exists (select from pairs where pairs.example_id = r.example_id)")
    moved = await _renumber_stored(tx, dataset, changed=changed)
    if changed or moved:
        dropped += await _write_revised(tx, dataset)
    if added:
        await _insert_new(tx, dataset, source, "sequence_number")
    last = await tx.fetchval("select coalesce(max(sequence_number), 0) from incoming")
    return Written(Counts(added, changed, moved, removed), last, dropped)


async def _keeps_stored_order(tx: Connection) -> bool:
    return not await tx.fetchval(
        """
        select bool_or(stored_number < previous) from (
            select stored_number, lag(stored_number) over (order by sequence_number) as previous
            from pairs join incoming using (id)
        ) neighbours
        """
    )


async def _renumber_stored(tx: Connection, dataset: Dataset, *, changed: int) -> int:
    """Give `revised` the file's numbers, and add the examples that only move. Returns how many those are."""
    if not await tx.fetchval(f"select exists (select from {_RENUMBERED})"):
        return 0
    places = f"(select example_id, sequence_number from {_RENUMBERED}) place"
    if changed:
        await tx.execute(
            f"""
            update revised set sequence_number = place.sequence_number
            from {places} where place.example_id = revised.example_id
            """
        )
    moved = revision_columns("r", sequence_number="place.sequence_number", valid_from="$2::int", updated_at="now()")
    status = await tx.execute(
        f"""
        insert into revised ({revision_columns()}) select {moved}
        from example_revisions r join {places} using (example_id)
        where {_IS_CURRENT} and not exists (select from revised where revised.example_id = r.example_id)
        """,
        dataset.id,
        dataset.version + 1,
    )
    return rows_affected(status)


async def _write_revised(tx: Connection, dataset: Dataset) -> list[UUID]:
    dropped = await _close(tx, dataset, "r.example_id in (select example_id from revised)")
    await tx.execute(f"insert into example_revisions ({revision_columns()}) select {revision_columns()} from revised")
    return dropped


async def _close(tx: Connection, dataset: Dataset, condition: str) -> list[UUID]:
    dropped: list[UUID] = await tx.fetchval(
        f"""
        with closed as (
            update example_revisions r set valid_to = $2 where {_IS_CURRENT} and {condition}
            returning input_artifact_id, expected_artifact_id
        )
        select array(
            select input_artifact_id from closed where input_artifact_id is not null
            union all select expected_artifact_id from closed where expected_artifact_id is not null)
        """,
        dataset.id,
        dataset.version + 1,
    )
    return dropped


async def _insert_new(tx: Connection, dataset: Dataset, source: str, number: str) -> None:
    await tx.execute(
        f"""
        insert into example_revisions (
            sequence_number, {_CONTENT}, example_id, dataset_id, valid_from, source,
            input_artifact_id, expected_artifact_id)
        select {number}, {_CONTENT}, id, $1, $2, $3, input_artifact_id, expected_artifact_id from {UNPAIRED_ROWS}
        """,
        dataset.id,
        dataset.version + 1,
        source,
    )


async def save_last_import(tx: Connection, fingerprint: bytes, result: ImportResult) -> None:
    rows = result.created + result.updated + result.unchanged
    await tx.execute(
        """
        insert into last_imports values ($1, $2, $3, $4)
        on conflict (dataset_id) do update set version = $2, fingerprint = $3, result = $4
        """,
        result.dataset_id,
        result.version,
        fingerprint,
        result.model_copy(update=_NO_CHANGE | {"unchanged": rows}).model_dump_json(),
    )


async def find_last_import(
    connection: Connection, dataset_id: UUID, version: int, fingerprint: bytes
) -> ImportResult | None:
    result = await connection.fetchval(
        "select result from last_imports where dataset_id = $1 and version = $2 and fingerprint = $3",
        dataset_id,
        version,
        fingerprint,
    )
    return ImportResult.model_validate_json(result) if result else None
