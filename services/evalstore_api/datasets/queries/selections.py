"""Finds and reads the examples that a selection picks from one version."""

import asyncio
import math
import sys
from array import array
from collections.abc import AsyncGenerator, Collection, Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import Any, NamedTuple
from uuid import UUID

from asyncpg import Record
from pydantic.alias_generators import to_snake

from evalstore._internal import exact_json
from evalstore._internal.rows import CONTENT_FIELDS
from evalstore._internal.search import SCORED_FIELDS, SEARCHED_PATHS, SEARCHED_TEXT_FIELDS
from evalstore.errors import Conflict, Invalid
from evalstore.models.selection import Selection, folding_for
from evalstore_api.core.database import Connection, Database
from evalstore_api.core.replies import PIECE_BYTES
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.recent import RecentAnswers
from evalstore_api.datasets.queries.revisions import revision_columns
from evalstore_api.datasets.queries.search_index import FEWEST_EXAMPLES, Range, search_indexes

_DOCUMENT = "filter_document(dataset_id, metadata, tags)"
_MOST_PATHS = 50
_MOST_STEPS = 100
_HAS_REFERENCE = f"""
    num_nonnulls({", ".join(SCORED_FIELDS)}, expected_artifact_id) > 0
    or coalesce(follow_ups::jsonb @? '$[*].keyvalue() ? (@.key != "prompt")', false)
"""
_FOLDED = {"none": '{} collate "C"', "ascii": 'upper({} collate "C")', "unicode": 'upper({} collate "und-x-icu")'}

# Each of these leads the planner to one index. $1 is the dataset and $2 the version.
_IN_ORDER = "dataset_id = $1 and sequence_number > 0 and valid_from <= $2 and valid_to > $2"
_BY_FILTER = "coalesce(metadata, tags) is not null and $2::int <@ int4range(valid_from, valid_to)"
# Ended revisions are looked at only for a version that has some, so history costs the latest version nothing.
_FILTERED = f"""(
    select * from example_revisions where {_BY_FILTER} and valid_to >= 2147483647
    union all
    select * from example_revisions where {_BY_FILTER} and valid_to <> 2147483647
        and exists (select from example_revisions where dataset_id = $1 and valid_to < 2147483647 and valid_to > $2)
) example_revisions"""

_ROWS_PER_SCAN = 50_000
_MOST_SCANS = 4
_NO_END = 2**63 - 1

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

_BATCH_ROWS = 2000
_READ_AHEAD_SECONDS = 0.25

# The running total ends a batch of large examples early. PostgreSQL knows a text's length without reading the text.
_ROWS = f"""
    select * from (
        select *, sum(bytes) over (rows unbounded preceding) as bytes_so_far from (
            select {revision_columns("r")}, revision_bytes(r) as bytes from {{source}} order by {{order}} limit $4
        ) sized
    ) batch where bytes_so_far - bytes < $5
"""


def routes_of(path: str) -> list[list[str]]:
    """The ways to read a dotted path, since a table's column may itself have dots in its name."""
    if path.count(".") >= _MOST_STEPS:
        raise Invalid(f"A metadata path may have at most {_MOST_STEPS} steps.")
    return [path.split("."), [path]] if "." in path else [[path]]


