"""The SQL of history. Comparing two versions costs in proportion to the changes, and not to the dataset's size."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple
from uuid import UUID

from asyncpg import Record
from pydantic.alias_generators import to_camel

from evalstore._internal.parts import label_of
from evalstore._internal.rows import Row
from evalstore.models.history import Change, ChangeKind, ListDeleted, Version
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection
from evalstore_api.core.paging import Window
from evalstore_api.datasets.queries.conditions import Conditions
from evalstore_api.datasets.queries.datasets import Dataset, Snapshot
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS, CURRENT, Revision, revision_columns
from evalstore_api.datasets.queries.selections import changed_while_read
from evalstore_api.datasets.rendering import as_models
from evalstore_api.datasets.versions import Counts

_RELEASES = """
    array(select name from releases r
        where r.dataset_id = v.dataset_id and r.version = v.version and not deleted order by 1) as releases
"""

_PREVIEW_CHANGES = 100
_PREVIEW_BYTES = 4_000_000
_FIELD_NAMES = {field: to_camel(field) for field in Row._fields} | {
    column: role.value for role, column in ARTIFACT_COLUMNS.items()
}

_DIFFERING_FIELDS = ", ".join(
    f"case when new.{column} is distinct from old.{column} then '{name}' end" for column, name in _FIELD_NAMES.items()
)
# One revision that the version `v` made and one that it ended, which are enough to sum it up.
# A range and an order rule out a bitmap scan, which would read the index entries of all the others first.
_FIRST_CHANGE = f"""
    left join lateral (
        select * from example_revisions
        where v.message is null and dataset_id = v.dataset_id and valid_from > 0
            and valid_from between v.version and v.version order by valid_from limit 1
    ) new on true
    left join lateral (
        select * from example_revisions
        where v.message is null and dataset_id = v.dataset_id and valid_to < 2147483647
            and valid_to between v.version and v.version order by valid_to limit 1
    ) old on true,
    lateral (
        select coalesce(new.sequence_number, old.sequence_number) as number,
            case when v.changed = 0 then new.source::json ->> 'file' end as file,
            case when v.changed = 1 then array_remove(array[{_DIFFERING_FIELDS}], null) end as fields,
            new.example_id = old.example_id as is_pair
    ) first_change
"""

_IS_LAST = "valid_from = (select max(valid_from) from example_revisions where example_id = r.example_id)"

# Two ways to find the revisions that are in just one of the versions $2 and $3 of the dataset $1.
_BY_VERSION = """
    select * from example_revisions
    where dataset_id = $1 and valid_from > 0 and valid_from > least($2::int, $3::int)
        and valid_from <= greatest($2, $3) and valid_to > greatest($2, $3)
    union all
    select * from example_revisions
    where dataset_id = $1 and valid_to < 2147483647 and valid_to > least($2, $3)
        and valid_to <= greatest($2, $3) and valid_from + 0 <= least($2, $3)
"""
_IN_ORDER = """
    select * from example_revisions
    where dataset_id = $1 and sequence_number > 0 and sequence_number >= $4
        and (valid_from <= $2::int and valid_to > $2) <> (valid_from <= $3::int and valid_to > $3)
"""
# One row for each example that differs between $2 and $3: its revision in $3, or else the one in $2.
_DIFFERENCES = """
    select r.sequence_number, r.valid_from, r.example_id,
        case when side.is_after then other.valid_from else r.valid_from end as before_from,
        case when side.is_after then r.valid_from end as after_from,
        same_content(r, other) as only_moved,
        revision_bytes(r) + coalesce(revision_bytes(other), 0) as bytes
    from ({}) r
    cross join lateral (select $3 <@ int4range(r.valid_from, r.valid_to) as is_after) side
    left join lateral (
        select * from example_revisions
        where example_id = r.example_id and valid_from <= case when side.is_after then $2 else $3 end
        order by valid_from desc limit 1
    ) other on other.valid_to > case when side.is_after then $2 else $3 end
    where (other.example_id is null
        or side.is_after and not (same_content(r, other) and r.sequence_number = other.sequence_number))
