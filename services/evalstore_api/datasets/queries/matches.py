"""Finds which examples a selection picks from one version, and in what order."""

import asyncio
import math
import sys
from array import array
from collections.abc import AsyncGenerator, Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from asyncpg import Record
from pydantic.alias_generators import to_snake

from evalstore._internal.rows import CONTENT_FIELDS
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection, Database
from evalstore_api.datasets.queries.conditions import IN_ORDER, Conditions, matching_rows, routes_of
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.recent import RecentAnswers
from evalstore_api.datasets.queries.search_index import FEWEST_EXAMPLES, Range, search_indexes

_ROWS_PER_SCAN = 50_000
_MOST_SCANS = 4
NO_END = 2**63 - 1

# The examples of version $2 that version $3 lacks or has in another form.
_CHANGED_NUMBERS = """
    select array(
        select sequence_number from example_revisions
        where dataset_id = $1 and valid_from > 0 and valid_from > $3 and valid_from <= $2
        union all
        select sequence_number from example_revisions
        where dataset_id = $1 and valid_to < 2147483647 and valid_to > $2 and valid_to <= $3
        limit $4
    )
"""
_EXAMPLES_PER_CHANGE = 50
"""A search index serves another version as long as only one example in this many differs."""

_EARLY_NUMBERS = 5000
"""So many are read in the hope that the first page of a common search or filter is among them."""
_NUMBER_PATTERN = r"^-?[0-9]{1,200}(\.[0-9]{1,200})?([eE][-+]?[0-9]{1,3})?$"


ReadAll = Callable[[Database], AsyncGenerator[list[Record], None]]
"""Gives every example of the version, from which a search index is built."""


class Matches(NamedTuple):
    total: int
    numbers: Sequence[int] | None
    """Their sequence numbers in order, or None if the selection is the whole version."""
    used_fields: Sequence[str] = ()
    """The optional fields that any of them fills, if those were asked for."""

    @classmethod
    def all_of(cls, snapshot: Snapshot) -> "Matches":
        return cls(snapshot.example_count, None)