class Conditions:
    """A selection as SQL. Only fixed fragments are joined here: users' values are always parameters.

    The query uses the first `taken` parameters for itself, and `sql` numbers its own after those. A search
    looks only in `used_fields`, since PostgreSQL spends time even on a column that is empty.
    """

    def __init__(
        self, dataset_id: UUID, selection: Selection, taken: int, used_fields: Collection[str] = CONTENT_FIELDS
    ) -> None:
        self._root = str(dataset_id)
        self._taken = taken
        self.parameters: list[Any] = []
        self.use_filter_index = False
        """True if the index on filter documents can find the matches without reading the dataset."""
        if len(selection.filter or ()) > _MOST_PATHS:
            raise Invalid(f"filter may name at most {_MOST_PATHS} paths.")
        clauses = [self._metadata(path, wanted) for path, wanted in (selection.filter or {}).items()]
        if selection.key:
            clauses.append(f"key = any({self.bind(selection.key)}::text[])")
        if selection.sequence_number:
            clauses.append(f"sequence_number = {self.bind(selection.sequence_number)}")
        if selection.sequence_numbers:
            clauses.append(f"sequence_number = any({self.bind(selection.sequence_numbers)}::bigint[])")
        if selection.except_sequence_numbers:
            # As a subquery the list is hashed. Compared with `<> all`, it would be read through for every row.
            listed = f"select unnest({self.bind(selection.except_sequence_numbers)}::bigint[])"
            clauses.append(f"sequence_number not in ({listed})")
        if selection.tag:
            clauses.append(self._contains_any([{"t": selection.tag}]))
            self.use_filter_index = True
        if selection.split:
            clauses.append(f"split = any({self.bind(selection.split)}::text[])")
        if selection.sandbox:
            clauses.append(f"sandbox::json ->> 'type' = any({self.bind(selection.sandbox)}::text[])")
        if selection.has_expected is not None:
            clauses.append(f"({_HAS_REFERENCE}) = {self.bind(selection.has_expected)}")
        if selection.search:
            clauses.append(self._search(selection.search, used_fields))
        self.are_none = not clauses
        self.sql = " and ".join(clauses) or "true"

    def bind(self, value: Any) -> str:
        self.parameters.append(value)
        return f"${self._taken + len(self.parameters)}"

    def follow(self, document: str, route: list[str]) -> str:
        # Not `#>`, which would take a step such as "0" into a list, where containment does not go.
        return document + "".join(f" -> {self.bind(step)}::text" for step in route)

    def _metadata(self, path: str, wanted: Any) -> str:
        alternatives = wanted if isinstance(wanted, list) else [wanted]
        routes = [["m", *route] for route in routes_of(path)]
        patterns = [
            reduce(lambda inner, step: {step: inner}, reversed(route), shape)
            for route in routes
            for value in alternatives
            for shape in (value, [value])
        ]
        clause = self._contains_any(patterns)
        if None not in alternatives:
            self.use_filter_index = True
            return clause
        found = (self.follow(_DOCUMENT, [self._root, *route]) for route in routes)
        return f"({clause} or coalesce({', '.join(found)}) is null)"

    def _contains_any(self, patterns: list[Any]) -> str:
        documents = [exact_json.dumps({self._root: pattern}) for pattern in patterns]
        return f"{_DOCUMENT} @> any({self.bind(documents)}::jsonb[])"

    def _search(self, text: str, used_fields: Collection[str]) -> str:
        folded = _FOLDED[folding_for(text)]

        def bound(form: str) -> str:
            return f"(select {folded.format(f'{self.bind(form)}::text')})"

        needle = bound(text)
        found = [f"strpos({folded.format(column)}, {needle}) > 0" for column in SEARCHED_TEXT_FIELDS]
        if columns := [column for column in SEARCHED_PATHS if column in used_fields]:
            escaped, in_json = bound(exact_json.dumps(text)[1:-1]), []
            for column in columns:
                # Parsing is slow, so only JSON that has the text somewhere is parsed, to see whether it is in a value.
                paths = ", ".join(f"'{path}'" for path in SEARCHED_PATHS[column])
                in_json.append(f"""
                    case when strpos({folded.format(column)}, {escaped}) > 0 then exists (
                        select from json_texts({column}, {paths}) as text
                        where strpos({folded.format("text")}, {needle}) > 0
                    ) end""")
            found.append(f"(coalesce({', '.join(columns)}) is not null and ({' or '.join(in_json)}))")
        if not (forms := _forms_of_a_letter(text)):
            return f"({' or '.join(found)})"
        # Folding every script is slow, and a text without this letter in any case cannot match.
        patterns = self.bind([f"%{form}%" for form in forms])
        with_letter = (
            f'{column} collate "C" like any({patterns}::text[])' for column in (*SEARCHED_TEXT_FIELDS, *columns)
        )
        return f"(case when {' or '.join(with_letter)} then {' or '.join(found)} else false end)"


def _forms_of_a_letter(text: str) -> list[str]:
    """For the text's last letter outside ASCII, every character whose capital holds its capital."""
    capitals = (letter.upper() for letter in reversed(text) if letter.lower() != letter.upper())
    capital = next((capital for capital in capitals if len(capital) == 1 and not capital.isascii()), None)
    return [capital, *(small for small, large in _capitals().items() if capital in large)] if capital else []


