"""The SQL that runs are compared with."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from evalstore._internal import exact_json
from evalstore._internal.rows import REFERENCE_FIELDS, TASK_FIELDS
from evalstore.models.results import EXCERPT_CHARACTERS
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS
from evalstore_api.runs.queries.trials import score_of
from evalstore_api.runs.state import RunState

_SEEN = (*TASK_FIELDS, *REFERENCE_FIELDS, *ARTIFACT_COLUMNS.values())


class Said(NamedTuple):
    """The start of a trial's first answer."""

    repeat: int
    response: str | None
    tool_calls: list[Any]
    truncated: bool
    error: str | None


async def scored_examples(connection: Connection, job: RunState) -> NDArray[np.void]:
    """A record for each example, in no order. Its scores are the means of its trials, or NaN where it has none.

    They come as one value of packed bytes, which is several times as quick as joining two runs in SQL.
    """
    scores = [score_of(job, name) for name in job.evaluators]
    # Without an order, a sum's last digit could differ between two runs with the same scores.
    means = [f"avg({score} order by {score})" for score in scores] if job.repeats > 1 else scores
    packed = await connection.fetchval(
        f"""
        select string_agg(example, '') from (
            select uuid_send(example_id) || int8send(sequence_number) || int4send(valid_from)
                {"".join(f" || float8send(coalesce({mean}, 'NaN'))" for mean in means)} as example
            from trials where run_id = $1 and sequence_number > 0
            {"group by sequence_number, example_id, valid_from" if job.repeats > 1 else ""}
        ) examples
        """,
        job.id,
    )
    fields = [("id", "V16"), ("sequence_number", ">i8"), ("valid_from", ">i4"), ("scores", ">f8", (len(scores),))]
    return np.frombuffer(packed or b"", np.dtype(fields))


async def are_alike(connection: Connection, ids: list[UUID], ours: list[int], theirs: list[int]) -> list[bool]:
    """For two revisions of each example, whether the agent and the evaluators saw the same in both."""
    alike: list[bool] = await connection.fetchval(
        f"""
        select array_agg(exists (
            select from example_revisions a, example_revisions b
            where a.example_id = pair.id and a.valid_from = pair.ours
                and b.example_id = pair.id and b.valid_from = pair.theirs
                and ({", ".join(f"a.{name}" for name in _SEEN)})
                    is not distinct from ({", ".join(f"b.{name}" for name in _SEEN)})
            offset 0
        ) order by place)
        from unnest($1::uuid[], $2::int[], $3::int[]) with ordinality as pair (id, ours, theirs, place)
        """,
        ids,
        ours,
        theirs,
    )
    return alike


async def starts_of(
    connection: Connection, ids: Sequence[UUID], valid_from: Sequence[int]
) -> dict[UUID, dict[str, Any]]:
    """The first 200 characters of `prompt` and `expected_response`. An example purged meanwhile is left out."""
    rows = await connection.fetch(
        """
        select wanted.id, revision.* from unnest($1::uuid[], $2::int[]) as wanted (id, valid_from), lateral (
            select left(prompt, 200) as prompt, left(expected_response, 200) as expected_response
            from example_revisions where example_id = wanted.id and valid_from = wanted.valid_from limit 1
        ) revision
        """,
        ids,
        valid_from,
    )
    return {example_id: {"prompt": prompt, "expected_response": expected} for example_id, prompt, expected in rows}


async def answers_of(
    connection: Connection, job: RunState, ids: Sequence[UUID], evaluator: str | None, *, wants_best: bool
) -> dict[UUID, Said]:
    """Of each example's trial with the highest or the lowest score."""
    score = score_of(job, evaluator if evaluator in job.evaluators else None)
    rows = await connection.fetch(
        f"""
        select wanted, repeat, left(response, $3 + 1), left(tool_calls, $3 + 1), left(error_message, $3)
        from unnest($2::uuid[]) as wanted, lateral (
            select * from trials where example_id = wanted and run_id = $1
            order by {score} {"desc" if wants_best else "asc"} nulls last, repeat limit 1
        ) t
        """,
        *(job.id, ids, EXCERPT_CHARACTERS),
    )
    return {example_id: _said(*answer) for example_id, *answer in rows}


def as_uuids(ids: NDArray[np.void]) -> list[UUID]:
    return [UUID(bytes=each) for each in ids.tolist()]


def _said(repeat: int, response: str | None, calls: str | None, error: str | None) -> Said:
    is_cut, are_calls_cut = (len(text or "") > EXCERPT_CHARACTERS for text in (response, calls))
    whole_calls = exact_json.loads(calls) if calls and not are_calls_cut else []
    return Said(repeat, response and response[:EXCERPT_CHARACTERS], whole_calls, is_cut or are_calls_cut, error)
