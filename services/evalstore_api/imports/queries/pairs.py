"""The SQL that pairs the staged rows with the stored examples, in the temporary table `pairs`."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import get_args
from uuid import UUID

from asyncpg import Record

from evalstore._internal import exact_json, inputs
from evalstore._internal.rows import CONTENT_FIELDS, ID_COLUMN, TASK_FIELDS, Row
from evalstore.formats import ReadReport
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.imports import FileDetail
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS, revision_columns, rows_affected

# The dataset's current examples, with their files and numbers in the form in which `incoming` has them. $1 is its id.
_CURRENT = """
    select r.*, r.sequence_number as own_number, r.example_id as exported_id,
        (select content_hash || filename from artifacts where id = r.input_artifact_id) as input_file,
        (select content_hash || filename from artifacts where id = r.expected_artifact_id) as expected_file
    from example_revisions r where dataset_id = $1 and valid_to = 2147483647
"""
STORED = f"({_CURRENT} and valid_from > 0)"
UNPAIRED_ROWS = "incoming side where not exists (select from pairs where pairs.id = side.id)"
UNPAIRED_EXAMPLES = f"{STORED} side where not exists (select from pairs where pairs.example_id = side.example_id)"

# The columns in which a row names at most one example, each with the condition of the index that finds it.
_LOOKUPS = {
    "key": "key = new.key",
    "exported_id": "example_id = new.exported_id",
    "own_number": "sequence_number > 0 and sequence_number = new.own_number",
    "sequence_number": "sequence_number > 0 and sequence_number = new.sequence_number",
}

WITHOUT_SPACES = r"regexp_replace(prompt, '[\s\u00a0\u3000]+', '', 'g')"
_FAMILY = f"hashtextextended({WITHOUT_SPACES}, 0)"
_TEXT_COMPARED = 300
_FEW_ROWS = 1000

_BATCH_BYTES = 2_000_000
_BATCH_ROWS = 500

_DIFFERING = f"""
    from pairs join incoming using (id) join {STORED} stored using (example_id) where not pairs.is_identical
"""
_STORED_COLUMNS = revision_columns("stored")
_ROW_COLUMNS = ", ".join(f"incoming.{column}" for column in Row._fields)

FILE_COLUMNS = {ArtifactRole.INPUT: "input_file", ArtifactRole.EXPECTED: "expected_file"}
DETAIL_COLUMNS = {ArtifactRole.INPUT: "input_details", ArtifactRole.EXPECTED: "expected_details"}


class Basis(StrEnum):
    """What a row and an example have in common that made them a pair."""

    KEY = "key"
    ID = "id"
    CONTENT = "content"
    ANSWER = "answer"
    PROMPT = "prompt"
    SPACING = "spacing"
    NAMED_NUMBER = "named number"
    """In an update, a row names its example by its number."""
    # A pair on either of the last two stands only if a closer look confirms it.
    ALL_BUT_METADATA = "all but metadata"
    NUMBER = "number"


@dataclass(frozen=True)
class Columns:
    """The fields that a file has columns for. An import keeps the stored values of all the others."""

    fields: tuple[str, ...]
    metadata_keys: frozenset[str] | None
    """The keys that are columns of their own, or None if the file has the metadata as a whole."""
    roles: tuple[ArtifactRole, ...]
    file_details: frozenset[str] = frozenset(get_args(FileDetail))
    has_ids: bool = False

    @classmethod
    def of(cls, report: ReadReport) -> "Columns":
        keys = report.mapping.get("metadata", [])
        return cls(
            fields=tuple(field for field in CONTENT_FIELDS if field in report.fields or field == "prompt"),
            metadata_keys=None if report.whole_metadata else frozenset([keys] if isinstance(keys, str) else keys),
            roles=tuple(ArtifactRole) if report.format == "bundle" else (),
            has_ids=ID_COLUMN in report.columns,
        )

    @property
    def compared(self) -> list[str]:
        """The staged columns that must be equal for a row to be identical to an example."""
        return [*self.fields, *(FILE_COLUMNS[role] for role in self.roles)]

    def details_of(self, role: ArtifactRole) -> list[str]:
        """Which of a file's type and description the import gives."""
        named = {"mime_type": f"{role.name.lower()}Type", "description": f"{role.name.lower()}Description"}
        return [field for field, detail in named.items() if detail in self.file_details]

    def merge(self, stored: Row, row: Row) -> Row:
        merged = {field: getattr(row, field) for field in self.fields}
        if "metadata" in merged and self.metadata_keys is not None and stored.metadata:
            old, new = exact_json.loads(stored.metadata), exact_json.loads(row.metadata or "{}")
            kept = {key: value for key, value in old.items() if key in new or key not in self.metadata_keys}
            merged["metadata"] = exact_json.dumps(kept | new) if kept or new else None
        if stored.input and "input" not in merged and row.prompt != stored.prompt:
            edited = inputs.input_after_edit(exact_json.loads(stored.input), stored.prompt, row.prompt)
            merged["input"] = exact_json.dumps(edited)
        return stored._replace(**merged)


