"""Pairs two runs on the examples that are unchanged between them."""

import asyncio
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalstore.evaluation.statistics import MOST_BLOCKS, Drift, judge_differences, judge_drifts
from evalstore.evaluation.tallies import rounded
from evalstore.models.runs import Difference, WorseExample
from evalstore_api.core.database import Connection
from evalstore_api.runs.queries import pairs as queries
from evalstore_api.runs.score_tables import ScoreTable
from evalstore_api.runs.state import RunState


def shared_evaluators(job: RunState, baseline: RunState) -> list[str]:
    """By name and kind. A run that names its baseline may compare one judge or rubric with another."""
    theirs = {(each.name, each.kind) for each in baseline.definitions}
    return [each.name for each in job.definitions if (each.name, each.kind) in theirs]


def scored_alike(job: RunState, other: RunState) -> list[str]:
    """The shared evaluators, less those that another judge, rubric or option makes a different measure."""
    theirs = {each.name: each for each in other.definitions}
    return [each.name for each in job.definitions if each.name in theirs and each.measures_as(theirs[each.name])]


def compared(job: RunState, baseline: RunState) -> list[str]:
    """With its own baseline, a run is compared on the same evaluators as when it completed."""
    shared = shared_evaluators(job, baseline)
    is_own = baseline.id == job.baseline and job.differences
    return [name for name in shared if name in job.differences] if is_own else shared


class Matches(NamedTuple):
    """The rows that the same examples have in two runs' tables, in the order of the later run."""

    ours: NDArray[np.intp]
    theirs: NDArray[np.intp]

    def where(self, is_kept: NDArray[np.bool_]) -> "Matches":
        return Matches(self.ours[is_kept], self.theirs[is_kept])


class Pairs(NamedTuple):
    """The examples that two runs have in common. Each counts once, with the mean of its trials."""

    evaluators: list[str]
    unchanged: Matches
    edited: Matches
    before: NDArray[np.float64]
    """By unchanged example and evaluator, and NaN where that run has no score."""
    after: NDArray[np.float64]


async def pair(
    connection: Connection,
    job: RunState,
    ours: ScoreTable,
    baseline: RunState,
    theirs: ScoreTable,
    evaluators: list[str],
) -> Pairs:
    common = await asyncio.to_thread(_in_common, ours, theirs)
    is_unchanged = ours.valid_from[common.ours] == theirs.valid_from[common.theirs]
    if not is_unchanged.all():
        here, there = common.where(~is_unchanged)
        revisions = (ours.valid_from[here].tolist(), theirs.valid_from[there].tolist())
        is_unchanged[~is_unchanged] = await queries.are_alike(connection, queries.as_uuids(ours.ids[here]), *revisions)
    unchanged = common.where(is_unchanged)
    before = theirs.scores_of(baseline, evaluators, unchanged.theirs)
    after = ours.scores_of(job, evaluators, unchanged.ours)
    return Pairs(evaluators, unchanged, common.where(~is_unchanged), before, after)


async def differences(pairs: Pairs) -> dict[str, Difference]:
    return await asyncio.to_thread(lambda: _describe(pairs.evaluators, _table(pairs)))


async def differences_and_drifts(pairs: Pairs) -> tuple[dict[str, Difference], dict[str, Drift]]:
    """Of the evaluators that have any pairs."""
    table = await asyncio.to_thread(_table, pairs)
    counts, before, after, _, _ = table
    described = await asyncio.to_thread(_describe, pairs.evaluators, table)
    drifts = await asyncio.to_thread(judge_drifts, after - before, counts)
    return described, {name: drift for name, drift in zip(pairs.evaluators, drifts, strict=True) if name in described}


async def worse_examples(connection: Connection, table: ScoreTable, pairs: Pairs, limit: int) -> list[WorseExample]:
    """The examples whose scores fell the most. `table` is the later run's."""
    if not limit:
        return []
    worst = largest_first(total_drops(pairs.before, pairs.after))[:limit]
    rows = pairs.unchanged.ours[worst]
    ids = queries.as_uuids(table.ids[rows])
    examples = await queries.starts_of(connection, ids, table.valid_from[rows].tolist())

    def fallen(scores: NDArray[np.float64], pair: int) -> dict[str, float]:
        places = np.flatnonzero(pairs.after[pair] < pairs.before[pair])
        return {pairs.evaluators[place]: float(scores[pair, place]) for place in places}

    return [
        WorseExample(
            example_id=example_id,
            sequence_number=number,
            prompt=examples[example_id]["prompt"],
            baseline_scores=fallen(pairs.before, pair),
            scores=fallen(pairs.after, pair),
        )
        for pair, example_id, number in zip(worst.tolist(), ids, table.sequence_numbers[rows].tolist(), strict=True)
        if example_id in examples
    ]


def total_drops(before: NDArray[np.float64], after: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each example, how far its scores fell in all. A missing score does not count, nor does one that rose."""
    return sum(np.fmax(before - after, 0).T, np.zeros(len(before)))


def largest_first(amounts: NDArray[np.float64]) -> NDArray[np.intp]:
    """The places of those that are not zero."""
    places = np.flatnonzero(amounts)
    return places[np.argsort(-amounts[places], kind="stable")]


def _in_common(ours: ScoreTable, theirs: ScoreTable) -> Matches:
    if np.array_equal(ours.ids.view(np.uint64), theirs.ids.view(np.uint64)):
        return Matches(np.arange(len(ours.ids)), np.arange(len(ours.ids)))
    our_ids, their_ids = ours.ids.view("S16"), theirs.ids.view("S16")
    _, here, there = np.intersect1d(our_ids, their_ids, assume_unique=True, return_indices=True)
    order = np.argsort(here)
    return Matches(here[order], there[order])


def _table(pairs: Pairs) -> NDArray[np.float64]:
    """For each block of examples and each evaluator: the pairs, both runs' sums, and how many fell and rose."""
    before, after, blocks = pairs.before, pairs.after, (pairs.unchanged.ours + 1) % MOST_BLOCKS
    table = np.zeros((5, MOST_BLOCKS, len(pairs.evaluators)))
    for place, (old, new) in enumerate(zip(before.T, after.T, strict=True)):
        is_paired = ~np.isnan(old + new)
        for figure, values in enumerate((is_paired, old, new, new < old, new > old)):
            table[figure, :, place] = np.bincount(blocks[is_paired], values[is_paired], MOST_BLOCKS)
    is_used = table[0].any(axis=1)
    return table[:, is_used] if is_used.any() else table[:, :1]


def _describe(evaluators: list[str], table: NDArray[np.float64]) -> dict[str, Difference]:
    counts, before, after, _, _ = table
    described = {}
    verdicts = judge_differences(after - before, counts)
    for evaluator, verdict, totals in zip(evaluators, verdicts, table.sum(axis=1).T.tolist(), strict=True):
        pairs, earlier, later, worse, better = totals
        if pairs:
            described[evaluator] = Difference(
                pairs=pairs,
                baseline_mean=rounded(earlier / pairs),
                mean=rounded(later / pairs),
                difference=rounded((later - earlier) / pairs),
                low=rounded(verdict.low),
                high=rounded(verdict.high),
                p_value=verdict.p_value,
                regressed=verdict.is_drop,
                worse=worse,
                better=better,
            )
    return described
