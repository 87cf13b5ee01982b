"""Sets the answers of two to five runs side by side, and finds the examples that got worse or better."""

import asyncio
import math
from collections.abc import Sequence
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from evalstore.models.results import Answer, DiffRuns, ExampleDiff
from evalstore_api.core.database import Connection, Database
from evalstore_api.datasets.queries.selections import changed_while_read
from evalstore_api.runs import comparison, score_tables
from evalstore_api.runs.comparison import Pairs
from evalstore_api.runs.queries import pairs as queries
from evalstore_api.runs.score_tables import ScoreTable
from evalstore_api.runs.state import RunState


class _Column(NamedTuple):
    """One run, with an entry for each of the baseline's examples."""

    rows: NDArray[np.intp]
    """In the run's own table, or -1 if it lacks the example."""
    falls: NDArray[np.float64]
    """The sum of the drops in its scores."""
    rises: NDArray[np.float64]
    is_edited: NDArray[np.bool_]


class Row(NamedTuple):
    """An example on a page, before its texts are read."""

    example_id: UUID
    sequence_number: int
    valid_from: int
    outcomes: list[dict[str, Any] | None]
    """For each run, the fields of its answer that are not text."""


async def rows(database: Database, jobs: Sequence[RunState], request: DiffRuns, offset: int) -> tuple[list[Row], int]:
    """The examples from `offset`, and the number of all. The first run is the baseline."""
    tables = await asyncio.gather(*(score_tables.of(database, job) for job in jobs))
    baseline, base, size = jobs[0], tables[0], len(tables[0].ids)
    columns = [_Column(np.arange(size), np.zeros(size), np.zeros(size), np.zeros(size, bool))]
    async with database.connection() as connection:
        for job, table in zip(jobs[1:], tables[1:], strict=True):
            names = [name for name in comparison.compared(job, baseline) if request.evaluator in (None, name)]
            pairs = await comparison.pair(connection, job, table, baseline, base, names)
            columns.append(await asyncio.to_thread(_aligned, pairs, size))
    listed = await asyncio.to_thread(_listed, columns[1:], request.change)
    shown = listed[offset : offset + request.page_size]
    outcomes = [[_outcome(*run, row) for run in zip(jobs, tables, columns, strict=True)] for row in shown.tolist()]
    keys = (queries.as_uuids(base.ids[shown]), base.sequence_numbers[shown].tolist(), base.valid_from[shown].tolist())
    return list(map(Row, *keys, outcomes)), len(listed)


async def describe(
    jobs: Sequence[RunState], request: DiffRuns, connection: Connection, listed: Sequence[Row]
) -> list[ExampleDiff]:
    ids = [row.example_id for row in listed]
    examples = await queries.starts_of(connection, ids, [row.valid_from for row in listed])
    if len(examples) < len(listed):
        raise changed_while_read()
    said = []
    for place, job in enumerate(jobs):
        # Of an example's repeats, those are shown that differ most in the direction that was asked for.
        wants_best = (place == 0) != (request.change == "better")
        said.append(await queries.answers_of(connection, job, ids, request.evaluator, wants_best=wants_best))
    return [
        ExampleDiff(
            example_id=example_id,
            sequence_number=number,
            **examples[example_id],
            answers=[
                Answer(**outcome, **texts[example_id]._asdict()) if outcome and example_id in texts else None
                for outcome, texts in zip(outcomes, said, strict=True)
            ],
        )
        for example_id, number, _, outcomes in listed
    ]


def _aligned(pairs: Pairs, size: int) -> _Column:
    column = _Column(np.full(size, -1), np.zeros(size), np.zeros(size), np.zeros(size, bool))
    for matches in (pairs.unchanged, pairs.edited):
        column.rows[matches.theirs] = matches.ours
    column.is_edited[pairs.edited.theirs] = True
    column.falls[pairs.unchanged.theirs] = comparison.total_drops(pairs.before, pairs.after)
    column.rises[pairs.unchanged.theirs] = comparison.total_drops(pairs.after, pairs.before)
    return column


def _listed(others: Sequence[_Column], change: str | None) -> NDArray[np.intp]:
    """Rows of the baseline's table: the largest changes first, and otherwise in sequence order."""
    if change not in ("worse", "better"):
        return np.flatnonzero(np.any([each.is_edited if change else each.rows >= 0 for each in others], axis=0))
    return comparison.largest_first(np.sum([each.falls if change == "worse" else each.rises for each in others], 0))


def _outcome(job: RunState, table: ScoreTable, column: _Column, row: int) -> dict[str, Any] | None:
    if column.rows[row] < 0:
        return None
    means = zip(job.evaluators, table.scores[column.rows[row]].tolist(), strict=True)
    return {
        "run_id": job.id,
        "scores": {name: None if math.isnan(mean) else mean for name, mean in means},
        "worse": bool(column.falls[row]),
        "better": bool(column.rises[row]),
        "edited": bool(column.is_edited[row]),
    }
