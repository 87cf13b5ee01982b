"""The SQL that two runs are compared with."""

from collections.abc import Sequence
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from evalstore._internal.rows import REFERENCE_FIELDS, TASK_FIELDS
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS
from evalstore_api.runs.state import RunState

_SEEN = (*TASK_FIELDS, *REFERENCE_FIELDS, *ARTIFACT_COLUMNS.values())


async def scored_examples(connection: Connection, job: RunState, evaluators: Sequence[str]) -> NDArray[np.void]:
    """A record for each example, in no order. Its scores are the means of its trials, or NaN where it has none.

    They come as one value of packed bytes, which is several times as quick as joining two runs in SQL.
    """
    scores = [f"scores[{job.evaluators.index(name) + 1}]" for name in evaluators]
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


async def are_alike(connection: Connection, ours: NDArray[np.void], theirs: NDArray[np.void]) -> list[bool]:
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
        ids_of(ours),
        ours["valid_from"].tolist(),
        theirs["valid_from"].tolist(),
    )
    return alike


async def prompts_of(connection: Connection, examples: NDArray[np.void]) -> dict[UUID, str]:
    """The first 200 characters of each. An example that has been purged meanwhile is left out."""
    rows = await connection.fetch(
        """
        select wanted.id, prompt from unnest($1::uuid[], $2::int[]) as wanted (id, valid_from), lateral (
            select left(prompt, 200) as prompt from example_revisions
            where example_id = wanted.id and valid_from = wanted.valid_from limit 1
        ) revision
        """,
        ids_of(examples),
        examples["valid_from"].tolist(),
    )
    return {row["id"]: row["prompt"] for row in rows}


def ids_of(examples: NDArray[np.void]) -> list[UUID]:
    return [UUID(bytes=each) for each in examples["id"].tolist()]