async def insert_equal(
    tx: Connection,
    dataset_id: UUID,
    columns: Columns,
    basis: Basis,
    expressions: Sequence[str],
    *,
    rows: str,
    both: str,
    only_unique: bool,
    is_small_file: bool,
) -> int:
    """Pair the unpaired rows and examples for which the expressions are equal. Returns how many pairs it made."""
    content = [] if basis is Basis.CONTENT else columns.compared
    if expressions[0] in _LOOKUPS:
        query = _pairs_by_index(expressions, content, f"{rows} and {both}", only_unique=only_unique)
    else:
        # For a small file, this spares hashing the examples that no row could match.
        is_narrowed = is_small_file and expressions[0] == "prompt"
        examples = "hashtext(prompt) in (select hashtext(prompt) from incoming)" if is_narrowed else "true"
        query = _pairs_by_digest(
            expressions, content, f"{rows} and {both}", f"{examples} and {both}", only_unique=only_unique
        )
    return rows_affected(await tx.execute(f"insert into pairs select *, $2 from ({query}) found", dataset_id, basis))


def _pairs_by_index(names: Sequence[str], content: Sequence[str], rows: str, *, only_unique: bool) -> str:
    """Each row looks up the one example that it names. That is twice as quick as digests, and reads no other."""

    def are_equal(names: Sequence[str]) -> str:
        return " and ".join(f"new.{name} is not distinct from stored.{name}" for name in names) or "true"

    # `offset 0` keeps this a look-up for each row. A hash join would write a large dataset's text to disk.
    return f"""
        select id, example_id, stored_number, is_identical from (
            select new.id, old.*, {_nth("stored_number", only_unique=only_unique)} as nth
            from (select * from {UNPAIRED_ROWS} and {rows}) new, lateral (
                select example_id, sequence_number as stored_number, {are_equal(content)} as is_identical
                from ({_CURRENT} and {_LOOKUPS[names[0]]}) stored where {are_equal(names[1:])} offset 0
            ) old
            where not exists (select from pairs where pairs.example_id = old.example_id)
        ) named where nth = 1
    """


def _pairs_by_digest(
    expressions: Sequence[str], content: Sequence[str], rows: str, examples: str, *, only_unique: bool
) -> str:
    def side(id_column: str, source: str) -> str:
        # `offset 0` has the digests computed once, before the sort, which then moves no text.
        return f"""(
            select *, {_nth("digest", only_unique=only_unique)} as nth from (
                select {id_column} as id, sequence_number, {digest(expressions)} as digest,
                    {digest(content) if content else "null::bytea"} as content
                from {source} offset 0
            ) digested
        )"""

    return f"""
        select new.id, old.id as example_id, old.sequence_number, new.content is not distinct from old.content
        from {side("id", f"{UNPAIRED_ROWS} and {rows}")} new
        join {side("example_id", f"{UNPAIRED_EXAMPLES} and {examples}")} old using (digest, nth)
    """


def _nth(group: str, *, only_unique: bool) -> str:
    """A record's place among those that are alike. With `only_unique`, it has one only if it is alone."""
    if only_unique:
        return f"case count(*) over (partition by {group}) when 1 then 1 end"
    return f"row_number() over (partition by {group} order by sequence_number)"


