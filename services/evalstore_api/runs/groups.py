"""Breaks a run's scores down by tag, split or metadata value."""

import asyncio
from typing import NamedTuple

import numpy as np
from asyncpg import Record
from numpy.typing import NDArray

from evalstore.evaluation.tallies import Tally
from evalstore.models.results import Estimate, ListRunGroups, RunGroup
from evalstore.models.selection import Selection
from evalstore_api.core.database import Database
from evalstore_api.datasets.queries.datasets import snapshot_of
from evalstore_api.datasets.queries.recent import RecentAnswers
from evalstore_api.runs import score_tables
from evalstore_api.runs.queries import groups as queries
from evalstore_api.runs.score_tables import ScoreTable
from evalstore_api.runs.state import RunState


class _Members(NamedTuple):
    """An entry for each example and each group that it is in, in sequence order."""

    sequence_numbers: NDArray[np.int64]
    codes: NDArray[np.int32]
    """The group's number."""
    places: NDArray[np.int32]
    """Where the group's value is among the example's own, so that it can be read for the groups on a page."""


class _Ranking(NamedTuple):
    """A row for each group that has an example in the run, worst first."""

    firsts: NDArray[np.intp]
    """Its first entry among the members."""
    counts: NDArray[np.intp]
    sums: NDArray[np.float64]
    """By group and evaluator: how many examples have a score, the sum of those, and the sum of their squares."""


_recent = RecentAnswers[_Members](max_bytes=48_000_000, size_of=score_tables.bytes_in)


async def page(
    database: Database, job: RunState, request: ListRunGroups, offset: int, max_bytes: int
) -> tuple[list[RunGroup], int]:
    """The groups from `offset`, and the number of all."""
    table, members = await asyncio.gather(score_tables.of(database, job), _members(database, job, request))
    ranked_by = [place for place, name in enumerate(job.evaluators) if request.evaluator in (None, name)]
    ranking = await asyncio.to_thread(_rank, table, members, ranked_by)
    shown = slice(offset, offset + request.page_size)
    firsts, counts, sums = ranking.firsts[shown], ranking.counts[shown], ranking.sums[shown]
    async with database.connection() as connection:
        numbers, places = members.sequence_numbers[firsts].tolist(), members.places[firsts].tolist()
        values = await queries.values_at(connection, job, request.by, numbers, places, max_bytes)
    groups = [
        RunGroup(value=value, count=count, scores=dict(zip(job.evaluators, map(_estimate, figures), strict=True)))
        for value, count, figures in zip(values, counts.tolist(), sums.tolist(), strict=True)
    ]
    return groups, len(ranking.counts)


async def _members(database: Database, job: RunState, request: ListRunGroups) -> _Members:
    # The run's own selection spares reading the examples that it left out.
    selection = request if request.conditions() else Selection(**job.selection)

    async def read() -> _Members:
        return await asyncio.to_thread(_unpacked, await queries.members(database, snapshot, request.by, selection))

    async with database.connection() as connection:
        snapshot = await snapshot_of(connection, job.dataset_id, job.version)
    return await _recent.get(snapshot, (request.by, selection.conditions()), read)


def _unpacked(rows: list[Record]) -> _Members:
    packed = [row["numbers"] for row in rows]
    numbers = np.frombuffer(b"".join(packed), ">i8").astype(np.int64)
    order, sizes = np.argsort(numbers), np.array([len(each) // 8 for each in packed], np.intp)
    known: dict[bytes, int] = {}
    codes = np.array([known.setdefault(row["digest"], len(known)) for row in rows], np.int32).repeat(sizes)
    places = np.array([row["place"] for row in rows], np.int32).repeat(sizes)
    return _Members(numbers[order], codes[order], places[order])


def _rank(table: ScoreTable, members: _Members, ranked_by: list[int]) -> _Ranking:
    """By the mean of these evaluators' means. Among equals the larger group is first, and one with no score is last."""
    entries = np.flatnonzero(np.isin(members.sequence_numbers, table.sequence_numbers))
    codes, rows = members.codes[entries], np.searchsorted(table.sequence_numbers, members.sequence_numbers[entries])
    counts = np.bincount(codes)
    firsts = np.full(len(counts), len(members.codes))
    np.minimum.at(firsts, codes, entries)

    sums = np.zeros((len(counts), table.scores.shape[1], 3))
    for place, column in enumerate(table.scores.T):
        is_scored = ~np.isnan(scores := column[rows])
        scores[~is_scored] = 0
        for figure, values in enumerate((is_scored, scores, scores * scores)):
            sums[:, place, figure] = np.bincount(codes, values, len(counts))

    scored, points = sums[:, ranked_by, 0], sums[:, ranked_by, 1]
    with np.errstate(invalid="ignore"):
        means = (points / scored.clip(min=1)).sum(axis=1) / (scored > 0).sum(axis=1)
    order = np.lexsort((firsts, -counts, means.round(10)))
    order = order[counts[order] > 0]
    return _Ranking(firsts[order], counts[order], sums[order])


def _estimate(figures: list[float]) -> Estimate:
    examples, points, squares = figures
    mean, low, high = Tally(examples=int(examples), points=points, squares=squares).estimate()
    return Estimate(mean=mean, low=low, high=high, examples=int(examples))
