"""The SQL of purges: erasing an example from a dataset, and the record that stops it from coming back."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from evalstore._internal.rows import CONTENT_FIELDS, JSON_FIELDS
from evalstore.models.history import Purge
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.paging import Window
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import Revision, revision_columns

_TEXT_COLUMNS = ", ".join(name for name in CONTENT_FIELDS if name not in JSON_FIELDS)
_JSON_COLUMNS = ", ".join(name for name in CONTENT_FIELDS if name in JSON_FIELDS)


def _choices_digest(prompt: str, choices: str) -> str:
    """SQL for the digest of a prompt with exactly these choices, or with none, in the dataset $1."""
    return f"purge_digest($1, encode(prompt_digest($1, {prompt}), 'hex'), {choices})"


class Returning(NamedTuple):
    """A row of a dataset's next version that is an example which was purged."""

    sequence_number: int
    purged_by: str
    purged_at: datetime
    total: int
    """How many such rows there are."""


async def delete_revisions(tx: Connection, dataset_id: UUID, example_ids: Collection[UUID]) -> list[Revision]:
    """Delete every revision of the examples, and mark the versions that held one as redacted."""
    rows = await tx.fetch(
        f"delete from example_revisions where example_id = any($1::uuid[]) returning {revision_columns()}", example_ids
    )
    revisions = list(map(Revision._make, rows))
    await tx.executemany(
        """
        update dataset_versions set redacted = true, example_count = example_count - 1
        where dataset_id = $1 and version >= $2 and version < $3
        """,
        [(dataset_id, revision.valid_from, revision.valid_to) for revision in revisions],
    )
    return revisions


async def insert(tx: Connection, dataset_id: UUID, example_id: UUID, purged_by: str) -> None:
    """Record a purge, with digests that recognise the example if it comes again.

    A prompt that other examples have too does not identify this one, so its digest then covers the whole question.
    A prompt with choices is recognised with those choices or with none, since other choices make another question.
    """
    await tx.execute(
        f"""
        with shared as materialized (
            select distinct prompt from example_revisions
            where dataset_id = $1 and valid_from > 0 and valid_to = 2147483647 and example_id <> $2
                and prompt = any(array(select prompt from example_revisions where example_id = $2))
        )
        insert into purges (dataset_id, example_id, id, purged_by, sequence_number, digests, versions)
        select $1, $2, $3, $4, (array_agg(sequence_number order by valid_from desc))[1], array_agg(distinct digest),
            range_agg(int4range(valid_from, least(valid_to, (select version + 1 from datasets where id = $1))))
        from example_revisions r, unnest(case
            when prompt in (select prompt from shared) then array[question_digest(r)]
            when choices is null then array[prompt_digest($1, prompt)]
            else array[{_choices_digest("prompt", "choices")}, {_choices_digest("prompt", "null")}]
        end) as digest
        where example_id = $2
        """,
        dataset_id,
        example_id,
        new_id(),
        purged_by,
    )


async def returning_in_next_version(tx: Connection, dataset: Dataset, limit: int) -> list[Returning]:
    """Call this once the revisions of the dataset's next version are written."""
    if not await tx.fetchval("select exists (select from purges where dataset_id = $1)", dataset.id):
        return []
    # An example that already had the digest is not brought back: it was forced in, or was a repeat all along.
    rows = await tx.fetch(
        f"""
        with purged as materialized (
            select unnest(digests) as digest, purged_by, purged_at from purges where dataset_id = $1
        ), suspects as materialized (
            select example_id, sequence_number, prompt_digest($1, prompt) as of_prompt, question_digest(r) as of_all,
                {_choices_digest("prompt", "choices")} as of_choices
            from example_revisions r
            where dataset_id = $1 and valid_from > 0 and valid_from = $2 and (
                prompt_digest($1, prompt) in (select digest from purged)
                or {_choices_digest("prompt", "choices")} in (select digest from purged)
                or question_digest(r) in (select digest from purged))
        )
        select sequence_number, purged_by, purged_at, count(*) over () as total
        from suspects, lateral (
            select * from purged where digest in (of_prompt, of_choices, of_all) and not exists (
                select from example_revisions old
                where example_id = suspects.example_id and valid_from < $2
                    and digest in (prompt_digest($1, old.prompt), question_digest(old),
                        {_choices_digest("old.prompt", "old.choices")}))
            order by purged_at desc limit 1
        ) purge
        order by sequence_number limit $3
        """,
        dataset.id,
        dataset.version + 1,
        limit,
    )
    return [Returning(*row) for row in rows]


async def prompts_among(connection: Connection, dataset_id: UUID, prompts: Sequence[str]) -> set[str]:
    """Those of the prompts that were purged from the dataset."""
    rows = await connection.fetch(
        f"""
        with purged as materialized (select unnest(digests) as digest from purges where dataset_id = $1)
        select prompt from unnest($2::text[]) as prompt
        where prompt_digest($1, prompt) in (select digest from purged)
            or {_choices_digest("prompt", "null")} in (select digest from purged)
        """,
        dataset_id,
        prompts,
    )
    return {row["prompt"] for row in rows}


async def page(
    connection: Connection, dataset_id: UUID, version: int | None, window: Window[UUID]
) -> tuple[list[Purge], int]:
    matching = "from purges where dataset_id = $1 and ($2::int is null or versions @> $2::int)"
    count = await connection.fetchval(f"select count(*) {matching}", dataset_id, version)
    rows = await connection.fetch(
        f"""
        select id, example_id, sequence_number, purged_by, purged_at {matching} and id < $3
        order by id desc offset $4 limit $5
        """,
        dataset_id,
        version,
        window.mark or UUID(int=2**128 - 1),
        window.skip,
        window.size + 1,
    )
    return [Purge(**row) for row in rows], count


async def text_remains(
    tx: Connection, dataset_ids: Collection[UUID], text: str, escaped: str, *, anywhere: bool
) -> bool:
    """Whether the text is a prompt, or a file's name or description, in any version of the datasets.

    With `anywhere`, it counts within any field. `escaped` is the text as a JSON field would have it.
    """
    remains: bool = await tx.fetchval(
        f"""
        select exists (
            select from example_revisions where dataset_id = any($1::uuid[]) and valid_from > 0 and case
                when $4 then strpos(concat_ws(e'\\n', {_TEXT_COLUMNS}), $2) > 0
                    or strpos(concat({_JSON_COLUMNS}), $3) > 0
                else prompt = $2 end
        ) or exists (
            select from artifacts where dataset_id = any($1::uuid[]) and $2 in (filename, description))
        """,
        dataset_ids,
        text,
        escaped,
        anywhere,
    )
    return remains
