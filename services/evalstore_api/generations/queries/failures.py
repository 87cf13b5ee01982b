"""The SQL of the examples that a run failed, for a generation of more like them."""

from collections.abc import Mapping
from uuid import UUID

from evalstore_api.core.database import Connection


async def insert(tx: Connection, generation_id: UUID, run_id: UUID, marks: Mapping[int, float], *, limit: int) -> int:
    """Record the worst of them, and return their number. `marks` has the pass mark for each place in `scores`."""
    rows = await tx.fetch(
        """
        insert into failed_examples
        select $1, row_number() over (order by sum(mark - score) desc, min(sequence_number)), example_id, valid_from
        from trials, unnest($3::int[], $4::float8[]) as marks (place, mark),
            lateral (select case when error_code is null then scores[place] else 0 end as score) given
        where run_id = $2 and sequence_number > 0 and measured and score < mark
        group by example_id, valid_from order by 2 limit $5
        returning place
        """,
        generation_id,
        run_id,
        list(marks),
        list(marks.values()),
        limit,
    )
    return len(rows)


async def prompts(connection: Connection, generation_id: UUID, *, length: int) -> list[str]:
    """As the run had them, worst first. One that was purged, or deleted with its dataset, is left out."""
    rows = await connection.fetch(
        """
        select left(revision.prompt, $2) from failed_examples f, lateral (
            select prompt from example_revisions where example_id = f.example_id and valid_from = f.valid_from limit 1
        ) revision
        where generation_id = $1 order by place
        """,
        generation_id,
        length,
    )
    return [row[0] for row in rows]


async def delete(tx: Connection, generation_id: UUID) -> None:
    await tx.execute("delete from failed_examples where generation_id = $1", generation_id)
