"""The SQL that divides a run's examples by tag, split or metadata value. Users' values are always parameters."""

from collections.abc import Sequence
from typing import Any

from asyncpg import Record

from evalstore._internal import exact_json
from evalstore.errors import TooLarge
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.selections import Conditions, changed_while_read, matching_rows, routes_of
from evalstore_api.runs.state import RunState

# A list gives each of its items, and any other value gives itself.
_ITEMS = "jsonb_path_query(('[' || written || ']')::jsonb, 'lax $[*][*]') with ordinality as items (item, place)"


async def members(connection: Connection, job: RunState, by: str, selection: Selection) -> list[Record]:
    """For the selected examples of the run's version: a `code` for each value, its `place` among an example's values,
    and the packed sequence `numbers` of examples that have it there.

    Examples whose values are written alike are gathered first, since taking values apart is slow.
    """
    conditions = Conditions(job.dataset_id, selection, taken=2)
    query = f"""
        with alike as (
            select {_written(conditions, by)} collate "C" as written,
                string_agg(int8send(sequence_number), '') as numbers
            from {matching_rows(conditions)} group by 1
        )
        select dense_rank() over (order by value) - 1 as code, place, numbers from alike, lateral (
            select coalesce(item, 'null') as value, coalesce(min(place), 0) as place
            from (select) one left join {_ITEMS} on true group by 1
        ) member
    """
    return await connection.fetch(query, job.dataset_id, job.version, *conditions.parameters)


async def values_at(
    connection: Connection, job: RunState, by: str, numbers: Sequence[int], places: Sequence[int], max_bytes: int
) -> list[Any]:
    """For each example, the value at that place among its values."""
    conditions = Conditions(job.dataset_id, Selection(), taken=5)
    rows = await connection.fetch(
        f"""
        select case when sum(octet_length(value)) over (order by position) <= $5 then value end as value
        from unnest($3::bigint[], $4::bigint[]) with ordinality as wanted (number, at, position), lateral (
            select coalesce((select item from {_ITEMS} where place = at), 'null')::text as value from (
                select {_written(conditions, by)} as written
                from {matching_rows(conditions)} and sequence_number = number limit 1
            ) example offset 0
        ) found order by position
        """,
        *(job.dataset_id, job.version, numbers, places, max_bytes, *conditions.parameters),
    )
    if len(rows) < len(numbers):
        raise changed_while_read()
    if rows and rows[-1]["value"] is None:
        raise TooLarge(f"The values of these groups have more than {max_bytes:,} bytes. Ask for a smaller pageSize.")
    return [exact_json.loads(row["value"]) for row in rows]


def _written(conditions: Conditions, by: str) -> str:
    """SQL for an example's values as JSON, with a comma between those that two readings of a dotted path reach."""
    if by in ("tag", "split"):
        return "tags" if by == "tag" else "to_json(split)::text"
    paths = dict.fromkeys([by, by.removeprefix("metadata.")])
    found = [f"({conditions.follow('metadata::json', route)})::text" for path in paths for route in routes_of(path)]
    return found[0] if len(found) == 1 else f"concat_ws(',', {', '.join(found)})"