"""

_RESTORED = {
    column: f"(select id from artifacts where id = r.{column} and not destroyed)"
    for column in ARTIFACT_COLUMNS.values()
} | {"valid_from": "$3::int", "updated_at": "now()", "valid_to": "2147483647"}
_IS_AS_WANTED = "({}) is not distinct from ({})".format(
    *(", ".join(f"{side}.{column}" for column in _FIELD_NAMES) for side in ("current", "wanted"))
)

# The revisions of version $2 that have ended since, as they would be written in version $3.
_WANTED = f"""
    select {revision_columns("r", **_RESTORED)}
    from example_revisions r
    where r.valid_to < 2147483647 and r.valid_from + 0 <= $2 and r.valid_to > $2
"""


class RevisionPair(NamedTuple):
    """Names the revisions of an example before and after, by the versions that made them."""

    example_id: UUID
    before_from: int | None
    after_from: int | None
    bytes: int
    place: tuple[int, int] = (0, 0)


class Step(NamedTuple):
    """A version in which an example changed."""

    version: Version
    difference: RevisionPair


async def versions_up_to(connection: Connection, dataset_id: UUID, latest: int, limit: int) -> list[Version]:
    rows = await connection.fetch(
        f"""
        select v.*, {_RELEASES}, first_change.* from (
            select * from dataset_versions
            where dataset_id = $1 and version <= $2::bigint order by version desc limit $3
        ) v {_FIRST_CHANGE}
        order by v.version desc
        """,
        dataset_id,
        latest,
        limit,
    )
    return [Version(**row, summary=None if row["message"] else _summary_of(row)) for row in rows]


def _summary_of(row: Record) -> str | None:
    counts = {kind: row[kind] for kind in ("added", "changed", "moved", "removed") if row[kind]}
    if not counts:
        return None
    origin = f" from {row['file']}" if row["file"] and counts.keys() == {"added"} else ""
    if sum(counts.values()) > 1:
        first, *others = (f"{kind} {count:,}" for kind, count in counts.items())
        noun = "example" if next(iter(counts.values())) == 1 else "examples"
        return _in_prose([f"{first.capitalize()} {noun}{origin}", *others])
    (kind,) = counts
    if row["number"] is None or (kind == "changed" and not row["is_pair"]):
        return f"{kind.capitalize()} an example that is now erased"
    fields = f" the {_in_prose([label_of(name).lower() for name in row['fields']])} of" if row["fields"] else ""
    return f"{kind.capitalize()}{fields} example {row['number']}{origin}"


def _in_prose(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if items[1:] else items[0]


async def deletions(
    connection: Connection, dataset: Dataset, wanted: ListDeleted, window: Window[tuple[int, int]]
) -> tuple[list[Step], int]:
    """The last step of each example that is deleted now, latest first, and the number of all of them.

    Only the versions that removed something are read, so a long history of edits costs nothing.
    """
    conditions = Conditions(dataset.id, Selection(search=wanted.search), taken=3, used_fields=dataset.used_fields)
    ended = f"""
        from example_revisions r
        where dataset_id = $1 and valid_to < 2147483647 and {conditions.sql}
            and valid_to = any(array(select version from dataset_versions where dataset_id = $1 and removed > 0))
            and ($2::text is null or key = $2) and ($3::bigint is null or sequence_number = $3)
    """
    given = (dataset.id, wanted.key, wanted.sequence_number)
    count = await connection.fetchval(f"select count(*) {ended} and {_IS_LAST}", *given, *conditions.parameters)
    version, number, skip, limit = map(conditions.bind, (*(window.mark or (CURRENT, 0)), window.skip, window.size + 1))
    # `offset 0` keeps the sort first, so that only the page's rows are looked up again.
    rows = await connection.fetch(
        f"""
        select v.*, {_RELEASES}, last.*, (
            select revision_bytes(r) from example_revisions r
            where example_id = last.example_id and valid_from = last.valid_from
        ) as bytes
        from (
            select * from (
                select example_id, valid_from, valid_to, sequence_number {ended}
                    and (valid_to < {version} or valid_to = {version} and sequence_number > {number})
                order by valid_to desc, sequence_number offset 0
            ) r where {_IS_LAST} order by valid_to desc, sequence_number offset {skip} limit {limit}
        ) last, lateral (select * from dataset_versions where dataset_id = $1 and version = valid_to limit 1) v
        order by valid_to desc, sequence_number
        """,
        *given,
        *conditions.parameters,
    )
    return [
        Step(Version(**r), RevisionPair(r["example_id"], r["valid_from"], None, r["bytes"], (r["sequence_number"], 0)))
        for r in rows
    ], count


async def steps_of(
    connection: Connection, example_id: UUID, *, before: int, skip: int, limit: int
) -> tuple[list[Step], int]:
    """The versions in which the example changed, latest first, and the number of all of them."""
    changes = """
        select dataset_id, version, max(before_from) as before_from, max(after_from) as after_from, sum(bytes) as bytes
        from example_revisions r, revision_bytes(r) as bytes, lateral (
            values (valid_from, null, valid_from), (valid_to, valid_from, null)
        ) as edge (version, before_from, after_from)
        where example_id = $1 and version < 2147483647 group by dataset_id, version
    """
    count = await connection.fetchval(f"select count(*) from ({changes}) changes", example_id)
    rows = await connection.fetch(
        f"""
        select v.*, {_RELEASES}, before_from, after_from, bytes
        from ({changes} having version < $2 order by version desc offset $3 limit $4) changes, lateral (
            select * from dataset_versions where dataset_id = changes.dataset_id and version = changes.version limit 1
        ) v
        order by v.version desc
        """,
        example_id,
        before,
        skip,
        limit,
    )
    return [
        Step(Version(**row), RevisionPair(example_id, row["before_from"], row["after_from"], row["bytes"]))
        for row in rows
    ], count


async def count_differing(connection: Connection, before: Snapshot, after: Snapshot) -> int:
    """How many examples differ. The versions' own rows tell that for the large diffs that people ask for most."""
    if not (before.example_count and after.example_count):
        return before.example_count + after.example_count
    if abs(before.version - after.version) == 1:
        # A purge erases revisions that the recorded counts include.
        recorded = await connection.fetchval(
            """
            select max(added + changed + moved + removed) filter (where version = $2) from dataset_versions
            where dataset_id = $1 and version in ($2, $2 - 1) having not bool_or(redacted)
            """,
            after.dataset_id,
            max(before.version, after.version),
        )
        if recorded is not None:
            return int(recorded)
    return (await count_by_kind(connection, after.dataset_id, before.version, after.version)).total