async def delete_on(tx: Connection, bases: Sequence[Basis]) -> int:
    return rows_affected(await tx.execute("delete from pairs where basis = any($1::text[])", bases))


async def delete_of_rows(tx: Connection, row_ids: Sequence[UUID]) -> int:
    return rows_affected(await tx.execute("delete from pairs where id in (select unnest($1::uuid[]))", row_ids))


async def row_ids_of(tx: Connection, example_ids: Sequence[UUID]) -> dict[UUID, UUID]:
    """The row that each of these examples is paired with, if it is."""
    rows = await tx.fetch("select example_id, id from pairs where example_id = any($1::uuid[])", example_ids)
    return {row["example_id"]: row["id"] for row in rows}


async def mark_changed_details(tx: Connection, dataset_id: UUID, columns: Columns, *, only_keyed: bool) -> None:
    condition = "basis = 'key'" if only_keyed else "true"
    await tx.execute(
        f"""
        update pairs set is_identical = false from incoming, {STORED} stored
        where (incoming.id, stored.example_id) = (pairs.id, pairs.example_id) and is_identical and {condition}
            and ({" or ".join(map(file_differs, columns.roles))})
        """,
        dataset_id,
    )


async def any_row_is_renumbered(tx: Connection) -> bool:
    return bool(await tx.fetchval("select bool_or(own_number is distinct from sequence_number) from incoming"))


async def any_differs_or_moves(tx: Connection) -> bool:
    query = "select bool_or(not is_identical or stored_number <> sequence_number) from pairs join incoming using (id)"
    return bool(await tx.fetchval(query))


async def any_row_has_known_id(tx: Connection, dataset_id: UUID) -> bool:
    """The ids of another dataset's export say nothing here."""
    query = f"select exists (select from incoming join {STORED} stored using (exported_id))"
    return bool(await tx.fetchval(query, dataset_id))


async def any_row_has_id(tx: Connection) -> bool:
    return bool(await tx.fetchval("select exists (select from incoming where exported_id is not null)"))


async def repeated_ids(tx: Connection, dataset_id: UUID, columns: Columns, limit: int) -> list[UUID]:
    """The examples with files whose ids are in rows that could not be paired by them."""
    rows = await tx.fetch(
        f"""
        select example_id from {UNPAIRED_EXAMPLES} and {_keeps_a_file(columns)}
            and exported_id in (select exported_id from {UNPAIRED_ROWS})
        order by sequence_number limit {limit:d}
        """,
        dataset_id,
    )
    return [row["example_id"] for row in rows]


def _keeps_a_file(columns: Columns) -> str:
    """Whether an example has a file in a role that the import says nothing of."""
    kept = [ARTIFACT_COLUMNS[role] for role in ArtifactRole if role not in columns.roles]
    return f"coalesce({', '.join(kept)}) is not null" if kept else "false"