@cache
def _capitals() -> dict[str, str]:
    # Only Unicode's first two planes have letters with case.
    return {letter: letter.upper() for letter in map(chr, range(0x20000)) if letter.upper() != letter}


class Matches(NamedTuple):
    total: int
    numbers: Sequence[int] | None
    """Their sequence numbers in order, or None if the selection is the whole version."""
    used_fields: Sequence[str] = ()
    """The optional fields that any of them fills, if those were asked for."""

    @classmethod
    def all_of(cls, snapshot: Snapshot) -> "Matches":
        return cls(snapshot.example_count, None)


class _Finder:
    """Finds which examples a selection picks, without reading them out. Its conditions' parameters start at $6."""

    def __init__(self, snapshot: Snapshot, conditions: Conditions, search: str | None) -> None:
        self._snapshot, self._conditions, self._search = snapshot, conditions, search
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
                    where {_IN_ORDER} and sequence_number > $3 and sequence_number <= $4 and {self._conditions.sql}
                    order by 1 limit $5
                    """,
                    *(*self._version, 0, _EARLY_NUMBERS, count, *self._conditions.parameters),
                )
            if len(early) == count:
                return [number for (number,) in early]
        return ((await self.all(database, with_fields=False)).numbers or ())[:count]

    async def after(self, connection: Connection, number: int) -> Sequence[int]:
        return _unpacked((await self._scan(connection, [(number + 1, _NO_END)], []))["numbers"])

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
            whole = Reader(snapshot, Selection())
            search_indexes.build_soon(snapshot, lambda: whole.batches(database, Matches.all_of(snapshot)))
        return None

    def _parts(self, ranges: list[Range] | None) -> list[list[Range]]:
        """A large version is read in parts at once. PostgreSQL would do so itself only with fresh statistics."""
        count = min(math.ceil(self._snapshot.example_count / _ROWS_PER_SCAN), _MOST_SCANS)
        if self._conditions.use_filter_index or count < 2:
            count = 1
        if ranges is not None:
            return [ranges[len(ranges) * part // count : len(ranges) * (part + 1) // count] for part in range(count)]
        bounds = [*(self._snapshot.last_sequence_number * part // count for part in range(count)), _NO_END]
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
        used = (f"exists(select from example_revisions where {_IN_ORDER} and {field} is not null)" for field in fields)
        async with database.connection() as connection:
            (flags,) = await connection.fetch(f"select {', '.join(used)}", *self._version)
        return [field for field, flag in zip(fields, flags, strict=True) if flag]


def matching_rows(conditions: Conditions) -> str:
    """What follows `from` to give every match, in any order. $1 is the dataset and $2 the version."""
    if conditions.use_filter_index:
        return f"{_FILTERED} where $2::int >= 0 and {conditions.sql}"
    return f"example_revisions where $2::int >= 0 and {_IN_ORDER} and {conditions.sql}"


_orders = RecentAnswers[Sequence[int]](max_bytes=64_000_000, size_of=lambda numbers: 8 * len(numbers))
_SORTED_AT_LEAST = 1000


async def _sorted_numbers(
    database: Database, snapshot: Snapshot, selection: Selection, sort: str, first: int | None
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
        async with database.connection() as connection:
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


# One look-up for each number. Given `= any($3)`, PostgreSQL 15 reads the whole dataset.
_NUMBERED_ROWS = _ROWS.format(
    source=f"""
        unnest($3::bigint[]) with ordinality as wanted (number, place),
        lateral (select * from example_revisions where {_IN_ORDER} and sequence_number = number limit 1) r
    """,
    order="place",
)


class Reader:
    """Reads the examples that a selection picks from one version, in sequence order.

    Rows have the columns of a Revision, and then some that only this module uses.
    """

    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self.snapshot = snapshot
        self._selection = selection
        self._conditions = Conditions(snapshot.dataset_id, selection, taken=5, used_fields=snapshot.used_fields)
        self._finder = _Finder(snapshot, self._conditions, selection.search)
        self._version = (snapshot.dataset_id, snapshot.version)

    async def page(
        self, connection: Connection, matches: Matches, skip: int, size: int, max_bytes: int
    ) -> list[Record]:
        """The rows from position `skip`."""
        if skip >= matches.total:
            return []
        if matches.numbers is None:
            size = min(size, matches.total - skip)
            return await self._walk(connection, await self._number_at(connection, skip), size, max_bytes)
        return await self._fetch(connection, matches.numbers[skip : skip + size], max_bytes)

    async def page_after(
        self, connection: Connection, after: int, size: int, max_bytes: int, count: int
    ) -> list[Record]:
        # The index reads every match for each page, and a walk reads the gaps between this page's matches.
        if self._conditions.use_filter_index and count * count < size * self.snapshot.example_count:
            later = await self._finder.after(connection, after)
            return await self._fetch(connection, later[:size], max_bytes)
        return await self._walk(connection, after, size, max_bytes)

    async def matches(self, database: Database, *, with_fields: bool = False) -> Matches:
        """Call it with no connection in hand, since it may take several."""
        return await self._finder.all(database, with_fields=with_fields)

    async def listed(self, database: Database, sort: str | None, first: int | None) -> Matches:
        """As `matches`, in another order or only the first ones. Only `page` follows such an order."""
        if sort:
            numbers = await _sorted_numbers(database, self.snapshot, self._selection, sort, first)
        elif self._conditions.are_none:
            return Matches(min(self.snapshot.example_count, first or _NO_END), None)
        elif first:
            numbers = await self._finder.first(database, first)
        else:
            return await self.matches(database)
        return Matches(len(numbers), numbers)

    async def batches(self, database: Database, matches: Matches) -> AsyncGenerator[list[Record], None]:
        """All matches. A connection is held for one batch at a time, and never waits for the caller.

        A caller that may pause for long empties each batch when it has used it. Nothing else is kept in a pause.
        """
        # A small first batch gets the first bytes out sooner.
        done, after, size = 0, 0, min(100, matches.total)
        ahead: list[asyncio.Task[list[Record]]] = []

        async def read() -> list[Record]:
            async with database.connection() as connection:
                if matches.numbers is None:
                    return await self._walk(connection, after, size, PIECE_BYTES)
                return await self._fetch(connection, matches.numbers[done : done + size], PIECE_BYTES)

        def drop_ahead() -> None:
            while ahead:
                # Not cancelled, which would cost its connection. Should it fail, nobody needs to know.
                ahead.pop().add_done_callback(lambda task: task.cancelled() or task.exception())

        while size:
            rows = await (ahead.pop() if ahead else read())
            is_full = is_cut_short(rows, PIECE_BYTES)
            if len(rows) < size and not is_full:
                raise changed_while_read()
            done, after = done + len(rows), rows[-1]["sequence_number"]
            size = min(2 * len(rows) if is_full else _BATCH_ROWS, _BATCH_ROWS, matches.total - done)
            if size and rows[-1]["bytes_so_far"] < 2 * PIECE_BYTES:
                # PostgreSQL finds the next batch while the caller works on this one.
                ahead.append(asyncio.create_task(read()))
                await asyncio.sleep(0)
            expiry = asyncio.get_running_loop().call_later(_READ_AHEAD_SECONDS, drop_ahead)
            yield rows
            expiry.cancel()

    async def _number_at(self, connection: Connection, position: int) -> int:
        """The sequence number of the example at this position, counting from 1."""
        if position == 0 or self.snapshot.example_count == self.snapshot.last_sequence_number:
            return position
        number: int | None = await connection.fetchval(
            f"select sequence_number from example_revisions where {_IN_ORDER} order by 1 offset $3 limit 1",
            *self._version,
            position - 1,
        )
        return number or self.snapshot.last_sequence_number

    async def _walk(self, connection: Connection, after: int, size: int, max_bytes: int) -> list[Record]:
        source = f"example_revisions r where {_IN_ORDER} and sequence_number > $3 and {self._conditions.sql}"
        query = _ROWS.format(source=source, order="sequence_number")
        return await connection.fetch(query, *self._version, after, size, max_bytes, *self._conditions.parameters)

    async def _fetch(self, connection: Connection, numbers: Sequence[int], max_bytes: int) -> list[Record]:
        return await connection.fetch(_NUMBERED_ROWS, *self._version, numbers, len(numbers), max_bytes)


def changed_while_read() -> Conflict:
    return Conflict("The dataset was deleted, or an example purged, while it was being read.")


def is_cut_short(rows: Sequence[Record], max_bytes: int) -> bool:
    return bool(rows and rows[-1]["bytes_so_far"] >= max_bytes)
