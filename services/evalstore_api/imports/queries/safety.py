"""The SQL that looks for signs of a mistaken import."""

from collections.abc import Sequence
from uuid import UUID

from asyncpg import Record

from evalstore._internal.rows import CONTENT_FIELDS, TASK_FIELDS
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS
from evalstore_api.imports.queries.pairs import (
    STORED,
    UNPAIRED_EXAMPLES,
    UNPAIRED_ROWS,
    Basis,
    Columns,
    digest,
    file_differs,
)
from evalstore_api.imports.queries.staging import whole_table_plans

_SAMPLE = 100
_QUESTION = "md5(concat(prompt, choices, tools))"


async def misplaced_numbers(tx: Connection, dataset: Dataset, columns: Columns, limit: int) -> list[Record]:
    """The sequence numbers under which an update would store what is plainly another example."""
    # One row with another example's content may be a corrected label, but one with another's prompt is that example.
    return await tx.fetch(
        f"""
        with edits as materialized (
            select stored_number, md5(incoming.prompt) as prompt, incoming.prompt <> stored.prompt as is_reworded,
                {digest([f"incoming.{name}" for name in columns.compared])} as content
            from pairs join incoming using (id) join {STORED} stored using (example_id)
            where basis = $2 and not is_identical
        ), others as materialized (
            select md5(prompt) as prompt, {digest(columns.compared)} as content from {STORED} stored
            where hashtext(prompt) in (select hashtext(prompt) from incoming)
        ), copies as (
            select stored_number from edits join others using (content) where not is_reworded
            group by stored_number having count(*) = 1
        )
        select stored_number::text from edits where is_reworded and prompt in (select prompt from others)
        union all select stored_number::text from copies where (select count(*) from copies) > 1
        limit {limit:d}
        """,
        dataset.id,
        Basis.NAMED_NUMBER,
    )


async def unmatched_rows(tx: Connection, limit: int, *, is_numbered: bool) -> list[Record]:
    """The number and prompt of each row that should stand for an example, and does not."""
    return await tx.fetch(
        f"""
        select own_number, left(prompt, 80) from {UNPAIRED_ROWS} and (own_number is not null or not $1)
        order by sequence_number limit {limit:d}
        """,
        is_numbered,
    )


async def unmatched_ids(tx: Connection, limit: int) -> list[UUID]:
    rows = await tx.fetch(
        f"select exported_id from {UNPAIRED_ROWS} and exported_id is not null order by sequence_number limit {limit:d}"
    )
    return [row["exported_id"] for row in rows]


async def count_edited_by_id(tx: Connection, dataset: Dataset, columns: Columns) -> int:
    """How many rows differ from the example whose id they have, and have not updated it by their key."""
    new, old = (digest([f"{side}.{name}" for name in columns.compared]) for side in ("incoming", "stored"))
    count: int = await tx.fetchval(
        f"""
        select count(*) from incoming join {STORED} stored using (exported_id)
        where {new} <> {old} and not exists (select from pairs where id = incoming.id and basis = $2)
        """,
        dataset.id,
        Basis.KEY,
    )
    return count


async def edits_in_place(tx: Connection, dataset: Dataset, columns: Columns) -> list[Record]:
    """A sample of the rows that have an example's number and are not identical to it."""
    question = [name for name in columns.compared if name in (*TASK_FIELDS, "input_file")]
    new, old = (digest([f"{side}.{name}" for name in question]) for side in ("incoming", "stored"))
    new_details = " or ".join(map(file_differs, columns.roles)) or "false"
    return await tx.fetch(
        f"""
        select left(incoming.prompt, 500) as new, left(stored.prompt, 500) as old, {new} = {old} as asks_the_same,
            pairs.id is null and incoming.prompt <> stored.prompt as is_new, count(*) over () as total
        from incoming join {STORED} stored using (own_number) left join pairs using (id)
        where pairs.id is null
            or basis <> $2 and case when stored_number = own_number then {new_details} else {new} = {old} end
        order by asks_the_same desc limit {_SAMPLE}
        """,
        dataset.id,
        Basis.KEY,
    )


async def count_paired_in_place(tx: Connection) -> int:
    """How many rows are paired with the example that has their number."""
    count: int = await tx.fetchval(
        "select count(*) from pairs join incoming using (id) where stored_number = own_number"
    )
    return count


async def count_paired_prompts(tx: Connection, bases: Sequence[Basis]) -> int:
    """How many prompts are paired on these bases."""
    # One instruction may head any number of examples, so a prompt counts once.
    edited: int = await tx.fetchval(
        "select count(distinct md5(prompt)) from pairs join incoming using (id) where basis = any($1::text[])",
        bases,
    )
    return edited


async def count_edited_unique_prompts(tx: Connection, dataset: Dataset, columns: Columns) -> int:
    """A few rows under a prompt that several examples share, or with an input of their own, are more of the same."""
    same_input = "and incoming.input is not distinct from stored.input" if "input" in columns.fields else ""
    same_file = "and incoming.input_file is not distinct from stored.input_file" if columns.roles else ""
    count: int = await tx.fetchval(
        f"""
        select count(*) from pairs join incoming using (id) join {STORED} stored using (example_id)
        where basis = $2 {same_input} {same_file} and md5(incoming.prompt) in (
            select md5(prompt) from {STORED} r where hashtext(prompt) in (select hashtext(prompt) from incoming)
            group by 1 having count(*) = 1)
        """,
        dataset.id,
        Basis.PROMPT,
    )
    return count