async def find_lookalikes(
    tx: Connection, dataset_id: UUID, columns: Columns, *, has_ids: bool
) -> tuple[list[Record], list[Record]]:
    """The examples and rows of each prompt that has a file, unless a key or an id has paired them.

    In a file without ids, a prompt that is plainly one example's and one row's is left out too.
    Any row without a partner may be one of them reworded. Of many such rows, only those numbered near one count.
    Each record has the fields of a `Candidate`.
    """
    await tx.execute(
        f"""
        create temporary table lookalikes on commit drop as
        with stored as materialized (
            select example_id as id, {_FAMILY} as family, own_number, {_keeps_a_file(columns)} as has_file
            from {STORED} side
        ), unnamed as materialized (
            select id, true as is_stored, family, own_number as number, has_file from stored
            where not exists (select from pairs where example_id = stored.id and basis in ('key', 'id'))
            union all
            select id, false, {_FAMILY}, coalesce(own_number, sequence_number), false from incoming side
            where not exists (select from pairs where id = side.id and basis in ('key', 'id'))
        ), unpaired as (
            select * from unnamed side where not is_stored and not exists (select from pairs where id = side.id)
        ), families as (
            select family from unnamed
            left join (select distinct number as claimed from unpaired) claims on is_stored and claimed = number
            group by family
            having bool_or(has_file) and ($2 or count(*) <> 2 or bool_and(is_stored) or count(claimed) > 0)
        ), members as (select * from unnamed join families using (family)
        ), reworded as (
            select id, family, number from unpaired
            union all
            select row.id, row.family, row.number
            from members join pairs on example_id = members.id join unnamed row on row.id = pairs.id
        )
        select id, family, has_file, repeated.family is not null as shares_prompt
        from members left join (select family from stored group by family having count(*) > 1) repeated using (family)
        union all
        select id, family, false, false from reworded
        where not exists (select from members where id = reworded.id) and (
            (select count(*) from unpaired) <= {_FEW_ROWS}
            or number in (select number + step from members, generate_series(-5, 5) step where is_stored))
        """,
        dataset_id,
        has_ids,
    )
    # Rows that got here have keys that no example has, as when a file is given keys for the first time.
    compared = [name for name in columns.compared if name != "key"]
    details = [name for name in compared if name != "prompt" and name in (*TASK_FIELDS, *FILE_COLUMNS.values())]
    answer = "expected_response" if "expected_response" in compared else "null"
    described = f"""
        lookalikes.id, own_number, sequence_number, family, {digest(compared)},
        {f"case when num_nonnulls({', '.join(details)}) > 0 then {digest(details)} end" if details else "null"},
        left(prompt, {_TEXT_COMPARED}), left({answer}, {_TEXT_COMPARED})
    """
    examples = await tx.fetch(
        f"""
        select {described}, has_file, shares_prompt, source::json ->> 'kind' = 'imported' and created_at > (
            select coalesce(max(created_at), '-infinity') from incoming join {STORED} exported using (exported_id))
        from lookalikes join {STORED} r on example_id = lookalikes.id order by 3
        """,
        dataset_id,
    )
    rows = await tx.fetch(f"select {described} from lookalikes join incoming using (id) order by 3")
    return examples, rows


async def replace_lookalikes(tx: Connection, new_pairs: Sequence[tuple[UUID, UUID, int | None, bool, Basis]]) -> int:
    """Put these in place of the pairs of what `find_lookalikes` found. Returns the change in the number of pairs."""
    status = await tx.execute(
        "delete from pairs where example_id in (select id from lookalikes) or id in (select id from lookalikes)"
    )
    await tx.copy_records_to_table("pairs", records=new_pairs)
    return len(new_pairs) - rows_affected(status)


async def differing(tx: Connection, dataset: Dataset, columns: Columns) -> AsyncIterator[list[Record]]:
    """Batches of the pairs that are not identical. Each record is a Revision, a Row, and then the pair's details."""
    if not await tx.fetchval("select exists (select from pairs where not is_identical)"):
        return
    lengths = (
        f"coalesce(octet_length({side}.{name}), 0)" for side in ("stored", "incoming") for name in Row._fields[1:]
    )
    largest = await tx.fetchval(f"select max({' + '.join(lengths)}) {_DIFFERING}", dataset.id)
    files = "".join(
        f""", incoming.{ARTIFACT_COLUMNS[role]} as new_{ARTIFACT_COLUMNS[role]},
        {file_differs(role)} as differs_{FILE_COLUMNS[role]}"""
        for role in columns.roles
    )
    cursor = await tx.cursor(f"select {_STORED_COLUMNS}, {_ROW_COLUMNS}, id, basis {files} {_DIFFERING}", dataset.id)
    while pairs := await cursor.fetch(max(1, min(_BATCH_ROWS, _BATCH_BYTES // largest))):
        yield pairs


def file_differs(role: ArtifactRole) -> str:
    """Whether `incoming` gives the role another file than `stored` has, or the same one with other details."""
    return f"""(
        incoming.{FILE_COLUMNS[role]} is distinct from stored.{FILE_COLUMNS[role]} or coalesce((
            select not to_jsonb(a) @> incoming.{DETAIL_COLUMNS[role]}
            from artifacts a where a.id = stored.{ARTIFACT_COLUMNS[role]}), false))"""


def digest(expressions: Sequence[str]) -> str:
    return f"sha256(record_send(row({', '.join(expressions)})))"
