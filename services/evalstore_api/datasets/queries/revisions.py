"""An example is a series of immutable revisions, each valid for a range of dataset versions."""

from collections import namedtuple
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

import asyncpg

from evalstore._internal.rows import CONTENT_FIELDS, Row
from evalstore.errors import NotFound
from evalstore.models.artifacts import ArtifactRole
from evalstore_api.core.database import Connection

CURRENT = 2**31 - 1
"""The `valid_to` of a revision that nothing has replaced."""
ARTIFACT_COLUMNS = {ArtifactRole.INPUT: "input_artifact_id", ArtifactRole.EXPECTED: "expected_artifact_id"}


class _Bookkeeping:
    """The columns of `example_revisions` that are not fields of a Row."""

    __slots__ = ()

    example_id: UUID
    dataset_id: UUID
    valid_from: int
    source: str
    input_artifact_id: UUID | None
    expected_artifact_id: UUID | None
    created_at: datetime
    updated_at: datetime
    valid_to: int


# A NamedTuple cannot inherit fields, so the two lists are joined at run time.
if TYPE_CHECKING:
    _Columns = Row
else:
    _Columns = namedtuple("_Columns", [*Row._fields, *_Bookkeeping.__annotations__])


class Revision(_Columns, _Bookkeeping):
    """A row of `example_revisions`. It starts with the fields of a Row.

    The table has its columns in another order, since a migration adds them at its end. So a query that fills or
    stores a Revision names its columns, with `revision_columns`.
    """

    __slots__ = ()

    sequence_number: int

    def successor(self, version: int, now: datetime, /, **changes: Any) -> Self:
        """The revision that replaces this one in `version`."""
        changes.update(valid_from=version, updated_at=now)
        return self._replace(**changes)

    @property
    def row(self) -> Row:
        return Row._make(self[: len(Row._fields)])

    @property
    def artifact_ids(self) -> set[UUID]:
        return {held for held in (self.input_artifact_id, self.expected_artifact_id) if held}


def revision_columns(alias: str = "", **replaced: str) -> str:
    """The columns of a Revision as an SQL list. `replaced` gives expressions to select in place of some."""
    prefix = f"{alias}." if alias else ""
    return ", ".join(f"{replaced[name]} as {name}" if name in replaced else prefix + name for name in Revision._fields)


_VALID_AT = f"""
    select {revision_columns("r")} from unnest($1::uuid[]) as wanted, lateral (
        select * from example_revisions where example_id = wanted and valid_from <= $2
        order by valid_from desc limit 1
    ) r
    where r.valid_to > $2
"""


def example_not_found(example_id: UUID) -> NotFound:
    return NotFound(f"There is no example with the id {example_id}.")


async def valid_at(connection: Connection, example_ids: Collection[UUID], version: int) -> dict[UUID, Revision]:
    rows = await connection.fetch(_VALID_AT, example_ids, version)
    return {row["example_id"]: Revision._make(row) for row in rows}


async def require(connection: Connection, example_id: UUID, version: int = CURRENT - 1) -> Revision:
    if revision := (await valid_at(connection, [example_id], version)).get(example_id):
        return revision
    raise example_not_found(example_id)


async def dataset_id_of(connection: Connection, example_id: UUID) -> UUID:
    """Also finds an example that has been deleted."""
    dataset_id: UUID | None = await connection.fetchval(
        "select dataset_id from example_revisions where example_id = $1 limit 1", example_id
    )
    if dataset_id is None:
        raise example_not_found(example_id)
    return dataset_id


async def close(tx: Connection, revisions: Sequence[Revision], version: int) -> None:
    await tx.executemany(
        "update example_revisions set valid_to = $3 where example_id = $1 and valid_from = $2",
        [(revision.example_id, revision.valid_from, version) for revision in revisions],
    )


async def numbers_with_new_content(tx: Connection, dataset_id: UUID, version: int) -> list[int]:
    """The examples that a version added or edited, in order. It leaves out those that only moved or changed a file."""
    old, new = (", ".join(f"{side}.{name}" for name in CONTENT_FIELDS) for side in ("earlier", "r"))
    numbers: list[int] = await tx.fetchval(
        f"""
        select coalesce(array_agg(sequence_number order by sequence_number), '{{}}') from example_revisions r
        where dataset_id = $1 and valid_from > 0 and valid_from = $2 and coalesce((
            select earlier.valid_to < $2 or ({old}) is distinct from ({new}) from example_revisions earlier
            where earlier.example_id = r.example_id and earlier.valid_from < $2
            order by earlier.valid_from desc limit 1
        ), true)
        """,
        dataset_id,
        version,
    )
    return numbers


async def merge_filter_index(connection: Connection) -> None:
    # Where another database role owns the index, the next vacuum merges it instead.
    with suppress(asyncpg.InsufficientPrivilegeError):
        await connection.execute(
            "select gin_clean_pending_list('revisions_by_filter'), gin_clean_pending_list('ended_revisions_by_filter')"
        )


def rows_affected(status: str) -> int:
    """The count at the end of a statement's status, such as `INSERT 0 5`."""
    return int(status.rpartition(" ")[2])