async def count_by_kind(connection: Connection, dataset_id: UUID, before: int, after: int) -> Counts:
    (row,) = await connection.fetch(
        f"""
        select count(*) filter (where before_from is null),
            count(*) filter (where before_from is not null and after_from is not null and not only_moved),
            count(*) filter (where only_moved), count(*) filter (where after_from is null)
        from ({_DIFFERENCES.format(_BY_VERSION)}) differences
        """,
        dataset_id,
        before,
        after,
    )
    return Counts(*row)


async def find_differences(
    connection: Connection,
    dataset_id: UUID,
    versions: tuple[int, int],
    *,
    limit: int,
    skip: int = 0,
    beyond: tuple[int, int] = (0, 0),
    are_many: bool = False,
) -> list[RevisionPair]:
    """In sequence order. Where differences are many, walking the dataset soon fills a page."""
    rows = await connection.fetch(
        f"""
        {_DIFFERENCES.format(_IN_ORDER if are_many else _BY_VERSION)}
            and (r.sequence_number, r.valid_from) > ($4::bigint, $5::int)
        order by r.sequence_number, r.valid_from offset $6 limit $7
        """,
        dataset_id,
        *versions,
        *beyond,
        skip,
        limit,
    )
    return [
        RevisionPair(
            r["example_id"],
            r["before_from"],
            r["after_from"],
            r["bytes"],
            (r["sequence_number"], r["valid_from"]),
        )
        for r in rows
    ]


