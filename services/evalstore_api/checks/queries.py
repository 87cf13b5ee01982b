"""Counts the examples in each group, as `Dataset.group_by` gathers them. Users' values are always parameters."""

import io
from array import array
from functools import partial
from itertools import accumulate

from evalstore._internal import exact_json
from evalstore.dataset import name_of
from evalstore.errors import TooLarge
from evalstore.models.base import MAX_PAGE_SIZE
from evalstore.models.insights import Group, ListGroups
from evalstore_api.core.connections import set_locally
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.conditions import Conditions, matching_rows, routes_of
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.recent import RecentAnswers

# An example has a value at each of two routes at most, and is a member of a group for each item of each.
# Examples whose values are written alike are counted together first, since taking values apart is slow.
# A group's least `first` gives both its place in the list, in 24 digits, and its value as it was first written.
_GROUPS = """
    with alike as (
        select ({nested})::text collate "C" as nested, ({flat})::text collate "C" as flat,
            count(*) as count, min(sequence_number) as number
        from {rows} group by 1, 2
    ), members as (
        select value::jsonb as value, min(count) as count, min(
            concat(lpad(number::text, 16, '0'), lpad(coalesce(place, 0)::text, 8, '0'), value) collate "C"
        ) as first
        from alike left join lateral (
            select item, place from {nested_items} union all select item, place + 50000000 from {flat_items}
        ) items on true,
        lateral (select coalesce(item, 'null') as value) member
        group by 1, number
    ), groups as (
        select sum(count)::bigint as count, min(first) as first from members group by value
    )
    select (select count(*) from groups), convert_to(string_agg(line, '' order by {order}), 'UTF8') from (
        select *, sum(octet_length(line)) over (order by {order} rows unbounded preceding) as bytes from (
            select *, concat(count, ' ', substr(first, 25), e'\\n') as line
            from groups order by {order} offset $3 limit $4
        ) listed
    ) sized where bytes <= $5
"""
_ORDERS = {None: "first", "count": "count, first", "-count": "count desc, first"}
_ITEMS = """
    json_array_elements(
        case when json_typeof({0}) = 'array' then {0} when {0} is not null then json_build_array({0}) end
    ) with ordinality as listed (item, place)
"""

# The later pages of a list come from one count of this many groups, as far as their values fit.
_GROUPS_AT_ONCE, _BYTES_AT_ONCE = 500_000, 20_000_000
_FEWEST_IN_PARALLEL = 50_000
# PostgreSQL would otherwise use several processes only with fresh statistics.
_IN_PARALLEL = set_locally(
    dict.fromkeys(
        ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size", "min_parallel_index_scan_size"),
        "0",
    )
)


class _Listed:
    """Consecutive groups, as lines of a count and a value. As objects they would take ten times the memory."""

    def __init__(self, start: int, total: int, lines: bytes) -> None:
        self.total, self._start, self._lines = total, start, lines
        self._ends = array("Q", accumulate(map(len, io.BytesIO(lines)), initial=0))
        self.size = len(lines) + 8 * len(self._ends)

    def page(self, offset: int, size: int, max_bytes: int) -> list[Group] | None:
        """None if some of the page's groups are not here, or they are too large."""
        first, last = min(offset, self.total) - self._start, min(offset + size, self.total) - self._start
        if first == last:
            return []
        if last >= len(self._ends) or self._ends[last] - self._ends[first] > max_bytes:
            return None
        lines = (line.partition(b" ") for line in io.BytesIO(self._lines[self._ends[first] : self._ends[last]]))
        values = ((exact_json.loads(value), int(count)) for count, _, value in lines)
        return [Group(name=name_of(value), value=value, count=count) for value, count in values]


_recent = RecentAnswers[_Listed](max_bytes=50_000_000, size_of=lambda listed: listed.size)


async def page_of_groups(
    connection: Connection, snapshot: Snapshot, request: ListGroups, offset: int, size: int, max_bytes: int
) -> tuple[list[Group], int]:
    """A page of groups, and the number of all."""
    conditions = Conditions(snapshot.dataset_id, request, taken=5, used_fields=snapshot.used_fields)
    nested, flat, *_ = (*_values(conditions, snapshot, request), "null::json")
    query = _GROUPS.format(
        nested=nested,
        flat=flat,
        order=_ORDERS[request.sort],
        rows=matching_rows(conditions),
        nested_items=_ITEMS.format("nested::json"),
        flat_items=_ITEMS.format("flat::json"),
    )

    async def count(start: int, *limits: int) -> _Listed:
        parameters = (snapshot.dataset_id, snapshot.version, start, *limits, *conditions.parameters)
        if snapshot.example_count < _FEWEST_IN_PARALLEL:
            ((total, lines),) = await connection.fetch(query, *parameters)
        else:
            async with connection.transaction():
                await connection.execute(_IN_PARALLEL)
                # A statement keeps its first plan, so this one needs a text of its own.
                ((total, lines),) = await connection.fetch(f"{query} -- in parallel", *parameters)
        return _Listed(start, total, lines or b"")

    many = (offset - offset % _GROUPS_AT_ONCE, _GROUPS_AT_ONCE + MAX_PAGE_SIZE, _BYTES_AT_ONCE)
    for window in [many, (offset, size, max_bytes)] if offset else [(0, size, max_bytes)]:
        listed = await _recent.get(snapshot, (query, conditions.parameters, window), partial(count, *window))
        if (page := listed.page(offset, size, max_bytes)) is not None:
            return page, listed.total
    # Not sent in pieces, since each piece would have to count the whole selection again.
    raise TooLarge(f"The values of these groups have more than {max_bytes:,} bytes. Ask for a smaller pageSize.")


def _values(conditions: Conditions, snapshot: Snapshot, request: ListGroups) -> list[str]:
    """SQL for an example's value as JSON, by each route that could lead to it."""
    match request.by:
        case "tag":
            return ["tags::json"]
        case "split":
            return ["to_json(split)"]
        case "eval" | "variant":
            name = f"coalesce(metadata::json ->> 'eval_name', {conditions.bind(snapshot.dataset_name)}::text)"
            variant = "coalesce(metadata::json ->> 'variant_name', key, sequence_number::text)"
            return [f"to_json({name})" if request.by == "eval" else f"to_json({name} || ' (' || {variant} || ')')"]
        case _:
            return [
                conditions.follow("metadata::json", route) for route in routes_of(request.by or request.field or "")
            ]
