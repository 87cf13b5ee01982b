"""Reads the examples that a selection picks from one version."""

import asyncio
from collections.abc import AsyncGenerator, Sequence

from asyncpg import Record

from evalstore.errors import Conflict
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection, Database
from evalstore_api.core.replies import PIECE_BYTES
from evalstore_api.datasets.queries.conditions import IN_ORDER, Conditions, numbered_rows
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.matches import NO_END, Finder, Matches, sorted_numbers
from evalstore_api.datasets.queries.revisions import revision_columns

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

_NUMBERED_ROWS = _ROWS.format(source=f"{numbered_rows('$3')} r", order="place")


class Reader:
    """Reads the examples that a selection picks from one version, in sequence order.

    Rows have the columns of a Revision, and then some that only this module uses.
    """

    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self.snapshot = snapshot
        self._selection = selection
        self._conditions = Conditions(snapshot.dataset_id, selection, taken=5, used_fields=snapshot.used_fields)
        self._finder = Finder(snapshot, self._conditions, selection.search, self._whole_version)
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
            async with database.connection() as connection:
                numbers = await sorted_numbers(connection, self.snapshot, self._selection, sort, first)
        elif self._conditions.are_none:
            return Matches(min(self.snapshot.example_count, first or NO_END), None)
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

    def _whole_version(self, database: Database) -> AsyncGenerator[list[Record], None]:
        return Reader(self.snapshot, Selection()).batches(database, Matches.all_of(self.snapshot))

    async def _number_at(self, connection: Connection, position: int) -> int:
        """The sequence number of the example at this position, counting from 1."""
        if position == 0 or self.snapshot.example_count == self.snapshot.last_sequence_number:
            return position
        number: int | None = await connection.fetchval(
            f"select sequence_number from example_revisions where {IN_ORDER} order by 1 offset $3 limit 1",
            *self._version,
            position - 1,
        )
        return number or self.snapshot.last_sequence_number

    async def _walk(self, connection: Connection, after: int, size: int, max_bytes: int) -> list[Record]:
        source = f"example_revisions r where {IN_ORDER} and sequence_number > $3 and {self._conditions.sql}"
        query = _ROWS.format(source=source, order="sequence_number")
        return await connection.fetch(query, *self._version, after, size, max_bytes, *self._conditions.parameters)

    async def _fetch(self, connection: Connection, numbers: Sequence[int], max_bytes: int) -> list[Record]:
        return await connection.fetch(_NUMBERED_ROWS, *self._version, numbers, len(numbers), max_bytes)


def changed_while_read() -> Conflict:
    return Conflict("The dataset was deleted, or an example purged, while it was being read.")


def is_cut_short(rows: Sequence[Record], max_bytes: int) -> bool:
    return bool(rows and rows[-1]["bytes_so_far"] >= max_bytes)
