"""The SQL that divides a run's examples by tag, split or metadata value. Users' values are always parameters."""

import asyncio
from collections.abc import Sequence
from itertools import pairwise, starmap
from typing import Any

from asyncpg import Record

from evalstore._internal import exact_json
from evalstore.errors import TooLarge
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection, Database
from evalstore_api.datasets.queries.conditions import Conditions, matching_rows, routes_of
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.selections import changed_while_read
from evalstore_api.runs.state import RunState

# A list gives each of its items, and any other value gives itself.
_ITEMS = "jsonb_path_query(('[' || written || ']')::jsonb, 'lax $[*][*]') with ordinality as items (item, place)"
# So that 1 and 1.0 are one value, as they are to a filter.
_CANONICAL = """
    case jsonb_typeof(item) when 'number' then trim_scale(item::numeric)::text else coalesce(item, 'null')::text end
"""
_MOST_IN_ONE_READ = 20_000


async def members(database: Database, snapshot: Snapshot, by: str, selection: Selection) -> list[Record]:
    """Rows with the `digest` of a value, its `place` among an example's values, and the packed sequence `numbers` of
    selected examples that have it there. Hold no connection meanwhile.

    Examples whose values are written alike are gathered first, since taking values apart is slow.
    """
    conditions = Conditions(snapshot.dataset_id, selection, taken=4, used_fields=snapshot.used_fields)
    query = f"""
        with alike as (
            select {_written(conditions, by)} collate "C" as written,
                string_agg(int8send(sequence_number), '') as numbers
            from {matching_rows(conditions)} and sequence_number > $3 and sequence_number <= $4 group by 1
        )
        select digest, place, numbers from alike, lateral (
            select sha256(textsend({_CANONICAL})) as digest, coalesce(min(place), 0) as place
            from (select) one left join {_ITEMS} on true group by 1
        ) member
    """

    async def read(after: int, last: int) -> list[Record]:
        async with database.connection() as connection:
            version = (snapshot.dataset_id, snapshot.version)
            return await connection.fetch(query, *version, after, last, *conditions.parameters)

    # Parsing the metadata takes most of the time, so a large version is read in two halves at once.
    is_large, last = snapshot.example_count > _MOST_IN_ONE_READ, snapshot.last_sequence_number
    bounds = (0, last // 2, last) if is_large and not conditions.use_filter_index else (0, last)
    return [row for part in await asyncio.gather(*starmap(read, pairwise(bounds))) for row in part]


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