async def unpaired_samples(tx: Connection, dataset: Dataset) -> tuple[list[Record], list[Record]]:
    """The first unpaired rows and examples, each as its number, prompt, choices and tools, and its answer's digest."""
    sample = """
        select sequence_number, left(prompt, 500), concat(left(choices, 500), left(tools, 500)), md5(expected_response)
        from {} order by 1 limit {}
    """
    rows = await tx.fetch(sample.format(UNPAIRED_ROWS, _SAMPLE))
    examples = await tx.fetch(sample.format(UNPAIRED_EXAMPLES, _SAMPLE), dataset.id)
    return rows, examples


async def any_offered_in_metadata(tx: Connection, dataset: Dataset) -> bool:
    """Whether an unpaired row's prompt is an example's that has the row's first choice or tool only as metadata."""
    found: bool = await tx.fetchval(
        f"""
        with sample as materialized (
            select prompt, coalesce(choices::json -> 0, tools::json -> 0 -> 'name')::text as offered
            from {UNPAIRED_ROWS} and coalesce(choices, tools) is not null limit {_SAMPLE}
        )
        select exists (
            select from sample, {UNPAIRED_EXAMPLES} and side.prompt = sample.prompt
                and coalesce(choices, tools) is null and strpos(metadata, btrim(offered, '"')) > 0)
        """,
        dataset.id,
    )
    return found


async def undone_edits(tx: Connection, dataset: Dataset, limit: int) -> list[Record]:
    """The examples that were edited since the last apply, and that the next version overwrites or deletes."""
    overwritten = " or ".join(
        f"(old.{name} is distinct from new.{name} and old.{name} is distinct from applied.{name})"
        for name in (*CONTENT_FIELDS, *ARTIFACT_COLUMNS.values())
        if name != "metadata"
    )
    # Metadata is compared key by key, since a table may have columns for only some of them.
    overwritten += """ or old.metadata is distinct from applied.metadata and exists (
        select from (select old.metadata::jsonb, new.metadata::jsonb, applied.metadata::jsonb) as m (old, new, applied),
            jsonb_object_keys(coalesce(m.old, '{}') || coalesce(m.applied, '{}')) as name
        where m.old -> name is distinct from m.new -> name and m.old -> name is distinct from m.applied -> name)"""
    return await tx.fetch(
        f"""
        select old.example_id, left(old.prompt, 80) as prompt, count(*) over () as total,
            case when new.example_id is null then 'deleted' else 'overwritten' end as fate
        from example_revisions old
        left join lateral (
            select * from example_revisions where example_id = old.example_id and valid_from = $2 limit 1
        ) new on true
        left join lateral (
            select * from example_revisions
            where example_id = old.example_id and $3::int <@ int4range(valid_from, valid_to) limit 1
        ) applied on true
        where old.dataset_id = $1 and old.valid_to < 2147483647 and old.valid_to = $2 and case
            when new.example_id is null then not same_content(old, applied)
            when applied.example_id is null then not same_content(old, new)
            else {overwritten} end
        order by old.sequence_number limit {limit:d}
        """,
        dataset.id,
        dataset.version + 1,
        dataset.applied_version,
    )


async def undone_deletions(tx: Connection, dataset: Dataset, limit: int) -> list[Record]:
    """The examples that were deleted since the last apply, and that the next version adds again as new ones."""
    version, since = dataset.version + 1, dataset.applied_version or 0
    if since == dataset.version:
        return []
    # Under a prompt that other examples have too, a new row is the deleted example only if its answer is the same.
    async with whole_table_plans(tx):
        return await tx.fetch(
            f"""
            with now as materialized (
                select example_id, key, {_QUESTION} as prompt,
                    md5(coalesce(expected_response, '')) as answer,
                    valid_from = $2 and created_at = now() as is_new
                from example_revisions where dataset_id = $1 and valid_from > 0 and valid_to = 2147483647
            ), ended as materialized (
                select example_id, valid_to, key, {_QUESTION} as prompt,
                    md5(coalesce(expected_response, '')) as answer,
                    sequence_number, left(prompt, 80) as shown
                from example_revisions where dataset_id = $1 and valid_to < 2147483647 and valid_to > $3
            ), deleted as (
                select * from ended where not exists (select from now where example_id = ended.example_id)
                    and example_id not in (select example_id from ended where valid_to = $2)
            ), back as (
                select deleted.* from deleted join now using (key) where is_new
                union select deleted.* from deleted join now using (prompt, answer) where is_new
                union select deleted.* from deleted
                    join (select prompt from now group by prompt having bool_and(is_new)) only_new using (prompt)
            )
            select example_id, max(shown) as prompt, count(*) over () as total,
                'brought back after its deletion' as fate
            from back group by example_id order by min(sequence_number) limit {limit:d}
            """,
            dataset.id,
            version,
            since,
        )