async def describe(connection: Connection, differences: Sequence[RevisionPair]) -> list[Change]:
    keys = [(d.example_id, made) for d in differences for made in (d.before_from, d.after_from) if made is not None]
    rows = await connection.fetch(
        f"""
        select {revision_columns("r")} from unnest($1::uuid[], $2::int[]) as wanted (id, made), lateral (
            select * from example_revisions where example_id = wanted.id and valid_from = wanted.made limit 1
        ) r
        """,
        [example_id for example_id, _ in keys],
        [made for _, made in keys],
    )
    if len(rows) < len(keys):
        raise changed_while_read()
    found = {
        (row["example_id"], row["valid_from"]): (Revision._make(row), example)
        for row, example in zip(rows, await as_models(connection, rows), strict=True)
    }
    changes = []
    for difference in differences:
        old, before = found.get((difference.example_id, difference.before_from), (None, None))
        new, after = found.get((difference.example_id, difference.after_from), (None, None))
        fields = [name for c, name in _FIELD_NAMES.items() if old and new and getattr(old, c) != getattr(new, c)]
        kind: ChangeKind = "moved" if fields == ["sequenceNumber"] else "changed"
        kind = "removed" if new is None else "added" if old is None else kind
        changes.append(Change(change=kind, example_id=difference.example_id, fields=fields, before=before, after=after))
    return changes


async def first_changes(connection: Connection, dataset_id: UUID, before: int, after: int) -> list[Change]:
    """A bounded preview in sequence order, with a share for each kind of change."""
    rows = await connection.fetch(
        f"""
        select example_id, before_from, after_from, bytes from (
            select * from ({_DIFFERENCES.format(_BY_VERSION)}) differences
            order by only_moved, row_number() over (
                partition by before_from is null, after_from is null, only_moved order by sequence_number)
            limit $4
        ) chosen order by sequence_number, valid_from
        """,
        dataset_id,
        before,
        after,
        _PREVIEW_CHANGES,
    )
    totals = accumulate((row["bytes"] for row in rows), initial=0)
    shown = [RevisionPair(*row) for row, total in zip(rows, totals, strict=False) if total < _PREVIEW_BYTES]
    return await describe(connection, shown)


async def restore_revisions(tx: Connection, dataset: Dataset, version: int) -> list[UUID]:
    """Write an earlier version's examples as the next version. Returns the artifacts of the closed revisions."""
    parameters = (dataset.id, version, dataset.version + 1)
    # An example that was edited and then edited back is left as it is.
    closed = await tx.fetch(
        f"""
        with closed as (
            update example_revisions current set valid_to = $3
            where dataset_id = $1 and valid_from > 0 and valid_from > $2 and valid_to = 2147483647
                and not coalesce((
                    select {_IS_AS_WANTED}
                    from ({_WANTED} and r.example_id = current.example_id limit 1) wanted
                ), false)
            returning input_artifact_id, expected_artifact_id
        )
        select * from closed where coalesce(input_artifact_id, expected_artifact_id) is not null
        """,
        *parameters,
    )
    await tx.execute(
        f"""
        insert into example_revisions ({revision_columns()})
        select * from ({_WANTED} and r.dataset_id = $1 offset 0) wanted
        where (
            select valid_to from example_revisions where example_id = wanted.example_id and valid_from < $3
            order by valid_from desc limit 1
        ) < 2147483647
        """,
        *parameters,
    )
    return [artifact_id for row in closed for artifact_id in row if artifact_id]
