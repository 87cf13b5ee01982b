"""Tags or deletes the examples of a selection without reading them out of PostgreSQL.

The selection picks from the version that the caller saw, and the change is made to those examples as they are now.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.conditions import Conditions, matching_rows
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.revisions import CURRENT, revision_columns, rows_affected


class Targets(NamedTuple):
    """The selected examples that still exist."""

    total: int
    changed_numbers: list[int]
    """The first few of those that were edited after the selection's version."""
    artifact_ids: list[UUID]


class Retagged(NamedTuple):
    total: int
    largest_bytes: int


class Selected:
    """The current revisions of a selection's examples. The dataset must be locked."""

    def __init__(self, snapshot: Snapshot, selection: Selection) -> None:
        self._snapshot, self._selection = snapshot, selection

    def _rows(self, *more: Any) -> tuple[str, list[Any]]:
        """A query for each one's place in the table and a few columns, and its parameters. `more` start at $3."""
        snapshot = self._snapshot
        conditions = Conditions(snapshot.dataset_id, self._selection, 2 + len(more), snapshot.used_fields)
        # `ctid` is qualified, since a bare one would otherwise be taken from an enclosing update, and match every row.
        query = f"""
            select latest.* from (select example_id from {matching_rows(conditions)} offset 0) picked, lateral (
                select r.ctid as place, r.sequence_number, r.valid_from, r.valid_to, r.tags,
                    r.input_artifact_id, r.expected_artifact_id
                from example_revisions r where r.example_id = picked.example_id order by r.valid_from desc limit 1
            ) latest
            where latest.valid_to = {CURRENT}
        """
        return query, [snapshot.dataset_id, snapshot.version, *more, *conditions.parameters]

    async def targets(self, tx: Connection) -> Targets:
        rows, parameters = self._rows()
        ((total, changed, inputs, expected),) = await tx.fetch(
            f"""
            select count(*), (array_agg(sequence_number) filter (where valid_from > $2))[:5],
                array_agg(input_artifact_id) filter (where input_artifact_id is not null),
                array_agg(expected_artifact_id) filter (where expected_artifact_id is not null)
            from ({rows}) selected
            """,
            *parameters,
        )
        return Targets(total, sorted(changed or ()), [*(inputs or ()), *(expected or ())])

    async def close(self, tx: Connection, version: int) -> int:
        rows, parameters = self._rows(version)
        query = f"""
            update example_revisions set valid_to = $3
            where dataset_id = $1 and ctid = any(array(select place from ({rows}) selected))
        """
        return rows_affected(await tx.execute(query, *parameters))

    async def retag(self, tx: Connection, version: int, add: Sequence[str], remove: Sequence[str]) -> Retagged:
        """Write a revision for each example whose tags change. Kept tags stay in order, and new ones follow."""
        rows, parameters = self._rows(version, add, remove)
        # A list of texts is written by PostgreSQL just as `exact_json` writes it.
        tags = """nullif(array_to_json(array(
            select tag from (
                select tag, place from json_array_elements_text(closed.tags::json) with ordinality kept (tag, place)
                where tag <> all($5::text[])
                union all
                select tag, place + 2147483647 from unnest($4::text[]) with ordinality added (tag, place)
                where not coalesce(closed.tags::jsonb ? tag, false)
            ) tags order by place
        ))::text, '[]')"""
        replaced = {"tags": tags, "valid_from": "$3", "valid_to": str(CURRENT), "updated_at": "now()"}
        ((total, largest),) = await tx.fetch(
            f"""
            with closed as (
                update example_revisions set valid_to = $3 where dataset_id = $1 and ctid = any(array(
                    select place from ({rows}) selected
                    where not coalesce(tags, '[]')::jsonb ?& $4::text[] or tags::jsonb ?| $5::text[]
                )) returning *
            ), written as (
                insert into example_revisions as r ({revision_columns()})
                select {revision_columns("closed", **replaced)} from closed returning revision_bytes(r) as bytes
            )
            select count(*), coalesce(max(bytes), 0) from written
            """,
            *parameters,
        )
        return Retagged(total, largest)
