"""Finds which examples of one version a selection picks, without reading them out."""

import asyncio
import math
import sys
from array import array
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from asyncpg import Record

from evalstore.rows import CONTENT_FIELDS
from evalstore_api.database import Connection, Database
from evalstore_api.datasets.snapshots import Snapshot
from evalstore_api.examples.conditions import Conditions

# Each of these leads the planner to one index. $1 is the dataset and $2 the version.
IN_ORDER = "dataset_id = $1 and sequence_number > 0 and valid_from <= $2 and valid_to > $2"
_BY_FILTER = "$1::uuid is not null and coalesce(metadata, tags) is not null and $2 <@ int4range(valid_from, valid_to)"

_ROWS_PER_SCAN = 50_000
_MOST_SCANS = 4
_NO_END = 2**63 - 1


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
    """The conditions number their parameters from $6."""

    def __init__(self, snapshot: Snapshot, conditions: Conditions) -> None:
        self._snapshot, self._conditions = snapshot, conditions
        self._version = (snapshot.dataset_id, snapshot.version)

    async def all(self, database: Database, *, with_fields: bool) -> Matches:
        fields = [field for field in CONTENT_FIELDS[2:] if with_fields and field in self._snapshot.used_fields]
        if self._conditions.are_none:
            return Matches(self._snapshot.example_count, None, await self._used_by_any(database, fields))

        async def scan(after: int, last: int) -> Record:
            async with database.connection() as connection:
                return await self._scan(connection, after, last, fields)

        scans = await asyncio.gather(*(scan(*bounds) for bounds in pairwise(self._bounds())))
        numbers = _unpacked(b"".join(found["numbers"] for found in scans))
        return Matches(len(numbers), numbers, [field for field in fields if any(found[field] for found in scans)])

    async def after(self, connection: Connection, number: int) -> Sequence[int]:
        return _unpacked((await self._scan(connection, number, _NO_END, []))["numbers"])

    def _bounds(self) -> list[int]:
        """A large version is read in parts at once. PostgreSQL would do so itself only with fresh statistics."""
        parts = min(math.ceil(self._snapshot.example_count / _ROWS_PER_SCAN), _MOST_SCANS)
        if self._conditions.use_filter_index or parts < 2:
            return [0, _NO_END]
        return [*(self._snapshot.last_sequence_number * part // parts for part in range(parts)), _NO_END]

    async def _scan(self, connection: Connection, after: int, last: int, fields: list[str]) -> Record:
        (found,) = await connection.fetch(
            f"""
            select coalesce(string_agg(int8send(sequence_number), '' order by sequence_number), $5) as numbers
                {"".join(f", bool_or({field} is not null) as {field}" for field in fields)}
            from {matching_rows(self._conditions)} and sequence_number > $3 and sequence_number <= $4
            """,
            *self._version,
            after,
            last,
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


def matching_rows(conditions: Conditions) -> str:
    """What follows `from` to give every match, in any order. $1 is the dataset and $2 the version."""
    source = _BY_FILTER if conditions.use_filter_index else IN_ORDER
    return f"example_revisions where $2::int >= 0 and {source} and {conditions.sql}"


def _unpacked(packed: bytes) -> Sequence[int]:
    numbers = array("q", packed)
    if sys.byteorder == "little":
        numbers.byteswap()
    return numbers