class Finder:
    """Finds which examples a selection picks, without reading them out. Its conditions' parameters start at $6."""

    def __init__(self, snapshot: Snapshot, conditions: Conditions, search: str | None, read_all: ReadAll) -> None:
        self._snapshot, self._conditions, self._search, self._read_all = snapshot, conditions, search, read_all
        self._version = (snapshot.dataset_id, snapshot.version)

    async def all(self, database: Database, *, with_fields: bool) -> Matches:
        fields = [field for field in CONTENT_FIELDS[2:] if with_fields and field in self._snapshot.used_fields]
        if self._conditions.are_none:
            return Matches(self._snapshot.example_count, None, await self._used_by_any(database, fields))

        async def scan(ranges: Sequence[Range]) -> Record:
            async with database.connection() as connection:
                return await self._scan(connection, ranges, fields)

        with search_indexes.searching():
            scans = await asyncio.gather(*map(scan, self._parts(await self._indexed_ranges(database))))
        numbers = _unpacked(b"".join(found["numbers"] for found in scans))
        return Matches(len(numbers), numbers, [field for field in fields if any(found[field] for found in scans)])

    async def first(self, database: Database, count: int) -> Sequence[int]:
        if self._snapshot.example_count > 4 * _EARLY_NUMBERS and count < _EARLY_NUMBERS:
            async with database.connection() as connection:
                early = await connection.fetch(
                    f"""
                    select sequence_number from example_revisions
                    where {IN_ORDER} and sequence_number > $3 and sequence_number <= $4 and {self._conditions.sql}
                    order by 1 limit $5
                    """,
                    *(*self._version, 0, _EARLY_NUMBERS, count, *self._conditions.parameters),
                )
            if len(early) == count:
                return [number for (number,) in early]
        return ((await self.all(database, with_fields=False)).numbers or ())[:count]

    async def after(self, connection: Connection, number: int) -> Sequence[int]:
        return _unpacked((await self._scan(connection, [(number + 1, NO_END)], []))["numbers"])

    async def _indexed_ranges(self, database: Database) -> list[Range] | None:
        """Where the search's matches can be, if an index can tell. Without one, it has one built for later."""
        snapshot = self._snapshot
        if not self._search or self._conditions.use_filter_index or snapshot.example_count < FEWEST_EXAMPLES:
            return None
        if index := search_indexes.get(snapshot.dataset_id):
            most_changes = snapshot.example_count // _EXAMPLES_PER_CHANGE
            async with database.connection() as connection:
                changed = await connection.fetchval(_CHANGED_NUMBERS, *self._version, index.version, most_changes + 1)
            if len(changed) <= most_changes:
                return index.ranges_with(self._search, changed)
        if not index or index.version < snapshot.version:
            search_indexes.build_soon(snapshot, lambda: self._read_all(database))
        return None

    def _parts(self, ranges: list[Range] | None) -> list[list[Range]]:
        """A large version is read in parts at once. PostgreSQL would do so itself only with fresh statistics."""
        count = min(math.ceil(self._snapshot.example_count / _ROWS_PER_SCAN), _MOST_SCANS)
        if self._conditions.use_filter_index or count < 2:
            count = 1
        if ranges is not None:
            return [ranges[len(ranges) * part // count : len(ranges) * (part + 1) // count] for part in range(count)]
        bounds = [*(self._snapshot.last_sequence_number * part // count for part in range(count)), NO_END]
        return [[(after + 1, last)] for after, last in pairwise(bounds)]

    async def _scan(self, connection: Connection, ranges: Sequence[Range], fields: list[str]) -> Record:
        (found,) = await connection.fetch(
            f"""
            select coalesce(string_agg(int8send(sequence_number), '' order by sequence_number), $5) as numbers
                {"".join(f", bool_or({field} is not null) as {field}" for field in fields)}
            from unnest($3::bigint[], $4::bigint[]) as ranges (low, high), lateral (
                select {", ".join(["sequence_number", *fields])}
                from {matching_rows(self._conditions)} and sequence_number between low and high offset 0
            ) matches
            """,
            *self._version,
            [low for low, _ in ranges],
            [high for _, high in ranges],
            b"",
            *self._conditions.parameters,
        )
        return found

    async def _used_by_any(self, database: Database, fields: list[str]) -> list[str]:
        if not fields:
            return []
        used = (f"exists(select from example_revisions where {IN_ORDER} and {field} is not null)" for field in fields)
        async with database.connection() as connection:
            (flags,) = await connection.fetch(f"select {', '.join(used)}", *self._version)
        return [field for field, flag in zip(fields, flags, strict=True) if flag]


_orders = RecentAnswers[Sequence[int]](max_bytes=64_000_000, size_of=lambda numbers: 8 * len(numbers))
_SORTED_AT_LEAST = 1000


async def sorted_numbers(
    connection: Connection, snapshot: Snapshot, selection: Selection, sort: str, first: int | None
) -> Sequence[int]:
    """No index has these orders, since each would slow every import. So an order is found once, and then kept.

    The first thousand need only a heap of that size, which is several times quicker than sorting all.
    """
    depth = _SORTED_AT_LEAST if first and first <= _SORTED_AT_LEAST else None
    conditions = Conditions(snapshot.dataset_id, selection, taken=3, used_fields=snapshot.used_fields)
    value, keys = _sort_keys(conditions, sort.removeprefix("-"))
    order = ", ".join(f"{key} {'desc' if sort.startswith('-') else 'asc'} nulls last" for key in keys)
    query = f"""
        select coalesce(string_agg(int8send(sequence_number), ''), '') from (
            select sequence_number
            from (select sequence_number, {value} as value from {matching_rows(conditions)} offset 0) matches
            order by {order}, sequence_number limit $3
        ) sorted
    """
    parameters = (snapshot.dataset_id, snapshot.version, depth, *conditions.parameters)

    async def find() -> Sequence[int]:
        return _unpacked(await connection.fetchval(query, *parameters))

    return (await _orders.get(snapshot, (query, parameters), find))[:first]


def _sort_keys(conditions: Conditions, name: str) -> tuple[str, list[str]]:
    """SQL for the value to sort by, and for the keys that order that `value`."""
    if name.startswith("metadata."):
        found = (conditions.follow("metadata::json", route) for route in routes_of(name.removeprefix("metadata.")))
        # The last step gives text, so that JSON's null is SQL's.
        value = f"coalesce({', '.join(' ->> '.join(path.rsplit(' -> ', 1)) for path in found)})"
    else:
        value = to_snake(name)
    if name in ("sequenceNumber", "createdAt", "updatedAt"):
        return value, ["value"]
    # A table's cells are all text, so text that is a number counts as one.
    as_number = f"""case when value collate "C" ~ '{_NUMBER_PATTERN}' then value::numeric end"""
    return value, ["value collate natural_order"] if name == "prompt" else [as_number, "value collate natural_order"]


def _unpacked(packed: bytes) -> Sequence[int]:
    numbers = array("q", packed)
    if sys.byteorder == "little":
        numbers.byteswap()
    return numbers
