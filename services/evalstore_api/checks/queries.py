"""Counts the examples in each group, as `Dataset.group_by` gathers them. Users' values are always parameters."""

from asyncpg import Record

from evalstore._internal import exact_json
from evalstore.dataset import name_of
from evalstore.errors import TooLarge
from evalstore.models.insights import Group, ListGroups
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.recent import RecentAnswers
from evalstore_api.datasets.queries.selections import Conditions, matching_rows, routes_of

# An example has a value at each of two routes at most, and is a member of a group for each item of each.
# Examples whose values are written alike are counted together first, since taking values apart is slow.
# A group's least `first` gives both its place in the list and its value as it was first written.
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
    select (select count(*) from groups) as total, count,
        case when sum(octet_length(first)) over (order by {order} rows unbounded preceding) <= $5 then first end as kept
    from (select) one
    left join (select count, first from groups order by {order} offset $3 limit $4) page on true order by {order}
"""
_ORDERS = {None: "first", "count": "count, first", "-count": "count desc, first"}
_PLACE_DIGITS = 16 + 8
_ITEMS = """
    json_array_elements(
        case when json_typeof({0}) = 'array' then {0} when {0} is not null then json_build_array({0}) end
    ) with ordinality as listed (item, place)
"""

_pages = RecentAnswers[list[Record]](
    max_bytes=16_000_000, size_of=lambda rows: sum(200 + len(row["kept"] or "") for row in rows)
)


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
    parameters = (snapshot.dataset_id, snapshot.version, offset, size, max_bytes, *conditions.parameters)
    rows = await _pages.get(snapshot, (query, parameters), lambda: connection.fetch(query, *parameters))
    # Not sent in pieces, since each piece would have to count the whole selection again.
    if rows[-1]["count"] and not rows[-1]["kept"]:
        raise TooLarge(f"The values of these groups have more than {max_bytes:,} bytes. Ask for a smaller pageSize.")
    values = [(exact_json.loads(row["kept"][_PLACE_DIGITS:]), row["count"]) for row in rows if row["kept"]]
    return [Group(name=name_of(value), value=value, count=count) for value, count in values], rows[0]["total"]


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
