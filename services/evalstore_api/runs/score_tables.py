"""A run's scores as arrays, with a row for each example. Groups and comparisons are worked out on these."""

import asyncio
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalstore_api.core.database import Connection, Database
from evalstore_api.datasets.queries.recent import RecentAnswers
from evalstore_api.runs.queries import pairs as queries
from evalstore_api.runs.queries.trials import recall
from evalstore_api.runs.state import RunState


class ScoreTable(NamedTuple):
    """In sequence order."""

    ids: NDArray[np.void]
    sequence_numbers: NDArray[np.int64]
    valid_from: NDArray[np.int32]
    scores: NDArray[np.float64]
    """By example and evaluator: the mean of the example's trials, or NaN where none has a score."""

    def scores_of(self, job: RunState, evaluators: Sequence[str], rows: NDArray[np.intp]) -> NDArray[np.float64]:
        return self.scores.take(rows, axis=0).take([job.evaluators.index(name) for name in evaluators], axis=1)


def bytes_in(arrays: Iterable[NDArray[Any]]) -> int:
    return sum(array.nbytes for array in arrays)


_recent = RecentAnswers[ScoreTable](max_bytes=96_000_000, size_of=bytes_in)


async def read(connection: Connection, job: RunState) -> ScoreTable:
    return await asyncio.to_thread(_table_of, await queries.scored_examples(connection, job))


async def of(database: Database, job: RunState) -> ScoreTable:
    """That of an ended run is kept for a few minutes. Call it with no connection in hand."""
    async with database.connection() as connection:
        return await recall(_recent, connection, job, None, partial(read, connection, job))


def _table_of(examples: NDArray[np.void]) -> ScoreTable:
    numbers = examples["sequence_number"].astype(np.int64)
    order = np.argsort(numbers, kind="stable")
    return ScoreTable(
        examples["id"].take(order),
        numbers.take(order),
        examples["valid_from"].astype(np.int32).take(order),
        examples["scores"].astype(np.float64).take(order, axis=0),
    )
