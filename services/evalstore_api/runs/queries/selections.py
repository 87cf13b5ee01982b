"""The SQL that finds what a run is to do: the examples of its selection, and the trials that it still lacks."""

from collections.abc import Collection
from typing import Any
from uuid import UUID

from evalstore._internal.rows import Row
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.selections import Conditions, matching_rows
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
# it lacks a score at one of the places $7, and any other if $8.
_DUE = """
    from (
        select example_id, sequence_number, valid_from, revision_bytes(example_revisions) as bytes
        from {rows} and sequence_number >= $5 order by sequence_number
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


async def next_due(connection: Connection, job: RunState, limit: int) -> list[DueTrial]:
    """The trials that come next in the run's pass."""
    source, parameters = _due(job, job.dispatch.after, job.built_in_places, job.dispatch.asks_agent)
    rows = await connection.fetch(
        f"""
        select example_id, repeat, sequence_number, valid_from, bytes + answer_bytes, measured is true {source}
        order by sequence_number, repeat limit ${len(parameters) + 1}
        """,
        *parameters,
        limit,
    )
    return list(map(DueTrial._make, rows))


async def count_due(connection: Connection, job: RunState, *, asks_agent: bool) -> int:
    source, parameters = _due(job, (0, 0), job.built_in_places, asks_agent)
    count: int = await connection.fetchval(f"select count(*) {source}", *parameters)
    return count


def _due(job: RunState, after: tuple[int, int], places: Collection[int], asks_agent: bool) -> tuple[str, list[Any]]:
    conditions = Conditions(job.dataset_id, Selection(**job.selection), taken=8)
    conditions.use_filter_index &= job.dispatch.is_sparse
    parameters = [job.dataset_id, job.version, job.id, job.repeats, *after, places, asks_agent, *conditions.parameters]
    return _DUE.format(rows=matching_rows(conditions)), parameters
