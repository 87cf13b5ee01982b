"""The SQL that finds what a run is to do: the examples of its selection, and the trials that it still lacks."""

from bisect import bisect_left
from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import UUID

from asyncpg import Record

from evalstore._internal.rows import Row
from evalstore.models.generations import JobError
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.conditions import Conditions, matching_rows, numbered_rows
from evalstore_api.datasets.queries.datasets import snapshot_of
from evalstore_api.datasets.queries.matches import sorted_numbers
from evalstore_api.datasets.queries.revisions import rows_affected
from evalstore_api.runs.state import DueTrial, RunState

_CALLS_FOR = {
    "choice": "choices is not null",
    "tool_calls": "expected_tool_calls is not null or follow_ups::jsonb @? '$.expectedToolCalls'",
    "assertions": "assertions is not null or follow_ups::jsonb @? '$.assertions'",
    "exact_match": """choices is null and (
        expected_response <> '' or accepted_responses is not null or expected_artifact_id is not null
        or follow_ups::jsonb @? '$.expectedResponse ? (@ != null)')""",
}

# $3 is the run, $4 its repeats, and $5 and $6 the sequence number and repeat to go on from. A measured trial is due if
# it lacks a score at one of the places $7, and any other if $8. The examples are in $9 shards, of which $10 is wanted.
_DUE = """
    from (
        select example_id, sequence_number, valid_from, revision_bytes(example_revisions) as bytes, {order} as position
        from {rows} and sequence_number >= $5 and sequence_number % $9 = $10
        order by position
    ) example,
    lateral (
        select wanted::smallint as repeat, measured, scores, skipped,
            coalesce(octet_length(response), 0) + coalesce(octet_length(tool_calls), 0)
                + coalesce(octet_length(follow_ups), 0) as answer_bytes
        from generate_series(1, $4::int) as wanted left join lateral (
            select * from trials where example_id = example.example_id and run_id = $3 and repeat = wanted limit 1
        ) stored on true
        offset 0
    ) trial
    where (sequence_number, repeat) > ($5, $6::int) and case
        when measured then exists (
            select from unnest($7::int[]) as place where scores[place + 1] is null and skipped[place + 1] is not true)
        else $8 end
"""


class Wanted(NamedTuple):
    """Which of a run's trials count as due."""

    after: tuple[int, int]
    """A sequence number and a repeat."""
    places: Collection[int]
    """Among the run's evaluators. A measured trial is due if it lacks one of these scores."""
    unmeasured: bool
    """Whether a trial is due that is missing or measured nothing."""
    shards: int = 1
    shard: int = 0


async def count_selected(
    connection: Connection, dataset_id: UUID, version: int, selection: Selection
) -> tuple[int, int]:
    """How many examples the selection matches, and how many of them have an input file."""
    conditions = Conditions(dataset_id, selection, taken=2)
    query = f"select count(*), count(input_artifact_id) from {matching_rows(conditions)}"
    ((total, with_files),) = await connection.fetch(query, dataset_id, version, *conditions.parameters)
    return total, with_files


async def evaluators_called_for(
    connection: Connection, dataset_id: UUID, version: int, selection: Selection
) -> list[str]:
    """The evaluators of the fields that any selected example has."""
    conditions = Conditions(dataset_id, selection, taken=2)
    query = f"select {', '.join(f'bool_or({test})' for test in _CALLS_FOR.values())} from {matching_rows(conditions)}"
    (flags,) = await connection.fetch(query, dataset_id, version, *conditions.parameters)
    return [evaluator for evaluator, flag in zip(_CALLS_FOR, flags, strict=True) if flag]


async def selects_any(connection: Connection, dataset_id: UUID, version: int, selection: Selection) -> bool:
    conditions = Conditions(dataset_id, selection, taken=2)
    query = f"select exists (select from {matching_rows(conditions)})"
    return bool(await connection.fetchval(query, dataset_id, version, *conditions.parameters))


async def first_rows(
    connection: Connection, dataset_id: UUID, version: int, selection: Selection, count: int
) -> list[Row]:
    """Only their choices and the two ends of their expected responses, which is all that shows what fits them."""
    conditions = Conditions(dataset_id, selection, taken=3)
    rows = await connection.fetch(
        f"""
        select left(choices, 1), case when length(expected_response) > 1000
            then left(expected_response, 500) || right(expected_response, 500) else expected_response end
        from {matching_rows(conditions)} limit $3
        """,
        *(dataset_id, version, count, *conditions.parameters),
    )
    return [Row(None, "", expected, choices=choices) for choices, expected in rows]


async def due(connection: Connection, job: RunState, wanted: Wanted, limit: int) -> list[DueTrial]:
    source, parameters = await _due(connection, job, wanted)
    rows = await connection.fetch(
        f"""
        select example_id, repeat, sequence_number, valid_from, bytes + answer_bytes, measured is true {source}
        order by position, repeat limit ${len(parameters) + 1}
        """,
        *parameters,
        limit,
    )
    return list(map(DueTrial._make, rows))


async def count_due(connection: Connection, job: RunState, wanted: Wanted) -> int:
    source, parameters = await _due(connection, job, wanted)
    count: int = await connection.fetchval(f"select count(*) {source}", *parameters)
    return count


async def insert_unreported(tx: Connection, job: RunState, error: JobError) -> int:
    """Store each trial that is missing as one that measured nothing. Returns how many there were."""
    source, parameters = await _due(tx, job, Wanted((0, 0), places=(), unmeasured=True))
    code, message = (f"${len(parameters) + n}" for n in (1, 2))
    status = await tx.execute(
        f"""
        insert into trials (
            example_id, run_id, repeat, sequence_number, valid_from, response_truncated, measured,
            error_code, error_message, scores, skipped)
        select example_id, $3, repeat, sequence_number, valid_from, false, false, {code}, {message}, '{{}}', '{{}}'
        {source} and measured is null
        """,
        *(*parameters, error.code, error.message),
    )
    return rows_affected(status)


async def revisions_selected(connection: Connection, job: RunState, ids: Collection[UUID]) -> dict[UUID, Record]:
    """The `sequence_number` and `valid_from` of those of the examples that are in the run's selection."""
    conditions = Conditions(job.dataset_id, Selection(**job.selection), taken=3)
    rows = await connection.fetch(
        f"""
        select example_id, sequence_number, valid_from from unnest($3::uuid[]) as wanted, lateral (
            select * from example_revisions where example_id = wanted and valid_from <= $2
            order by valid_from desc limit 1
        ) example
        where dataset_id = $1 and valid_to > $2 and {conditions.sql}
        """,
        *(job.dataset_id, job.version, ids, *conditions.parameters),
    )
    return {row[0]: row for row in rows}


async def _due(connection: Connection, job: RunState, wanted: Wanted) -> tuple[str, list[Any]]:
    parameters = [job.dataset_id, job.version, job.id, job.repeats, *wanted.after, *wanted[1:]]
    selection = Selection(**job.selection)
    if job.dispatch.is_sparse:
        snapshot = await snapshot_of(connection, job.dataset_id, job.version)
        numbers = await sorted_numbers(connection, snapshot, selection, "sequenceNumber", first=None)
        rows = f"{numbered_rows('$11')} example_revisions where true"
        return _DUE.format(rows=rows, order="place"), [*parameters, numbers[bisect_left(numbers, wanted.after[0]) :]]
    conditions = Conditions(job.dataset_id, selection, taken=10)
    conditions.use_filter_index = False  # It would read every match to find the next few.
    return _DUE.format(rows=matching_rows(conditions), order="sequence_number"), [*parameters, *conditions.parameters]
